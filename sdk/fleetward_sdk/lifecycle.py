"""Tracks whether an SDK instance is working, idle or closed, and sends its heartbeats."""

import os
import sys
import threading
import time
from weakref import WeakValueDictionary

from opentelemetry.trace import Span

from fleetward_core import signals
from fleetward_core.home import Home
from fleetward_core.signals import Signal
from fleetward_core.vocabulary import MESSAGE_PREFIX, Activity
from fleetward_sdk.content import Values, error_text
from fleetward_sdk.emitter import SpanEmitter
from fleetward_sdk.exporter import exporter_for
from fleetward_sdk.pending_spans import Notes
from fleetward_sdk.runs import TURN, Run, Runs, Work

_latest: "WeakValueDictionary[tuple[Home, str], Lifecycle]" = WeakValueDictionary()  # by name


def open_lifecycle(home: Home, name: str) -> "Lifecycle | None":
    """That of the instance of this name which this process has open, if any."""
    found = _latest.get((home, name))
    return found if found and not found._closed and found._creator_pid == os.getpid() else None


class Lifecycle:
    """One instance's activity. Changes are sent under a lock, so the daemon gets them in order."""

    def __init__(
        self, emitter: SpanEmitter, parent: str | None, task: str | None, heartbeat_s: float
    ) -> None:
        self.emitter = emitter
        self._parent, self._task, self._heartbeat_s = parent, task, heartbeat_s
        self._rlock, self._pid = threading.RLock(), os.getpid()
        self._creator_pid = self._pid
        self._successor: Lifecycle | None = None
        self.runs = Runs(emitter.identity.name)
        self._closed = False
        self._peers: list[str] = []  # the instances it waits for
        self._depth = 0
        self._idle_reason: str | None = None
        self._due_at = time.monotonic() + heartbeat_s
        if earlier := _latest.get(key := (emitter.home, emitter.identity.name)):
            earlier._hand_over(self)
        _latest[key] = self
        self._heartbeat(Activity.STARTING.value)
        exporter_for(emitter.home).heartbeat_sources.add(self)
        exporter_for(emitter.home).wake()

    def begin(
        self,
        span: Span,
        operation: str | None,
        marker: Values,
        outer: Work | None,
        request: str | None,
    ) -> Work:
        """Places a span in a run. A call, or the run's outermost turn, gets a start marker."""
        with self._lock:
            work = self.runs.begin(operation, span.get_span_context().span_id, outer, request)
            if not (run := work.run) or not operation:
                return work
            self._idle_reason = None
            is_inner_turn = operation == TURN and run.open[TURN] > 1
            if operation == TURN and signals.TEXT not in marker and not run.parent:
                marker = {**marker, signals.TEXT: self._task}
            if not (is_inner_turn or self._closed or self._successor):
                self.emitter.send(span, marker={**marker, **run.attributes})
            return work

    def finish(self, span: object, work: Work | None, notes: Notes = ()) -> None:
        with self._lock:
            if work:
                self.runs.finish(work)
            run = (work and work.run) or self.runs.lone
            own = ((signals.ACTIVITY, self._activity_of(run)), *run.attributes.items())
            if work and work.operation == TURN:
                notes = (*notes, (signals.TURN, "true"))
            self.emitter.send(span, (*own, *notes))

    def run_to_continue(self, prompt: object) -> str | None:
        """Our message continues the request that was interrupted, so that a relapse is seen."""
        is_ours = isinstance(prompt, str) and prompt.startswith(MESSAGE_PREFIX)
        return self.runs.last_ended if is_ours else None

    def set_task(self, has_task: bool) -> None:
        """Starts or ends work outside turns. A task started inside a turn ends with that turn."""
        with self._lock:
            lone = self.runs.lone
            before = lone.activity
            lone.has_task = has_task and (lone.has_task or not self.runs.have_turn)
            if lone.activity != before and not self._closed:
                self._idle_reason = None
                self._heartbeat(lone.activity, run=lone)

    def set_waiting(self, peer: str, is_waiting: bool) -> None:
        """Starts or ends a wait. The daemon tracks only one, so it is sent the latest open wait."""
        with self._lock:
            (self._peers.append if is_waiting else self._peers.remove)(peer)
            self._emit(Signal.WAIT, {signals.PEER: self._peers[-1] if self._peers else None})

    def set_depth(self, depth: int) -> None:
        with self._lock:
            self._depth = depth
            self._emit(Signal.QUEUE, {signals.DEPTH: depth, signals.LEAD: self._parent})

    def set_idle(self, reason: str) -> None:
        with self._lock:
            self.set_task(False)
            self._idle_reason = reason
            self._emit(
                Signal.IDLE, {signals.TEXT: reason, signals.ACTIVITY: self._resting_activity}
            )

    def close(self, error: BaseException | None) -> None:
        with self._lock:
            if not self._closed and os.getpid() == self._creator_pid:  # not in a forked child
                self._closed = True
                exporter_for(self.emitter.home).heartbeat_sources.discard(self)
                self._heartbeat(self._activity, None if error is None else error_text(error))

    def end_with_process(self) -> None:
        uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        self.close(uncaught if isinstance(uncaught, Exception) else None)

    def beat_if_due(self, now: float) -> float:
        with self._lock:
            if now >= self._due_at and not self._closed:
                self._due_at = now + self._heartbeat_s
                self._heartbeat(self._resting_activity)
                if self._depth:  # the daemon expires a depth that is not repeated
                    self.set_depth(self._depth)
            return self._due_at

    @property
    def _activity(self) -> str:
        if self._closed:
            return Activity.EXITED.value
        return (Activity.WORKING if self.runs.are_working else Activity.AT_PROMPT).value

    def _activity_of(self, run: Run) -> str:
        """What a restart left behind is at rest, unless the new instance works in that run too."""
        latest = self
        while latest._successor:
            latest = latest._successor
        if latest._closed:
            return Activity.EXITED.value
        return run.activity if latest is self else latest.runs.activity_of(run.id)

    @property
    def _resting_activity(self) -> str | None:
        """The activity for a heartbeat: None while working, as the open spans are more precise."""
        return None if self._activity == Activity.WORKING else self._activity

    @property
    def _lock(self) -> threading.RLock:
        if self._pid != os.getpid():  # another thread may have held it at the fork
            self._rlock, self._pid = threading.RLock(), os.getpid()
        return self._rlock

    def _hand_over(self, successor: "Lifecycle") -> None:
        """Hands over to a new instance of the same name, so that our exit is not taken for its."""
        with self._lock:
            self._successor = successor
            successor.runs.last_ended = self.runs.latest
            exporter_for(self.emitter.home).heartbeat_sources.discard(self)

    def _emit(self, signal: Signal, values: Values, error: str | None = None) -> None:
        if self._successor is None:
            self.emitter.emit(signal, values, error)

    def _heartbeat(
        self, activity: str | None, error: str | None = None, run: Run | None = None
    ) -> None:
        values = {
            **(run.attributes if run else {}),
            signals.ACTIVITY: activity,
            signals.INTERVAL: self._heartbeat_s,
            signals.LEAD: self._parent,
            signals.TEXT: self._idle_reason,
        }
        self._emit(Signal.HEARTBEAT, values, error)

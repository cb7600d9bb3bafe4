"""Where a run stands in its turn: its activity, what it waits for, and its signs of progress.

Alive, moving and progressing are three facts: `life_at`, `step_at` and `work_at`. The timers that
detectors read restart after a gap in our watching, so that the gap raises no alarm. `own_step_at`
and `moved_at` do not, so a fault that began before the gap is dated before it.
"""

from dataclasses import dataclass, field

from fleetward_analytics.state.event import MESSAGES_IN, PRINTED, SIGNS_OF_LIFE, Event, latest
from fleetward_analytics.state.open_calls import OpenCalls
from fleetward_core.events import IN_CHAT, EventKind, Phase
from fleetward_core.provider_errors import CONTEXT_FULL
from fleetward_core.vocabulary import AT_REST, MID_TURN, Activity

ACTIVITY_OF_PHASE: dict[str, str] = {
    Phase.MODEL.value: Activity.WORKING.value,
    Phase.TOOL.value: Activity.WORKING.value,
    Phase.PROMPT.value: Activity.AT_PROMPT.value,
    Phase.ENDED.value: Activity.EXITED.value,
}
TURN_IS_OVER = frozenset({Phase.PROMPT, Phase.ENDED})

_UNKNOWN = Activity.UNKNOWN.value
_SCREEN_LAG_S = 1
_TIMED = frozenset({*MID_TURN, Activity.UNKNOWN})
_STOPPED = frozenset({*AT_REST, Activity.EXITED})
_STARTED, _MODEL = EventKind.TOOL_STARTED, Phase.MODEL
_STEPS = PRINTED | {
    EventKind.TOOL_STARTED,
    EventKind.TOOL_CALL,
    EventKind.CHECKPOINT,
    EventKind.WAIT,
}
_MOVES = _STEPS | MESSAGES_IN | SIGNS_OF_LIFE
_RARE = MESSAGES_IN | {
    EventKind.BLIND,
    EventKind.CONTINUED,
    EventKind.COMPACTION,
    EventKind.DELIVERY,
    EventKind.INTERRUPTED,
    EventKind.QUESTION,
    EventKind.UNFINISHED,
    EventKind.CHECKPOINT,
    EventKind.LOOP_REPORTED,
}


@dataclass(slots=True)
class Turn:
    told_at: float | None = None
    told_phase: str | None = None
    open_calls: int = 0
    open_tool: str | None = None  # this and what follows are of the oldest open call
    open_since: float | None = None
    open_is_quick: bool = False
    told_wait: bool = False  # this and the next two are of all open calls
    open_timeout_s: int | None = None
    may_need_permission: bool = False
    # A transcript has no requests, only answers. In a gap, its client may not even be running.
    hides_requests: bool = False
    activity: str | None = None
    activity_since: float | None = None
    stopped_by_compaction: bool = False
    resumed_at: float = 0.0
    turn_started_at: float | None = None
    new_turn_at: float = 0.0
    step_at: float | None = None
    own_step_at: float | None = None
    moved_at: float = 0.0
    output_at: float | None = None
    life_at: float | None = None
    work_at: float | None = None
    work_seen_at: float | None = None
    refused_at: float | None = None
    limited_at: float | None = None
    asked_at: float | None = None
    question: str | None = None
    asked_in_chat: bool = False
    admitted_at: float | None = None  # that its task is not done
    admission: str | None = None
    prompted_at: float = 0.0  # by a person or by us
    interrupted_at: float = 0.0
    blocked_at: float | None = None
    loop_reported_at: float | None = None
    delivered_at: float = 0.0
    blind_at: float = 0.0
    _compacts_mid_task: bool = False
    _follows_call: bool = False  # `told_phase` is from a call that has finished
    _open: OpenCalls = field(default_factory=OpenCalls)

    def add(self, event: Event, shown: str | None, shown_before: str | None) -> None:
        """`shown` is the pane's activity, if it is read. `shown_before` is set if that is new."""
        kind, at = event.kind, event.at
        if event.is_told:
            self._update_phase(event)
        if event.is_work:
            self.work_at, self.work_seen_at = latest(self.work_at, at), event.received_at
        if event.is_answer or event.is_work or kind in _STEPS:
            self.note_step(at)
        if at > self.moved_at and (
            event.is_answer or event.is_work or kind in _MOVES or shown_before
        ):
            self.moved_at = at
        if kind in PRINTED:
            self.output_at = latest(self.output_at, at)
        elif kind in SIGNS_OF_LIFE:
            self.life_at = latest(self.life_at, at)
        elif kind in _RARE:
            self._note_rare(event)
        if event.status_code is not None and event.status_code != CONTEXT_FULL:
            self.refused_at = latest(self.refused_at, at)
            if event.status_code == 429:
                self.limited_at = latest(self.limited_at, at)
        if shown_before in AT_REST and shown in MID_TURN:
            self.new_turn_at = max(self.new_turn_at, at)
        activity = shown or ACTIVITY_OF_PHASE.get(self.told_phase or "", _UNKNOWN)
        if activity != self.activity:
            self._enter(activity, event, is_own=event.is_told or shown_before is not None)

    def note_step(self, at: float, is_own: bool = True) -> None:
        if self.step_at is None or at > self.step_at:
            self.step_at = at
            self.own_step_at = at if is_own else self.own_step_at

    def note_unseen_call(self) -> None:
        """Where starts are not reported, a call that has finished may not have been the last."""
        if self._follows_call and self.told_phase == _MODEL:
            self.told_phase = Phase.TOOL.value

    def close_calls(self, at: float) -> None:
        self._open.close_before(at)
        self._show_open_calls()

    def end(self, at: float) -> None:
        """Ends a run whose source did not say so."""
        self.told_phase, self.told_at = Phase.ENDED.value, latest(self.told_at, at)
        self.close_calls(at)
        if self.activity != Activity.EXITED:
            self.activity = Activity.EXITED.value
            self.activity_since = latest(self.activity_since, at)

    def _update_phase(self, event: Event) -> None:
        phase, calls = event.phase, self._open
        if event.kind == _STARTED:
            calls.start(event)
        elif event.is_call:
            calls.finish(event)
        elif event.is_answer:
            calls.note_answer(event)
            self.hides_requests = event.started_at is None
        if phase in TURN_IS_OVER:
            calls.close_before(event.at)
        # Signals are batched apart, so the newest event is not always the last to arrive.
        if phase is not None and (self.told_at is None or event.at >= self.told_at):
            self.told_at, self._follows_call = event.at, event.is_call
            # When one of several calls has finished, the model is not asked yet.
            self.told_phase = Phase.TOOL.value if calls.starts and phase == _MODEL else phase
        if calls.starts or self.open_calls:
            self._show_open_calls()

    def _show_open_calls(self) -> None:
        starts = self._open.starts
        self.open_calls = len(starts)
        self.open_tool, self.open_since = (starts[0].name, starts[0].at) if starts else (None, None)
        self.told_wait, self.may_need_permission, self.open_timeout_s = self._open.together()
        self.open_is_quick = self._open.are_quick()

    def _note_rare(self, event: Event) -> None:
        at = event.at
        match event.kind:
            case EventKind.PROMPT | EventKind.NUDGE:
                self._start_timers(at, is_own=True)
                self.resumed_at = max(self.resumed_at, at)
                self.prompted_at = max(self.prompted_at, at)
                if event.kind == EventKind.PROMPT:
                    self.new_turn_at = max(self.new_turn_at, at)
            case EventKind.CONTINUED:
                self._start_timers(at, is_own=True)
            case EventKind.COMPACTION:
                self.note_step(at)
            case EventKind.BLIND:
                self._start_timers(at, is_own=False)
                self.blind_at = max(self.blind_at, at)
            case EventKind.DELIVERY:
                self.note_step(at)
                self.delivered_at = max(self.delivered_at, at)
            case EventKind.INTERRUPTED:
                self.interrupted_at = max(self.interrupted_at, at)
            case EventKind.LOOP_REPORTED:
                self.loop_reported_at = latest(self.loop_reported_at, at)
            case EventKind.QUESTION:
                self.asked_at, self.question = latest(self.asked_at, at), event.detail
                self.asked_in_chat = event.name == IN_CHAT
            case EventKind.UNFINISHED:
                self.admitted_at, self.admission = latest(self.admitted_at, at), event.detail
            case EventKind.CHECKPOINT if event.name == "blocked":
                self.asked_at, self.question = latest(self.asked_at, at), event.detail
                self.blocked_at = latest(self.blocked_at, at)

    def _enter(self, activity: str, event: Event, is_own: bool) -> None:
        before, at = self.activity, event.at
        self.activity, self.activity_since = activity, latest(self.activity_since, at)
        # Leaving a dialog starts the timers again, as a new prompt does.
        if activity in _TIMED and before not in _TIMED:
            self._start_timers(at, is_own or before is None)
        # A gap in our watching does not answer a question or end a wait. Only resuming does.
        is_ours = event.kind in (EventKind.BLIND, EventKind.DELIVERY)
        # Nor does a screen that still shows the turn which has just ended in the question.
        is_lagging = not event.is_told and at - (self.asked_at or 0) < _SCREEN_LAG_S
        if activity in MID_TURN and before not in MID_TURN and not (is_ours or is_lagging):
            self.resumed_at = max(self.resumed_at, at)
        if activity in _STOPPED:
            self.close_calls(at)
        self.stopped_by_compaction = before == Activity.COMPACTING and self._compacts_mid_task
        if activity == Activity.COMPACTING:
            # A person's own /compact begins at the prompt, with no work in that turn.
            self._compacts_mid_task = (self.work_at or -1) >= (self.turn_started_at or 0)

    def _start_timers(self, at: float, is_own: bool) -> None:
        self.turn_started_at = latest(self.turn_started_at, at)
        self.note_step(at, is_own)

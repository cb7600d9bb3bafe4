"""Keeps a feed open for each pane's transcript, and for each that a hook names."""

import logging
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients import CLIENTS, LOCATORS
from fleetward_collector.hooks import Hook
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.tracker import HEARTBEAT_S, PaneTracker
from fleetward_collector.steps import HOOK_SCOPE, TRANSCRIPT_SCOPE, Step, StepKind, as_batch
from fleetward_collector.transcripts.feed import TranscriptFeed
from fleetward_collector.transcripts.finder import (
    UNREADABLE,
    TranscriptFinder,
    TranscriptMatch,
    search_problem,
)
from fleetward_collector.transcripts.locator import CONVERSATION_ID, START_SLACK_S
from fleetward_core.events import Origin

_MAX_WAITING_HOOKS = 2000
_HOOKED_FOR_S = 3600
# A client's telemetry and its transcript fingerprint one result differently. If they raced, a
# loop would look varied, so the transcript waits out the exporter's batching.
_LAG_BEHIND_TELEMETRY_S = 6
_TELEMETRY_VARIABLES = (
    "OTEL_RESOURCE_ATTRIBUTES",
    "OTEL_LOGS_EXPORTER",
    *(variable for client in CLIENTS for variable in client.telemetry_variables),
)

log = logging.getLogger(__name__)


class TranscriptFollower:
    def __init__(
        self,
        ingest: Ingest,
        trackers: Callable[[], list[PaneTracker]],
        finder: TranscriptFinder | None,
    ) -> None:
        """With no finder, no transcript is read."""
        self._ingest, self._trackers, self._finder = ingest, trackers, finder
        self._hooks: deque[Hook] = deque(maxlen=_MAX_WAITING_HOOKS)
        self._seats: dict[str, TranscriptMatch] = {}  # by instance
        self._feeds: dict[str, TranscriptFeed] = {}  # by conversation
        self._hooked: dict[str, Hook] = {}  # by conversation: the last hook to name its file
        self._has_worked: BoundedMap[bool] = BoundedMap()
        self._in_doubt: set[str] = set()
        self._unseated: list[str | None] = []  # why agents' processes could not be read
        self._problems: list[str] = []

    def take(self, hook: Hook) -> None:
        """From any thread."""
        self._hooks.append(hook)

    def problems(self) -> list[str]:
        """One sentence for each transcript that could not be found or read. From any thread."""
        return self._problems

    def poll(self, now: float) -> None:
        self._update_seats()
        while self._hooks:
            self._submit(self._hooks.popleft())
        if self._finder:
            self._finder.find(list(self._seats.values()), now)
            self._update_feeds(now)
            self._report_doubts(now)
        for seat in self._seats.values():
            is_id = CONVERSATION_ID.fullmatch(seat.conversation or "")
            seat.tracker.conversation = seat.conversation if is_id else None
            seat.tracker.has_transcript = seat.conversation in self._feeds
            seat.tracker.transcript_is_lost = bool(
                seat.file and not seat.place.can_resume(seat.file)
            )
        for feed in self._feeds.values():
            feed.carry(self._ingest, now)
        for seat in self._seats.values():
            seat.tracker.turn_is_open = self._is_turn_open(seat, now)
        self._problems = self._find_problems() if self._finder else []

    def _is_turn_open(self, seat: TranscriptMatch, now: float) -> bool:
        feed = self._feeds.get(seat.conversation or "")
        if feed is None or feed.turn.opened_at is None:
            return False
        says_busy = None
        with suppress(*UNREADABLE):
            says_busy = seat.place.says_busy()
        started_at = seat.place.started_at + START_SLACK_S
        return feed.turn.is_open(
            now, started_at=started_at, says_busy=says_busy, drawn_at=seat.tracker.drawn_at
        )

    def _find_problems(self) -> list[str]:
        found = [
            *self._unseated,
            *(seat.problem for seat in self._seats.values() if seat.agent.is_alive()),
            *(problem for feed in self._feeds.values() for problem in feed.problems()),
            *map(_ambiguity, sorted(self._in_doubt)),
        ]
        return list(dict.fromkeys(filter(None, found)))

    def _update_seats(self) -> None:
        seats, self._unseated = {}, []
        for tracker in self._trackers():
            seat, agent = self._seats.get(tracker.instance), tracker.agent
            if seat and seat.tracker is tracker and seat.agent == agent:
                seats[tracker.instance] = seat
            elif agent and agent.profile.name in LOCATORS:
                try:
                    place = LOCATORS[agent.profile.name](agent.process)
                    seats[tracker.instance] = TranscriptMatch(tracker, agent, place)
                except UNREADABLE as error:
                    if agent.is_alive():
                        self._unseated.append(search_problem(tracker.instance, error))
        for seat in seats.values():
            told, seat.tracker.told_conversation = seat.tracker.told_conversation, None
            seat.tell(told)
        self._seats = seats

    def _submit(self, hook: Hook) -> None:
        seat = next((seat for seat in self._seats.values() if _called(seat, hook)), None)
        file = hook.transcript if self._finder else None
        step = hook.step(has_transcript=file is not None)
        if step.kind == StepKind.RUN_ENDED:
            if seat or not self._has_worked.get(hook.conversation):
                return  # a pane shows its own end, and a session with no work is no instance
        elif seat:
            seat.tell(hook.conversation, file)
        if step.kind != StepKind.NOTE:
            self._has_worked.put(hook.conversation, True)
        if file and not seat:
            self._hooked[hook.conversation] = hook
        batch = as_batch([step], HOOK_SCOPE, seat.tracker.instance if seat else None)
        self._ingest.submit(batch, Origin.BOUND if seat else Origin.UNBOUND).result()

    def _update_feeds(self, now: float) -> None:
        self._hooked = {
            c: hook for c, hook in self._hooked.items() if now - hook.at < _HOOKED_FOR_S
        }
        wanted = {
            conversation: TranscriptFeed(file, hook.client, conversation, None)
            for conversation, hook in self._hooked.items()
            if (file := hook.transcript)
        }
        # If a dead agent's conversation was resumed in another pane, it is now that one's.
        for seat in sorted(self._seats.values(), key=lambda seat: seat.place.started_at):
            if seat.conversation and seat.file:
                exports = not seat.place.environment.keys().isdisjoint(_TELEMETRY_VARIABLES)
                client, lag_s = seat.agent.profile.name, exports * _LAG_BEHIND_TELEMETRY_S
                wanted[seat.conversation] = TranscriptFeed(
                    seat.file, client, seat.conversation, seat.tracker.instance, lag_s
                )
        for conversation, feed in self._feeds.items():
            new = wanted.get(conversation)
            if new and (new.file, new.instance) == (feed.file, feed.instance):
                wanted[conversation] = feed
            else:
                feed.carry(self._ingest, now, last=True)
        self._feeds = wanted

    def _report_doubts(self, now: float) -> None:
        doubts = {name: seat for name, seat in self._seats.items() if _is_ambiguous(seat, now)}
        for name in doubts.keys() - self._in_doubt:
            problem = _ambiguity(name)
            log.warning("%s", problem)
            note = Step(StepKind.NOTE, now, doubts[name].agent.profile.name, name, message=problem)
            self._ingest.submit(as_batch([note], TRANSCRIPT_SCOPE, name), Origin.BOUND).result()
        self._in_doubt = set(doubts)


def _ambiguity(instance: str) -> str:
    return (
        f"the transcript of {instance} is ambiguous: other agents in its folder show the same "
        "words. Only its screen is watched until they differ; `fleetward run` avoids this"
    )


def _is_ambiguous(seat: TranscriptMatch, now: float) -> bool:
    """The telemetry of an agent that `run` started settles it by the pane's next report."""
    patience_s = 2 * HEARTBEAT_S if seat.tracker.pane.instance else 0
    return seat.in_doubt_since is not None and now - seat.in_doubt_since >= patience_s


def _called(seat: TranscriptMatch, hook: Hook) -> bool:
    with suppress(OSError):
        same_client = seat.agent.profile.name == hook.client
        return same_client and os.getpgid(seat.agent.process.pid) == hook.group
    return False

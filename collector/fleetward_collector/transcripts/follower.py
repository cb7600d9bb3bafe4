"""Follows the transcripts of agents that are in panes, call hooks or were discovered."""

import logging
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.clients import LOCATORS
from fleetward_collector.discovery.sessions import Discovery
from fleetward_collector.hooks import Hook
from fleetward_collector.ingest import Ingest
from fleetward_collector.panes.tracker import HEARTBEAT_S, PaneTracker
from fleetward_collector.steps import (
    HOOK_SCOPE,
    TRANSCRIPT_SCOPE,
    Step,
    StepKind,
    as_batch,
    project_of,
)
from fleetward_collector.transcripts.feed import TranscriptFeed, lag_for
from fleetward_collector.transcripts.finder import (
    UNREADABLE,
    TranscriptFinder,
    TranscriptPairing,
    search_problem,
)
from fleetward_collector.transcripts.locator import CONVERSATION_ID, START_SLACK_S
from fleetward_core.events import Origin

_MAX_WAITING_HOOKS = 2000
_HOOKED_FOR_S = 3600

log = logging.getLogger(__name__)


class TranscriptFollower:
    """Each poll stores the queued hooks, matches panes to transcripts and reads new steps."""

    def __init__(
        self,
        ingest: Ingest,
        trackers: Callable[[], list[PaneTracker]],
        finder: TranscriptFinder | None,
        discovery: Discovery | None = None,
    ) -> None:
        """With no finder, no transcript is read."""
        self._ingest, self._trackers, self._finder = ingest, trackers, finder
        self._discovery = discovery
        self._unstored: list[Step] = []  # discovered sessions' starts and ends
        self._hooks: deque[Hook] = deque(maxlen=_MAX_WAITING_HOOKS)
        self._pairings: dict[str, TranscriptPairing] = {}  # by instance
        self._feeds: dict[str, TranscriptFeed] = {}  # by conversation
        self._hooked: dict[str, Hook] = {}  # by conversation: the last hook to name its file
        self._has_worked: BoundedMap[bool] = BoundedMap()
        self._ambiguous: set[str] = set()
        self._process_problems: list[str | None] = []  # why agents' processes could not be read
        self._problems: list[str] = []

    def take(self, hook: Hook) -> None:
        """Queues a hook for the next poll. Safe to call from any thread."""
        self._hooks.append(hook)

    def instance_of(self, hook: Hook) -> str | None:
        """The instance whose agent called the hook, if that is in a pane. From any thread."""
        pairing = self._caller(hook)
        return pairing.tracker.instance if pairing else None

    def problems(self) -> list[str]:
        """One sentence for each transcript that could not be found or read. From any thread."""
        return self._problems

    def poll(self, now: float) -> None:
        self._update_pairings()
        while self._hooks:
            self._submit(self._hooks.popleft())
        if self._finder:
            self._finder.find(list(self._pairings.values()), now)
            if self._discovery:
                self._unstored += self._discovery.poll(self._pairings.values(), now)
            self._update_feeds(now)
            self._report_ambiguities(now)
        for pairing in self._pairings.values():
            self._announce(pairing, now)
            is_id = CONVERSATION_ID.fullmatch(pairing.conversation or "")
            pairing.tracker.conversation = pairing.conversation if is_id else None
            feed = self._feeds.get(pairing.conversation or "")
            pairing.tracker.has_transcript = feed is not None and feed.instance is not None
            pairing.tracker.transcript_is_lost = bool(
                pairing.file and not pairing.locator.can_resume(pairing.file)
            )
        for feed in self._feeds.values():
            feed.export(self._ingest, now)
            if self._discovery and (session := self._discovery.sessions.get(feed.conversation)):
                session.followed_to = feed.stepped_at
        if self._unstored:
            self._ingest.submit(as_batch(self._unstored, TRANSCRIPT_SCOPE), Origin.LOCAL).result()
            self._unstored = []
        for pairing in self._pairings.values():
            pairing.tracker.turn_is_open = self._is_turn_open(pairing, now)
            own = self._feeds.get(pairing.conversation or "")
            pairing.tracker.subagents = dict(own.subagents.started_at) if own else {}
        self._problems = self._find_problems() if self._finder else []

    def _announce(self, pairing: TranscriptPairing, now: float) -> None:
        """Makes the pane's conversation its run, before the conversation has done anything."""
        conversation, client = pairing.conversation, pairing.agent.profile.name
        if conversation and conversation != pairing.announced:
            project = project_of(pairing.locator.folder)
            step = Step(StepKind.ATTACHED, now, client, conversation, project=project)
            batch = as_batch([step], TRANSCRIPT_SCOPE, pairing.tracker.instance)
            self._ingest.submit(batch, Origin.BOUND).result()
            pairing.announced = conversation

    def _is_turn_open(self, pairing: TranscriptPairing, now: float) -> bool:
        feed = self._feeds.get(pairing.conversation or "")
        if feed is None or feed.turn.opened_at is None:
            return False
        says_busy = None
        with suppress(*UNREADABLE):
            says_busy = pairing.locator.says_busy()
        started_at = pairing.locator.started_at + START_SLACK_S
        return feed.turn.is_open(
            now, started_at=started_at, says_busy=says_busy, drawn_at=pairing.tracker.drawn_at
        )

    def _find_problems(self) -> list[str]:
        found = [
            *self._process_problems,
            *(pairing.problem for pairing in self._pairings.values() if pairing.agent.is_alive()),
            *(problem for feed in self._feeds.values() for problem in feed.problems()),
            *map(_ambiguity, sorted(self._ambiguous)),
        ]
        return list(dict.fromkeys(filter(None, found)))

    def _update_pairings(self) -> None:
        pairings, self._process_problems = {}, []
        for tracker in self._trackers():
            pairing, agent = self._pairings.get(tracker.instance), tracker.agent
            if pairing and pairing.tracker is tracker and pairing.agent == agent:
                pairings[tracker.instance] = pairing
            elif agent and agent.profile.name in LOCATORS:
                try:
                    locator = tracker.locator
                    if locator is None or locator.process is not agent.process:
                        locator = LOCATORS[agent.profile.name](agent.process)
                    pairings[tracker.instance] = TranscriptPairing(tracker, agent, locator)
                except UNREADABLE as error:
                    if agent.is_alive():
                        self._process_problems.append(search_problem(tracker.instance, error))
        for pairing in pairings.values():
            pairing.update()
            reported, pairing.tracker.reported_conversation = (
                pairing.tracker.reported_conversation,
                None,
            )
            # With no telemetry, this only echoes the transcript that the screen was matched to.
            if reported != pairing.conversation or pairing.tracker.pane.instance:
                pairing.identify(reported)
        self._pairings = pairings

    def _caller(self, hook: Hook) -> TranscriptPairing | None:
        return next((each for each in self._pairings.values() if _is_caller(each, hook)), None)

    def _submit(self, hook: Hook) -> None:
        pairing = self._caller(hook)
        file = hook.transcript if self._finder else None
        step = hook.step(has_transcript=file is not None)
        if step.kind == StepKind.RUN_ENDED:
            if pairing or not self._has_worked.get(hook.conversation):
                return  # a pane shows its own end, and a session with no work is no instance
        elif pairing:
            pairing.identify(hook.conversation, file)
        if step.kind != StepKind.NOTE:
            self._has_worked.put(hook.conversation, True)
        if file and not pairing:
            self._hooked[hook.conversation] = hook
        batch = as_batch([step], HOOK_SCOPE, pairing.tracker.instance if pairing else None)
        self._ingest.submit(batch, Origin.BOUND if pairing else Origin.LOCAL).result()

    def _update_feeds(self, now: float) -> None:
        self._hooked = {
            c: hook for c, hook in self._hooked.items() if now - hook.at < _HOOKED_FOR_S
        }
        wanted = {
            conversation: TranscriptFeed(file, hook.client, conversation, None)
            for conversation, hook in self._hooked.items()
            if (file := hook.transcript)
        }
        outside = self._discovery.sessions if self._discovery else {}
        for conversation, session in outside.items():
            wanted[conversation] = TranscriptFeed(
                session.file, session.client, conversation, None, session.lag_s
            )
            if session.has_left_pane:
                self._ingest.release(conversation)
                session.has_left_pane = False
        # A conversation that was resumed in another pane is now that one's.
        for pairing in sorted(
            self._pairings.values(), key=lambda pairing: pairing.locator.started_at
        ):
            if pairing.conversation in outside:  # its agent ended, and was resumed elsewhere
                pairing.conversation = pairing.file = None
            if pairing.conversation and pairing.file and pairing.is_current:
                client, lag_s = pairing.agent.profile.name, lag_for(pairing.locator.environment)
                wanted[pairing.conversation] = TranscriptFeed(
                    pairing.file,
                    client,
                    pairing.conversation,
                    pairing.tracker.instance,
                    lag_s,
                    pairing.locator.started_at,
                )
        for conversation, feed in self._feeds.items():
            new = wanted.get(conversation)
            if new and (new.file, new.instance) == (feed.file, feed.instance):
                wanted[conversation] = feed
            else:
                feed.export(self._ingest, now, last=True)
                if left := self._pairings.get(feed.instance or ""):
                    has_died = left.conversation == conversation and not left.agent.is_alive()
                    left.tracker.died_in_turn = has_died and feed.turn.opened_at is not None
        self._feeds = wanted

    def _report_ambiguities(self, now: float) -> None:
        ambiguous = {
            name: pairing for name, pairing in self._pairings.items() if _is_ambiguous(pairing, now)
        }
        for name in ambiguous.keys() - self._ambiguous:
            problem = _ambiguity(name)
            log.warning("%s", problem)
            note = Step(
                StepKind.NOTE, now, ambiguous[name].agent.profile.name, name, message=problem
            )
            self._ingest.submit(as_batch([note], TRANSCRIPT_SCOPE, name), Origin.BOUND).result()
        self._ambiguous = set(ambiguous)


def _ambiguity(instance: str) -> str:
    return (
        f"the transcript of {instance} is ambiguous: other agents in its folder show the same "
        "words. Only its screen is watched until they differ; `fleetward run` avoids this"
    )


def _is_ambiguous(pairing: TranscriptPairing, now: float) -> bool:
    """Waits first for an agent that `run` started, as its telemetry soon names its conversation."""
    patience_s = 2 * HEARTBEAT_S if pairing.tracker.pane.instance else 0
    return pairing.ambiguous_since is not None and now - pairing.ambiguous_since >= patience_s


def _is_caller(pairing: TranscriptPairing, hook: Hook) -> bool:
    with suppress(OSError):
        same_client = pairing.agent.profile.name == hook.client
        return same_client and os.getpgid(pairing.agent.process.pid) == hook.group
    return False

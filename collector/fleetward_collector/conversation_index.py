"""Maps conversations to instances, so that a pane and its telemetry count as one instance."""

import re
from collections.abc import Iterator

from fleetward_collector.bounded import BoundedMap
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent, digest
from fleetward_core.vocabulary import REQUEST_RUN, Activity

_REQUEST_RUN = re.compile(REQUEST_RUN)


class ConversationIndex:
    """Remembers which instance each conversation belongs to."""

    def __init__(self) -> None:
        self._instances: BoundedMap[str] = BoundedMap()  # by conversation
        self._conversations: BoundedMap[str] = BoundedMap()  # by instance: the one last prompted
        self._unowned: BoundedMap[TelemetryEvent] = BoundedMap()  # by conversation: its last event
        self._started: BoundedMap[TelemetryEvent] = BoundedMap()  # by instance: its newest run
        self._parents: BoundedMap[str] = BoundedMap()  # by run, for sub-agents of sub-agents
        self._folders: BoundedMap[str | None] = BoundedMap()  # by instance: its pane's project

    def _claim(self, conversation: str, instance: str, now: float) -> Iterator[TelemetryEvent]:
        """Assigns a conversation to an instance.

        If the conversation was counted as an instance of its own, yields an event that ends that
        instance, which would otherwise look stuck.
        """
        is_new = self._instances.get(conversation) is None and instance != conversation
        self._instances.put(conversation, instance)
        if is_new and (last := self._unowned.get(conversation)):
            yield TelemetryEvent(
                id=digest(conversation, "claimed", now),
                instance=conversation,
                kind=EventKind.TURN_ENDED,
                origin=Origin.UNBOUND,
                occurred_at=now,
                received_at=now,
                phase=Phase.ENDED,
                client=last.client,
                conversation=conversation,
            )

    def release(self, conversation: str) -> None:
        self._instances.discard(conversation)

    def current(self, instance: str) -> str | None:
        return self._conversations.get(instance)

    def assign(self, event: TelemetryEvent, may_claim: bool = True) -> Iterator[TelemetryEvent]:
        """Yields the event with its instance resolved, after any event that `_claim` yields.

        A worker on another host may not claim, or it could take over any conversation it can name.
        """
        conversation = event.conversation or event.instance
        self._set_parent(event)
        if event.origin == Origin.PANE:
            event.conversation = self._conversations.get(event.instance)
            if event.kind == EventKind.ACTIVITY:
                has_exited = event.name == Activity.EXITED
                self._folders.put(event.instance, None if has_exited else event.project)
        elif event.origin == Origin.BOUND:
            self._set_project(event)
            if may_claim:
                yield from self._claim(conversation, event.instance, event.received_at)
            self._note_current(event, conversation)
        elif event.origin in (Origin.UNBOUND, Origin.LOCAL) and event.instance == conversation:
            if owner := self._instances.get(conversation):
                event.instance, event.origin = owner, Origin.BOUND
            else:
                self._unowned.put(conversation, event)
        yield event

    def _note_current(self, event: TelemetryEvent, conversation: str) -> None:
        if event.subagent:
            return
        if event.kind == EventKind.RUN_STARTED:
            self._started.put(event.instance, event)
        started = self._started.get(event.instance)
        if started and started.run != event.run and event.occurred_at < started.occurred_at:
            return  # a late record of the conversation that the pane has left
        # A framework's spans report no prompts.
        is_first_call = event.kind == EventKind.TOOL_CALL and not self._conversations.get(
            event.instance
        )
        if is_first_call or event.kind in (EventKind.PROMPT, EventKind.NUDGE):
            self._conversations.put(event.instance, conversation)

    def _set_project(self, event: TelemetryEvent) -> None:
        """The store finds a conversation's folder by itself, but it keeps no list of requests."""
        folder = self._folders.get(event.instance)
        if folder and event.project is None and _REQUEST_RUN.match(event.run or ""):
            event.project = folder

    def _set_parent(self, event: TelemetryEvent) -> None:
        """Only some sources say that a sub-agent's parent is another sub-agent."""
        if event.run and event.parent_run:
            if event.parent_run == event.conversation:
                event.parent_run = self._parents.get(event.run) or event.parent_run
            else:
                self._parents.put(event.run, event.parent_run)

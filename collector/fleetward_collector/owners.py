"""Which instance a conversation belongs to, so that a pane and its telemetry are one instance."""

from fleetward_collector.recent import Recent
from fleetward_core.events import Event, EventKind, Origin, Phase, digest


class Owners:
    def __init__(self) -> None:
        self._instances: Recent[str] = Recent()  # by conversation
        self._conversations: Recent[str] = Recent()  # by instance: the one last prompted
        self._unowned: Recent[Event] = Recent()  # by conversation: its last event

    def claim(self, conversation: str, instance: str, now: float) -> list[Event]:
        """Until now the conversation may have passed for an instance, which is hereby ended."""
        known = self._instances.get(conversation)
        self._instances.put(conversation, instance)
        last = self._unowned.get(conversation)
        if known or last is None or instance == conversation:
            return []
        return [
            Event(
                id=digest(conversation, "claimed"),
                instance=conversation,
                kind=EventKind.TURN_ENDED,
                origin=Origin.UNBOUND,
                occurred_at=now,
                received_at=now,
                phase=Phase.ENDED,
                client=last.client,
                conversation=conversation,
            )
        ]

    def assign(self, event: Event) -> None:
        conversation = event.conversation or event.instance
        if event.origin == Origin.PANE:
            event.conversation = self._conversations.get(event.instance)
        elif event.origin == Origin.BOUND:
            self._instances.put(conversation, event.instance)
            if event.kind in (EventKind.PROMPT, EventKind.NUDGE):
                self._conversations.put(event.instance, conversation)
        elif event.origin == Origin.UNBOUND and event.instance == conversation:
            if owner := self._instances.get(conversation):
                event.instance, event.origin = owner, Origin.BOUND
            else:
                self._unowned.put(conversation, event)

"""What an instance reports of itself (waits, queues, heartbeats), and what we did to it."""

from dataclasses import dataclass

from fleetward_analytics.state.event import Event, latest
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import Action, IncidentKind

SIGNALS = frozenset({EventKind.WAIT, EventKind.QUEUE, EventKind.HEARTBEAT, EventKind.BLIND})


def starts_process(event: Event) -> bool:
    return bool(event.ok) and event.kind == EventKind.HEARTBEAT


@dataclass(slots=True)
class Signals:
    waits_on: str | None = None
    waits_since: float | None = None
    queued: int | None = None
    queued_since: float | None = None
    lead: str | None = None
    beat_at: float | None = None
    beat_awaited_since: float | None = None
    beat_s: int | None = None
    exit_error: str | None = None
    _work_at: float = 0.0

    def add(self, event: Event) -> None:
        match event.kind:
            case EventKind.WAIT:
                self.waits_since = latest(self.waits_since, event.at)
                self.waits_on = event.name if self.waits_since >= self._work_at else None
            case EventKind.QUEUE:
                if event.amount and not self.queued:
                    self.queued_since = latest(self.queued_since, event.at)
                self.queued, self.lead = event.amount, event.name
            case EventKind.HEARTBEAT:
                self.beat_at = self.beat_awaited_since = event.received_at
                self.beat_s, self.lead = event.amount, event.name or self.lead
                self.exit_error = event.detail if event.ok is False else None
                if starts_process(event):  # a killed process cannot withdraw its wait or queue
                    self.waits_on = self.queued = None
            case EventKind.BLIND:
                self.beat_awaited_since = event.received_at

    def note_work(self, at: float) -> None:
        """New work shows that a wait is over, even if nothing said so."""
        if at > self._work_at:
            self._work_at = at
        if at > (self.waits_since or 0):
            self.waits_on = None


@dataclass(slots=True)
class Controls:
    """The facts about an instance that hold for all of its runs."""

    unbound_at: float | None = None
    reports_live: bool = False  # it sends heartbeats, or the start of each model call
    read_at: float | None = None  # when its screen was last recognised
    dialog_at: float | None = None  # when that last showed a dialog
    terminated_at: float | None = None
    replaced_at: float | None = None  # an action that can end one run and begin another
    paused_at: float | None = None
    work_since_pause: int = 0
    hang_interrupts: int = 0

    def note_delivery(self, event: Event, has_pane: bool) -> None:
        action, _, ladder = (event.name or "").partition(" ")
        # Escape leaves a conversation open, but a handler's interrupt cancels a request.
        if action == Action.RESTART or (action == Action.INTERRUPT and not has_pane):
            self.replaced_at = latest(self.replaced_at, event.at)
        match action:
            case Action.TERMINATE:
                self.terminated_at = latest(self.terminated_at, event.at)
            case Action.PAUSE:
                self.paused_at, self.work_since_pause = event.at, 0
            case Action.RESUME:
                self.paused_at = None
            case Action.INTERRUPT if ladder == IncidentKind.STUCK:
                self.hang_interrupts += 1

"""The latest reading of an instance's pane."""

from dataclasses import dataclass

from fleetward_analytics.state.event import Event, latest
from fleetward_core.vocabulary import Activity

PANE_STALE_S = 90  # three missed heartbeats of the watcher
_UNKNOWN, _EXITED = Activity.UNKNOWN, Activity.EXITED


@dataclass(slots=True)
class Pane:
    pane_at: float | None = None
    pane_activity: str | None = None
    pane_tool: bool = False
    pane_wait: bool = False
    pane_detail: str | None = None
    pane_status: int | None = None
    clean_exit: bool | None = None
    shown: str | None = None  # the last activity that was not `unknown`
    shown_since: float | None = None
    seen_at: float | None = None  # when anything was last received about the instance

    def read(self, event: Event) -> None:
        self.pane_at = latest(self.pane_at, event.at)
        self.pane_activity, self.pane_tool = event.name, event.phase is not None
        self.pane_wait, self.pane_detail = bool(event.deliberate_wait), event.detail
        self.pane_status, self.clean_exit = event.status_code, event.ok
        if event.name not in (_UNKNOWN, None, self.shown):
            self.shown, self.shown_since = event.name, latest(self.shown_since, event.at)

    def activity_at(self, time: float) -> str | None:
        """Returns None unless the pane is being read."""
        if self.pane_at is None or self.pane_activity != self.shown:
            return None
        # After an exit the readings stop, and only much later telemetry can mean a new process.
        if self.shown == _EXITED:
            time = self.seen_at or time
        return self.shown if time - self.pane_at < PANE_STALE_S else None

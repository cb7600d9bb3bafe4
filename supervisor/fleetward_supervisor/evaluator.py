"""The detecting half of a tick: reads new events and assesses each open instance."""

import logging
from collections import deque
from collections.abc import Callable

import polars as pl

from fleetward_analytics.features import CATCH_UP_S
from fleetward_collector.own_records import own_event
from fleetward_core.events import EventKind, TelemetryEvent
from fleetward_core.incidents import Assessment
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_core.text import duration
from fleetward_core.vocabulary import Activity
from fleetward_models.assess import assess, assess_services
from fleetward_models.forests.drift import Drift
from fleetward_models.forests.model import Model
from fleetward_store.database import Database
from fleetward_store.writer import Writer
from fleetward_supervisor.event_window import EventWindow
from fleetward_supervisor.failures import InstanceFailures

_LATE_TICKS = 3  # in a row; one or two may follow a suspend
_FAILURE_BURSTS = 3  # with too little time between them to detect a hang
# A panic in polars is not an Exception.
_ERRORS = (Exception, pl.exceptions.PanicException)

log = logging.getLogger(__name__)


class Evaluator:
    """Runs the detectors over recent events, and records the times in which we were blind.

    We are blind while down, asleep or unable to store. Such time is not an agent's silence.
    """

    def __init__(
        self,
        database: Database,
        writer: Writer,
        settings: Settings,
        model: Callable[[], Model],
        clock: Callable[[], float],
        failures: InstanceFailures,
    ) -> None:
        self._failures = failures
        self._writer = writer
        self._settings = settings
        self._model = model
        self._clock = clock
        self._window = EventWindow(database, settings)
        self.drift = Drift()
        self._heard_at: dict[str, float] = {}  # the open instances
        self._evaluated_at: float | None = None
        self._has_missed = False
        self._late_ticks = self._failure_bursts = 0
        self._tick_gap_s = 0.0
        self._unstored: deque[TelemetryEvent] = deque()
        self._unassessable: set[str] = set()
        self.scored = pl.DataFrame()  # the features of each instance's main run at the last tick
        self.was_blind = False
        self.blind_until = 0.0
        self.unread_screens: list[str] = []
        self.warning: str | None = None

    def evaluate(self) -> list[Assessment]:
        now = self._catch_up()
        self._heard_at = {
            name: at
            for name, at in self._heard_at.items()
            if now - at <= self._settings.detect_for(name).forget_s
        }
        # Even an empty frame's queries take most of an idle daemon's CPU.
        if self._is_idle():
            return []
        model = self._model()
        scored, assessments = self._assess_all(model, now)
        self.scored = scored = scored if scored["is_main"].all() else scored.filter("is_main")
        is_unread = scored["pane_activity"] == Activity.UNKNOWN.value
        self.unread_screens = scored["instance"].filter(is_unread).to_list()
        self._check_drift(model, scored, {each.instance for each in assessments if each.findings})
        if (endings := self._window.live.endings).is_empty():
            return assessments
        tick = pl.DataFrame({"now": [now]}, schema={"now": pl.Float64})
        return assessments + assess_services(endings, tick, self._settings)

    @property
    def is_catching_up(self) -> bool:
        """Whether we were blind so recently that a missing instance may still be heard from."""
        return (self._evaluated_at or 0) - self.blind_until < CATCH_UP_S

    def problems(self) -> list[str]:
        """Silence is timed afresh after each blind tick, so a series of them hides every hang."""
        if self._late_ticks >= _LATE_TICKS:
            return [f"ticks are {duration(self._tick_gap_s)} apart, so no hang can be detected"]
        if self._failure_bursts >= _FAILURE_BURSTS:
            return ["storing or a tick keeps failing briefly, so a hang may not be detected"]
        return []

    def note_failure(self) -> None:
        """Marks the time since the last tick as blind, since telemetry may have been lost."""
        self._has_missed = True

    def record(self, event: TelemetryEvent) -> None:
        """Stores an event of our own, at the next tick if not now. Any thread may call this."""
        try:
            self._writer.write(Batch(events=[event]))
        except Exception:
            self._unstored.append(event)
            self.note_failure()

    def retire(self, instance: str) -> None:
        """Stops assessing an instance until it is heard from again."""
        self._heard_at.pop(instance, None)

    def _is_idle(self) -> bool:
        live = self._window.live
        has_scored_nothing = self.scored.width > 0 and self.scored.is_empty()
        return has_scored_nothing and not (self._heard_at or live.states or len(live.endings))

    def _assess_all(self, model: Model, now: float) -> tuple[pl.DataFrame, list[Assessment]]:
        """Assesses the instances together, leaving out each one that raises an exception alone."""

        def assess_some(instances: set[str]) -> tuple[pl.DataFrame, list[Assessment]]:
            scored = model.score(self._window.features(sorted(instances), now))
            return scored, assess(scored, self._settings)

        def leave_out_failing(suspects: set[str]) -> None:
            for instance in suspects:
                try:
                    assess_some({instance})
                    self._unassessable.discard(instance)
                except _ERRORS as error:
                    self._unassessable.add(instance)
                    self._failures.add(instance, error)

        for instance in self._window.unreadable.keys() & self._heard_at.keys():
            self._failures.add(instance, self._window.unreadable[instance])
        instances = self._heard_at.keys() - self._window.unreadable.keys()
        self._unassessable &= instances
        leave_out_failing(set(self._unassessable))
        try:
            return assess_some(instances - self._unassessable)
        except _ERRORS:
            leave_out_failing(instances - self._unassessable)
            return assess_some(instances - self._unassessable)

    def _catch_up(self) -> float:
        self._heard_at |= self._window.refresh(self._clock())
        now = float(self._clock())
        has_missed, self._has_missed = self._has_missed, False
        gap_s = 0 if self._evaluated_at is None else now - self._evaluated_at
        is_late = abs(gap_s) > self._settings.blind_after_s
        if has_missed and not self.was_blind:
            self._failure_bursts += 1
        elif not has_missed and now - self.blind_until > self._settings.detect.stuck_in_pane_s:
            self._failure_bursts = 0
        self.was_blind = has_missed or is_late or self._evaluated_at is None
        # If the store still fails, so does this write, and nothing is assessed.
        if self.was_blind:
            late = list(self._unstored)
            gaps = [
                own_event(EventKind.BLIND, n, now, started_at=self._evaluated_at)
                for n in self._heard_at
            ]
            self._writer.write(Batch(events=late + gaps))
            for _ in late:
                self._unstored.popleft()
            self.blind_until = now
            # Blind time does not count towards `forget_s`, or a hung agent would be forgotten.
            self._heard_at = {n: min(at + max(gap_s, 0), now) for n, at in self._heard_at.items()}
            self._heard_at |= self._window.refresh(now)
        self._late_ticks, self._tick_gap_s = self._late_ticks + 1 if is_late else 0, abs(gap_s)
        self._evaluated_at = now
        return now

    def _check_drift(self, model: Model, scored: pl.DataFrame, troubled: set[str]) -> None:
        is_troubled = pl.Series([name in troubled for name in scored["instance"]], dtype=pl.Boolean)
        self.drift.observe(model, scored, scored["mid_turn"] & ~is_troubled)
        warning = self.drift.warning()
        if warning and not self.warning:
            log.warning("%s", warning)
        self.warning = warning

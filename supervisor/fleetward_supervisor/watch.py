"""The detecting half of a tick: from the store to an assessment of each open instance."""

import logging
from collections.abc import Callable
from typing import Any

import polars as pl

from fleetward_core.events import Event, EventKind, Origin, digest
from fleetward_core.incidents import Assessment
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import Activity
from fleetward_models.assess import assess, assess_services
from fleetward_models.learning.drift import Drift
from fleetward_models.learning.model import Model
from fleetward_store.database import Database
from fleetward_store.writer import Writer
from fleetward_supervisor.window import EventWindow

log = logging.getLogger(__name__)


def own_event(kind: EventKind, instance: str, at: float, **fields: Any) -> Event:
    """Something that fleetward itself did, or failed to see."""
    return Event(
        id=digest(instance, kind, at),
        instance=instance,
        kind=kind,
        origin=Origin.SUPERVISOR,
        occurred_at=at,
        received_at=at,
        **fields,
    )


class Watch:
    def __init__(
        self,
        database: Database,
        writer: Writer,
        settings: Settings,
        model: Callable[[], Model],
        clock: Callable[[], float],
    ) -> None:
        self._writer = writer
        self._settings = settings
        self._model = model
        self._clock = clock
        self._window = EventWindow(database, settings)
        self.drift = Drift()
        self._heard_at: dict[str, float] = {}  # the open instances
        self._looked_at: float | None = None
        self.scored = pl.DataFrame()  # the features of the last tick
        self.was_blind = False
        self.unread_screens: list[str] = []
        self.warning: str | None = None

    def look(self) -> list[Assessment]:
        now = self._catch_up()
        self._heard_at = {
            name: at
            for name, at in self._heard_at.items()
            if now - at <= self._settings.detect_for(name).forget_s
        }
        model = self._model()
        self.scored = scored = model.score(self._window.features(list(self._heard_at), now))
        assessments = assess(scored, self._settings)
        self.unread_screens = scored.filter(pl.col("pane_activity") == Activity.UNKNOWN.value)[
            "instance"
        ].to_list()
        self._check_drift(model, scored, [seen.instance for seen in assessments if seen.findings])
        if (runs := self._window.timeline.runs).is_empty():
            return assessments
        tick = pl.DataFrame({"now": [now]}, schema={"now": pl.Float64})
        return assessments + assess_services(runs, tick, self._settings)

    def retire(self, instance: str) -> None:
        """It leaves the tick until it is heard from again."""
        self._heard_at.pop(instance, None)

    def _catch_up(self) -> float:
        self._heard_at |= self._window.refresh(self._clock())
        now = float(self._clock())
        self.was_blind = (
            self._looked_at is None or abs(now - self._looked_at) > self._settings.blind_after_s
        )
        if self.was_blind:  # we were down or asleep, and that time is not the agents' silence
            gaps = [
                own_event(EventKind.BLIND, n, now, started_at=self._looked_at)
                for n in self._heard_at
            ]
            self._writer.write(Batch(events=gaps))
            self._heard_at |= self._window.refresh(now)
        self._looked_at = now
        return now

    def _check_drift(self, model: Model, scored: pl.DataFrame, troubled: list[str]) -> None:
        self.drift.observe(model, scored.filter("mid_turn", ~pl.col("instance").is_in(troubled)))
        warning = self.drift.warning()
        if warning and not self.warning:
            log.warning("%s", warning)
        self.warning = warning

"""The way in for every live record: stamp it, map it to events and hand it to the writer."""

import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future

from fleetward_collector.counters import SIGNALS, Counters, sizes
from fleetward_collector.instance_limiter import InstanceLimiter
from fleetward_collector.mapper import Mapper
from fleetward_core.binding import Binder
from fleetward_core.events import Origin
from fleetward_core.problems import FailureLog, describe_bug
from fleetward_core.records import Attributes, Batch
from fleetward_core.settings import Settings
from fleetward_store.writer import Writer

# A commit costs as much as 200 records, so the exports of a fleet's panes wait for each other.
_WAIT_S_AN_INSTANCE = 0.0125
_LONGEST_WAIT_S = 0.5
_MAPPING_ERROR_SHOWN_S = 90  # longer than a problem needs to last for a notice


class Ingest:
    def __init__(
        self,
        writer: Writer,
        binder: Binder,
        clock: Callable[[], float],
        settings: Settings | None = None,
    ) -> None:
        settings = settings or Settings()
        self._writer = writer
        self._binder = binder
        self._clock = clock
        self._mapper = Mapper()
        self._roster = InstanceLimiter(settings.receive.max_instances, settings.detect.forget_s)
        self._lock = threading.Lock()
        self._mapping_error = (-math.inf, "")  # the latest: when, and its description
        self._failure_log = FailureLog(logging.getLogger(__name__))
        self.accepted, self.refused = Counters(*SIGNALS), Counters(*SIGNALS)

    def problems(self) -> list[str]:
        return self._roster.problems(self._clock())

    def mapping_problems(self) -> list[str]:
        at, bug = self._mapping_error
        is_recent = self._clock() - at < _MAPPING_ERROR_SHOWN_S
        return [f"some records are stored but not understood, because of {bug}"] * is_recent

    def submit(
        self, batch: Batch, origin: Origin | None = None, warn: Callable[[str], None] | None = None
    ) -> Future[None]:
        """Only code inside the daemon names an origin; the network has to prove one."""
        counts = sizes(batch)
        try:
            committed = self._submit(batch, origin, warn)
        except Exception:
            self.refused.add(**counts)
            raise
        committed.add_done_callback(
            lambda done: (self.refused if done.exception() else self.accepted).add(**counts)
        )
        return committed

    def _submit(
        self, batch: Batch, origin: Origin | None, warn: Callable[[str], None] | None
    ) -> Future[None]:
        with self._lock:
            now = self._clock()
            origins = self._mapper.map(
                batch, now, lambda source: origin or self._origin(source), self._note_mapping_error
            )
            if (warning := self._roster.admit(batch, now)) and warn:
                warn(warning)
            # The CLIs export in the background. Any other sender may be holding up its agent.
            is_patient = origin is None and origins == {Origin.BOUND}
            wait_s = min(_LONGEST_WAIT_S, _WAIT_S_AN_INSTANCE * len(self._roster))
            return self._writer.submit(batch, wait_s if is_patient else 0)

    def _note_mapping_error(self, error: Exception) -> None:
        self._mapping_error = self._clock(), describe_bug(error)
        self._failure_log.record_bug("a record was stored without its events", error)

    def _origin(self, resource: Attributes) -> Origin:
        return Origin.BOUND if self._binder.proves(resource) else Origin.UNBOUND

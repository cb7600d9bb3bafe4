"""The entry point for live records: timestamps them, maps them to events and stores them."""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from fleetward_collector.counters import SIGNALS, Counters, sizes
from fleetward_collector.dialects.base import Dialect
from fleetward_collector.instance_limiter import InstanceLimiter
from fleetward_collector.mapper import Mapper
from fleetward_core.binding import Binder
from fleetward_core.events import Origin
from fleetward_core.problems import FailureLog, describe_bug
from fleetward_core.records import Attributes, Batch
from fleetward_core.settings import Settings
from fleetward_core.tokens import TokenScope
from fleetward_core.vocabulary import CLIENT_ATTRIBUTE, INSTANCE_ATTRIBUTE
from fleetward_store.writer import Writer

# A commit costs as much as 200 records, so exports from a fleet's panes are batched together.
_WAIT_PER_INSTANCE_S = 0.0125
_LONGEST_WAIT_S = 0.5
_MAPPING_ERROR_SHOWN_S = 90  # longer than a problem needs to last for a notice


class Ingest:
    """Accepts batches from every live source. Safe to call from any thread."""

    def __init__(
        self,
        writer: Writer,
        binder: Binder,
        clock: Callable[[], float],
        settings: Settings | None = None,
        extra_dialects: Sequence[type[Dialect]] = (),
    ) -> None:
        settings = settings or Settings()
        self._writer = writer
        self._binder = binder
        self._clock = clock
        self._mapper = Mapper(extra_dialects)
        self._limiter = InstanceLimiter(settings.receive.max_instances, settings.detect.forget_s)
        self._lock = threading.Lock()
        self._mapping_error = (-math.inf, "")  # the latest: when, and its description
        self._failure_log = FailureLog(logging.getLogger(__name__))
        self.accepted, self.refused = Counters(*SIGNALS), Counters(*SIGNALS)

    def problems(self) -> list[str]:
        return self._limiter.problems(self._clock())

    def mapping_problems(self) -> list[str]:
        at, bug = self._mapping_error
        is_recent = self._clock() - at < _MAPPING_ERROR_SHOWN_S
        return [f"some records are stored but not understood, because of {bug}"] * is_recent

    def submit(
        self,
        batch: Batch,
        origin: Origin | None = None,
        warn: Callable[[str], None] | None = None,
        scope: TokenScope | None = None,
        size: int = 0,
    ) -> Future[None]:
        """Only code in the daemon passes `origin`. A record from the network needs a binding.

        With a `scope`, the batch is refused unless all of it is bound to instances in that scope.
        `size` is that of the request's body.
        """
        counts = sizes(batch)
        try:
            if scope:
                self._check_scope(batch, scope)
            committed = self._submit(batch, origin, warn, size, may_claim=scope is None)
        except Exception:
            self.refused.add(**counts)
            raise
        committed.add_done_callback(
            lambda done: (self.refused if done.exception() else self.accepted).add(**counts)
        )
        return committed

    def release(self, conversation: str) -> None:
        """Makes a conversation that has left its pane an instance of its own."""
        with self._lock:
            self._mapper.conversations.release(conversation)

    def conversation_of(self, instance: str) -> str | None:
        """The conversation that the instance's bound telemetry last named."""
        with self._lock:
            return self._mapper.conversations.current(instance)

    def _check_scope(self, batch: Batch, scope: TokenScope) -> None:
        for resource in {id(each.resource): each.resource for each in batch.records}.values():
            name = resource.get(INSTANCE_ATTRIBUTE)
            if not (self._binder.proves(resource) and scope.covers(str(name))):
                raise scope.refusal(name)
            # With it, the records of any other client would be named by their conversation.
            resource.pop(CLIENT_ATTRIBUTE, None)

    def _submit(
        self,
        batch: Batch,
        origin: Origin | None,
        warn: Callable[[str], None] | None,
        size: int,
        may_claim: bool,
    ) -> Future[None]:
        with self._lock:
            now = self._clock()
            origins = self._mapper.map(
                batch,
                now,
                lambda source: origin or self._origin(source),
                self._note_mapping_error,
                may_claim,
            )
            if (warning := self._limiter.admit(batch, now)) and warn:
                warn(warning)
            # The CLIs export in the background. Any other sender may be holding up its agent.
            can_wait = origin is None and origins == {Origin.BOUND}
            wait_s = min(_LONGEST_WAIT_S, _WAIT_PER_INSTANCE_S * len(self._limiter))
            return self._writer.submit(batch, wait_s if can_wait else 0, size)

    def _note_mapping_error(self, error: Exception) -> None:
        self._mapping_error = self._clock(), describe_bug(error)
        self._failure_log.record_bug("a record was stored without its events", error)

    def _origin(self, resource: Attributes) -> Origin:
        return Origin.BOUND if self._binder.proves(resource) else Origin.UNBOUND

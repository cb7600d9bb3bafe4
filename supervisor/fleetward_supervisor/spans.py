"""Records each finished decision as a span, so that it is stored beside the agents' spans."""

from collections.abc import Sequence
from dataclasses import asdict

from fleetward_collector.own_records import DAEMON_RESOURCE, RecordBuilder
from fleetward_core.incidents import Decision
from fleetward_core.records import Batch, Span
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE, PENDING, DecisionStatus

_RECORDS = RecordBuilder("fleetward_supervisor.spans", DAEMON_RESOURCE)
_LEFT_OUT = ("instance", "screen", "worked", "created_at")


class DecisionSpans:
    """Makes one span for each decision, however often the decision changes afterwards."""

    def __init__(self) -> None:
        self._exported: set[int] = set()  # decisions that change again once `worked` is known

    def of(self, changed: Sequence[Decision], now: float) -> Batch:
        batch = Batch()
        for decision in changed:
            if decision.status in (*PENDING, DecisionStatus.ACTING):
                continue
            if decision.id not in self._exported:
                batch.spans.append(self._span(decision, now))
            if decision.acted_at is not None and decision.worked is None:
                self._exported.add(decision.id)
            else:
                self._exported.discard(decision.id)
        return batch

    def _span(self, decision: Decision, now: float) -> Span:
        values = {
            f"fleetward.decision.{key}": str(value) if isinstance(value, str) else value
            for key, value in asdict(decision).items()
            if key not in _LEFT_OUT
        }
        name = f"fleetward.decision {decision.action}"
        attributes = {INSTANCE_ATTRIBUTE: decision.instance, **values}
        return _RECORDS.span(name, decision.created_at, now, attributes)

"""Frameworks' traces for tests, mapped to events as a file or as an exporter would deliver them."""

from itertools import count

from fleetward_analytics.frames import events_frame
from fleetward_collector.importing.files import read_batches
from fleetward_collector.mapper import Mapper
from fleetward_core.records import Batch, Log, Span
from fleetward_core.settings import Settings
from fleetward_models.forests.shipped import shipped_model
from fleetward_models.replay.history import History
from fleetward_models.replay.incidents import replay
from tests.support import FIXTURES
from tests.support.scenario import START

_ids = count(1)


class Trace:
    """A trace whose times are seconds from START. A span's parent is another span, or an id."""

    def __init__(self, resource=None):
        self.id, self.spans, self._resource = f"{next(_ids):032x}", [], resource or {}

    def span(self, operation, start, end, parent=None, kind=1, name=None, **values):
        number = next(_ids)
        values = {f"gen_ai.{key.replace('__', '.')}": value for key, value in values.items()}
        span = Span(
            id=number,
            trace_id=self.id,
            span_id=f"{number:016x}",
            parent_span_id=getattr(parent, "span_id", parent),
            started_at=START + start,
            occurred_at=START + end,
            service="app",
            scope="test",
            name=name or operation or "handle",
            attributes=values | ({"gen_ai.operation.name": operation} if operation else {}),
            resource=dict(self._resource),
            kind=kind,
            status_code=0,
            status_message="",
            events=[],
            links=[],
        )
        self.spans.append(span)
        return span

    def tool(self, at, parent=None, **values):
        same = {"tool__name": "check", "tool__call__arguments": "{}", "tool__call__result": "no"}
        return self.span("execute_tool", at, at + 1, parent, **same | values)


def recorded(name):
    batches = read_batches([FIXTURES / "frameworks" / name], [])
    return [record for _, batch in batches for record in batch.records]


def as_a_file(records):
    return mapped([records])


def one_by_one(records):
    """The hardest order: every span in a batch of its own, so children come before parents."""
    return mapped([[record] for record in sorted(records, key=lambda one: one.occurred_at)])


def mapped(batches):
    mapper, events = Mapper(), {}
    for records in batches:
        batch = Batch(
            spans=[one for one in records if isinstance(one, Span)],
            logs=[one for one in records if isinstance(one, Log)],
        )
        mapper.map_history(batch)
        for event in batch.events:
            events.setdefault(event.id, event)
    return sorted(events.values(), key=lambda event: event.occurred_at)


def of_kind(events, kind):
    return [event for event in events if event.kind == kind]


def incidents_in(events, watched_s=900):
    """The incidents that open while the events arrive, or in the silence after them."""
    until = {event.instance: events[-1].received_at + watched_s for event in events}
    return replay(History(events_frame(events), until), Settings(), shipped_model())

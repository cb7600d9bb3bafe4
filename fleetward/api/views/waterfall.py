"""Orders an instance's latest spans for a waterfall chart, each under its parent."""

from collections.abc import Iterator
from dataclasses import replace

import orjson
import polars as pl

from fleetward.api.views.context import ViewContext
from fleetward_core.records import STATUS_ERROR
from fleetward_core.views import parse
from fleetward_core.views.instance import WaterfallSpan
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

_SPANS_SHOWN = 30
_SLACK_S = 5

# Spans do not name their instance. So this finds the spans that ended during its latest calls, and
# keeps the traces in which some span has the instance's name or its conversation's id.
_SPANS = f"""
    WITH near AS NOT MATERIALIZED (
        FROM spans WHERE occurred_at BETWEEN to_timestamp($first) AND to_timestamp($last)
            AND service IS DISTINCT FROM 'fleetward'
    )
    SELECT span_id AS id, parent_span_id AS parent, name, status_code <> {STATUS_ERROR} AS ok,
        epoch(started_at) AS start, epoch(occurred_at) AS end
    FROM near WHERE trace_id IN (
        SELECT trace_id FROM near
        WHERE trace_id = $conversation OR contains(resource, $named)
            OR contains(attributes, $quoted)
    )
    ORDER BY occurred_at DESC LIMIT {_SPANS_SHOWN}
"""


def waterfall(context: ViewContext, instance: str, events: pl.DataFrame) -> list[WaterfallSpan]:
    """A client that sends no spans, or whose spans are archived, has its calls shown instead."""
    calls = events.drop_nulls("started_at").tail(_SPANS_SHOWN)
    if calls.is_empty():
        return []
    conversation = calls["conversation"][-1] or instance
    spans = context.rows(
        WaterfallSpan,
        _SPANS,
        first=calls["occurred_at"][0] - 0.001,
        last=calls["occurred_at"][-1] + _SLACK_S,
        conversation=conversation,
        named=orjson.dumps({INSTANCE_ATTRIBUTE: instance}).decode()[1:-1],
        quoted=f'id":{orjson.dumps(conversation).decode()}',
    )
    from_calls = calls.select(
        id=pl.col("id").cast(pl.String),
        parent=None,
        name=pl.concat_str("kind", "name", separator=" ", ignore_nulls=True),
        ok=pl.col("ok").fill_null(True),
        start="started_at",
        end="occurred_at",
    )
    spans = spans or parse(list[WaterfallSpan], from_calls.to_dicts())
    return list(_nested(sorted(spans, key=lambda span: span.start)))


def _nested(spans: list[WaterfallSpan]) -> Iterator[WaterfallSpan]:
    """Yields each span once, depth first, even if a sender made their parents form a cycle."""
    unplaced = list(spans)

    def place(span: WaterfallSpan, depth: int) -> Iterator[WaterfallSpan]:
        if span in unplaced:
            unplaced.remove(span)
            yield replace(span, depth=depth)
            for child in [other for other in unplaced if other.parent == span.id]:
                yield from place(child, depth + 1)

    ids = {span.id for span in spans}
    for span in sorted(spans, key=lambda span: span.parent in ids):
        yield from place(span, 0)

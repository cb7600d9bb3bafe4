"""An instance's latest spans, each under its parent."""

from collections.abc import Iterator

import orjson
import polars as pl

from fleetward.api.views.source import ViewContext
from fleetward_core.client import Row
from fleetward_core.records import STATUS_ERROR
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

_SPANS_SHOWN = 30
_SLACK_S = 5

# Spans do not name their instance. Its traces are those in which a span has its name or its
# conversation's id, among the few that ended while its latest calls were made.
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


def waterfall(source: ViewContext, instance: str, steps: pl.DataFrame) -> list[Row]:
    """A client that sends no spans, or whose spans are archived, has its calls shown instead."""
    calls = steps.drop_nulls("started_at").tail(_SPANS_SHOWN)
    if calls.is_empty():
        return []
    conversation = calls["conversation"][-1] or instance
    spans = source.rows(
        _SPANS,
        first=calls["occurred_at"][0] - 0.001,
        last=calls["occurred_at"][-1] + _SLACK_S,
        conversation=conversation,
        named=orjson.dumps({INSTANCE_ATTRIBUTE: instance}).decode()[1:-1],
        quoted=f'id":{orjson.dumps(conversation).decode()}',
    )
    stand_ins = calls.select(
        id=pl.col("id").cast(pl.String),
        parent=None,
        name=pl.concat_str("kind", "name", separator=" ", ignore_nulls=True),
        ok=pl.col("ok").fill_null(True),
        start="started_at",
        end="occurred_at",
    )
    return list(_nested(sorted(spans or stand_ins.to_dicts(), key=lambda span: span["start"])))


def _nested(spans: list[Row]) -> Iterator[Row]:
    """A sender may name any parent, so those in a ring are placed too, and each only once."""
    unplaced = list(spans)

    def place(span: Row, depth: int) -> Iterator[Row]:
        if span in unplaced:
            unplaced.remove(span)
            yield span | {"depth": depth}
            for child in [other for other in unplaced if other["parent"] == span["id"]]:
                yield from place(child, depth + 1)

    ids = {span["id"] for span in spans}
    for span in sorted(spans, key=lambda span: span["parent"] in ids):
        yield from place(span, 0)

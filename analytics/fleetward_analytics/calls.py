"""Computes the timeline's columns about tool calls: novelty, repetition, cycles and failures.

Counts restart with each stretch (at a prompt, or an action of ours), so that the same evidence
does not raise a second alarm.
"""

import polars as pl

from fleetward_analytics.column_plan import ColumnPlan, planned
from fleetward_analytics.frames import is_kind
from fleetward_analytics.rolling_buffer import RollingBuffer, back, only_new, recent_count
from fleetward_analytics.scans import Scan, beside, carried, filled, running_count, scan
from fleetward_core.events import EventKind
from fleetward_core.settings import DetectSettings

MAX_CYCLE = 5
RECENT_CALLS = 20  # the window of the shares
_SEEN_FOR_S = 1800  # a call not seen for this long is new again
_FAILURE_LINGERS = 3  # a repeated failure still counts for this many calls
_MOST_FAILURES = 1000  # the count of identical failures stops here

_LENGTHS = range(1, MAX_CYCLE + 1)
_SHARES = {
    "repeated_share": "repeated",
    "repeated_call_share": "call_seen",
    "repeated_result_share": "result_seen",
    "failure_share": "failed",
}
_CARRIED = (*_SHARES, "failure_repeats", "failing_tool", "failing_since", "polling", "last_tool")

_is_call = is_kind(EventKind.TOOL_CALL)
_call, _result, _failed = pl.col("call_exact"), pl.col("result_exact"), pl.col("failed")
_has_failed = pl.col("ok").eq_missing(False)
_is_seen = (pl.col("at") - back(pl.col("at")) <= _SEEN_FOR_S).fill_null(False)
_has_content = _call.is_not_null() & _result.is_not_null()


def with_calls(
    timeline: pl.DataFrame, limits: DetectSettings, buffer: RollingBuffer
) -> pl.DataFrame:
    """Adds `new_call`, and to every row the statistics as of its instance's latest call."""
    timeline = _with_successes(timeline)
    calls = timeline.select(
        "row", "kind", "received_at", "at", "instance_key", "task", "stretch", "subagent",
        "name", "successes", "deliberate_wait", "^(call|result)_(exact|shape)$", failed=_has_failed,
    ).filter(_is_call)  # fmt: skip

    def facts() -> pl.DataFrame:
        return (
            calls.rename({"row": "timeline_row"})
            .with_row_index("row")
            .pipe(_with_novelty, buffer)
            .pipe(_with_failures, limits, buffer)
            .pipe(_among_recent_calls, buffer)
        )

    return _forward_filled(beside(timeline, buffer.unless_empty(calls, "calls", facts)))


@planned
def _with_successes(timeline: ColumnPlan) -> ColumnPlan:
    return scan(timeline, successes=running_count(_is_call & ~_has_failed))


def _keyed(calls: pl.DataFrame, *identity: pl.Expr | str) -> pl.DataFrame:
    key = pl.struct("instance_key", "subagent", *identity).hash()
    return calls.select("row", "received_at", "at", key=key)


def _with_novelty(calls: pl.DataFrame, buffer: RollingBuffer) -> pl.DataFrame:
    """Marks calls and results as new or seen before. Missing content is neither."""
    for name, columns in {
        "call_seen": ["call_exact"],
        "result_seen": ["result_shape"],
        "pair_seen": ["call_shape", "result_shape"],
    }.items():
        alike = buffer.with_earlier(
            name, _keyed(calls, "task", *columns), 1, lasts_s=2 * _SEEN_FOR_S
        )
        calls = beside(calls, only_new(alike.select("row", _is_seen.alias(name))))
    return _with_novelty_flags(calls)


@planned
def _with_novelty_flags(calls: ColumnPlan) -> ColumnPlan:
    has_call, has_result = _call.is_not_null(), _result.is_not_null()
    return calls.with_columns(
        call_seen=has_call & pl.col("call_seen"),
        result_seen=has_result & pl.col("result_seen"),
        repeated=_has_content & pl.col("pair_seen"),
        new=pl.when(has_result)
        .then(~pl.col("pair_seen"))
        .otherwise(has_call & ~pl.col("call_seen")),
    )


def _with_failures(
    calls: pl.DataFrame, limits: DetectSettings, buffer: RollingBuffer
) -> pl.DataFrame:
    """Counts recent identical failures, of the same call or with no success in between."""
    if not calls["failed"].any():
        return calls.with_columns(repeats=pl.lit(None, pl.Int64), since=pl.lit(None, pl.Float64))
    signature = pl.coalesce("result_shape", "call_exact").alias("signature")
    for name, known, identity in (
        ("of_one_call", _has_content, (_call, "result_shape")),
        ("in_a_row", signature.is_not_null(), ("successes", signature)),
    ):
        failures = _keyed(calls.filter(_failed & known), "stretch", *identity)
        alike = buffer.with_earlier(name, failures, _MOST_FAILURES)
        took_s = pl.col("at") - back(pl.col("at"), limits.error_repeats - 1)
        repeats = pl.when(took_s <= limits.error_window_s).then(pl.col("position") + 1)
        follows = (pl.col("at") - back(pl.col("at")) <= limits.error_window_s).fill_null(False)
        since = pl.when(repeats.is_not_null()).then(pl.when(~follows).then("at").forward_fill())
        facts = alike.select("row", repeats.alias(name), since.alias(f"{name}_since"))
        calls = beside(calls, only_new(facts))
    return calls.with_columns(
        repeats=pl.max_horizontal("of_one_call", "in_a_row"),
        since=pl.min_horizontal("of_one_call_since", "in_a_row_since"),
    )


def _among_recent_calls(calls: pl.DataFrame, buffer: RollingBuffer) -> pl.DataFrame:
    rows = calls.select(
        "received_at", "name", "call_exact", "deliberate_wait", "repeats", "since", "new",
        *_SHARES.values(),
        row="timeline_row",
        key=pl.struct("instance_key", "stretch").hash(),
        identity=pl.when(_has_content).then(pl.struct("subagent", _call, _result).hash()),
    )  # fmt: skip
    recent = buffer.with_earlier("calls", rows, RECENT_CALLS)
    return only_new(_with_repetition(recent).select("row", "new_call", "^is_.*$", *_CARRIED))


@planned
def _with_repetition(calls: ColumnPlan) -> ColumnPlan:
    identity, repeats = pl.col("identity"), pl.col("repeats")
    follows = pl.col("position") > 0

    def lingering(value: pl.Expr) -> pl.Expr:
        noted = pl.when(repeats.is_not_null()).then(value)
        return pl.coalesce(back(noted, steps) for steps in range(_FAILURE_LINGERS))

    has_succeeded = ~_failed & (_call == lingering(_call))
    return calls.with_columns(
        repeats=pl.when(has_succeeded).then(0).otherwise(repeats)
    ).with_columns(
        # Divided by a full window, so that a stretch's first few calls cannot make a large share.
        *(
            (recent_count(pl.col(flag), RECENT_CALLS) / RECENT_CALLS).alias(share)
            for share, flag in _SHARES.items()
        ),
        *((identity == back(identity, n)).alias(f"is_echo_{n}") for n in _LENGTHS),
        # A repeated call that fails in a new way, as when we interrupt it, is not new work.
        new_call=pl.when(_failed)
        .then(pl.col("new") & ~pl.col("call_seen"))
        .otherwise(~pl.col("repeated")),
        is_stale=pl.col("repeated") & follows,
        is_fresh=~(pl.col("result_seen") | _failed) & follows,
        failure_repeats=lingering(repeats).fill_null(0),
        failing_tool=lingering(pl.col("name")),
        failing_since=lingering(pl.col("since")),
        polling=recent_count(pl.col("deliberate_wait"), MAX_CYCLE) > 0,
        last_tool=pl.col("name"),
    )


@planned
def _forward_filled(timeline: ColumnPlan) -> ColumnPlan:
    begins = pl.col("new_stretch")

    def streak(flag: str) -> Scan:
        holds = pl.col(flag).fill_null(False)
        return running_count(holds, cleared_by=begins | (_is_call & ~holds))

    def streak_since(flag: str) -> Scan:
        """The time of the last call before the streak."""
        return carried(begins | (_is_call & ~pl.col(flag).fill_null(False)), pl.col("at"))

    rounds = [pl.col(f"echoes_{length}") // length + 1 for length in _LENGTHS]
    most = pl.max_horizontal(rounds)
    return scan(
        timeline,
        stale_calls=streak("is_stale"),
        fresh_calls=streak("is_fresh"),
        **{f"echoes_{length}": streak(f"is_echo_{length}") for length in _LENGTHS},
        stale_since=streak_since("is_stale"),
        **{f"echoes_{length}_since": streak_since(f"is_echo_{length}") for length in _LENGTHS},
        **{fact: filled(pl.col(fact), cleared_by=begins) for fact in _CARRIED},
    ).with_columns(
        # The cycle of identical calls and results that has repeated most often.
        cycle_repeats=pl.when(pl.col("polling").is_not_null()).then(most),
        cycle_length=pl.coalesce(
            pl.when(each == most).then(length)
            for length, each in zip(_LENGTHS, rounds, strict=True)
        ),
        cycle_since=pl.coalesce(
            pl.when(each == most).then(f"echoes_{length}_since")
            for length, each in zip(_LENGTHS, rounds, strict=True)
        ),
    )

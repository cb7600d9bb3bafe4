"""Injects hangs, slow-downs and error loops into healthy runs, as real histories have few."""

import random
from collections.abc import Callable

import polars as pl

from fleetward_analytics.frames import is_kind
from fleetward_collector.fingerprints import fingerprints
from fleetward_core.events import EventKind, Phase, digest

_MIN_CALLS = 20
_SLOW_FOR_S = 600  # the least that counts as a slow-down
_FAILURES = 8
_TIMES = pl.col("started_at", "occurred_at", "received_at")
_IDENTITY = (
    "instance", "origin", "run", "parent_run", "subagent", "client", "role", "task_type",
)  # fmt: skip
# A fault begins after one of these. In a sub-agent or a wait, it would be another kind of fault.
_IS_OWN_WORK = (
    is_kind(EventKind.TOOL_CALL)
    & pl.col("parent_run").is_null()
    & pl.col("subagent").is_null()
    & pl.col("deliberate_wait").ne_missing(True)
)
_COMMAND = "make check"
_ERROR = "make: *** No rule to make target 'check'.  Stop.\nExit code 2"

# Takes a run's events and the fault's onset. Returns the changed events, or None if it cannot.
_Fault = Callable[[pl.DataFrame, float, random.Random], pl.DataFrame | None]


def _delayed(events: pl.DataFrame, onset: float, by_s: float) -> pl.DataFrame:
    return events.with_columns(pl.when(_TIMES.gt(onset)).then(_TIMES + by_s).otherwise(_TIMES))


def _hang(events: pl.DataFrame, onset: float, rng: random.Random) -> pl.DataFrame:
    return _delayed(events, onset, rng.uniform(400, 1200))


def _slow_down(events: pl.DataFrame, onset: float, rng: random.Random) -> pl.DataFrame | None:
    """Makes the rest of the run take 4 to 10 times as long."""
    factor = rng.uniform(4, 10)
    if factor * events.select(pl.max("received_at") - onset).item() < _SLOW_FOR_S:
        return None
    return events.with_columns(_TIMES + (factor - 1) * (_TIMES - onset).clip(0))


def _error_loop(events: pl.DataFrame, onset: float, rng: random.Random) -> pl.DataFrame:
    """One call fails again and again, at the run's own pace, in the run that is at work."""
    calls = events.filter(_IS_OWN_WORK).sort("received_at", maintain_order=True)
    step_s = max(calls.select(pl.col("received_at").diff().median()).item(), 1)
    at = onset + step_s * pl.int_range(1, _FAILURES + 1)
    content = fingerprints("bash", {"command": _COMMAND}, _ERROR, failed=True)
    last = calls.filter(pl.col("received_at") <= onset).select(_IDENTITY).tail(1)
    failures = last[[0] * _FAILURES].with_columns(
        *(at.alias(name) for name in ("started_at", "occurred_at", "received_at")),
        *(pl.lit(v, events.schema[k]).alias(k) for k, v in content.items() if k in events.columns),
        # Without ids of their own, they would close calls that are really open.
        call_id=pl.Series([rng.getrandbits(63) for _ in range(_FAILURES)]),
        kind=pl.lit(EventKind.TOOL_CALL.value),
        name=pl.lit("bash"),
        ok=False,
        phase=pl.lit(Phase.MODEL.value),
    )
    delayed = _delayed(events, onset, step_s * _FAILURES)
    return pl.concat([delayed, failures], how="diagonal_relaxed").sort(
        "received_at", maintain_order=True
    )


FAULTS: dict[str, _Fault] = {"slow-down": _slow_down, "hang": _hang, "error loop": _error_loop}


def inject(events: pl.DataFrame, fault: str, seed: int) -> tuple[pl.DataFrame, dict[str, float]]:
    """Injects a fault near the middle of each run that is long enough.

    Returns those runs' events, and the time at which each one's fault begins.
    """
    changed, onsets = [events.clear()], {}
    long_enough = events.filter(_IS_OWN_WORK.sum().over("instance") >= _MIN_CALLS)
    for (instance,), run in long_enough.group_by("instance", maintain_order=True):
        times = run.filter(_IS_OWN_WORK)["received_at"].sort()
        rng = random.Random(digest(seed, fault, instance))
        onset = times[int(len(times) * rng.uniform(0.4, 0.6))]
        if (faulty := FAULTS[fault](run, onset, rng)) is not None:
            changed.append(faulty)
            onsets[str(instance)] = onset
    return pl.concat(changed), onsets

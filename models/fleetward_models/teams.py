"""Computes the features that need an instance's peers: deadlocked waits, and idle teammates."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from fleetward_analytics.frames import is_one_of, with_steps
from fleetward_core.vocabulary import AT_REST, Activity

_MOSTLY = 0.5
_GRAPH = {
    "instance": pl.String,
    "now": pl.Float64,
    "is_main": pl.Boolean,
    "wait_fault": pl.String,
    "wait_unbound": pl.Boolean,
    "wait_fault_at": pl.Float64,
    "cycle_at": pl.Float64,
}
_NO_FAULT = {
    name: pl.lit(None, _GRAPH[name]) for name in ("wait_fault", "wait_fault_at", "cycle_at")
}

_is_free = (
    pl.col("is_main")
    & is_one_of("activity", Activity.AT_PROMPT)
    & (pl.col("idle_ratio") > _MOSTLY)
    & (pl.col("queued").fill_null(0) == 0)
    & pl.col("waits_on").is_null()
    & (pl.col("instance") != pl.col("lead").fill_null(""))
    & ~pl.col("unbound")
)
# Peers have the same lead or, if they have none, the same role.
_IDLE_PEER = (
    {
        "team": pl.coalesce("lead " + pl.col("lead"), "role " + pl.col("role")),
        "idle_peer": pl.when(_is_free).then("instance"),
    },
    {
        "idle_peer": pl.when(pl.col("team").is_not_null()).then(
            pl.min("idle_peer").over("now", "team")
        )
    },
)
_NO_IDLE_PEER = (dict.fromkeys(("team", "idle_peer"), pl.lit(None, pl.String)),)


def with_teams(features: pl.DataFrame) -> pl.DataFrame:
    """Adds `idle_peer`, `wait_fault`, `wait_fault_at` and `cycle_at`.

    A cycle of waits is reported once, on the member whose name sorts first. Every member has
    `cycle_at`: when the cycle closed.
    """
    has_teams = not (_is_missing(features["lead"]) and _is_missing(features["role"]))
    idle_peer = _IDLE_PEER if has_teams else _NO_IDLE_PEER
    if _is_missing(features["waits_on"]):
        return with_steps(features, _NO_FAULT, *idle_peer)
    has_waits = pl.col("waits_on").is_not_null().any().over("now")
    waiting = features.filter(has_waits, "is_main").select(
        "now",
        "instance",
        "waits_on",
        "unbound",
        "waits_since",
        "activity_since",
        gone=is_one_of("activity", Activity.EXITED) | pl.col("dead_for_s").is_not_null(),
        resting=is_one_of("activity", *AT_REST),
    )
    faults = []
    for (now,), tick in waiting.partition_by("now", as_dict=True).items():
        nodes = tick.rows_by_key("instance", named=True, unique=True)
        found = {name: (fault, unbound) for name, fault, unbound in wait_faults(nodes)}
        for name in nodes:
            is_in_cycle = _follow_waits(name, nodes)[1] == name
            if is_in_cycle or name in found:
                at = _fault_at(name, nodes)
                fault = found.get(name, (None, False))
                faults.append((name, now, True, *fault, at, at if is_in_cycle else None))
    graph = pl.DataFrame(faults, _GRAPH, orient="row")
    joined = features.join(graph, ["instance", "now", "is_main"], "left", maintain_order="left")
    unbound = pl.col("unbound") | pl.col("wait_unbound").fill_null(False)
    return with_steps(joined, {"unbound": unbound}, *idle_peer).drop("wait_unbound")


def _is_missing(column: pl.Series) -> bool:
    return column.null_count() == len(column)


def _follow_waits(name: str, nodes: Mapping[str, Mapping[str, object]]) -> tuple[list[str], object]:
    """Returns the chain of waits from an instance, and whom its last member waits for."""
    path = [name]
    while (following := nodes[path[-1]]["waits_on"]) in nodes and following not in path:
        path.append(str(following))
    return path, following


def _fault_at(name: str, nodes: Mapping[str, Mapping[str, Any]]) -> float | None:
    """Returns when the last member of a cycle began to wait, or the awaited peer stopped."""
    times: dict[str, float] = {}
    while name in nodes and name not in times:
        node = nodes[name]
        times[name] = node["waits_since" if node["waits_on"] else "activity_since"]
        name = node["waits_on"]
    return max(filter(None, times.values()), default=None)


def wait_faults(nodes: Mapping[str, Mapping[str, object]]) -> list[tuple[str, str, bool]]:
    """Returns (instance, evidence, unbound) for each wait that cannot end.

    Each instance waits for at most one other, so following the waits finds every cycle.
    """
    faults = []
    for name, node in nodes.items():
        if node["waits_on"] is None:
            continue
        peer = nodes.get(str(node["waits_on"]))
        if peer is None or peer["gone"] or (peer["resting"] and peer["waits_on"] is None):
            state = "is not running" if peer is None or peer["gone"] else "is idle"
            faults.append((name, f"it waits for {node['waits_on']}, which {state}", False))
            continue
        path, following = _follow_waits(name, nodes)
        if following == name == min(path):
            unbound = any(nodes[member]["unbound"] for member in path)
            faults.append((name, f"they wait in a ring: {' -> '.join([*path, name])}", unbound))
    return faults

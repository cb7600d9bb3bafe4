"""Computes the features that need an instance's peers: deadlocked waits, and idle teammates."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from fleetward_analytics.frames import is_one_of
from fleetward_core.vocabulary import AT_REST, Activity

_MOSTLY = 0.5
_GRAPH = {
    "instance": pl.String,
    "now": pl.Float64,
    "wait_fault": pl.String,
    "wait_unbound": pl.Boolean,
    "wait_fault_at": pl.Float64,
}


def with_teams(features: pl.DataFrame) -> pl.DataFrame:
    """Adds `idle_peer`, `wait_fault` and `wait_fault_at`.

    A cycle of waits is reported once, on the member whose name sorts first.
    """
    if features["waits_on"].null_count() == len(features):
        none = {name: pl.lit(None, _GRAPH[name]) for name in ("wait_fault", "wait_fault_at")}
        return _with_idle_peer(features.with_columns(**none))
    waiting = features.filter(pl.col("waits_on").is_not_null().any().over("now")).select(
        "now",
        "instance",
        "waits_on",
        "unbound",
        "waits_since",
        "activity_since",
        gone=is_one_of("activity", Activity.EXITED),
        resting=is_one_of("activity", *AT_REST),
    )
    faults = []
    for (now,), tick in waiting.partition_by("now", as_dict=True).items():
        nodes = tick.rows_by_key("instance", named=True, unique=True)
        faults += [
            (name, now, fault, unbound, _fault_at(name, nodes))
            for name, fault, unbound in wait_faults(nodes)
        ]
    keys = ["instance", "now"]
    return (
        features.join(
            pl.DataFrame(faults, _GRAPH, orient="row"), keys, "left", maintain_order="left"
        )
        .with_columns(unbound=pl.col("unbound") | pl.col("wait_unbound").fill_null(False))
        .drop("wait_unbound")
        .pipe(_with_idle_peer)
    )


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
        path = [name]
        while (following := nodes[path[-1]]["waits_on"]) in nodes and following not in path:
            path.append(str(following))
        if following == name == min(path):
            unbound = any(nodes[member]["unbound"] for member in path)
            faults.append((name, f"they wait in a ring: {' -> '.join([*path, name])}", unbound))
    return faults


def _with_idle_peer(features: pl.DataFrame) -> pl.DataFrame:
    """Adds `idle_peer`. Peers have the same lead or, if they have none, the same role."""
    team = pl.coalesce(pl.format("lead {}", "lead"), pl.format("role {}", "role"))
    is_free = (
        is_one_of("activity", Activity.AT_PROMPT)
        & (pl.col("idle_ratio") > _MOSTLY)
        & (pl.col("queued").fill_null(0) == 0)
        & pl.col("waits_on").is_null()
        & (pl.col("instance") != pl.col("lead").fill_null(""))
        & ~pl.col("unbound")
    )
    return features.with_columns(team=team).with_columns(
        idle_peer=pl.when(pl.col("team").is_not_null()).then(
            pl.when(is_free).then("instance").min().over("now", "team")
        )
    )

"""How the instances stand to one another."""

from collections.abc import Mapping

from fleetward.api.views.fleet import listed
from fleetward.api.views.source import SINCE, Scope, ViewContext
from fleetward_core.client import Row
from fleetward_core.events import EventKind


def network(source: ViewContext, scope: Scope) -> Row:
    known = source.queries.instances()
    rows = {row["instance"]: row for row in listed(source, scope, known)}
    waits = source.live.waits() if source.live else {}
    queues = {row["instance"]: None for row in known if row["is_elsewhere"] and row["is_open"]}
    if source.live:
        queues |= {row["instance"]: row["queued"] for row in source.live.features("queued")}
    in_rings = _in_rings(waits)
    states = {row["instance"]: source.queries.status_row(row)["state"] for row in known}
    topology = [
        link for link in _topology(source, scope) if link["parent"] in rows or link["child"] in rows
    ]
    shown = [
        {"waiter": name, "awaited": peer, "in_ring": name in in_rings}
        for name, peer in waits.items()
        if name in rows or peer in rows
    ]
    named = {value for link in (*topology, *shown) for value in link.values()}
    return {
        "family": topology,
        "waits": shown,
        "states": {name: state for name, state in states.items() if name in named},
        "load": [
            {key: rows[name][key] for key in ("instance", "state", "busy_ratio")}
            | {"queued": queued}
            for name, queued in queues.items()
            if name in rows
        ],
    }


def _topology(source: ViewContext, scope: Scope) -> list[Row]:
    """A sub-agent is no instance, so it is named after the one that it works for."""
    return source.rows(
        f"""SELECT arg_max(name, seq) AS parent, instance AS child, false AS is_subagent
            FROM events
            WHERE kind IN $kinds AND name IS NOT NULL AND name <> instance
                AND received_at >= {SINCE}
            GROUP BY instance
            UNION ALL
            SELECT DISTINCT instance, subagent, true FROM events
            WHERE subagent IS NOT NULL AND received_at >= {SINCE}
            ORDER BY ALL""",
        since=scope.since,
        kinds=[EventKind.QUEUE.value, EventKind.HEARTBEAT.value],
    )


def _in_rings(waits: Mapping[str, str]) -> set[str]:
    """Dropping those for whom nobody waits, again and again, leaves the rings."""
    left = set(waits)
    while left != (awaited := left & {waits[name] for name in left}):
        left = awaited
    return left

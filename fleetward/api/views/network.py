"""Builds the Network page's view: parent and child agents, waits between peers, and load."""

from collections.abc import Iterable

from fleetward.api.views.context import SINCE, Scope, ViewContext
from fleetward.api.views.fleet import listed_instances
from fleetward.federation.cross_host import in_cycles
from fleetward_core.events import EventKind
from fleetward_core.views.network import InstanceLoad, NetworkView, ParentLink, WaitLink


def network(context: ViewContext, scope: Scope) -> NetworkView:
    known, live = context.queries.instance_records(scope.project), context.live
    rows = {row.instance: row for row in listed_instances(context, scope, known)}
    waits = live.waits() if live else {}
    queues: dict[str, int | None] = {
        r.instance: None for r in known if r.is_elsewhere and r.is_open
    }
    if live:
        queues |= {row["instance"]: row["queued"] for row in live.features("queued")}
    members = in_cycles(waits)
    parent_links = [
        link for link in _parent_links(context, scope) if link.parent in rows or link.child in rows
    ]
    involved = _along_waits(waits, rows)
    wait_links = [
        WaitLink(waiter=name, awaited=peer, in_ring=name in members)
        for name, peer in waits.items()
        if name in involved or peer in rows
    ]
    named = {name for link in parent_links for name in (link.parent, link.child)}
    named |= {name for link in wait_links for name in (link.waiter, link.awaited)}
    return NetworkView(
        family=parent_links,
        waits=wait_links,
        states={
            r.instance: context.queries.status_of(r).state for r in known if r.instance in named
        },
        load=[
            InstanceLoad(instance=name, state=row.state, busy_ratio=row.busy_ratio, queued=queued)
            for name, queued in queues.items()
            if (row := rows.get(name))
        ],
        names=context.names(known, named | queues.keys()),
    )


def _along_waits(waits: dict[str, str], names: Iterable[str]) -> set[str]:
    """These instances and all that hold them up, so that no filter cuts a cycle open."""
    found: set[str] = set()
    for start in names:
        name: str | None = start
        while name is not None and name not in found:
            found.add(name)
            name = waits.get(name)
    return found


def _parent_links(context: ViewContext, scope: Scope) -> list[ParentLink]:
    """Links each instance to the parent in its latest heartbeat or queue event, and to sub-agents.

    A sub-agent is not an instance, so its name is unique only under its parent.
    """
    return context.rows(
        ParentLink,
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

"""Trouble that spans hosts. The parent finds it, and each host deals with its own part.

So a deadlock is one incident, on the host of the instance that answers for it, and climbs that
host's ladder through that host's guards.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

import polars as pl

from fleetward.federation.protocol import Directive, RemoteInstance, WaitFault, qualified
from fleetward_core.incidents import Assessment, Finding
from fleetward_core.settings import Detect, Settings
from fleetward_core.vocabulary import AT_REST, FLEET, Activity, IncidentKind
from fleetward_models.groups import group_assessment, with_outages
from fleetward_models.teams import wait_faults

ALL_HOSTS = "(all hosts)"
HERE = "the parent"  # no host can have this name

Hosts = Mapping[str, Sequence[RemoteInstance]]
_Place = tuple[str, RemoteInstance]  # with its host


def sightings(scored: pl.DataFrame, limits: Detect) -> list[RemoteInstance]:
    if scored.is_empty():
        return []
    rows = with_outages(scored, limits).select(*RemoteInstance.model_fields)
    return [RemoteInstance(**row) for row in rows.iter_rows(named=True)]


def waits(heard: Hosts, silent: Hosts) -> dict[str, str]:
    """Who waits for whom, by the names that the parent shows."""

    def shown(host: str, seen: RemoteInstance) -> str:
        return seen.instance if host == HERE else qualified(seen.instance, host)

    return {
        shown(host, each): shown(*found[0]) if len(found) == 1 else each.waits_on
        for (host, each), found in _awaited(heard, silent)
        if each.waits_on
    }


def wait_rulings(heard: Hosts, silent: Hosts) -> dict[str, dict[str, WaitFault]]:
    """By host and instance. Nothing is known of those on a silent host, so they may yet answer."""
    owners: dict[str, _Place] = {}
    nodes: dict[str, dict[str, object]] = {}
    for (host, each), found in _awaited(heard, silent):
        node = _node(host, each)
        owners[node] = host, each
        is_unknown = len(found) > 1 or any(where in silent for where, _ in found)
        peer = _node(*found[0]) if found else each.waits_on
        nodes[node] = {
            "waits_on": None if is_unknown else peer,
            "unbound": each.unbound,
            "gone": each.activity == Activity.EXITED,
            "resting": each.activity in AT_REST and not is_unknown,
        }
    rulings: dict[str, dict[str, WaitFault]] = {}
    for node, fault, unbound in wait_faults(nodes):
        host, each = owners[node]
        rulings.setdefault(host, {})[each.instance] = WaitFault(
            waits_on=each.waits_on or "", fault=fault, unbound=unbound
        )
    return rulings


def _awaited(heard: Hosts, silent: Hosts) -> Iterator[tuple[_Place, list[_Place]]]:
    """Each instance that is heard of, and those that its wait may mean: the nearest of the name."""
    places: dict[str, list[_Place]] = {}  # by each name that a wait may give
    for host, seen in (*heard.items(), *silent.items()):
        for each in seen:
            for name in (each.instance, qualified(each.instance, host)):
                if each.activity != Activity.EXITED:
                    places.setdefault(name, []).append((host, each))
    for host, seen in heard.items():
        for each in seen:
            found = places.get(each.waits_on or "", [])
            yield (host, each), [place for place in found if place[0] == host] or found


def _node(host: str, seen: RemoteInstance) -> str:
    """Sorts as the bare names do, so that a host picks the same member of a ring of its own."""
    return f"{seen.instance} on {host}"


def assess_all_hosts(heard: Hosts, limits: Detect, now: float) -> Assessment:
    """One host's outage is its own incident, so this needs two."""
    everyone = [each for seen in heard.values() for each in seen]
    hit = [each for each in everyone if each.hit]
    hosts_hit = sum(any(each.hit for each in seen) for seen in heard.values())
    at_work = sum(each.hit or each.mid_turn for each in everyone)
    is_calm, finding = len(hit) < limits.outage_instances, None
    if not is_calm and 2 * len(hit) > at_work and hosts_hit > 1:
        evidence = (
            f"{len(hit)} of {at_work} instances at work, on {hosts_hit} hosts, "
            "got provider errors or died together"
        )
        onset_at = median(each.step_at or now for each in hit)
        finding = Finding("outage", IncidentKind.OUTAGE, 0.9, evidence, onset_at, 0)
    last_work_at = max((each.work_at or 0 for each in everyone), default=0) or None
    at_rest_since = last_work_at or now if is_calm and not at_work else None
    work_at = last_work_at if is_calm else None
    # While it holds, the work that is known is noted, and only later work ends it.
    return group_assessment(ALL_HOSTS, now, finding, at_rest_since, work_at, last_work_at)


def ruled(
    assessments: Sequence[Assessment],
    own: Sequence[RemoteInstance],
    ruling: Directive,
    settings: Settings,
) -> list[Assessment]:
    """A host's own assessments, corrected by what the parent knows."""
    by_name = {each.instance: each for each in own}
    running = {each.instance for each in own if each.activity != Activity.EXITED}
    corrected = []
    for seen in assessments:
        sighting = by_name.get(seen.instance)
        if sighting and sighting.waits_on and not sighting.is_paused:
            fault = ruling.waits.get(seen.instance)
            seen = _with_wait(seen, sighting, sighting.waits_on in running, fault, settings)
        if ruling.outage:  # one incident, and the parent has it
            is_spared = seen.instance == FLEET or (sighting and sighting.hit)
            seen = replace(seen, outage=True, findings=() if is_spared else seen.findings)
        corrected.append(seen)
    return corrected


def _with_wait(
    seen: Assessment,
    own: RemoteInstance,
    peer_is_here: bool,
    told: WaitFault | None,
    settings: Settings,
) -> Assessment:
    others = tuple(finding for finding in seen.findings if finding.kind != IncidentKind.DEADLOCK)
    if peer_is_here and others != seen.findings:
        return seen
    # That a peer is not here says nothing of whether it is running.
    if told is None or told.waits_on != own.waits_on:
        return replace(seen, findings=others)
    hold_s, since = settings.detect_for(seen.instance).deadlock_s, own.waits_since or seen.at
    finding = Finding(
        "deadlock", IncidentKind.DEADLOCK, 0.9, told.fault, since, hold_s, own.waits_on
    )
    return replace(seen, findings=(*others, finding), unbound=seen.unbound or told.unbound)

"""Detects deadlocks and outages that span hosts.

The parent daemon finds them, and each host acts on its own instances. So a deadlock is one
incident, on the host of the instance that is blamed for it, under that host's ladder and guards.

In the arguments, `reporting` holds the hosts that still report, and `silent` those that do not.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import TypeVar

import polars as pl

from fleetward.federation.protocol import Directive, RemoteInstance, WaitFault, qualified
from fleetward_core.incidents import Assessment, Finding
from fleetward_core.settings import DetectSettings, Settings
from fleetward_core.vocabulary import AT_REST, FLEET, Activity, IncidentKind, State
from fleetward_models.groups import group_assessment, with_outages
from fleetward_models.teams import wait_faults

ALL_HOSTS = "(all hosts)"
PARENT_HOST = "the parent"  # no host can have this name

_Key = TypeVar("_Key")
InstancesByHost = Mapping[str, Sequence[RemoteInstance]]
_Located = tuple[str, RemoteInstance]  # a host, and an instance on it


def remote_instances(scored: pl.DataFrame, limits: DetectSettings) -> list[RemoteInstance]:
    """This host's instances, in the form that the cross-host rules read."""
    if scored.is_empty():
        return []
    rows = with_outages(scored, limits).select(*RemoteInstance.model_fields)
    return [RemoteInstance(**row) for row in rows.iter_rows(named=True)]


def waits(reporting: InstancesByHost, silent: InstancesByHost) -> dict[str, str]:
    """Who waits for whom, by the names that the parent shows."""

    def shown(host: str, each: RemoteInstance) -> str:
        return each.instance if host == PARENT_HOST else qualified(each.instance, host)

    return {
        shown(host, each): shown(*found[0]) if len(found) == 1 else each.waits_on
        for (host, each), found in _awaited_peers(reporting, silent)
        if each.waits_on and each.activity != Activity.EXITED
    }


def in_cycles(waits: Mapping[_Key, _Key]) -> set[_Key]:
    """Repeatedly drops the instances that nobody waits for, which leaves only the cycles."""
    left = set(waits)
    while left != (awaited := left & {waits[name] for name in left}):
        left = awaited
    return left


def cycle_members(reporting: InstancesByHost, silent: InstancesByHost) -> set[tuple[str, str]]:
    """The host and the name of each instance that waits in a cycle."""
    return in_cycles(
        {
            (host, each.instance): (found[0][0], found[0][1].instance)
            for (host, each), found in _awaited_peers(reporting, silent)
            if len(found) == 1
        }
    )


def cross_host_wait_faults(
    reporting: InstancesByHost, silent: InstancesByHost
) -> dict[str, dict[str, WaitFault]]:
    """Waits that cannot end, by host and instance. A peer on a silent host may yet answer."""
    owners: dict[str, _Located] = {}
    nodes: dict[str, dict[str, object]] = {}
    for (host, each), found in _awaited_peers(reporting, silent):
        node = _node(host, each)
        owners[node] = host, each
        is_unknown = len(found) > 1 or any(where in silent for where, _ in found)
        peer = _node(*found[0]) if found else each.waits_on
        nodes[node] = {
            "waits_on": None if is_unknown or each.activity == Activity.EXITED else peer,
            "unbound": each.unbound,
            "gone": each.activity == Activity.EXITED,
            "resting": each.activity in AT_REST and not is_unknown,
        }
    faults: dict[str, dict[str, WaitFault]] = {}
    for node, fault, unbound in wait_faults(nodes):
        host, each = owners[node]
        faults.setdefault(host, {})[each.instance] = WaitFault(
            waits_on=each.waits_on or "", fault=fault, unbound=unbound
        )
    return faults


def _awaited_peers(
    reporting: InstancesByHost, silent: InstancesByHost
) -> Iterator[tuple[_Located, list[_Located]]]:
    """Yields each reporting instance, with the peers that have the name that it waits for.

    If such a peer is on the instance's own host, those on other hosts are left out.
    """
    places: dict[str, list[_Located]] = {}  # by each name that a wait may give
    for host, instances in (*reporting.items(), *silent.items()):
        for each in instances:
            for name in (each.instance, qualified(each.instance, host)):
                if each.activity != Activity.EXITED:
                    places.setdefault(name, []).append((host, each))
    for host, instances in reporting.items():
        for each in instances:
            found = places.get(each.waits_on or "", [])
            yield (host, each), [place for place in found if place[0] == host] or found


def _node(host: str, each: RemoteInstance) -> str:
    """Returns an instance's key in the graph of waits.

    A cycle is blamed on the member whose key sorts first. The instance's name starts the key, so
    that the parent and a child blame the same member of a cycle on that child's host.
    """
    return f"{each.instance} on {host}"


def assess_all_hosts(reporting: InstancesByHost, limits: DetectSettings, now: float) -> Assessment:
    """Detects an outage on two or more hosts. An outage on one host is that host's incident."""
    everyone = [each for instances in reporting.values() for each in instances]
    hit = [each for each in everyone if each.hit]
    hosts_hit = sum(any(each.hit for each in instances) for instances in reporting.values())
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
    # The latest work is recorded during an outage, so that only later work resolves it.
    return group_assessment(ALL_HOSTS, now, finding, at_rest_since, work_at, last_work_at)


def apply_directive(
    assessments: Sequence[Assessment],
    local: Sequence[RemoteInstance],
    directive: Directive,
    settings: Settings,
) -> list[Assessment]:
    """Corrects a host's own assessments with the parent's findings."""
    by_name = {each.instance: each for each in local}
    running = {each.instance for each in local if each.activity != Activity.EXITED}
    corrected = []
    for assessment in assessments:
        facts = by_name.get(assessment.instance)
        if facts and facts.waits_on and not facts.is_paused and assessment.is_main:
            fault = directive.waits.get(assessment.instance)
            assessment = _with_wait(assessment, facts, facts.waits_on in running, fault, settings)
            if assessment.instance in directive.deadlocked:
                assessment = replace(assessment, state=State.DEADLOCKED, progressing=False)
        if directive.outage:  # the parent holds the only incident for it
            is_covered = assessment.instance == FLEET or (facts and facts.hit)
            assessment = replace(
                assessment, outage=True, findings=() if is_covered else assessment.findings
            )
        corrected.append(assessment)
    return corrected


def _with_wait(
    assessment: Assessment,
    local: RemoteInstance,
    peer_is_here: bool,
    fault: WaitFault | None,
    settings: Settings,
) -> Assessment:
    others = tuple(
        finding for finding in assessment.findings if finding.kind != IncidentKind.DEADLOCK
    )
    if peer_is_here and others != assessment.findings:
        return assessment
    # A peer that is missing on this host may run on another, so only the parent can judge.
    if fault is None or fault.waits_on != local.waits_on:
        return replace(assessment, findings=others)
    hold_s = settings.detect_for(assessment.instance).deadlock_s
    since = local.waits_since or assessment.at
    finding = Finding(
        "deadlock", IncidentKind.DEADLOCK, 0.9, fault.fault, since, hold_s, local.waits_on
    )
    return replace(
        assessment, findings=(*others, finding), unbound=assessment.unbound or fault.unbound
    )

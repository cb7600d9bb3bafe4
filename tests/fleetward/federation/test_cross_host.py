"""Waits and outages that no one host can see."""

import polars as pl
import pytest

from fleetward.federation.children import ChildHosts
from fleetward.federation.cross_host import assess_all_hosts, cross_host_wait_faults
from fleetward.federation.protocol import Directive, RemoteInstance, Snapshot, WaitFault
from fleetward.federation.topology import Topology
from fleetward_core.events import EventKind
from fleetward_core.settings import DetectSettings, Settings
from fleetward_models.incidents import IncidentFold
from tests.support.scenario import in_pane


def remote(instance, waits_on=None, activity="working", **facts):
    usual = dict.fromkeys(("waits_since", "step_at", "work_at"))
    usual |= {"mid_turn": activity == "working", "hit": False, "is_paused": False, "unbound": False}
    return RemoteInstance(instance=instance, waits_on=waits_on, activity=activity, **usual | facts)


def snapshot(ticked_at):
    empty = {key: [] for key in ("paused", "instances", "sightings", "kpis")}
    return Snapshot(sent_at=0, ticked_at=ticked_at, version="1", mode="auto", **empty)


@pytest.mark.parametrize(
    ("west", "north", "fault"),
    [
        ([remote("b", "a")], [], "they wait in a ring: a on east -> b on west -> a on east"),
        ([remote("b", "c")], [remote("c", "a@east")], "b on west -> c on north -> a on east"),
        ([remote("b", activity="at_prompt")], [], "it waits for b on west, which is idle"),
        ([remote("b", activity="exited")], [], "it waits for b, which is not running"),
        ([remote("b")], [], None),
        ([remote("b", activity="exited")], [remote("b")], None),
        ([remote("b", "a")], [remote("b")], None),  # which of them it means is not known
        ([remote("b", "a"), remote("a")], [], None),  # a name means the nearest
    ],
)
def test_a_wait_is_followed_across_hosts(west, north, fault):
    faults = cross_host_wait_faults({"east": [remote("a", "b")], "west": west, "north": north}, {})
    assert list(faults) == ["east"] * bool(fault)
    assert fault is None or faults["east"]["a"].fault.endswith(fault)


def test_a_peer_on_a_silent_host_may_yet_answer():
    reporting = {"east": [remote("a", "b", "at_prompt"), remote("c", "a")]}
    assert cross_host_wait_faults(reporting, {"west": [remote("b", "a")]}) == {}


@pytest.mark.parametrize(("activity", "members"), [("working", ["a", "b"]), ("exited", [])])
def test_a_lasting_cycle_names_each_member_to_its_host_unless_one_has_died(
    tmp_path, activity, members
):
    children, hold_s = ChildHosts(tmp_path, Settings()), Settings().detect.deadlock_s
    topology = Topology(children, Settings())
    hosts = {"east": [remote("a", "b"), remote("c", "a")], "west": [remote("b", "a", activity)]}

    def deadlocked_at(now):
        for name, instances in hosts.items():
            update = {"sightings": instances}
            children.record_snapshot(name, snapshot(now).model_copy(update=update), now)
        topology.merge_remote([], pl.DataFrame(), now)
        return [name for each in hosts for name in topology.directive_for(each).deadlocked]

    assert (deadlocked_at(100), deadlocked_at(100 + hold_s)) == ([], members)
    assert ("b@west" in topology.waits) == bool(members)


def test_a_member_of_a_cycle_across_hosts_is_deadlocked_with_no_incident_of_its_own(host, tmp_path):
    scenario = in_pane(instance="b").work().add(EventKind.WAIT, name="a").wait(60)
    harness = child(host, tmp_path, Directive(deadlocked=["b"]), scenario)
    assert (harness.states(), harness.outcomes()) == ({"b": "deadlocked"}, [])


def child(host, tmp_path, directive, *scenarios):
    hasty = {"tick_s": 20, "detect": {"deadlock_s": 20}}
    topology = Topology(ChildHosts(tmp_path, Settings()), Settings(**hasty))
    topology.from_parent = lambda: directive
    return host(*scenarios, federation={"merge_remote": topology.merge_remote}, **hasty).play()


@pytest.mark.parametrize(
    ("fault", "steps"),
    [
        ({}, []),
        ({"waits_on": "b", "unbound": False}, ["coordinate confirmed"]),
        (
            {"waits_on": "b", "unbound": True},
            ["coordinate blocked unbound_telemetry", "escalate sent"],
        ),
        ({"waits_on": "an earlier peer", "unbound": False}, []),
    ],
)
def test_a_child_acts_on_a_wait_for_another_host_only_on_its_parents_directive(
    host, tmp_path, fault, steps
):
    scenario = in_pane(instance="a").work().add(EventKind.WAIT, name="b").wait(60)
    directive = Directive(waits={"a": WaitFault(fault="a ring", **fault)} if fault else {})
    assert child(host, tmp_path, directive, scenario).steps() == steps


def test_with_its_parent_away_a_child_still_sees_a_ring_of_its_own(host, tmp_path):
    ring = [
        in_pane(instance=a).work().add(EventKind.WAIT, name=b).wait(60) for a, b in ("ab", "ba")
    ]
    assert child(host, tmp_path, Directive(), *ring).steps() == ["coordinate confirmed"]


def test_in_an_outage_of_all_hosts_a_child_takes_no_action(host, tmp_path):
    looping = in_pane(instance="looping").work().repeat(12, after=8)
    refused = in_pane(instance="refused").work().pane("retrying", status_code=429).wait(100)
    harness = child(host, tmp_path, Directive(outage=True), looping, refused)
    assert harness.steps() == ["interrupt held outage"]
    assert [incident.instance for incident in harness.journal.incidents()] == ["looping"]


def test_an_outage_needs_two_hosts_and_most_of_those_at_work_and_ends_with_new_work():
    def assessed(east, west, now=100):
        return assess_all_hosts({"east": east, "west": west}, DetectSettings(), now)

    down, well = remote("x", hit=True, work_at=50), remote("y", work_at=90)
    assert not assessed([down] * 3, [well]).findings
    assert not assessed([down] * 2, [down, *[well] * 3]).findings
    fold = IncidentFold()
    [incident] = fold.step(assessed([down] * 2, [down, well]))
    assert incident.evidence.startswith("3 of 4 instances at work, on 2 hosts")
    assert fold.step(assessed([well], [well], 110)) == []
    fold.step(assessed([well], [remote("x", work_at=115)], 120))
    assert incident.outcome == "resolved"


def test_silence_is_a_stalled_loop_too_but_not_the_parents_own_absence(tmp_path):
    def is_silent(now, awake_since=0):
        [assessment] = ChildHosts(tmp_path, Settings()).assess(now, awake_since)
        return bool(assessment.findings)

    children = ChildHosts(tmp_path, Settings())
    children.record_snapshot("east", snapshot(ticked_at=7), 100)
    children.record_snapshot("east", snapshot(ticked_at=7), 155)
    assert (is_silent(159), is_silent(161), is_silent(900, awake_since=850)) == (False, True, False)
    children.record_snapshot("east", snapshot(ticked_at=8), 170)
    assert not is_silent(171)
    assert "the clock of east" in children.warnings()[0]

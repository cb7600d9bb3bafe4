from fleetward_core.events import EventKind, Origin, Phase
from tests.support.scenario import Scenario, incidents_of


def beating(scenario, beats=3, **fields):
    for _ in range(beats):
        scenario.wait(30).add(EventKind.HEARTBEAT, **{"amount": 30, "phase": Phase.PROMPT} | fields)
    return scenario


def test_an_instance_whose_heartbeats_stop_is_dead_within_two_minutes():
    [incident] = beating(Scenario()).wait(200).incidents()
    assert (incident.kind, incident.detectors) == ("crashed", ["lost_heartbeat"])
    assert 90 < incident.detected_at - incident.onset_at < 120


def test_one_that_said_goodbye_or_never_promised_a_heartbeat_is_not():
    assert beating(beating(Scenario()), 1, phase=Phase.ENDED).wait(600).kinds() == []
    assert beating(Scenario(), amount=None).wait(600).kinds() == []


def test_heartbeats_that_we_were_not_there_for_are_not_missed():
    scenario = beating(Scenario()).wait(80).add(EventKind.BLIND, Origin.SUPERVISOR).wait(60)
    assert beating(scenario).kinds() == []


def test_a_process_that_takes_many_instances_with_it_is_one_outage():
    scenarios = [beating(Scenario(f"worker-{number}")).wait(180) for number in range(4)]
    assert [incident.kind for incident in incidents_of(scenarios)] == ["outage"]


def test_a_long_call_is_not_stuck_while_its_percentage_rises():
    def reporting(percents):
        scenario = Scenario().prompt().add(EventKind.TOOL_STARTED, phase=Phase.TOOL, ok=True)
        for percent in percents:
            scenario.wait(60).add(EventKind.STATUS, amount=percent)
        return scenario.kinds()

    assert reporting(range(10, 90, 10)) == []
    assert reporting([10] * 8) == ["stuck"]

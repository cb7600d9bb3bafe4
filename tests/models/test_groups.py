"""Trouble that only shows across instances."""

import random

import pytest

from tests.support.scenario import Scenario, in_pane, incidents_of


def fleet(size):
    return [in_pane(instance=f"agent-{number}").work(10) for number in range(size)]


def test_a_provider_that_fails_everyone_is_one_outage_which_new_work_resolves():
    scenarios = fleet(5)
    for scenario in scenarios[:4]:
        scenario.pane("retrying", status_code=500).wait(900).pane("working").work(10)
    scenarios[4].work(460)
    [incident] = incidents_of(scenarios)
    assert (incident.instance, incident.kind, incident.outcome) == ("(fleet)", "outage", "resolved")
    assert incident.evidence.startswith("4 of 5")


def test_a_minority_with_errors_is_no_outage():
    scenarios = fleet(7)
    for scenario in scenarios[:3]:
        scenario.pane("retrying", status_code=429).wait(100)
    for scenario in scenarios[3:]:
        scenario.work(50)
    assert [incident.kind for incident in incidents_of(scenarios)] == 3 * ["rate_limited"]


def test_instances_that_die_together_are_held_for_a_while():
    scenarios = [scenario.pane("exited", ok=False).wait(200) for scenario in fleet(3)]
    outage, *crashes = incidents_of(scenarios)
    assert (outage.kind, [crash.kind for crash in crashes]) == ("outage", 3 * ["crashed"])
    assert crashes[0].detected_at - outage.detected_at >= 115


def service(failure_rate=0.05, step_s=1, calls=1):
    """Half an hour of usual short runs, then ten minutes of these."""
    dice, scenarios = random.Random(0), []
    for number in range(600):
        changed = number >= 450
        scenario = Scenario(f"run-{number}", start=4 * number, client="shop", role="refunds")
        started_at = scenario.now
        scenario.work(
            calls if changed else 1, after=(step_s if changed else 1) / (calls if changed else 1)
        )
        failed = dice.random() < (failure_rate if changed else 0.05)
        scenarios.append(scenario.end(ok=not failed, started_at=started_at))
    return incidents_of(scenarios)


def test_a_steady_service_has_no_incident():
    assert service() == []


@pytest.mark.parametrize(
    ("change", "words"),
    [({"failure_rate": 0.5}, "runs fail"), ({"step_s": 4}, "takes 4"), ({"calls": 3}, "costs")],
)
def test_a_shift_in_a_service_is_one_incident(change, words):
    [incident] = service(**change)
    assert (incident.instance, incident.kind) == ("service:shop/refunds", "degraded")
    assert words in incident.evidence

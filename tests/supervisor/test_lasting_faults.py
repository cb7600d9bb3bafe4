"""The daemon's own faults must neither hide an agent's fault nor lead to an action."""

import polars as pl
import pytest

from fleetward_core.vocabulary import Action, Mode
from fleetward_store.journal import Journal
from fleetward_supervisor.event_window import EventWindow
from fleetward_supervisor.policy.requests import ActionRequest
from tests.support.scenario import Scenario, in_pane
from tests.support.supervisor_harness import SupervisorHarness

QUICK = {"tick_s": 15, "detect": {"stuck_in_pane_s": 60}}


@pytest.mark.parametrize("fraction_s", [0.0000002, 0.0000007])
def test_a_crash_is_found_by_a_blind_tick_whose_time_the_store_rounds(database, fraction_s):
    run = SupervisorHarness(database, in_pane().work(), mode=Mode.OBSERVE, **QUICK)
    run.then(run.scenario.wait(15))
    run.scenario.pane("exited", ok=False, detail="killed")
    run.scenario.now += 50
    run.clock.now = run.scenario.now - 15 + fraction_s
    run.scenario.now += 50
    run.restart()
    run.play()
    assert (run.outcomes(), len(run.notices)) == ([None], 1)


def test_ticks_that_are_all_late_are_a_problem(database):
    run = SupervisorHarness(database, in_pane().work(), **QUICK)
    for _ in range(5):
        run.clock.now += 50
        run.scenario.wait(run.clock.now + 15 - run.scenario.now)
        run.play()
    assert run.outcomes() == []
    [problem] = run.supervisor.problems()
    assert "apart, so no hang can be detected" in problem
    run.then(run.scenario.wait(15))
    assert run.supervisor.problems() == []


def test_brief_failures_that_keep_restarting_the_timers_are_a_problem(database):
    run = SupervisorHarness(database, in_pane().work(), **QUICK)
    for _ in range(4):
        run.is_losing_telemetry = True
        run.then(run.scenario.wait(15))
        run.is_losing_telemetry = False
        run.then(run.scenario.wait(30))
    assert run.outcomes() == []
    [problem] = run.supervisor.problems()
    assert "keeps failing briefly" in problem
    run.then(run.scenario.wait(105))
    assert run.supervisor.problems() == []
    assert [incident.kind for incident in run.journal.incidents()] == ["stuck"]


def test_a_panic_over_one_instance_leaves_the_others_supervised(database, monkeypatch):
    features = EventWindow.features

    def panicking(window, instances, now):
        if "odd" in instances:
            raise pl.exceptions.PanicException("out of bounds")
        return features(window, instances, now)

    monkeypatch.setattr(EventWindow, "features", panicking)
    hung, odd = in_pane().work().wait(90), in_pane(instance="odd").work().wait(90)
    run = SupervisorHarness(database, hung, odd, **QUICK).play()
    assert run.steps() == ["interrupt confirmed"]
    assert run.states()["odd"] == "unknown"


@pytest.mark.parametrize("asleep_s", [4000, 30_000])
def test_a_hung_agent_is_not_forgotten_in_a_long_suspend(database, asleep_s):
    run = SupervisorHarness(database, Scenario().prompt().work(), mode=Mode.OBSERVE, tick_s=60)
    run.then(run.scenario.wait(60))
    run.scenario.now += asleep_s
    run.clock.now = run.scenario.now - 60
    run.then(run.scenario.wait(900))
    assert (run.states(), run.outcomes()) == ({"agent": "stuck"}, [None])


def test_a_request_whose_sender_got_an_error_is_not_carried_out(database, monkeypatch):
    def fail(*_rows, **_more):
        raise OSError("No space left on device")

    run = SupervisorHarness(database, in_pane().work(), **QUICK)
    run.then(run.scenario.wait(15))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Journal, "save", fail)
        run.supervisor.request(ActionRequest(Action.TERMINATE, "agent", "not needed", "a person"))
    run.then(run.scenario.work().wait(30))
    assert (run.steps(), run.messages) == (["terminate expired"], [])

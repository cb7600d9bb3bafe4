"""An intent is checked again when it is sent, and one instance's exception stops no other."""

from pkgutil import resolve_name
from unittest.mock import patch

import pytest

from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind
from fleetward_core.vocabulary import Mode
from fleetward_store.journal import Journal
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.handlers import LEFT_OPEN
from tests.support.scenario import in_pane
from tests.support.supervisor_harness import SupervisorHarness

STOPS = {
    "pause": lambda run: run.supervisor.overrides.set_paused(None, True),
    "observe": lambda run: run.supervisor.overrides.set_mode("agent", Mode.OBSERVE),
    "approve": lambda run: run.supervisor.overrides.set_mode("agent", Mode.APPROVE),
    "ack": lambda run: run.supervisor.acknowledge(1),
    "recovery": lambda run: run.scenario.work(2),
}


def about_to_act(database, **settings):
    """Its next tick decides on an interrupt."""
    run = SupervisorHarness(database, in_pane().work().repeat(6, after=1), tick_s=15, **settings)
    run.then(run.scenario.wait(3))
    run.scenario.repeat(3, after=5)
    return run


def failing_saves():
    return patch.object(Journal, "save", side_effect=OSError("No space left on device"))


@pytest.mark.parametrize("stop", STOPS)
def test_an_intent_that_was_not_stored_meets_the_guards_again(database, stop):
    run = about_to_act(database)
    with failing_saves(), pytest.raises(OSError, match="No space"):
        run.play()
    STOPS[stop](run)
    run.then(run.scenario.wait(45))
    assert (run.messages, run.decisions()[0].action, run.act_times()) == ([], "interrupt", [])


@pytest.mark.parametrize("stop", ["observe", "approve", "ack", "recovery"])
def test_a_command_that_a_restart_cut_short_is_checked_before_it_is_sent_again(database, stop):
    run = about_to_act(database)
    run.limit(commands=frozenset({"interrupt"}))
    with patch.object(run, "carry_out", return_value=LEFT_OPEN):
        run.play()
    assert run.steps() == ["interrupt acting"]
    run.restart()
    STOPS[stop](run)
    run.then(run.scenario.wait(15))
    assert (run.messages, run.steps()[0]) == ([], "interrupt unconfirmed")


def test_an_intent_is_not_sent_after_a_save_that_took_minutes(database):
    run, save = about_to_act(database), Journal.save

    def slow_save(*arguments, **options):
        save(*arguments, **options)
        run.clock.now += 300

    with patch.object(Journal, "save", slow_save):
        run.play()
    assert (run.messages, run.steps()) == ([], ["interrupt held"])


def test_an_action_counts_as_sent_though_its_event_could_not_be_stored(database):
    run, write = about_to_act(database), Writer.write

    def write_no_delivery(writer, batch):
        assert all(event.kind != EventKind.DELIVERY for event in batch.events)
        return write(writer, batch)

    with patch.object(Writer, "write", write_no_delivery):
        run.play()
    run.then(run.scenario.wait(75))  # the old repeats are no evidence for a second interrupt
    assert run.steps() == ["interrupt confirmed"]


def test_a_persons_resume_waits_for_no_later_tick_and_passes_no_pause(database):
    run = about_to_act(database, ladders={"loop": ["pause"]})
    run.limit(commands=frozenset({"pause", "resume"}))
    run.play()
    with failing_saves(), pytest.raises(OSError, match="No space"):
        run.supervisor.resume("agent")
    STOPS["pause"](run)
    with pytest.raises(FleetwardError, match="acting is paused"):
        run.supervisor.resume("agent")
    run.supervisor.overrides.set_paused(None, False)
    run.then(run.scenario.wait(15))
    assert len(run.messages) == 1
    assert run.supervisor.resume("agent") and not run.supervisor.resume("agent")
    run.supervisor.settle()
    assert (len(run.messages), run.steps()[-1]) == (2, "resume confirmed")


def fail_for_bad(target):
    """Patches a function of the tick to raise whenever it is given the instance `bad`."""
    original = resolve_name(target)

    def failing(*arguments):
        for each in arguments:
            names = each["instance"] if hasattr(each, "columns") else [getattr(each, "instance", 0)]
            if "bad" in names:
                raise ZeroDivisionError("a bug")
        return original(*arguments)

    return patch(target, failing)


@pytest.mark.parametrize(
    "target",
    [
        "fleetward_analytics.state.instance.InstanceState._add",
        "fleetward_supervisor.evaluator.assess",
        "fleetward_models.incidents.IncidentFold.is_untroubled",
    ],
)
def test_one_instances_exception_stops_no_other_and_is_told(database, caplog, target):
    bad, good = in_pane(instance="bad").work(), in_pane(instance="good").work().repeat(20)
    run = SupervisorHarness(database, bad.wait(40), good, tick_s=15)
    with fail_for_bad(target):
        run.play()
    assert (run.steps(), run.states()) == (
        ["interrupt confirmed"],
        {"bad": "unknown", "good": "looping"},
    )
    assert run.supervisor.problems() == ["bad cannot be supervised: ZeroDivisionError: a bug"]
    assert sum(bool(record.exc_info) for record in caplog.records) == 1
    run.clock.now += 600
    run.then(bad.wait(609).work(), good.wait(609).work())
    assert (run.supervisor.problems(), run.states()["bad"]) == ([], "active")


def test_the_log_names_the_service_and_agent_of_a_run_that_has_only_an_id(database, caplog):
    caplog.set_level("INFO")
    trace_id = "0123456789abcdef" * 2
    scenario = in_pane(instance=trace_id).work().repeat(20).work(20)
    for event in scenario.events:
        event.client, event.role = "orders", "support"
    SupervisorHarness(database, scenario, tick_s=15).play()
    for what in ("loop:", "interrupt confirmed", "resolved"):
        assert f"#1 orders/support (run 01234567) {what}" in caplog.text
    assert trace_id not in caplog.text

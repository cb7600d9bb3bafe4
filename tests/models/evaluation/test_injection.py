import polars as pl
import pytest

from fleetward_core.settings import Settings
from fleetward_models.evaluation.injection import inject
from fleetward_models.forests.shipped import shipped_model
from fleetward_models.replay.history import History
from fleetward_models.replay.incidents import replay
from tests.support.scenario import Scenario, history_of


@pytest.mark.parametrize(("fault", "kind"), [("error loop", "error_loop"), ("hang", "stuck")])
def test_a_fault_goes_into_the_conversation_that_is_at_work(fault, kind):
    story = Scenario().in_run("first").prompt().work(5).end()
    story.in_run("second").prompt().work(5)
    story.in_run("second/helper", "second").work(60)
    story.in_run("second").work(25).end()
    events, onsets = inject(history_of([story]).events, fault, 0)
    [incident] = replay(History.of(events), Settings(), shipped_model())
    assert (incident.kind, incident.run) == (kind, "second")
    assert incident.detected_at > onsets["agent"]


def test_injected_failures_are_calls_of_their_own():
    original = history_of([Scenario().prompt().work(30)]).events
    events, _ = inject(original, "error loop", 0)
    failures = events.filter(~pl.col("ok"))
    assert events.schema == original.schema
    assert failures["call_id"].n_unique() == len(failures) == 8
    assert not set(failures["result_exact"]) & set(original["result_exact"])

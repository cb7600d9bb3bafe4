import pytest

from fleetward_core.events import EventKind
from fleetward_core.settings import Settings
from tests.support.scenario import Scenario, history_of, in_pane


def last(scenario, *peers):
    features = history_of([scenario, *peers]).features(Settings())
    return features.filter(instance=scenario.instance).row(-1, named=True)


def test_the_windows_figures():
    scenario = in_pane().work(10, after=10).repeat(5, "make", ok=False, after=10)
    row = last(scenario.pane("at_prompt").wait(50))
    assert (row["busy_ratio"], row["idle_ratio"]) == (0.75, 0.25)
    assert row["productive_ratio"] == pytest.approx(140 / 200)
    assert (row["window_tool_calls"], row["window_shell_calls"], row["window_edit_calls"]) == (
        15,
        15,
        0,
    )
    assert (row["window_messages_in"], row["error_rate"]) == (1, pytest.approx(1 / 3))
    assert row["tokens_per_hour"] == 15 * 1100 * 12
    assert row["cost_per_hour"] == pytest.approx(0.15 * 12)


def test_a_signal_that_the_source_does_not_give_is_missing_not_zero():
    row = last(Scenario().pane("working").wait(60))
    for name in ("window_tool_calls", "error_rate", "tokens_per_hour", "cost_per_hour", "slowdown"):
        assert row[name] is None


def test_hangs_loops_dialogs_and_time_between_turns_stay_out_of_a_baseline():
    scenario = in_pane().work(12, after=5).work(3, after=900).repeat(30, after=40)
    scenario.pane("dialog").wait(200).pane("working").work(1, after=5)
    scenario.pane("at_prompt").wait(200).pane("working").prompt().work(1, after=5)
    assert last(scenario)["usual_wait_s"] <= 40
    assert last(scenario)["usual_token_s"] == 5 / 200


@pytest.mark.parametrize(
    ("identity", "usual_s"),
    [
        ({"client": "a"}, 7),
        ({"client": "z", "role": "tester"}, 11),
        ({"client": "z", "task_type": "docs"}, 13),
        ({"client": "z"}, 11),  # the median of the whole fleet
    ],
)
def test_a_newcomer_takes_the_baseline_of_its_closest_peers(identity, usual_s):
    peers = [
        Scenario("same model", client="a").prompt().work(22, after=7),
        Scenario("same role", client="b", role="tester").prompt().work(22, after=11),
        Scenario("same task", client="c", task_type="docs").prompt().work(22, after=13),
    ]
    row = last(Scenario(start=400, **identity).work(2), *peers)
    assert row["usual_wait_s"] == usual_s
    assert row["task_work_per_hour"] == (3600 / 13 if "task_type" in identity else None)


def test_with_no_peers_the_shipped_default_is_the_baseline():
    assert last(Scenario().work(2))["usual_wait_s"] == 30


def test_time_that_was_not_watched_is_in_no_ratio():
    scenario = Scenario().pane("at_prompt").wait(50).pane("working")
    scenario.now += 150
    scenario.add(EventKind.BLIND, "supervisor").pane("working").wait(50)
    assert last(scenario)["busy_ratio"] == 0.5

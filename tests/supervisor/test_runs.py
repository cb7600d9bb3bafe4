"""Sub-agents, new conversations and concurrent requests are supervised apart."""

from types import SimpleNamespace

import pytest

from fleetward.api.queries import Queries
from fleetward.api.routes.views import make_view
from fleetward.api.views.context import Scope, ViewContext
from fleetward.api.views.runs import runs
from fleetward_core.events import EventKind, Phase
from fleetward_core.settings import Settings
from fleetward_models.forests.shipped import shipped_model
from tests.support.scenario import Scenario
from tests.support.supervisor_harness import SupervisorHarness


def conversation(name="first"):
    return Scenario().pane("working").in_run(name).prompt()


def with_subagent(background=False):
    """The events that follow are the sub-agent's."""
    story = conversation().work(2)
    if background:
        story.add(EventKind.TURN_ENDED, phase=Phase.PROMPT).pane("at_prompt")
    else:
        story.add(EventKind.TOOL_STARTED, phase=Phase.TOOL, name="Agent", call_id=1)
    return story.in_run("first/a", "first").wait(1).add(EventKind.RUN_STARTED, phase=Phase.MODEL)


def observed(database, *stories, **settings):
    return SupervisorHarness(database, *stories, **{"mode": "observe"} | settings).play()


def found(run):
    return [(each.kind, each.run, each.outcome) for each in run.journal.incidents()]


@pytest.mark.parametrize("background", [False, True])
def test_a_looping_subagent_has_its_own_incident_and_sets_the_state(database, background):
    story = with_subagent(background).repeat(10, ok=False)
    run = observed(database, story)
    assert (found(run), run.states()) == (
        [("error_loop", "first/a", None)],
        {"agent": "error_loop"},
    )
    assert {(each.run, each.parent_run) for each in run.decisions()} == {("first/a", "first")}
    run.then(story.add(EventKind.TURN_ENDED, phase=Phase.PROMPT).wait(10))
    assert found(run) == [("error_loop", "first/a", "finished")]


def test_a_parents_work_neither_hides_nor_resolves_its_subagents_loop(database):
    story = with_subagent(background=True).pane("working")
    for _ in range(10):
        story.in_run("first/a", "first").repeat(1).in_run("first").work(1)
    assert found(observed(database, story)) == [("loop", "first/a", None)]


@pytest.mark.parametrize("background", [False, True])
def test_a_parent_is_doing_as_well_as_the_subagent_that_it_waits_for(database, background):
    run = observed(database, with_subagent(background).work(60, after=40), tick_s=30)
    assert (found(run), run.states()) == ([], {"agent": "active"})
    assert run.supervisor.evaluator.scored["waiting_for"].to_list() == ["a sub-agent"]


def test_a_hung_subagent_is_stuck_and_its_parent_is_not(database):
    run = observed(database, with_subagent().work(2).wait(2000), tick_s=30)
    assert found(run) == [("stuck", "first/a", None)]


def test_a_subagent_whose_end_is_not_reported_ends_when_its_parent_goes_on():
    story = Scenario().in_run("first").prompt().in_run("first/a", "first").work(2)
    assert story.in_run("first").work(40, after=30).kinds() == []


def test_a_subagents_spending_counts_against_its_parents_limit(database):
    story = with_subagent(background=True).work(12)
    run = observed(database, story, detect={"max_cost_usd": 0.1})
    assert found(run) == [("overspend", "first", None)]


def test_a_new_conversation_inherits_neither_cost_nor_repeats(database):
    story = conversation().work(6).repeat(3).add(EventKind.TURN_ENDED, phase=Phase.PROMPT)
    story.pane("at_prompt").wait(30).pane("working").in_run("second").repeat(3).work(3).wait(5)
    assert found(observed(database, story, detect={"max_cost_usd": 0.095})) == []


def test_a_pane_at_work_is_not_over_the_limit_until_its_conversation_is_known(database):
    story = conversation().work(1).add(EventKind.MODEL_CALL, cost_usd=22, phase=Phase.PROMPT)
    story.pane("at_prompt").wait(30).pane("working").wait(20).in_run("second").prompt().work(5)
    assert found(observed(database, story, detect={"max_cost_usd": 3})) == []


def test_a_resumed_conversation_keeps_its_cost_through_a_restart_of_the_daemon(database):
    story = conversation().work(8).pane("at_prompt").wait(10)
    story.pane("working").in_run("second").prompt().work(1).pane("at_prompt").wait(10)
    run = observed(database, story, detect={"max_cost_usd": 0.1})
    run.clock.now = story.wait(20_000).now
    run.restart()
    run.then(story.pane("working").in_run("first").prompt().work(5).wait(5))
    assert found(run) == [("overspend", "first", None)]


@pytest.mark.parametrize(("second", "outcome"), [("first", "resolved"), ("second", "abandoned")])
def test_only_the_same_conversations_work_resolves_a_crash(database, second, outcome):
    story = conversation().work(2).pane("exited", ok=False).wait(20)
    story.pane("working").in_run(second).prompt().work(3).wait(5)
    assert found(observed(database, story)) == [("crashed", "first", outcome)]


def test_a_restart_of_ours_that_begins_a_new_conversation_resolves_the_crash(database):
    story = conversation().work(2).pane("exited", ok=False).wait(20)
    run = SupervisorHarness(database, story).play()
    assert run.steps()[0] == "restart confirmed"
    run.then(story.pane("working").in_run("second").prompt().work(3).wait(5))
    assert found(run) == [("crashed", "first", "resolved")]


def test_a_late_record_of_the_old_conversation_does_not_bring_it_back(database):
    story = conversation().work(2).wait(5).in_run("second").prompt().work(2)
    story.in_run("first").add(EventKind.TOOL_CALL, phase=Phase.MODEL, occurred_at=story.now - 8)
    run = observed(database, story.wait(5))
    assert run.supervisor.evaluator.scored["run"].to_list() == ["second"]


def test_requests_that_finish_do_not_hide_one_that_hangs(database):
    story = Scenario().in_run("slow").prompt().work(2)
    for number in range(40):
        story.in_run(f"quick {number}").prompt().work(1, after=50).end()
    run = observed(database, story.wait(30), tick_s=30, detect={"forget_s": 7200})
    assert (found(run), run.states()) == ([("stuck", "slow", None)], {"agent": "stuck"})
    assert [(each.kind, each.run) for each in story.incidents()] == [("stuck", "slow")]


def test_the_instance_page_shows_a_working_subagent_and_its_open_call(home, database):
    story = with_subagent().work(2).start("Bash", input_text=None, call_id=2).wait(10)
    run = observed(database, story)
    live = SimpleNamespace(assessments=lambda: run.supervisor.assessments)
    queries = Queries(database, Settings(), run.clock)
    context, scope = ViewContext(home, queries, shipped_model, live), Scope(run.clock.now)
    assert [(r.run, r.state, r.waiting_for) for r in runs(context, scope, *queries.statuses())] == [
        ("first", "active", "a sub-agent"),
        ("first/a", "active", "the tool Bash"),
    ]
    page = make_view(context, "conversation", {"subject": "agent"})
    assert page.entries[-1].steps[-1].kind == "open_call"


def test_a_stuck_server_shows_what_its_hung_request_waits_for(database):
    story = Scenario().in_run("slow").prompt().work(2).start("fetch_invoice", input_text=None)
    for number in range(40):
        story.in_run(f"quick {number}").prompt().work(1, after=50).end()
    run = observed(database, story.in_run("last").prompt().wait(30), tick_s=30)
    [row] = Queries(database, Settings(), run.clock).statuses()
    assert (row.state, row.waiting_for) == ("stuck", "the tool fetch_invoice")


def test_the_same_call_in_concurrent_requests_is_no_loop():
    story = Scenario()
    for number in range(8):
        story.in_run(str(number)).prompt()
    for number in range(8):
        story.in_run(str(number)).repeat(1, after=5)
    assert story.kinds() == []


@pytest.mark.parametrize("ending", ["work", "end"])
def test_a_loop_between_two_ticks_is_recorded_once_and_gets_no_remedy(database, ending):
    story = Scenario().in_run("first").prompt().wait(6).repeat(8, after=0.1)
    (story.work(1, after=0.1) if ending == "work" else story.end()).wait(20)
    run = SupervisorHarness(database, story).play()
    expected = [("loop", "first", "resolved" if ending == "work" else "finished")]
    assert (found(run), run.steps()) == (expected, [])
    assert [(each.kind, each.run, each.outcome) for each in story.incidents()] == expected


def test_a_call_stays_open_while_a_sibling_finishes(database):
    story = Scenario().prompt()
    story.add(EventKind.TOOL_STARTED, phase=Phase.TOOL, name="Bash", call_id=1)
    story.add(EventKind.TOOL_STARTED, phase=Phase.TOOL, name="Read", call_id=2).wait(1)
    story.add(EventKind.TOOL_CALL, phase=Phase.MODEL, name="Read", call_id=2, ok=True).wait(10)
    run = observed(database, story)
    assert run.supervisor.evaluator.scored["waiting_for"].to_list() == ["the tool Bash"]
    story.add(EventKind.TOOL_CALL, phase=Phase.MODEL, name="Bash", call_id=1, ok=True).wait(10)
    assert run.play().supervisor.evaluator.scored["waiting_for"].to_list() == ["the model"]


def waiting_pair():
    stories = [Scenario(name).prompt() for name in "ab"]
    for story, peer in zip(stories, "ba", strict=True):
        story.add(EventKind.WAIT, name=peer).add(EventKind.HEARTBEAT, amount=30)
    return stories


def test_every_member_of_a_cycle_is_deadlocked(database):
    run = observed(database, *(story.wait(80) for story in waiting_pair()))
    assert (run.states(), found(run)) == (
        {"a": "deadlocked", "b": "deadlocked"},
        [("deadlock", None, None)],
    )


def test_a_dead_agent_leaves_the_cycle_and_is_not_busy(database):
    alive, dead = waiting_pair()
    run = observed(database, alive.every(30, 6, EventKind.HEARTBEAT), dead.wait(180))
    rows = run.supervisor.evaluator.scored.select("waits_on", "mid_turn", "busy_ratio").rows()
    assert rows == [("b", True, 1), (None, False, 0)]
    assert "b, which is not running" in run.journal.incidents()[0].evidence


def test_evidence_keeps_counting(database):
    run = observed(database, conversation().repeat(30).wait(5))
    assert "30 times" in run.journal.incidents()[0].evidence

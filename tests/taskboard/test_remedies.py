"""Each fault, from its cause to its remedy, at the default limits."""

import subprocess
import sys
import threading

import psutil
import pytest

from fleetward_core.events import EventKind
from fleetward_core.settings.board import BoardSettings
from fleetward_core.vocabulary import Verdict
from fleetward_taskboard import teams
from fleetward_taskboard.offline_check import OfflineCheck, find_file
from fleetward_taskboard.task import TaskStatus
from tests.support import wait_until
from tests.support.project import entry

WAITS = entry("z", "blocked", blocker="The licence")  # keeps the project unfinished, and quiet


def held(name="a", status="in_progress", by="dev-1", **fields):
    return entry(name, status, assigned_agent=by, **fields)


def test_a_file_that_is_touched_with_no_progress_is_escalated(harness):
    harness.open(WAITS).tick()
    for touch in range(5):
        assert harness.steps() == []
        harness.write(WAITS, f"Last updated: {touch}\n")
        harness.tick(150)
    assert harness.steps() == ["task_no_progress escalate sent"]
    report = harness.board.report()
    assert report["updated_at"] and report["progressed_at"] is None


def test_a_fall_in_the_completed_count_is_escalated_though_we_were_down(harness):
    harness.open(entry("a", "done"), entry("b", "done")).tick()
    harness.write(entry("a", "failed"), entry("b", "done"))
    harness.restart().tick(5)
    assert harness.steps() == ["task_regressed escalate sent"]
    assert "a used to be completed" in harness.notices[0]


def test_a_task_whose_dependencies_are_done_is_made_ready_after_a_minute(harness, database):
    harness.open(entry("a", "review"), entry("b", "pending", "a"), WAITS).wait(55)
    assert harness.statuses()["b"] == "pending"
    harness.tick(5).tick(5)
    assert harness.statuses() == {"a": "review", "b": "ready", "z": "blocked"}
    assert harness.outcomes() == [("task_unblocked", "resolved")]
    told = database.read("SELECT detail FROM events WHERE instance = 'task:b' AND kind = 'task'")
    assert sorted(told["detail"].to_pylist()) == ["pending", "pending -> ready"]


def test_ready_tasks_go_to_waiting_agents_that_suit_them_and_do_not_collide(harness):
    for name in ("dev-1", "dev-2", "tester-1", "dev-elsewhere"):
        harness.agent(name)
    harness.outsiders.add("dev-elsewhere")
    harness.open(
        entry("a", "ready", role="dev", artifacts="x.py"),
        entry("b", "ready", role="dev", artifacts="x.py", priority="high"),
    ).wait(180)
    assert harness.statuses() == {"a": "ready", "b": "assigned"}
    [(agent, action, message)] = harness.told
    assert (agent, action, harness.task("b").agent) == ("dev-1", "intervene", "dev-1")
    assert f"given b in {harness.folder}/tasks.md" in message
    reasons = {row["instance"]: row["reason"] for row in harness.board.report()["agents"]}
    assert reasons["tester-1"] == reasons["dev-2"] == "no task can be assigned"
    assert "does not work in the project's folder" in reasons["dev-elsewhere"]


def test_agents_are_started_up_to_the_cap_when_tasks_outnumber_them(harness):
    harness.agent("dev-1", "working")
    tasks = [
        entry(n, "ready", role=role) for n, role in (("a", "tester"), ("b", "dev"), ("c", "dev"))
    ]
    harness.open(*tasks, templates={"tester": {"command": "codex"}}, clone=True, max_agents=3)
    harness.agents["dev-1"].prompt().every(20, 7, EventKind.STREAMING)
    harness.wait(120, 5)
    assert sorted(harness.spawned) == [("dev-2", "dev-1"), ("tester-1", "codex")]
    assert [harness.task(name).holder for name in "abc"] == ["tester-1", "dev-2", None]
    assert harness.steps() == 2 * ["task_unassigned spawn_helper confirmed"]


def test_a_task_that_nobody_can_take_is_escalated_once_and_handed_out_when_someone_can(harness):
    harness.open(entry("a", "ready"), entry("b", "ready")).wait(120)
    assert harness.steps() == ["task_unassigned escalate sent"]
    harness.agent("dev-1")
    harness.agent("dev-2")
    harness.wait(180)
    assert harness.statuses() == {"a": "assigned", "b": "assigned"}


@pytest.mark.parametrize(("status", "waits"), [("assigned", (150, 145)), ("in_progress", (175,))])
def test_a_holder_that_gets_nowhere_is_nudged_and_then_relieved(harness, status, waits):
    harness.agent("dev-1")
    harness.open(held(status=status), held("old", "done")).wait(*waits)
    assert harness.told == []
    harness.tick(5).tick(120)
    assert harness.steps() == [
        "task_stalled intervene confirmed",
        "task_stalled reassign confirmed",
    ]
    assert "no longer hold a" in harness.told[1][2]
    assert (harness.task("a").status, harness.task("a").agent) == ("ready", None)


def test_a_long_build_or_a_dialog_is_no_stalled_task(harness):
    harness.agent("dev-1", "working").prompt().work(1).every(20, 40, EventKind.TOOL_BUSY)
    harness.agent("dev-2", "dialog")
    harness.open(held(), held("b", by="dev-2")).wait(180, 180, 180)
    assert [kind for kind, _ in harness.outcomes()] == ["needs_input"]


def test_a_dead_holder_is_replaced_and_not_brought_back_to_its_task(harness):
    agent = harness.agent("dev-1", "working").prompt()
    harness.open(held(), clone=True, act={"ladders": {"crashed": []}}).tick()
    agent.wait(1).pane("exited", ok=False)
    harness.tick(5).tick(55)
    assert (harness.spawned, harness.board.report()["agents"]) == ([], [])
    harness.tick(5).tick(5)
    assert (harness.spawned, harness.task("a").holder) == ([("dev-2", "dev-1")], "dev-2")
    assert harness.outcomes() == [("crashed", "abandoned"), ("task_orphaned", "resolved")]


def test_only_an_agent_that_has_sent_a_heartbeat_can_have_a_stale_one(harness):
    harness.agent("dev-1").add(EventKind.HEARTBEAT, amount=30)
    harness.agent("dev-2")
    harness.open(held(), held("b", by="dev-2")).wait(65)
    assert harness.steps() == ["task_orphaned restart confirmed"]
    assert harness.statuses() == {"a": "ready", "b": "in_progress"}


def test_a_task_of_an_agent_that_was_never_seen_is_requeued_if_nothing_changes(harness):
    harness.open(held(by="ghost"), held("b", by="ghost", progress=10)).wait(100)
    harness.change("Progress: 10", "Progress: 20")
    harness.wait(80)
    assert harness.statuses() == {"a": "ready", "b": "in_progress"}


def test_an_agent_that_never_takes_work_is_nudged_and_then_restarted(harness):
    harness.agent("dev-1")
    harness.open(held(status="assigned"), assigned_s=900).wait(180, 120)
    assert harness.steps() == [
        "task_idle_agent intervene confirmed",
        "task_idle_agent restart confirmed",
    ]


def test_a_flapping_task_is_quarantined_and_investigated_once(harness):
    def flap(rounds):
        for status in rounds * ("in_progress", "blocked", "ready"):
            harness.write(entry("a", status))
            harness.board.task_store.refresh()

    harness.open(entry("a", "ready")).tick()
    flap(2)
    assert harness.restart().tick(5).steps() == []
    flap(1)
    harness.tick(5).tick(60)
    assert harness.statuses() == {"a": "blocked", "investigate-a": "ready"}
    assert harness.task("a").blocker.startswith(
        "Quarantined by fleetward: it was taken up and fell"
    )
    flap(3)  # a person has released it, and taken the investigation out
    harness.clock.now += 30
    flap(3)
    assert harness.tick(5).statuses() == {"a": "blocked"}


def test_a_task_that_flaps_while_its_agent_starts_is_not_handed_out_again(harness, monkeypatch):
    def start_while_another_has_a_go(spawn_spec, name, project):
        harness.operations.claim("other", "a")
        harness.operations.update("other", "a", TaskStatus.READY, None, None)
        return harness.told.append

    monkeypatch.setattr(harness, "start", start_while_another_has_a_go)
    harness.open(entry("a", "ready"), templates={"dev": {"command": "claude"}}, flap_rounds=2)
    start_while_another_has_a_go(None, None, None)
    assert (harness.wait(120).statuses(), harness.told) == ({"a": "ready"}, [])


def test_a_missing_dependency_gets_a_placeholder_or_a_person(harness):
    harness.open(entry("a", "pending", "db-setup, ci-setup"), entry("b", "pending", "the go-ahead"))
    assert list(harness.wait().statuses()) == ["a", "b", "db-setup", "ci-setup"]
    assert harness.steps() == [
        "task_missing_dependency coordinate confirmed",
        "task_missing_dependency escalate sent",
    ]


def test_a_missing_tool_gets_one_provisioning_task_which_lifts_the_blockers(harness):
    harness.open(
        *(entry(name, "blocked", blocker="cargo: command not found") for name in "ab")
    ).tick()
    harness.change("Status: ready", "Status: done")
    harness.wait(60)
    assert harness.statuses() == {"a": "ready", "b": "ready", "provision-cargo": "completed"}


def test_a_cycle_is_escalated_by_name(harness):
    harness.open(entry("a", "pending", "b"), entry("b", "pending", "a")).tick()
    assert harness.steps() == ["task_cycle escalate sent"]
    assert "a -> b -> a" in harness.notices[0]


def test_a_disagreement_is_won_by_the_newer_side_and_that_is_recorded(harness):
    harness.open(held(), held("b")).tick()
    for name in "ab":
        harness.operations.report(name, "failed", None, None, None, [], [])
    harness.change(held("b"), held("b", "review"))
    harness.tick(5).tick(30).tick(5)
    assert harness.statuses() == {"a": "failed", "b": "review"}
    report_won, file_won = (
        d.result for d in harness.journal.decisions(harness.journal.incidents())
    )
    assert "the report wins" in report_won and "the file wins" in file_won
    assert harness.outcomes() == 2 * [("task_disagreement", "resolved")]


@pytest.fixture
def runner(tmp_path):
    (tmp_path / "team.py").write_text("import time; time.sleep(120)")
    command = f"{sys.executable} team.py"
    yield command
    for process in teams.runners(tmp_path, command):
        process.kill()


@pytest.mark.integration
def test_of_two_runners_the_newer_is_stopped(harness, runner):
    commands = (runner.split(), [sys.executable, "-u", "./team.py"], ["tail", "-f", "team.py"])
    older, newer, other = (subprocess.Popen(command, cwd=harness.folder) for command in commands)
    harness.open(WAITS, runner=runner).wait(5)
    assert [psutil.pid_exists(each.pid) for each in (older, newer, other)] == [True, False, True]
    assert harness.steps()[0] == "task_two_teams terminate confirmed"
    for process in (older, newer, other):
        process.kill()
        process.wait()


def test_two_teams_that_take_turns_at_the_team_id_are_escalated(harness):
    harness.open(WAITS)
    for team in ("red", "blue", "blue", "red", "red"):
        assert harness.steps() == []
        (harness.folder / ".team_id").write_text(team)
        harness.tick(5)
    assert "red, and the newer blue" in harness.notices[0]


@pytest.mark.integration
def test_a_runner_that_is_gone_is_restarted_within_the_budget(harness, runner):
    harness.open(WAITS, runner=runner, act={"budget": 1}).wait(10, 5)
    [process] = teams.runners(harness.folder, runner)
    assert harness.outcomes() == [("task_runner_gone", "resolved")]
    process.kill()
    process.wait()
    harness.restart().wait(60)
    assert harness.steps()[1:] == [
        "task_runner_gone restart blocked",
        "task_runner_gone escalate sent",
    ]
    assert teams.runners(harness.folder, runner) == []


@pytest.mark.integration
def test_a_false_completion_is_reopened_with_a_verification_task(harness):
    tasks = entry("a", "done", artifacts="a.py"), entry("b", "done"), entry("c", "done")
    harness.open(*tasks, checks=[{"command": 'test "$TASK_ID" = c'}])
    wait_until(lambda: harness.tick().statuses()["b"] == "pending")
    assert harness.tick(5).statuses() == {
        "c": "completed",
        **dict.fromkeys(["a", "b", "verify-a", "verify-b"], "pending"),
    }
    assert harness.outcomes() == 2 * [("task_false_completion", "resolved")]  # and no regression


@pytest.mark.parametrize("edit", ["a.py, b.py", "a.py\n- [ ] 1.1 Test it"])
def test_an_edited_completion_is_verified_again_and_a_false_one_is_not_done(harness, edit):
    (harness.folder / "a.py").write_text("pass")
    harness.open(entry("a", "done", artifacts="a.py"), WAITS, mode="observe").tick()
    assert harness.board.report()["completed"] == 1
    harness.change("a.py", edit)
    offline = OfflineCheck(find_file(harness.folder), BoardSettings()).report()
    for board in (harness.tick(5).board.report(), offline):
        assert (board["completed"], board["progress"]) == (0, 0)
        assert [task["unverified"] for task in board["tasks"]] == [True, False]
        assert [fault["kind"] for fault in board["faults"]] == ["task_false_completion"]


def test_the_report_says_at_once_that_the_file_cannot_be_used(harness):
    assert harness.open(WAITS).tick().board.report()["error"] is None
    harness.change("###", "<<<<<<< ours\n###")
    assert "merge conflict" in harness.tick(5).board.report()["error"]


def test_a_person_can_vouch_for_a_completion(harness):
    harness.open(
        entry("a", "done", artifacts="a.py"), entry("b", "ready", "a"), mode="approve"
    ).tick()
    assert harness.operations.claim("dev-1", None) is None
    harness.supervisor.review(1, Verdict.WRONG)
    assert harness.tick(5).operations.claim("dev-1", None)["id"] == "b"


def test_a_role_with_no_template_waits_for_an_agent_to_clone(harness):
    tasks = entry("a", "ready", role="dev"), entry("b", "ready", role="tester")
    harness.open(*tasks, templates={"dev": {"command": "claude"}}, clone=True).wait(120, 5)
    assert (harness.spawned, harness.notices) == ([("dev-1", "claude"), ("tester-1", "dev-1")], [])


def test_a_place_is_kept_for_a_role_that_is_needed_later(harness):
    tasks = [
        *(entry(name, "ready", role="dev") for name in "abc"),
        entry("t", "pending", "a", role="qa"),
    ]
    templates = {"dev": {"command": "claude"}, "qa": {"command": "codex"}}
    harness.open(*tasks, templates=templates, max_agents=3).wait(120)
    assert sorted(harness.spawned) == [("dev-1", "claude"), ("dev-2", "claude")]
    harness.change("assigned", "done")
    harness.change("pending", "ready")
    harness.wait(120)
    assert (harness.task("t").holder, harness.notices) == ("qa-1", [])


def test_a_holder_is_known_however_the_file_spells_its_name(harness):
    harness.agent("dev-1", "working").prompt().work(1).every(20, 20, EventKind.TOOL_BUSY)
    harness.open(held(by="Dev 1 (since Monday)"), entry("b", "ready")).wait(180)
    assert (harness.steps(), harness.operations.claim("dev-1", None)["id"]) == ([], "a")
    assert harness.operations.finish("dev-1", "a", [])["status"] == "completed"


def test_an_agent_that_is_being_started_is_told_of_no_other_task(harness, monkeypatch):
    may_go_on = threading.Event()

    def start_slowly(spawn_spec, name, project):
        harness.agent(name)
        may_go_on.wait(60)
        return lambda message: harness.told.append((name, "greet", message))

    monkeypatch.setattr(harness, "start", start_slowly)
    tasks = entry("a", "ready"), entry("b", "ready", priority="low")
    harness.open(*tasks, templates={"dev": {"command": "claude"}}, max_agents=1).tick()
    harness.tick(120, settle=False)
    wait_until(lambda: harness.agents)
    harness.change("low", "high")
    harness.tick(settle=False).tick(180, settle=False)
    may_go_on.set()
    harness.supervisor.settle()
    assert [told[:2] for told in harness.told] == [("dev-1", "greet")]
    assert harness.statuses() == {"a": "assigned", "b": "ready"}

"""The board's remedies wait for the same modes, approvals and guards as any other."""

import pytest

from fleetward_core.errors import FleetwardError
from fleetward_core.vocabulary import DecisionStatus, Mode
from tests.support.project import entry

LACKS = entry("a", "pending", "db-setup")


def test_observe_and_a_pause_leave_the_file_alone_until_they_end(harness):
    harness.open(LACKS, mode="observe").tick()
    assert harness.steps()[0] == "task_missing_dependency coordinate observed"
    harness.supervisor.overrides.set_mode(None, Mode.AUTO)
    harness.supervisor.overrides.set_paused(None, True)
    assert list(harness.tick(5).statuses()) == ["a"]
    harness.supervisor.overrides.set_paused(None, False)
    assert list(harness.tick(5).statuses()) == ["a", "db-setup"]


def test_an_approval_is_for_the_agent_that_was_named_and_a_rejection_frees_it(harness):
    harness.agent("dev-1")
    harness.open(entry("a", "ready"), entry("b", "ready"), mode="approve").wait(180)
    assert "(give a to dev-1)" in harness.notices[0]
    harness.supervisor.answer(1, approved=False)
    assert "(give b to dev-1)" in harness.tick(5).notices[1]

    harness.agent("dev-2")
    harness.tick(180)
    harness.supervisor.answer(2, approved=True)
    harness.supervisor.overrides.set_paused("dev-1", True)
    harness.tick(5).tick(5)
    assert (harness.told, harness.steps()[-1]) == ([], "task_unassigned reassign proposed")
    harness.supervisor.answer(2, approved=True)
    assert [harness.tick(5).task("b").holder, harness.task("a").holder] == ["dev-2", None]


def test_a_task_is_taken_back_if_its_agent_could_not_be_told(harness):
    harness.agent("dev-1")
    harness.status = DecisionStatus.REFUSED
    harness.open(entry("a", "ready")).wait(180, 5, 5, 5)
    assert (harness.statuses(), harness.task("a").agent) == ({"a": "ready"}, None)


def test_routine_steps_that_worked_leave_the_hourly_cap_for_remedies(harness):
    harness.open(entry("a", "pending"), act={"hourly_cap": 1}).wait(60, 5)
    harness.write(entry("a", "failed"), entry("b", "pending", "x-1"))
    harness.tick(5)
    harness.change("### a", entry("c", "pending", "y-2") + "### a")
    assert harness.tick(5).steps()[1:3] == [
        "task_missing_dependency coordinate confirmed",
        "task_missing_dependency coordinate blocked",
    ]


def test_a_file_that_has_lost_its_end_is_not_mended(harness):
    first = entry("a", "pending", "b-1")
    harness.open(first, entry("b-1", "failed")).tick()
    harness.write(first)
    harness.tick(5)
    with pytest.raises(FleetwardError, match="lost its end"):
        harness.operations.claim("dev-1", None)
    assert harness.tick(30).steps() == ["task_missing_dependency escalate sent"]
    harness.write(first, "### b-1\n- Stat")
    assert "half written" in harness.tick(5).tick(30).notices[-1]
    assert [outcome for _, outcome in harness.outcomes()] == [None, None]


def test_after_a_restart_a_task_stays_with_its_agent_or_is_picked_up_again(harness):
    for name in ("dev-1", "dev-2"):
        harness.agent(name)
    harness.open(entry("a", "ready"), entry("b", "ready"))
    assert [harness.operations.claim(name, None)["id"] for name in harness.agents] == ["a", "b"]
    harness.tick()
    del harness.agents["dev-2"]
    harness.clock.now += 7200  # time in which nobody watched is held against no agent
    harness.restart().wait(60)
    assert [harness.task(name).holder for name in "ab"] == ["dev-1", None]
    assert (harness.operations.claim("dev-1", None)["id"], harness.told) == ("a", [])


def test_a_person_can_have_an_agent_replaced_though_the_cap_is_reached(harness):
    harness.agent("dev-1")
    harness.agent("dev-2")
    harness.open(entry("a", "in_progress", assigned_agent="dev-1"), clone=True, max_agents=1).tick()
    done = harness.replace("dev-1")
    assert done == "dev-1 was stopped; dev-3 was started, and given a"
    assert [told[:2] for told in harness.told] == [("dev-1", "terminate"), ("dev-3", "greet")]


def test_an_agent_that_cannot_be_replaced_keeps_its_task(harness):
    harness.agent("dev-1")
    harness.agent("qa-1")
    harness.status = DecisionStatus.REFUSED
    task = entry("a", "in_progress", assigned_agent="dev-1")
    harness.open(task, templates={"dev": {"command": "claude"}}).tick()
    for name, why in (
        ("dev-2", "not one of the project's agents"),
        ("qa-1", "cannot be cloned"),
        ("dev-1", "was not stopped"),
    ):
        with pytest.raises(FleetwardError, match=why):
            harness.replace(name)
    assert (harness.task("a").holder, harness.spawned) == ("dev-1", [])
    assert [told[0] for told in harness.told] == ["dev-1"]


def test_finishing_is_refused_without_the_artifacts(harness):
    harness.open(entry("a", "ready", artifacts="a.py")).operations.claim("dev-1", "a")
    with pytest.raises(FleetwardError, match=r"a\.py is missing, \.\./b is outside the project"):
        harness.operations.finish("dev-1", "a", ["../b"])
    for name in ("a.py", "b, c.txt"):
        (harness.folder / name).write_text("work")
    assert harness.operations.finish("dev-1", "a", ["b, c.txt"])["artifacts"] == [
        "a.py",
        "b, c.txt",
    ]


@pytest.mark.parametrize("part", ["plan", "save"])
def test_a_bug_in_the_board_is_ours_and_the_agents_stay_supervised(
    harness, monkeypatch, caplog, part
):
    harness.agent("dev-1", "dialog")
    harness.open(LACKS)
    with monkeypatch.context() as patch:
        patch.setattr(harness.board.task_store, part, lambda: 1 / 0)
        assert harness.wait(30).steps() == ["needs_input escalate sent"]
    [problem] = harness.board.problems()
    assert "tasks are not being supervised: a bug in fleetward (ZeroDivisionError)" in problem
    assert caplog.text.count("Traceback") == 1
    assert (list(harness.tick(5).statuses()), harness.board.problems()) == (["a", "db-setup"], [])


def test_an_incident_stays_open_while_the_board_cannot_save(harness, monkeypatch, caplog):
    def full_disk():
        raise OSError("No space left on device")

    harness.open(LACKS, mode="observe").tick()
    before = harness.outcomes()
    monkeypatch.setattr(harness.board.task_store, "save", full_disk)
    assert harness.wait(60, 60, 60).outcomes() == before == [("task_missing_dependency", None)]
    assert harness.board.problems() == ["tasks are not being supervised: No space left on device"]
    assert "Traceback" not in caplog.text

import json
import os

import pytest
from typer.testing import CliRunner

from fleetward.cli.tasks import tasks
from fleetward_core.errors import FleetwardError
from fleetward_taskboard.offline_check import find_file
from tests.support.daemon import fleetward, refusal
from tests.support.project import SAMPLE, entry, statuses, tasks_in, write_tasks


def run(command, project, *options):
    os.utime(project / "tasks.md", (0, 0))  # or it is given a moment, in case it is being written
    return CliRunner().invoke(tasks, [command, str(project), *options], catch_exceptions=False)


def check(project):
    result = run("check", project, "--json")
    board = json.loads(result.stdout)
    assert result.exit_code == bool(board["faults"])
    return board


def faults(project):
    return [(fault["kind"], fault["task"]) for fault in check(project)["faults"]]


@pytest.mark.integration
def test_check_then_fix_as_a_user_runs_them(tmp_path):
    (tmp_path / "tasks.md").write_text(SAMPLE)
    (tmp_path / "trees.csv").write_text("412")
    checked = fleetward("tasks", "check", tmp_path)
    assert checked.returncode == 1
    assert "task_unblocked: task-002 is blocked although" in checked.stdout

    shown = run("fix", tmp_path)
    assert "-Status: blocked\n+Status: ready\n" in shown.stdout
    assert (tmp_path / "tasks.md").read_text() == SAMPLE
    assert run("fix", tmp_path, "--yes").exit_code == 0
    assert (tmp_path / "tasks.md.fleetward.bak").read_text() == SAMPLE
    assert faults(tmp_path) == []
    with pytest.raises(FleetwardError, match="there is no folder"):
        find_file(tmp_path / "gone")


def test_each_task_is_told_why_it_can_or_cannot_be_assigned(tmp_path):
    write_tasks(
        tmp_path,
        entry("a", "in_progress", assigned_agent="dev-1", artifacts="src/"),
        entry("b", "ready", artifacts="./src/b.py"),
        entry("g", "ready", artifacts="*.md, s*"),
        entry("c", "pending", "a, r"),
        entry("d", "blocked (legal has to agree)"),
        entry("r", "review"),
        entry("e", "ready", "r"),
    )
    assert [(task["assignable"], task["reason"]) for task in check(tmp_path)["tasks"]] == [
        (False, "dev-1 has it"),
        (False, "a is at work on ./src/b.py"),
        (False, "a is at work on s*"),
        (False, "it waits for a (in_progress)"),
        (False, "it has a blocker: legal has to agree"),
        (False, "it is in review"),
        (True, "it can be assigned: its dependencies are done"),
    ]


@pytest.mark.parametrize(
    ("blocker", "status"),
    [
        ("Waiting on dependencies: ['t-1']", "ready"),
        ("blocked by T-1", "ready"),
        ("None", "ready"),
        ("Waiting for t-2", "blocked"),
        ("Waiting on t-1 and on a licence", "blocked"),
        ("Waiting", "blocked"),
    ],
)
def test_only_a_blocker_about_finished_dependencies_is_lifted(tmp_path, blocker, status):
    others = entry("t-1", "done") + entry("t-2", "ready")
    run("fix", write_tasks(tmp_path, others, entry("t-3", "blocked", "t-1", blocker=blocker)), "-y")
    task = tasks_in(tmp_path)["t-3"]
    assert (task.status, task.blocker) == (status, blocker if status == "blocked" else None)


def test_a_missing_dependency_gets_one_placeholder_if_that_is_safe(tmp_path):
    needs = ["set-up-db", "set-up-db", "task-1", "the design is agreed"]
    write_tasks(tmp_path, *(entry(f"task-00{n}", "pending", d) for n, d in enumerate(needs)))
    assert "was task-001 meant?" in run("fix", tmp_path, "-y").stdout
    assert list(statuses(tmp_path).items())[4:] == [("set-up-db", "ready")]
    assert faults(tmp_path) == [("task_missing_dependency", f"task-00{n}") for n in (2, 3)]


def test_each_cycle_is_named_and_left_to_a_person(tmp_path):
    write_tasks(tmp_path, *(entry(a, "pending", b) for a, b in ("ab", "bc", "ca", "dd", "ea")))
    rings = sorted(fault["message"].split(": ")[1] for fault in check(tmp_path)["faults"])
    assert rings == ["a -> b -> c -> a", "d -> d"]
    assert "nothing that an edit would mend" in run("fix", tmp_path, "-y").stdout


def test_a_completion_needs_its_artifacts_inside_the_project_and_not_empty(tmp_path):
    project = tmp_path / "shop"
    (project / "hollow").mkdir(parents=True)
    for path, text in (("full", "x"), ("empty", ""), ("../outside", "x")):
        (project / path).write_text(text)
    (project / "link").symlink_to(tmp_path / "outside")
    good = ["full", "fu*", str(project / "full"), r"C:\work\shop\full"]
    bad, outside = ["gone", "empty", "hollow"], ["../outside", "link", str(tmp_path / "outside")]
    paths = enumerate([*good, *bad, *outside])
    write_tasks(project, *(entry(f"t{n}", "done", artifacts=path) for n, path in paths))
    assert faults(project) == [
        *(("task_false_completion", f"t{n}") for n in (4, 5, 6)),
        *(("task_outside_artifact", f"t{n}") for n in (7, 8, 9)),
    ]


def test_a_path_from_another_machine_is_found_from_inside_the_project(tmp_path, monkeypatch):
    project = tmp_path / "shop"
    (project / "shop").mkdir(parents=True)
    (project / "shop" / "till.py").write_text("x")
    monkeypatch.chdir(project)
    paths = (r"C:\work\shop\shop\till.py", "/home/shop/shop/shop/till.py", "~/.profile")
    write_tasks(project, *(entry(f"t{n}", "done", artifacts=p) for n, p in enumerate(paths)))
    assert faults(project) == [("task_outside_artifact", "t2")]


def test_a_false_completion_is_reopened_and_frees_no_other_task(tmp_path):
    write_tasks(tmp_path, entry("a", "done", artifacts="a.py"), entry("b", "pending", "a"))
    run("fix", tmp_path, "-y")
    assert statuses(tmp_path) == {"a": "ready", "b": "pending", "verify-a": "pending"}


@pytest.mark.integration
def test_commands_come_from_the_config_alone(tmp_path, home):
    home.create()
    home.config.write_text(
        "[[board.checks]]\ncommand = 'echo once >> runs'\n"
        "[[board.checks]]\ncommand = 'test -e \"$TASK_ID.ok\"'\n"
        "[[board.checks]]\nmatch = 'slow'\ncommand = ['sleep', '60']\ntimeout_s = 0.1\n"
    )
    for name in ("good.ok", "slow.ok"):
        (tmp_path / name).touch()
    sly = "do $(touch ran) now"
    good = entry("good", "done", acceptance_criteria="`touch ran`", command="touch ran")
    write_tasks(tmp_path, good, entry(sly, "done"), entry("slow", "done"))
    assert faults(tmp_path) == [("task_false_completion", sly), ("task_false_completion", "slow")]
    assert (tmp_path / "runs").read_text() == "once\n"
    assert not (tmp_path / "ran").exists()


@pytest.mark.integration
def test_a_half_written_file_is_never_mended(tmp_path):
    text = entry("a-1", "pending") + entry("a-2", "pending", "a-4") + "### a-3\n- Status: pen"
    (tmp_path / "tasks.md").write_text(text)
    assert {kind for kind, _ in faults(tmp_path)} == {"task_unreadable"}
    assert "tasks.md:10: the file looks half written" in refusal("tasks", "fix", tmp_path, "-y")
    assert (tmp_path / "tasks.md").read_text() == text


def test_a_task_that_cannot_be_read_holds_up_no_other(tmp_path):
    write_tasks(tmp_path, entry("a", "pending") * 2, entry("b", "hmm"), entry("c", "pending"))
    assert "line 12: unknown status 'hmm'" in run("fix", tmp_path, "-y").stdout
    assert statuses(tmp_path) == {"a": "pending", "b": None, "c": "ready"}


@pytest.mark.parametrize(
    ("requirements", "lines"),
    [
        ("## REQ-01: Export\n- **REQ-5**: Import\n| REQ-10 | Print |\n- UTF-8 only\n", [2, 3]),
        ("### Requirement 1\n### Requirement 2\n### Requirement 3\n### Requirement 4\n", [4]),
        ("# Needs\n- Users can export invoices\n- Dark theme\n  - in the editor too\n", [3]),
    ],
)
def test_requirements_that_no_task_refers_to_are_reported(tmp_path, requirements, lines):
    (tmp_path / "requirements.md").write_text(requirements)
    write_tasks(
        tmp_path, entry("a", "ready", title="Exporting an invoice (req-1)", requirements="2.1, 3.2")
    )
    assert [each["line"] for each in check(tmp_path)["unreferenced_requirements"]] == lines
    assert "No task refers to these requirements" in run("check", tmp_path).stdout

import re
from dataclasses import replace
from datetime import datetime

import pytest

from fleetward_taskboard.file.document import TaskDocument
from tests.support.project import SAMPLE, entry


def read(text):
    return TaskDocument(text if isinstance(text, bytes) else text.encode())


def facts(content):
    document = read(content)
    assert (document.problems, document.damage) == ([], None)
    return [replace(task, line=0, text="") for task in document.tasks]


def test_both_dialects_are_read_and_legends_code_and_comments_are_not():
    one, two, three, four, five = facts(SAMPLE)
    assert [task.status for task in (one, two, three, four, five)] == [
        *("completed", "blocked", "in_progress", "pending", "blocked")
    ]
    assert (one.title, one.role, one.priority) == ("Count the trees", "developer", 1)
    assert (one.artifacts, one.holder, three.holder) == (("trees.csv",), None, "developer-2")
    assert (three.id, three.title) == ("task-003", "Price the crop")
    assert three.started_at == datetime.fromisoformat("2026-01-15 09:30").timestamp()
    assert (four.dependencies, five.dependencies) == (("task-002", "task-003"), ())


RESPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "bom before a task": lambda text: text[text.index("### task-001") :].encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
    "no last line end": lambda text: text.rstrip(),
    "stars": lambda text: re.sub(r"(?m)^( *)- ", r"\1* ", text),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "indented": lambda text: re.sub(r"(?m)^", "    ", text),
    "one line indented": lambda text: text.replace("Status: blocked", "   Status: blocked"),
    "loose colons": lambda text: re.sub(r"(Status|Dependencies)(\**): ", r"\1\2  :   ", text),
    "no-break spaces": lambda text: text.replace(": ", ":\xa0"),
    "double spacing": lambda text: text.replace("\n", "\n\n"),
    "upper case": lambda text: re.sub(r"(?m)(Status|Dependencies).*", lambda m: m[0].upper(), text),
    "words": lambda text: text.replace("in_progress", "In Progress").replace(
        ": completed", ": Done"
    ),
    "symbols": lambda text: text.replace(": completed", ": ✅ **Completed** (on Monday)"),
    "colon in bold": lambda text: text.replace("**:", ":**"),
    "bold line": lambda text: re.sub(r"- \*\*(Status)\*\*: (\w+)\n", r"**\1: \2**\n", text),
    "quoted": lambda text: text.replace("- **", "> **"),
    "table": lambda text: re.sub(r"- (\*\*[\w ]+\*\*): (.*)", r"| \1 | \2 |", text),
    "dated status": lambda text: text.replace(": completed", ": Completed ✅ 2026-01-05"),
    "dashed heading": lambda text: text.replace("task-003: ", "✅ [task-003] - "),
    "fenced whole": lambda text: "```markdown\n" + re.sub(r"(?s)```.*```", "", text) + "```\n",
    "iso dates": lambda text: text.replace("2026-01-15 09", "2026-01-15T09"),
    "us dates": lambda text: text.replace("2026-01-15 09:30:00", "01/15/2026 9:30 AM"),
    "german dates": lambda text: text.replace("2026-01-15", "15.01.2026"),
    "named months": lambda text: text.replace("2026-01-15", "Jan 15, 2026"),
}


@pytest.mark.parametrize("name", RESPELLINGS)
def test_other_spellings_read_the_same(name):
    assert facts(RESPELLINGS[name](SAMPLE)) == facts(SAMPLE)


@pytest.mark.parametrize(
    "spelling",
    [
        "task-1, task-2",
        "[task-1; task-2]",
        "['task-1', \"task-2\"]",
        "\n  - task-1\n  - task-2",
        "\n- task-1\n- task-2",
        "\ntask-1\ntask-2",
        "task-1\n  task-2",
        "[\n  task-1,\n  task-2\n]",
        "\n  - task-1: the first\n  - task-2 (the second, in part)",
        "`Task 1` and [task-2](#task-2)",
        "task-1 task-2",
        "#1, #2.",
        "task-1 through task-2",
        "task-1-task-2",
        "Tasks 1\u20132",
        "task-1 ✅, ~~task-2~~",
    ],
)
def test_a_list_of_dependencies_is_read_in_any_form(spelling):
    text = entry("task-1", "done") + entry("task-2", "done") + entry("c", "ready", spelling)
    assert facts(text + "Some prose.\n")[2].dependencies == ("task-1", "task-2")


@pytest.mark.parametrize(
    "line",
    [
        "**Dependencies**\n- task-1",
        "- Depends on task-1",
        "- Requires: task-1",
        "- Dependencies (hard): task-1",
        "- Dependencies:\n  - task-1\n  - Blocks: task-9",
        "- Requires: Python 3\n- Depends on the weather\n- Deps: task-1",
    ],
)
def test_a_dependency_is_read_under_other_labels(line):
    text = entry("task-1", "ready") + f"### task-2\n- Status: pending\n{line}\n"
    assert facts(text)[1].dependencies == ("task-1",)


@pytest.mark.parametrize("label", ["blocked", "reason", "notes", "waiting_on"])
def test_the_cause_of_a_block_is_read_under_other_labels(label):
    assert facts(entry("a", "blocked", **{label: "No key"}))[0].blocker == "No key"


@pytest.mark.parametrize(
    "nothing", ["", "None", "N/A", "na", "no deps", "No dependencies", "[]", "-", "None (first)"]
)
def test_words_for_no_dependency(nothing):
    assert facts(entry("a", "ready", nothing, title="A"))[0].dependencies == ()


def test_paths_are_read_without_their_marks_and_remarks():
    listed = "\n  - `a b.py` (new)\n  - [pages/[id].tsx, c.py]\n  - [the guide](d.md)\n  - e/ - all"
    [task] = facts(entry("a", "done", artifacts=listed))
    assert task.artifacts == ("a b.py", "pages/[id].tsx", "c.py", "d.md", "e/")


@pytest.mark.parametrize(
    ("listed", "paths"),
    [
        ("`a.py`, b.py", ("a.py", "b.py")),
        ("a.py and **b.py**", ("a.py", "b.py")),
        ("src/{a,b}.py", ("src/a.py", "src/b.py")),
        ("a.py:10-20, b.py.", ("a.py", "b.py")),
        ("`a.py` - adds `Store` and `load()`", ("a.py",)),
        ("My notes.md, https://example.com/pull/4, #4", ("My notes.md",)),
        ("Updated the guide and the tests", ()),
    ],
)
def test_only_what_names_a_file_is_an_artifact(listed, paths):
    assert facts(entry("a", "done", artifacts=listed))[0].artifacts == paths


def test_an_ambiguous_date_is_told_by_the_others_or_not_at_all():
    first = entry("a", "done", started="01/02/2026")
    assert facts(first)[0].started_at is None
    told = facts(first + entry("b", "done", started="25/02/2026"))[0].started_at
    assert told == datetime.fromisoformat("2026-02-01").timestamp()


def test_notes_are_not_fields_but_indented_fields_are():
    noted = entry("a", "done", notes="\n  - Dependencies: postgres")
    indented = "### b\n- Description:\n  Text.\n  Status: ready\n  Dependencies: a\n"
    assert [task.dependencies for task in facts(noted + indented)] == [(), ("a",)]


def test_a_subtask_does_not_lend_its_status():
    steps = "- [x] Step\n  - Status: done\n#### Step two\nOwner: al\nStatus: done\nDepends: x\n"
    [task] = facts("### Task 2.1: Build\nStatus: ready\n" + steps)
    assert (task.id, task.status, task.agent, task.dependencies) == ("Task 2.1", "ready", None, ())


@pytest.mark.parametrize(
    "text",
    [
        "## Completed (1)\n### task-1\n- Title: One\n",
        "### task-1: One (completed)\n- Role: dev\n",
        "### task-1\n- [x] Dig\n- [x] Pour\n",
        "### task-1\n- Completed: 2026-01-05\n",
        "### task-1\n- Progress: 80%\n",
        "### task-1\n- Stage: done\n",
        "### task-1\n| Owner | Status | Size |\n|--|--|--|\n| al | done | M |\n",
    ],
)
def test_a_task_that_says_in_another_way_how_it_stands_is_not_pending(text):
    [problem] = read(text).problems
    assert "task-1 needs a line such as" in problem.message


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (entry("a", "ready") + entry("A", "done"), 5, "duplicate id A, which line 1 has too"),
        (entry("a", "ready") + entry("b", "nearly done"), 6, "unknown status 'nearly done'"),
        ("### ✅ task-1\n- Title: One\n", 1, "task-1 needs a line such as"),
        (
            "### a\nStatus: pending\n**Size**: M | **Depends on**: b\n",
            3,
            "Dependencies of a on its",
        ),
        ("### task-1\n**Priority**: high · **Status**: done\n", 2, "Status of task-1 on its own"),
        (entry("~~a: Dropped~~", "pending"), 1, "a is struck out"),
        (entry("a", "ready") + "Status: done\n", 5, "a has another status on line 2"),
    ],
)
def test_what_cannot_be_told_is_named_with_its_line(text, line, message):
    [problem] = read(text).problems
    assert problem.line == line
    assert message in problem.message


@pytest.mark.parametrize(
    "ending",
    [
        b"### task-",
        b"### task-3\n",
        b"### task-3\n- Title: Thr",
        b"### task-3\n- Status: pend",
        b"### task-3\n- Status: pending",
        b"### task-3\n- Status: pending\n- Depen",
        b"### task-3\n- Status: pending\n- Dependencies: [task-1",
        b"### task-3\n- Status: pending\n- Dependencies: task-1, ta",
        b'- Metadata: {"a": 1',
        b"- Title: caf\xc3",
        b"<!-- a note",
        b"```python\nprint(",
        b"<<<<<<< HEAD\n",
        b"\0\0\0\0",
    ],
)
def test_a_half_written_file_is_known_for_one(ending):
    whole = entry("task-1", "done") + entry("task-2", "pending")
    assert "half written" in read(whole.encode() + ending).damage.message

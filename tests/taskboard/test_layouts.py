"""Files that are not laid out in `###` entries are read rightly, or refused with the line."""

import pytest

from fleetward_taskboard import edits
from fleetward_taskboard.file.document import TaskDocument
from fleetward_taskboard.file.markup import FieldName
from tests.support.project import entry

PHASES = """\
# Plan

### Phase 1: Ground work
**Status**: In Progress

#### Task 1.1: Dig
- **Status**: Done
- **Dependencies**: none

#### Task 1.2: Pour (depends on Task 1.1)
- **Status**: Pending

### Phase 2: Walls

#### Task 2.1: Lay bricks
- **Status**: Pending
- **Dependencies**: Tasks 1.1, 1.2
"""

SECOND_LEVEL = """\
## Overview
Status: in progress

## API-1: Dig
Status: done

### Notes
It was wet.

## API-2: Pour
Status: pending

### Dependencies
- API-1
"""

CHECKLIST = """\
## Format: `[ID] [P?] Description`

### Phase 1
- [X] T001 Dig
- [ ] T002 [P] Pour the north side, and
  let it set
  - [x] Order the concrete
- [ ] **T003** [P]: Pour the south side
  - Artifacts: south.txt

### Phase 2
- [ ] T004 Lay bricks
- [-] T005 Order tiles (depends on T001)
  - Assignee: @dev-1

## Before a release
- [ ] OAuth2 works
- [ ] 3 people have looked at it
"""

NUMBERED = """\
- [x] 1. Dig
  - _Requirements: 1.1_

- [ ] 2. Build
  - [x] 2.1 Pour
  - [ ] 2.2 Lay bricks
    - Status: blocked

- [ ]* 3. Paint"""


def read(text):
    document = TaskDocument(text.encode())
    assert (document.problems, document.damage) == ([], None)
    return [" ".join((task.id, task.status, *task.dependencies)) for task in document.tasks]


@pytest.mark.parametrize(
    ("text", "tasks"),
    [
        (
            PHASES,
            [
                "Task 1.1 completed",
                "Task 1.2 pending Task 1.1",
                "Task 2.1 pending Task 1.1 Task 1.2",
            ],
        ),
        (SECOND_LEVEL, ["API-1 completed", "API-2 pending API-1"]),
        (
            CHECKLIST,
            [
                *("T001 completed", "T002 ready T001", "T003 ready T001"),
                *("T004 pending T002 T003", "T005 in_progress T001"),
            ],
        ),
        (NUMBERED, ["1 completed", "2 ready 1", "3 pending 2"]),
        (
            "- [ ] T1 A (depends on T3)\n- [ ] T2 B\n- [ ] T3 C\n",
            ["T1 pending T3", "T2 pending T1", "T3 ready"],
        ),
        ("- [x] task-1\n- [ ] task-2\n\n" + entry("task-1", "done"), ["task-1 completed"]),
        (entry("Dig", "done") + "## Release\n- [ ] 1. Tag\n- [ ] 2. Tell\n", ["Dig completed"]),
        (entry("a", "done") + "### Tasks by kind:\nStatus: ready\n- Digging: 1\n", ["a completed"]),
    ],
    ids=["phases", "##", "checklist", "numbered", "out of order", "index", "aside", "summary"],
)
def test_tasks_are_found_in_the_shape_that_the_file_has(text, tasks):
    assert read(text) == tasks


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("# Work\n| ID | Task | Status |\n|--|--|--|\n| T1 | Dig | done |\n", 2, "from a table"),
        ("### Phase 1\n- [x] Dig\n- [ ] Pour\n  - Status: pending\n", 2, "give each item an id"),
        ("## Dig\nStatus: done\n", 2, "belongs to no task"),
        ("# Work\n- **T1** Dig (done)\n", 2, "not read as a task"),
        ("### [x] 1.1 Dig\nIt was wet.\n", 1, "not read as a task"),
        ("## Blocked\n- [ ] T1 Dig\n", 2, "T1 needs a line such as"),
        ("- [x] T1 Dig\n- [ ] Pour\n", 2, "starts with no id"),
        ("- [x] T1 Dig\n- [?] T2 Pour\n", 2, "T2 needs a line such as"),
        ("- [x] T1 Dig\n\n- [o] T2 Pour\n", 3, "T2 needs a line such as"),
        (entry("task-1", "done") + "## task-2\nStatus: ready\n", 5, "task-2 is not read"),
    ],
)
def test_tasks_that_are_not_read_are_a_fault(text, line, message):
    [problem] = TaskDocument(text.encode()).problems
    assert (problem.line, message in problem.message) == (line, True)


@pytest.mark.parametrize(
    ("box", "status"),
    [
        *((box, "ready") for box in ("- [] ", "- [  ] ", "-[ ] ", "- [ ]")),
        *((box, "completed") for box in ("- [ x] ", "- [X ] ", "- [✔️] ", "- [done] ", "- [x]")),
    ],
)
def test_an_odd_box_is_read_and_can_be_ticked(box, status):
    document = TaskDocument(f"{box}1.1 Dig\n\n- [a](link) 2.1\n".encode())
    assert [(task.id, task.status) for task in document.tasks] == [("1.1", status)]
    document.change({"1.1": {FieldName.STATUS: "completed"}})
    assert "[x]" in document.lines()[0]


@pytest.mark.parametrize(
    ("text", "still_open"),
    [
        ("- [x] 1. A\n  - [x] 1.1 B\n    - [ ] 1.1.1 C\n  - [] Tidy\n", ("1.1.1", "'Tidy'")),
        ("- [x] 1. A\n  - [ ]* 1.1 Optional\n  - [ ] ~~1.2 Dropped~~\n", ()),
        (entry("a", "done") + "- [ ] It is fast\n- [ ] 2.1 Pour\n", ("2.1",)),
    ],
)
def test_open_subtasks_are_found(text, still_open):
    assert TaskDocument(text.encode()).tasks[0].open_subtasks == still_open


def test_an_item_is_taken_up_ticked_and_reopened():
    document = TaskDocument(CHECKLIST.encode())

    def after(edit, *more):
        edits.apply(document, [edit(document.find("T002"), *more)])
        return document.lines()[4:8]

    assert after(edits.assign, "dev-2") == [
        "- [ ] T002 [P] Pour the north side, and",
        "  let it set",
        "  - Status: assigned",
        "  - Assignee: dev-2",
    ]
    ticked = document.content().decode().replace("[ ] T002", "[x] T002")
    assert read(ticked)[1] == "T002 completed"
    assert after(edits.complete, (), 0)[0].startswith("- [x] T002")
    assert after(edits.reopen, "it leaks")[0].startswith("- [ ] T002")
    tasks = read(document.content().decode())
    assert (tasks[1], tasks[-1]) == ("T002 pending T001", "verify-T002 pending T002")


@pytest.mark.parametrize("text", [PHASES, SECOND_LEVEL, CHECKLIST, NUMBERED], ids=range(4))
def test_a_task_is_added_in_the_shape_of_the_others(text):
    document = TaskDocument(text.encode())
    edits.apply(document, [edits.add_provision("cargo", document.tasks[0])])
    assert read(document.content().decode()) == [*read(text), "provision-cargo ready"]

import difflib
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetward_core.errors import FleetwardError
from fleetward_core.settings.board import BoardSettings
from fleetward_taskboard.file import storage
from fleetward_taskboard.file.document import TaskDocument
from fleetward_taskboard.file.markup import FieldName
from fleetward_taskboard.file.storage import TaskFile
from fleetward_taskboard.offline_check import OfflineCheck
from fleetward_taskboard.task import TaskStatus
from tests.support.project import SAMPLE, entry, tasks_in, write_tasks

_IDS = [f"task-{number}" for number in range(1, 7)]
_FORMS = (
    "{}: {}",
    "- {}: {}",
    "- **{}**: {}",
    "* **{}:** {}",
    " {} :  {} ",
    "| {} | {} |",
    "**{}: {}**",
)
_NOISE = ("", "Some prose, é.", "<!-- a comment -->", "## Part", "### Notes", "```\n### x\n```")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_properties = settings(max_examples=80, deadline=None, database=None, derandomize=True)


@st.composite
def boards(draw, starts=("###", "###", "####", "##", "- [ ]")):
    lines, start = [], draw(st.sampled_from(starts))
    break_ = "\n  " if start == "- [ ]" else "\n"
    for name in draw(st.lists(st.sampled_from(_IDS), unique=True, min_size=1)):
        needs = draw(st.lists(st.sampled_from([*_IDS, "a design"]), max_size=2))
        status = draw(st.sampled_from([*TaskStatus, "Done", "In Progress", "PENDING", "odd"]))
        optional = {
            "Dependencies": draw(st.sampled_from([", ", "; ", "\n    - "])).join(needs),
            "Blocker": draw(st.sampled_from(["Waiting on dependencies", "No key", "none"])),
            "Artifacts": draw(st.sampled_from(["there.txt", "gone.txt", "../out"])),
            "Assigned Agent": "dev-1",
            "Progress": "100%",
            "Completed": "2026-01-05",
            "Description": "Two\n  lines.",
        }
        fields = [("Status", status), *(f for f in optional.items() if draw(st.booleans()))]
        lines.append(f"{start} {name}{draw(st.sampled_from(['', ': A title']))}")
        for label, value in draw(st.permutations(fields)):
            form = draw(st.sampled_from(_FORMS[:-2] if "\n" in value else _FORMS))
            lines[-1] += f"\n{form.format(label, value)}".replace("\n", break_)
        lines += draw(st.lists(st.sampled_from(_NOISE), max_size=2))
    text = "\n".join(lines) + draw(st.sampled_from(["", "\n"]))
    text = text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))
    return text.encode(draw(st.sampled_from(_ENCODINGS)))


_marks = st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\xff\xfe\0\0"])
_spoilt = st.builds(
    lambda content, at, junk: content[: at % len(content)] + junk + content[at % len(content) :],
    boards(),
    st.integers(0, 5000),
    st.binary(max_size=4),
)

# Not st.text(), which first spends seconds on a table of all Unicode.
_traps = ("\n### x\n", "\r", "\u2028", "<!--", "-->", "```", "|", "**", "Status: done", "é", "✅")
_texts = st.lists(st.sampled_from(_traps) | st.binary().map(lambda b: b.decode("latin-1"))).map(
    "".join
)


@_properties
@given(boards() | _spoilt | st.builds(bytes.__add__, _marks, st.binary()))
def test_reading_and_writing_back_changes_no_byte(content):
    document = TaskDocument(content)
    document.change({})
    assert document.content() == content


@_properties
@given(boards() | _spoilt)
def test_fix_twice_equals_fix_once(content):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "there.txt").write_text("work")

        def fixed(content):
            document = TaskDocument(content)
            left = OfflineCheck(
                TaskFile(Path(folder).resolve() / "tasks.md"), BoardSettings()
            ).mend(document)
            assert not [fault for fault in left if fault.edit]
            return document.content()

        once = fixed(content)
        assert fixed(once) == once
    assert {task.id for task in TaskDocument(content).tasks} <= {
        t.id for t in TaskDocument(once).tasks
    }


@_properties
@given(boards(("###", "####", "##")), st.sampled_from(TaskStatus), _texts)
def test_an_edit_changes_what_it_means_to_whatever_the_text(content, status, text):
    document = TaskDocument(content)
    first, *others = document.tasks
    if not document.is_valid(first):
        return
    lines = document.lines()
    document.change({first.id: {FieldName.STATUS: status, FieldName.BLOCKER: f"No {text} key"}})
    edited, *rest = TaskDocument(document.content()).tasks
    unplaced = {"line": 0, "text": ""}
    assert [replace(task, **unplaced) for task in rest] == [replace(t, **unplaced) for t in others]
    assert edited == replace(first, status=status, blocker=edited.blocker, text=edited.text)
    assert all("Status" in line or "Blocker" in line for line in changed(lines, document.lines()))


def changed(before, after):
    diff = list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]
    return [line for line in diff if not line.startswith("@")]


def test_an_edit_is_written_in_the_dialect_around_it():
    document = TaskDocument(SAMPLE.encode())
    document.change(
        {
            "task-002": {
                FieldName.STATUS: "assigned",
                FieldName.BLOCKER: None,
                FieldName.AGENT: "a",
            },
            "task-004": {FieldName.STATUS: "ready", FieldName.AGENT: "b"},
        }
    )
    document.add({"task-007": {FieldName.TITLE: "Rest", FieldName.STATUS: "ready"}})
    assert changed(SAMPLE.splitlines(), document.lines()) == [
        "-Blocker: Waiting on dependencies: ['task-001']",
        "-Status: blocked",
        "+Status: assigned",
        "+Assigned Agent: a",
        "-- **Status**: pending <!-- not before May -->",
        "+- **Status**: ready <!-- not before May -->",
        "+- **Assigned Agent**: b",
        "+### task-007: Rest",
        "+- **Status**: ready",
        "+",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [("Pending", "In Progress"), ("`READY`", "`IN_PROGRESS`"), ("⏳ ready (x)", "in_progress (x)")],
)
def test_a_status_keeps_its_case_and_remark(old, new):
    document = TaskDocument(entry("a", old).encode())
    document.change({"a": {FieldName.STATUS: "in_progress"}})
    assert document.content().decode() == entry("a", new)


@pytest.mark.parametrize("encoding", _ENCODINGS)
def test_encoding_and_line_ends_are_kept(encoding):
    def saved(text):
        return text.rstrip().replace("\n", "\r\n").encode(encoding)

    document = TaskDocument(saved("é\n" + entry("a", "pending")))
    document.add({"b": {FieldName.STATUS: "ready", FieldName.DEPENDENCIES: "é"}})
    assert document.content() == saved("é\n" + entry("a", "pending") + entry("b", "ready", "é"))


def make_ready(document):
    document.change({"a": {FieldName.STATUS: "ready"}})


def test_an_edit_starts_again_if_someone_wrote_in_between(tmp_path):
    file = TaskFile(write_tasks(tmp_path, entry("a", "pending")) / "tasks.md")
    theirs = iter([entry("a", "pending") + entry("b", "done")])

    def slowly(document):
        for text in theirs:
            file.path.write_text(text)
        make_ready(document)

    file.edit(slowly)
    assert file.path.read_text() == entry("a", "ready") + entry("b", "done")
    assert file.backup.read_text() == entry("a", "pending") + entry("b", "done")
    assert sorted(tmp_path.iterdir()) == [file.path, file.backup]


def test_edits_at_the_same_time_all_count(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_QUIET_S", 0)  # so that only the lock keeps them apart
    write_tasks(tmp_path, entry("a", "ready", progress=0))

    def add_one(document):
        document.change({"a": {FieldName.PROGRESS: str(document.find("a").progress + 1)}})

    files = [TaskFile(tmp_path / "tasks.md") for _ in range(4)]
    threads = [threading.Thread(target=file.edit, args=[add_one]) for file in files]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert tasks_in(tmp_path)["a"].progress == 4


def test_a_link_and_permissions_are_kept_and_a_read_only_file_is_respected(tmp_path):
    real, file = tmp_path / "real.md", TaskFile(tmp_path / "tasks.md")
    real.write_text(entry("a", "pending"))
    file.path.symlink_to(real)
    real.chmod(0o444)
    with pytest.raises(FleetwardError, match="read-only"):
        file.edit(make_ready)
    real.chmod(0o664)
    file.edit(make_ready)
    assert (real.read_text(), real.stat().st_mode & 0o777) == (entry("a", "ready"), 0o664)

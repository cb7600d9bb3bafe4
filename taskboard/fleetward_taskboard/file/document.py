"""`TaskDocument`: a parsed tasks.md that can be edited in memory."""

import re
from collections.abc import Mapping

from fleetward_core.errors import FleetwardError
from fleetward_core.text import inert
from fleetward_taskboard.file import values
from fleetward_taskboard.file.damage import find_damage
from fleetward_taskboard.file.layout import find_layout, status_fields
from fleetward_taskboard.file.lines import Lines
from fleetward_taskboard.file.markup import FieldName, visible
from fleetward_taskboard.file.outline import Entry
from fleetward_taskboard.file.task_parser import read_tasks
from fleetward_taskboard.task import BoardTask, TaskStatus, normalised_name

Changes = Mapping[FieldName, str | None]  # None removes the field
# First line, end line, columns (for an edit within one line), and the replacement text.
_LineEdit = tuple[int, int, tuple[int, int] | None, str | None]


class TaskDocument:
    """The tasks in a file. An edit touches only its own lines, and copies the style around them."""

    def __init__(self, content: bytes) -> None:
        self._lines = Lines.of(content)
        self._read()

    def content(self) -> bytes:
        return self._lines.content()

    def lines(self) -> list[str]:
        return self._lines.bare()

    def find(self, name: str) -> BoardTask | None:
        found = self._by_key.get(normalised_name(name))
        return found[0] if found else None

    def is_valid(self, task: BoardTask) -> bool:
        """Whether the task has exactly one status and a unique id."""
        return normalised_name(task.id) not in self._invalid

    def change(self, changes: Mapping[str, Changes]) -> None:
        """Changes fields, given by task id. Works bottom-up, so the file is reparsed only once."""
        edits = [
            edit
            for name, fields in changes.items()
            for field_name, value in fields.items()
            for edit in self._change(self._by_key[normalised_name(name)][1], field_name, value)
        ]
        if not edits:
            return
        # A line is rewritten before anything is inserted in front of it.
        for _, (at, end, columns, text) in sorted(
            enumerate(edits), key=lambda e: (e[1][0], e[1][1] > e[1][0], e[0]), reverse=True
        ):
            if columns:
                self._lines.rewrite(at, *columns, text or "")
            else:
                self._lines.splice(at, end, [] if text is None else [text])
        self._read()

    def add(self, tasks: Mapping[str, Changes]) -> None:
        """Appends tasks after the last one, copying its format."""
        if not tasks:
            return
        bare = self.lines()
        last = self._entries[-1] if self._entries else None
        at = last.end if last else len(bare)
        while at and re.fullmatch(r"[\s`*_-]*", bare[at - 1]) and not self._closes_code(at - 1):
            at -= 1
        new = []
        for name, given in tasks.items():
            fields = {label: value for label, value in given.items() if value is not None}
            new += self._entry(last, _one_line(name), fields)
        self._lines.splice(at, at, new if at else new[1:])
        self._read()
        if missing := [name for name in tasks if self.find(name) is None]:
            raise FleetwardError(f"{missing[0]!r} cannot be the id of a task")

    def _entry(self, model: Entry | None, name: str, fields: dict[FieldName, str]) -> list[str]:
        if model and model.box:
            start = [f"{model.box['bullet']}[ ] {_one_line(fields.pop(FieldName.TITLE, name))}"]
            fields = {FieldName.ID: name} | fields
        else:
            start = ["", f"{'#' * (model.level if model else 3)} {name}"]
            is_titled = model and not model.all(FieldName.TITLE) and ": " in model.heading
            if is_titled and FieldName.TITLE in fields:
                start[1] += f": {_one_line(fields.pop(FieldName.TITLE))}"
        return [*start, *(self._line(model, *field) for field in fields.items())]

    def _read(self) -> None:
        bare = self.lines()
        self._shown, left_open = visible(bare)
        layout = find_layout(self._shown)
        found, problems = read_tasks(layout.tasks, bare)
        self.problems = sorted([*layout.problems, *problems], key=lambda problem: problem.line)
        self.damage = find_damage(self._lines, layout.entries, found, left_open)
        self.tasks = [task for task, _ in found]
        self._entries = [entry for _, entry in found]
        self._by_key = {normalised_name(task.id): (task, entry) for task, entry in reversed(found)}
        self._invalid = {normalised_name(problem.task or "") for problem in self.problems}
        # The first use of each status and label shows how this file spells it.
        stated = (entry.text(FieldName.STATUS) for entry in reversed(self._entries))
        self._spellings = {
            values.status(text): match["words"]
            for text in stated
            if (match := values.STATUS.fullmatch(text))
        }
        self._samples = {
            field.name: field
            for entry in reversed(self._entries)
            for field in entry.fields
            if field.label and not field.is_nested
        }

    def _closes_code(self, at: int) -> bool:
        return self._shown[at].strip() != self._lines.items[at].strip()

    def _change(self, entry: Entry, name: FieldName, value: str | None) -> list[_LineEdit]:
        if entry.box is None or name != FieldName.STATUS:
            return self._edits(entry, name, value)
        is_done, mark = value == TaskStatus.COMPLETED, entry.box["mark"]
        is_open = value in (TaskStatus.PENDING, TaskStatus.READY)
        if is_done or is_open or values.box_status(mark) == TaskStatus.COMPLETED:
            mark = "x" if is_done else " "
        tick: _LineEdit = (entry.at, entry.at + 1, entry.box.span("mark"), mark)
        box_says_it = (is_done or is_open) and not entry.all(FieldName.STATUS)
        return [tick, *([] if box_says_it else self._edits(entry, name, value))]

    def _edits(self, entry: Entry, name: FieldName, value: str | None) -> list[_LineEdit]:
        fields = status_fields(entry) if name == FieldName.STATUS else entry.all(name)
        if not fields:
            anchor = next(iter(status_fields(entry)), None)
            at = anchor.end if anchor else entry.body
            return [] if value is None else [(at, at, None, self._line(entry, name, value))]
        edits: list[_LineEdit] = []
        for field in fields:
            line = self._lines.items[field.at].rstrip("\r\n")
            is_kept = value is not None and (name == FieldName.STATUS or field is fields[0])
            if field.end > field.at + 1 and (name != FieldName.STATUS or not field.texts[0]):
                edits += self._removals(field.at + 1, field.end)
            if value is not None and is_kept and field.label is None:
                edits.append((field.at + 1, field.at + 1, None, f"- {_one_line(value)}"))
            elif is_kept or "<!--" in line:  # keep the line, so that its comment survives
                text = self._formatted(name, value or "", line[slice(*field.value)])
                text = text.replace("|", "/") if line.lstrip().startswith("|") else text
                start, end = field.value
                gap = " " * (start == end and bool(text) and not line[:start].endswith(" "))
                edits.append((field.at, field.at + 1, field.value, gap + text))
            else:
                edits.append((field.at, field.at + 1, None, None))
        return edits

    def _removals(self, start: int, end: int) -> list[tuple[int, int, None, None]]:
        plain = (at for at in range(start, end) if not self._closes_code(at))
        return [(at, at + 1, None, None) for at in plain if self._shown[at].strip()]

    def _line(self, entry: Entry | None, name: FieldName, value: str) -> str:
        own = [f for f in (entry.fields if entry else ()) if f.label and not f.is_nested]
        model = next((f for each in (name, FieldName.STATUS) for f in own if f.name == each), None)
        model = model or next((f for f in own if f.name), None)
        text = self._formatted(name, value, "")
        if model is None or model.label is None:
            indent = " " * len(entry.box["bullet"].expandtabs(4)) if entry and entry.box else ""
            return f"{indent}- {self._label(name)}: {text}"
        line = self._lines.items[model.at]
        before, after = line[: model.label[0]], line[model.label[1] : model.value[0]].rstrip()
        before = re.sub(r"[^\x00-\x7f\w•]+\s*|<!--.*?-->", "", before)
        text = text.replace("|", "/") if "|" in before else text
        closing = " |" if "|" in before else "**" * (before.count("**") > after.count("**"))
        return f"{before}{self._label(name)}{after.partition('<!--')[0].rstrip()} {text}{closing}"

    def _label(self, name: FieldName) -> str:
        sample = self._samples.get(name)
        if sample is None or sample.label is None:
            return name
        return self._lines.items[sample.at][slice(*sample.label)]

    def _formatted(self, name: FieldName, value: str, old: str) -> str:
        if name == FieldName.PROGRESS and old.endswith("%") and value:
            return f"{value}%"
        if name != FieldName.STATUS:
            return _one_line(value)
        return _status_in_place_of(TaskStatus(value), self._spellings.get(TaskStatus(value)), old)


def _status_in_place_of(status: TaskStatus, used: str | None, old: str) -> str:
    """Formats a status like the old one: same case, markup and remark, but without its emoji."""
    found = values.STATUS.fullmatch(old)
    if found is None:
        return used or status
    words = used or status.value
    if found["words"].isupper():
        words = words.upper()
    elif found["words"][0].isupper():
        words = words.replace("_", " ").title()
    elif not words.islower():
        words = status.value
    before = re.sub(r"\[[ xX~]\]\s*|[^\x00-\x7f]+\s*", "", old[: found.start("words")])
    return before + words + re.sub(r"\s*[^\x00-\x7f\w]+$", "", found["remark"])


def _one_line(text: str) -> str:
    """Flattens untrusted text to one line, so that it cannot start a task, field or comment."""
    return " ".join(inert(text).replace("<!--", "<! --").split())

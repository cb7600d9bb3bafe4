"""Detects a tasks.md that is truncated or half written. Such a file is never edited."""

import re

from fleetward_taskboard.file import values
from fleetward_taskboard.file.layout import ParseProblem
from fleetward_taskboard.file.lines import Lines
from fleetward_taskboard.file.markup import NAMES, FieldName, is_open
from fleetward_taskboard.file.outline import Entry
from fleetward_taskboard.task import BoardTask

_CONFLICT = re.compile(r"(?:<{7}|>{7})(?: |$)")
_FREE_TEXT = (None, FieldName.TITLE, FieldName.DESCRIPTION, FieldName.CRITERIA)


def find_damage(
    lines: Lines, entries: list[Entry], tasks: list[tuple[BoardTask, Entry]], left_open: int | None
) -> ParseProblem | None:
    bare = lines.bare()
    for at, line in enumerate(bare):
        if "\0" in line:
            return _damage(at, "it holds zero bytes")
        if _CONFLICT.match(line):
            return _damage(at, "it holds a merge conflict")
    if not lines.content():
        return _damage(0, "it is empty")
    if lines.rest:
        return _damage(len(bare) - 1, "it ends in the middle of a character")
    if left_open is not None and not any(entry.at > left_open for entry in entries):
        return _damage(left_open, "a comment or a block of code is never closed")
    if not tasks:
        return None
    ends_in_a_task = tasks[-1][1] is entries[-1] and entries[-1].end == len(bare)
    if why := (_truncated_task(lines, tasks) if ends_in_a_task else None) or _partial_label(
        lines, entries[-1]
    ):
        hint = "" if lines.is_terminated else "; if it is whole, end it with a line break"
        return _damage(len(bare) - 1, why + hint)
    return None


def _partial_label(lines: Lines, entry: Entry) -> str | None:
    """Returns a reason if the file ends partway through a heading or a field's label."""
    bare = lines.bare()
    if lines.is_terminated:
        return None
    if bare[-1].strip() in ("#", "##") or (entry.at == len(bare) - 1 and not entry.box):
        return "it ends in a heading"
    label = re.fullmatch(r"\s*(?:[-*] ?\**)?([A-Za-z ]*)\**", bare[-1][:80])
    letters = label[1].lower().replace(" ", "") if label else "?"
    is_begun = bare[-1].strip() not in ("", "***") and entry.end == len(bare)
    if is_begun and any(name.startswith(letters) for name in NAMES):
        return "it ends in the middle of a field"
    return None


def _truncated_task(lines: Lines, tasks: list[tuple[BoardTask, Entry]]) -> str | None:
    """Returns a reason if the file ends partway through its last task."""
    (task, entry), others = tasks[-1], [entry for _, entry in tasks[:-1]]
    bare = lines.bare()
    if not (entry.box or any(line.strip() for line in bare[entry.at + 1 :])):
        return f"it ends at the heading of {task.id}"
    field = next((f for f in entry.fields if not any(map(str.strip, bare[f.end :]))), None)
    name, value = (field.name, " ".join(field.texts).strip()) if field else (None, "")
    if name in (FieldName.DEPENDENCIES, FieldName.ARTIFACTS, FieldName.METADATA) and is_open(
        value.rstrip(",;")
    ):
        return f"the {name} of {task.id} has a bracket that is never closed"
    if name == FieldName.STATUS and values.is_cut_status(value):
        return f"the status of {task.id} stops at {value!r}"
    if lines.is_terminated:
        return None

    if name == FieldName.DEPENDENCIES and is_open(value):
        return "it ends in the middle of a field"
    for usual in (FieldName.STATUS, FieldName.DEPENDENCIES):
        has_enough = len(others) >= (1 if usual == FieldName.STATUS else 2)
        is_usual = has_enough and not entry.box and all(other.all(usual) for other in others)
        if is_usual and not entry.all(usual):
            return f"it ends before the {usual} of {task.id}"
    ids = {each.id for each, _ in tasks}
    missing = [other for each, _ in tasks for other in each.dependencies if other not in ids]
    is_mid_sentence = name in _FREE_TEXT and bare[-1].rstrip()[-1:].isalnum()
    is_mid_id = name == FieldName.DEPENDENCIES and any(i.startswith(tuple(missing)) for i in ids)
    if missing and (is_mid_sentence or is_mid_id):
        return f"it ends in the middle of a line, with no {missing[0]}"
    return None


def _damage(at: int, why: str) -> ParseProblem:
    return ParseProblem(max(at, 0) + 1, None, f"the file looks half written: {why}")

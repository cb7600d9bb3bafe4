"""Converts the entries of tasks.md to `BoardTask`s. Anything ambiguous is reported, not guessed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from fleetward_taskboard.file import checklist, values
from fleetward_taskboard.file.layout import (
    LIKE_AN_ID,
    SEPARATOR,
    ParseProblem,
    split_heading,
    status_fields,
)
from fleetward_taskboard.file.lines import readable
from fleetward_taskboard.file.markup import FieldName, name_of
from fleetward_taskboard.file.outline import Entry
from fleetward_taskboard.task import UNSTARTED, BoardTask, TaskStatus, normalised_name

_UNDER_WAY = r"done|completed?|finished|in[ _-](?:progress|review)|blocked|cancell?ed|archived?"
_HINT_IN_HEADING = re.compile(rf"(?i)[✅✓✔☑🚧🔄]|\[x\]|~~|\bdone\b|[^\w\s]\s*(?:{_UNDER_WAY})\W*$")
_HINT_IN_SECTION = re.compile(rf"(?i)\W*(?:recently )?(?:{_UNDER_WAY})(?: tasks| work)?[\W\d]*")
_HINT_IN_TEXT = re.compile(r"(?im)^\W*(?:status|state)\b|\bstatus[\s*_]*[:|]|\[x\]|^\W*[✅✓✔☑]")
_LATER_LABEL = re.compile(r"(?:[|·•,;]|\s\*\*|\s\s)[\s*_]*+([A-Za-z][A-Za-z ]{0,20})[*_]*:")
_DECISIVE = (FieldName.STATUS, FieldName.DEPENDENCIES, FieldName.AGENT, FieldName.BLOCKER)
_FREE_TEXT = (
    FieldName.TITLE,
    FieldName.DESCRIPTION,
    FieldName.CRITERIA,
    FieldName.BLOCKER,
    FieldName.METADATA,
)
_NEEDS = re.compile(r"(?i)[(\[]\s*(?:depends(?: on)?|dependencies|deps|blocked by)\b:?([^()\[\]]+)")
_RANGE = re.compile(r"(?i)(\S+(?: \d+)?)(?: (?:to|through|thru) | ?\.\. ?)(\S+(?: \d+)?)")
_DASHED_RANGE = re.compile(r"(.{0,60}?\d) ?[-\u2013] ?(.{0,60}\d)")
_SUBTASK_ID = re.compile(r"\d+(?:\.\d+)+|T-?\d[\d.]*\b")
_ROLE_KEYS = ("agent_type", "role", "specialisation", "specialization")


def read_tasks(
    entries: list[Entry], lines: list[str]
) -> tuple[list[tuple[BoardTask, Entry]], list[ParseProblem]]:
    dated = (
        entry.text(name) for entry in entries for name in (FieldName.STARTED, FieldName.COMPLETED)
    )
    day_first = values.day_comes_first(dated)
    found = [(_task(entry, lines, day_first), entry) for entry in entries]
    problems = [problem for task, entry in found for problem in _problems(task, entry)]

    first: dict[str, BoardTask] = {}
    for task, _ in found:
        if (other := first.setdefault(normalised_name(task.id), task)) is not task:
            message = f"duplicate id {task.id}, which line {other.line} has too"
            problems.append(ParseProblem(task.line, task.id, message))
    resolve = _resolver({key: task.id for key, task in first.items()})
    tasks = []
    for task, entry in found:
        named = (name for each in task.dependencies for name in resolve(each))
        task = replace(task, dependencies=tuple(dict.fromkeys(named)))
        tasks.append((task, entry))
    return checklist.in_order(tasks) if entries and entries[0].box else tasks, problems


def _status(entry: Entry, text: str) -> TaskStatus | None:
    ticked = values.box_status(entry.box["mark"]) if entry.box else None
    if ticked == TaskStatus.COMPLETED:  # people who tick the box seldom update the Status line
        return ticked
    if entry.all(FieldName.STATUS):
        stated = {values.status(field.first_text) for field in status_fields(entry)}
        return stated.pop() if len(stated) == 1 else None
    if entry.box:
        return None if _HINT_IN_SECTION.fullmatch(entry.section) else ticked
    return None if _hints_at_a_status(entry, text) else TaskStatus.PENDING


def _hints_at_a_status(entry: Entry, text: str) -> bool:
    """Whether a task with no Status field shows signs of progress, and so must not be redone."""
    own = (field for field in entry.fields if not field.is_nested)
    return bool(
        _HINT_IN_HEADING.search(entry.heading)
        or _HINT_IN_SECTION.fullmatch(entry.section)
        or _HINT_IN_TEXT.search(text)
        or any(
            map(
                values.unless_empty,
                (entry.text(FieldName.STARTED), entry.text(FieldName.COMPLETED)),
            )
        )
        or values.percentage(entry.text(FieldName.PROGRESS))
        or any(field.name not in _FREE_TEXT and values.status(field.first_text) for field in own)
    )


def _task(entry: Entry, lines: list[str], day_first: bool | None) -> BoardTask:
    name, title = split_heading(entry)
    text = readable("\n".join(lines[entry.at : entry.end])).strip()
    status = _status(entry, text)
    needs = [*entry.texts(FieldName.DEPENDENCIES), *_NEEDS.findall(entry.heading)]
    blocker = values.unless_empty("; ".join(entry.texts(FieldName.BLOCKER)))
    if status == TaskStatus.BLOCKED:
        # A blocked task with no dependencies has another cause, which its notes may give.
        labels = ("reason",) if any(values.references(needs)) else ("reason", "note", "notes")
        blocker = (
            blocker
            or values.remark(entry.text(FieldName.STATUS))
            or _value_under(labels, entry, lines)
        )
    more = values.metadata(entry.texts(FieldName.METADATA))
    roles = (entry.text(FieldName.ROLE), *(more.get(key) for key in _ROLE_KEYS))
    role = next((each for each in roles if each and isinstance(each, str)), "")
    return BoardTask(
        id=name,
        line=entry.at + 1,
        status=status,
        title=entry.text(FieldName.TITLE) or title,
        agent=values.name(entry.text(FieldName.AGENT)),
        role=values.unless_empty(normalised_name(values.plain(readable(role)))),
        priority=values.priority(entry.text(FieldName.PRIORITY) or str(more.get("priority", ""))),
        progress=values.percentage(entry.text(FieldName.PROGRESS)),
        dependencies=tuple(values.references(needs)),
        artifacts=tuple(dict.fromkeys(values.paths(entry.texts(FieldName.ARTIFACTS)))),
        open_subtasks=tuple(_open_subtasks(entry)),
        blocker=blocker,
        added_by=entry.text(FieldName.ADDED_BY) or None,
        started_at=values.timestamp(entry.text(FieldName.STARTED), day_first),
        completed_at=values.timestamp(entry.text(FieldName.COMPLETED), day_first),
        text=text,
    )


def _open_subtasks(entry: Entry) -> Iterator[str]:
    """Under a heading, a box with no id is an acceptance criterion, which agents seldom tick."""
    for box in entry.inner_boxes:
        words = readable(box.string[box.end() :]).strip(" *_`")
        is_dropped = box["optional"] or words.startswith("~~")
        if is_dropped or values.box_status(box["mark"]) == TaskStatus.COMPLETED:
            continue
        if numbered := _SUBTASK_ID.match(words):
            yield numbered[0]
        elif entry.box:
            yield repr(words[:40])


def _value_under(labels: tuple[str, ...], entry: Entry, lines: list[str]) -> str | None:
    for field in entry.fields:
        if field.label and lines[field.at][slice(*field.label)].lower() in labels:
            return values.unless_empty(field.first_text)
    return None


def _problems(task: BoardTask, entry: Entry) -> Iterator[ParseProblem]:
    for field in entry.fields:
        later = map(name_of, _LATER_LABEL.findall(field.texts[0]))
        hidden = next((name for name in later if name in _DECISIVE), None)
        if hidden and not (field.is_nested or field.name in _FREE_TEXT or entry.all(hidden)):
            yield ParseProblem(
                field.at + 1, task.id, f"put the {hidden} of {task.id} on its own line"
            )
            return
    if task.status in UNSTARTED and re.fullmatch(r"~~.*~~", entry.heading):
        yield ParseProblem(task.line, task.id, f"{task.id} is struck out, but {task.status}")
    if task.status is not None:
        return
    if fields := status_fields(entry):
        message = f"{task.id} has another status on line {fields[0].at + 1}"
        yield ParseProblem(fields[-1].at + 1, task.id, message)
    elif not entry.all(FieldName.STATUS):
        yield ParseProblem(task.line, task.id, f"{task.id} needs a line such as `Status: pending`")
    else:
        field = entry.all(FieldName.STATUS)[0]
        message = f"unknown status {field.first_text[:60]!r}; use one of {', '.join(TaskStatus)}"
        yield ParseProblem(field.at + 1, task.id, message)


def _resolver(ids: dict[str, str]) -> Callable[[str], list[str]]:
    def known(name: str) -> str | None:
        key = re.sub("^tasks-", "task-", normalised_name(values.plain(name).replace("#", "")))
        keys = (normalised_name(name), key, f"task-{key}", key.removeprefix("task-"))
        return next((ids[each] for each in keys if each in ids), None)

    def resolve(reference: str) -> list[str]:
        if name := known(reference):
            return [name]
        span = _RANGE.fullmatch(reference) or _DASHED_RANGE.fullmatch(reference)
        if span and all(ends := [*map(known, span.groups())]):
            order = list(ids.values())
            first, last = sorted(order.index(end or "") for end in ends)
            return order[first : last + 1]
        if name := known(re.split(SEPARATOR, reference)[0]):
            return [name]
        for separator in (r"(?i)^and\s+|\s+(?:and|&|\+)\s+", r"\s+"):
            parts = [values.plain(part) for part in re.split(separator, reference) if part]
            if (
                all(known(part) or LIKE_AN_ID.fullmatch(part) for part in parts)
                and "-" not in parts
            ):
                return [known(part) or part for part in parts]
        return [reference]

    return resolve

"""Decides which headings or checklist items of tasks.md are tasks, and finds their ids."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass

from fleetward_taskboard.file import values
from fleetward_taskboard.file.markup import BULLET, HEADING, Field, FieldName, find_fields
from fleetward_taskboard.file.outline import Entry, find_headings, find_items
from fleetward_taskboard.task import normalised_name

SEPARATOR = r"\s*[:|\u2013\u2014]\s*|\s+-+\s+"
LIKE_AN_ID = re.compile(r"(?i)(?:task\s+\S+|(?=\S*[\d_-])\S+)")

_NUMBERED = r"(?i:task)\s+#?\w*\d[\w.-]*?|(?=[\w.-]*\d)\w[\w.-]*?"
_HEADINGS = (
    re.compile(rf"(?P<id>{_NUMBERED})[.)\]]?(?:(?:{SEPARATOR}|\s+)(?P<title>.*))?"),
    re.compile(rf"(?P<id>\w[\w./-]*)\]?(?:(?:{SEPARATOR}|(?<=\])\s+)(?P<title>.*))?"),
)
_DECORATION = re.compile(r"^(?:\[[ xX~]\]|\W)*(?:(?i:task(?: id)?):\s*(?=\S*[\d_-]))?")
_SURELY_AN_ID = re.compile(r"(?i:task)[\s_#-]*\d[\w.-]*|T-?\d[\d.]*")
# T001, API-3, 2.1 and `4.` are ids. The first words of `OAuth2 login` and `3 retries` are not.
_STARTS_WITH_AN_ID = re.compile(
    r"(?i:task)[\s_#-]*[A-Za-z]?\d|(?:[A-Za-z]+-)+\d|T\d|[A-Z]{1,4}\d\d|\d+[.):]"
)
_ABOUT_THE_FILE = re.compile(
    r"(?i)(?:(?:task|project|overall|current|status|progress)s?\s+)*"
    r"(?:legend|key|template|format|example|summary|overview|note|status|statuses|value)s?\W*"
)
_TASK_FIELDS = (
    FieldName.TITLE,
    FieldName.DEPENDENCIES,
    FieldName.AGENT,
    FieldName.ARTIFACTS,
    FieldName.CRITERIA,
    FieldName.HOURS,
)
_STATUS_COLUMN = re.compile(r"(?i)\|[\s*_]*+(?:status|state|done)[\s*_]*+(?:\||$)")
_RULE = re.compile(r"[\s|:-]+")


@dataclass(frozen=True)
class ParseProblem:
    """A problem in the file that only its author can fix."""

    line: int
    task: str | None
    message: str


@dataclass(frozen=True)
class Layout:
    """Which entries of the file are tasks, and the problems found in deciding that."""

    entries: list[Entry]  # every entry at the tasks' heading level, task or not
    tasks: list[Entry]
    problems: list[ParseProblem]


def find_layout(shown: list[str]) -> Layout:
    """Finds the one form that the file's tasks have: `###`, else `####`, `##` or a checklist."""
    shapes = {level: find_headings(shown, level) for level in (3, 4, 2)}
    shapes[0] = find_items(shown)
    clear = {level: list(filter(_is_clearly_a_task, each)) for level, each in shapes.items()}
    starts = sorted(entry.at for entries in clear.values() for entry in entries)
    tasks = {
        level: [e for e in shapes[level] if _is_task(e) and not _is_group(e, starts, shown)]
        for level in (3, 4, 2)
    }
    tasks[0] = clear[0]
    outer = {level: _outside(tasks[3], each) for level, each in clear.items()}
    named = (n for n in (4, 2) if any(map(_is_clearly_a_task, _outside(tasks[3], tasks[n]))))
    level = 3 if any(map(_has_an_id, tasks[3])) else next(named, 3 if tasks[3] else 0)

    problems = list(_unnamed_items(shapes[0])) if level == 0 else []
    if not tasks[level]:
        return Layout(shapes[level], [], list(_why_no_tasks(shapes[0], shown))[:1])
    ids = {normalised_name(split_heading(entry)[0]) for entry in tasks[level]}
    for stray in _outside(tasks[level], [*outer[4], *outer[2]]):
        if normalised_name(name := split_heading(stray)[0]) not in ids and not _has_inner_tasks(
            stray, starts
        ):
            message = f"{name} is not read, as the other tasks start at {'#' * level} headings"
            problems.append(ParseProblem(stray.at + 1, None, message))
    return Layout(shapes[level], tasks[level], problems)


def split_heading(entry: Entry) -> tuple[str, str]:
    """Returns the entry's id and title."""
    heading = _bare(entry.heading)
    if given := values.plain(entry.text(FieldName.ID)):
        return given, heading.removeprefix(given).strip(" :-")
    undecorated = re.sub(r"[^\x00-\x7f\w]+$", "", heading).strip()
    for pattern in _HEADINGS:
        if found := pattern.fullmatch(undecorated):
            return found["id"], (found["title"] or "").strip()
    return heading, heading


def status_fields(entry: Entry) -> list[Field]:
    """Returns the Status fields with a valid value. A line of prose may only look like one."""
    return [field for field in entry.all(FieldName.STATUS) if values.status(field.first_text)]


def _bare(heading: str) -> str:
    return _DECORATION.sub("", re.sub(r"\*\*|`|~~", "", values.plain(heading))).strip()


def _has_an_id(entry: Entry) -> bool:
    return bool(LIKE_AN_ID.fullmatch(split_heading(entry)[0]))


def _is_task(entry: Entry) -> bool:
    name, _ = split_heading(entry)
    if not name or _ABOUT_THE_FILE.fullmatch(name):
        return False
    if name.endswith(":") and not (entry.all(FieldName.TITLE) or entry.all(FieldName.DEPENDENCIES)):
        return False  # a heading that introduces a list, even if a status was written under it
    if _SURELY_AN_ID.fullmatch(name) or status_fields(entry):
        return True
    signs = sum(bool(entry.all(each)) for each in (FieldName.STATUS, *_TASK_FIELDS))
    return signs >= (1 if LIKE_AN_ID.fullmatch(name) and name[0].isalpha() else 2)


def _is_clearly_a_task(entry: Entry) -> bool:
    has_an_id = entry.all(FieldName.ID) or _STARTS_WITH_AN_ID.match(_bare(entry.heading))
    return bool(has_an_id and (entry.box or entry.all(FieldName.STATUS)))


def _is_group(entry: Entry, starts: list[int], shown: list[str]) -> bool:
    """Whether the entry only groups other tasks, as a phase does, and is not a task itself."""
    if not _has_inner_tasks(entry, starts):
        return False
    if entry.level < 3:
        return any(shown[at].lstrip().startswith("#") for at in _inner(entry, starts))
    name, own = split_heading(entry)[0], find_fields(shown, entry.body, _inner(entry, starts)[0])
    if _SURELY_AN_ID.fullmatch(name):
        return False
    is_stated = any(field.name in (FieldName.STATUS, *_TASK_FIELDS) for field in own)
    return not is_stated or bool(values.GROUP.match(name))


def _inner(entry: Entry, starts: list[int]) -> list[int]:
    return starts[bisect(starts, entry.at) : bisect(starts, entry.end - 1)]


def _has_inner_tasks(entry: Entry, starts: list[int]) -> bool:
    return bool(_inner(entry, starts))


def _outside(tasks: list[Entry], entries: list[Entry]) -> list[Entry]:
    taken = {at for task in tasks for at in range(task.at, task.end)}
    return [entry for entry in entries if entry.at not in taken]


def _unnamed_items(items: list[Entry]) -> Iterator[ParseProblem]:
    """Reports checklist items that have no id but are next to items that do."""
    edges = {at for item in filter(_is_clearly_a_task, items) for at in (item.at, item.end)}
    for item in items:
        if edges & {item.at, item.end} and not _is_clearly_a_task(item):
            yield ParseProblem(item.at + 1, None, "this item is not read, as it starts with no id")


def _why_no_tasks(items: list[Entry], shown: list[str]) -> Iterator[ParseProblem]:
    """Explains why no task was found, so that an unreadable file is not reported as healthy."""
    how = "start each task with a heading such as `### task-1`"
    for item in items:
        message = (
            "no task is read from this checklist; give each item an id, as in `- [ ] T1 Build`"
        )
        yield ParseProblem(item.at + 1, None, message)
    for at, line in enumerate(shown[:-1]):
        if _RULE.fullmatch(shown[at + 1]) and _STATUS_COLUMN.search(line):
            yield ParseProblem(at + 1, None, f"no task is read from a table; {how}")
    for field in find_fields(shown, 0, len(shown)):
        if field.name == FieldName.STATUS and values.status(field.first_text):
            yield ParseProblem(field.at + 1, None, f"this status belongs to no task; {how}")
    for at, line in enumerate(shown):
        if (HEADING.match(line) or BULLET.match(line)) and _STARTS_WITH_AN_ID.match(_bare(line)):
            yield ParseProblem(
                at + 1, None, f"this is not read as a task; {how} and a `Status:` line"
            )

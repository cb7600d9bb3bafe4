"""Tells the entries that are tasks from those that are not, and reads them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from fleetward_supervisor.board.file import values
from fleetward_supervisor.board.file.lines import readable
from fleetward_supervisor.board.file.markup import Entry, Field, Name
from fleetward_supervisor.board.task import Status, Task, key_of

_PARTING = r"\s*[:|\u2013\u2014]\s*|\s+-+\s+"
_NUMBERED = r"(?i:task)\s+#?\w*\d[\w.-]*?|(?=[\w.-]*\d)\w[\w.-]*?"
_HEADINGS = (
    re.compile(rf"(?P<id>{_NUMBERED})[.)\]]?(?:(?:{_PARTING}|\s+)(?P<title>.*))?"),
    re.compile(rf"(?P<id>\w[\w./-]*)\]?(?:(?:{_PARTING}|(?<=\])\s+)(?P<title>.*))?"),
)
_DECORATION = re.compile(r"^(?:\[[ xX~]\]|\W)*(?:(?i:task(?: id)?):\s*(?=\S*[\d_-]))?")
_SURELY_AN_ID = re.compile(r"(?i)task[\s_#-]*\d[\w.-]*")
_LIKE_AN_ID = re.compile(r"(?i)(?:task\s+\S+|(?=\S*[\d_-])\S+)")
_ABOUT_THE_FILE = re.compile(
    r"(?i)(?:(?:task|project|overall|current|status|progress)s?\s+)*"
    r"(?:legend|key|template|format|example|summary|overview|note|status|statuses|value)s?\W*"
)
# A task that says in some other way how it stands must not be taken for pending, and done again.
_HINTS_AT_A_STATUS = re.compile(r"(?im)^\W*(?:status|state)\b|\A.*(?:[✅✓✔☑]|\[x\]|~~|\bdone\b)")
_RANGE = re.compile(r"(?i)(\S+(?: \d+)?)(?: (?:to|through|thru) | ?\.\. ?)(\S+(?: \d+)?)")
_TELLING = (Name.TITLE, Name.DEPENDENCIES, Name.AGENT, Name.ARTIFACTS, Name.CRITERIA, Name.HOURS)
_ROLE_KEYS = ("agent_type", "role", "specialisation", "specialization")


@dataclass(frozen=True)
class Problem:
    """Something in the file that only its writer can put right."""

    line: int
    task: str | None
    message: str


def read_tasks(
    entries: list[Entry], lines: list[str]
) -> tuple[list[tuple[Task, Entry]], list[Problem]]:
    dated = (entry.text(name) for entry in entries for name in (Name.STARTED, Name.COMPLETED))
    day_first = values.day_comes_first(dated)
    found = [(_task(entry, lines, day_first), entry) for entry in entries if _is_task(entry)]
    problems = [problem for task, entry in found for problem in _status_problems(task, entry)]

    first: dict[str, Task] = {}
    for task, _ in found:
        if (other := first.setdefault(key_of(task.id), task)) is not task:
            told = f"duplicate id {task.id}, which line {other.line} has too"
            problems.append(Problem(task.line, task.id, told))
    resolve = _resolver({key: task.id for key, task in first.items()})
    tasks = []
    for task, entry in found:
        named = (name for each in task.dependencies for name in resolve(each))
        task = replace(task, dependencies=tuple(dict.fromkeys(named)))
        tasks.append((task, entry))
    return tasks, sorted(problems, key=lambda problem: problem.line)


def status_fields(entry: Entry) -> list[Field]:
    """Those that hold a status. A line of a description may look like one and hold none."""
    return [field for field in entry.all(Name.STATUS) if values.status(_value(field))]


def _value(field: Field) -> str:
    return next(filter(None, field.texts), "")


def _split_heading(entry: Entry) -> tuple[str, str]:
    heading = _DECORATION.sub("", re.sub(r"\*\*|`|~~", "", values.plain(entry.heading))).strip()
    if given := values.plain(entry.text(Name.ID)):
        return given, heading.removeprefix(given).strip(" :-")
    undecorated = re.sub(r"[^\x00-\x7f\w]+$", "", heading).strip()
    for pattern in _HEADINGS:
        if found := pattern.fullmatch(undecorated):
            return found["id"], (found["title"] or "").strip()
    return heading, heading


def _is_task(entry: Entry) -> bool:
    name, _ = _split_heading(entry)
    if not name or _ABOUT_THE_FILE.fullmatch(name):
        return False
    if _SURELY_AN_ID.fullmatch(name) or status_fields(entry):
        return True
    signs = sum(bool(entry.all(each)) for each in (Name.STATUS, *_TELLING))
    return signs >= (1 if _LIKE_AN_ID.fullmatch(name) and name[0].isalpha() else 2)


def _task(entry: Entry, lines: list[str], day_first: bool | None) -> Task:
    name, title = _split_heading(entry)
    stated = {values.status(_value(field)) for field in status_fields(entry)}
    status = stated.pop() if len(stated) == 1 else None
    text = readable("\n".join(lines[entry.at : entry.end])).strip()
    if not entry.all(Name.STATUS) and not _HINTS_AT_A_STATUS.search(text):
        status = Status.PENDING
    blocker = values.something("; ".join(entry.texts(Name.BLOCKER)))
    if status == Status.BLOCKED:
        blocker = blocker or values.remark(entry.text(Name.STATUS))
    more = values.metadata(entry.texts(Name.METADATA))
    roles = (entry.text(Name.ROLE), *(more.get(key) for key in _ROLE_KEYS))
    role = next((each for each in roles if each and isinstance(each, str)), "")
    return Task(
        id=name,
        line=entry.at + 1,
        status=status,
        title=entry.text(Name.TITLE) or title,
        agent=values.something(values.plain(entry.text(Name.AGENT))),
        role=values.something(key_of(values.plain(readable(role)))),
        priority=values.priority(entry.text(Name.PRIORITY) or str(more.get("priority", ""))),
        progress=values.percentage(entry.text(Name.PROGRESS)),
        dependencies=tuple(values.references(entry.texts(Name.DEPENDENCIES))),
        artifacts=tuple(dict.fromkeys(values.paths(entry.texts(Name.ARTIFACTS)))),
        blocker=blocker,
        added_by=entry.text(Name.ADDED_BY) or None,
        started_at=values.moment(entry.text(Name.STARTED), day_first),
        completed_at=values.moment(entry.text(Name.COMPLETED), day_first),
        text=text,
    )


def _status_problems(task: Task, entry: Entry) -> Iterator[Problem]:
    if task.status is not None:
        return
    if fields := status_fields(entry):
        told = f"{task.id} has another status on line {fields[0].at + 1}"
        yield Problem(fields[-1].at + 1, task.id, told)
    elif not entry.all(Name.STATUS):
        yield Problem(task.line, task.id, f"{task.id} needs a line such as `Status: pending`")
    else:
        field = entry.all(Name.STATUS)[0]
        told = f"unknown status {_value(field)[:60]!r}; use one of {', '.join(Status)}"
        yield Problem(field.at + 1, task.id, told)


def _resolver(ids: dict[str, str]) -> Callable[[str], list[str]]:
    def known(name: str) -> str | None:
        key = key_of(values.plain(name).replace("#", ""))
        keys = (key_of(name), key, f"task-{key}", key.removeprefix("task-"))
        return next((ids[each] for each in keys if each in ids), None)

    def resolve(reference: str) -> list[str]:
        if name := known(reference) or known(re.split(_PARTING, reference)[0]):
            return [name]
        if (span := _RANGE.fullmatch(reference)) and all(ends := [*map(known, span.groups())]):
            order = list(ids.values())
            first, last = sorted(order.index(end or "") for end in ends)
            return order[first : last + 1]
        for parting in (r"(?i)^and\s+|\s+(?:and|&|\+)\s+", r"\s+"):
            parts = [values.plain(part) for part in re.split(parting, reference) if part]
            if (
                all(known(part) or _LIKE_AN_ID.fullmatch(part) for part in parts)
                and "-" not in parts
            ):
                return [known(part) or part for part in parts]
        return [reference]

    return resolve

"""Finds the `###` entries of a file and the fields in them, by line and column.

A Markdown library would give neither columns nor the fields that are not list items.
"""

import re
from dataclasses import dataclass, field
from enum import StrEnum

from fleetward_supervisor.board.file.lines import readable
from fleetward_supervisor.board.file.values import status


class Name(StrEnum):
    """The fields that mean something to the board, as it writes them."""

    ID = "ID"
    TITLE = "Title"
    STATUS = "Status"
    AGENT = "Assigned Agent"
    ROLE = "Role"
    PRIORITY = "Priority"
    PROGRESS = "Progress"
    DEPENDENCIES = "Dependencies"
    ARTIFACTS = "Artifacts"
    BLOCKER = "Blocker"
    STARTED = "Started"
    COMPLETED = "Completed"
    METADATA = "Metadata"
    DESCRIPTION = "Description"
    CRITERIA = "Acceptance Criteria"
    ADDED_BY = "Added By"
    CREATED = "Created"
    HOURS = "Estimated Hours"


_SPELLINGS = {
    Name.ID: "taskid",
    Name.AGENT: "assignedto assignee assigned agent owner",
    Name.ROLE: "specialisation specialization agenttype",
    Name.DEPENDENCIES: "dependency dependson depends deps prerequisites",
    Name.ARTIFACTS: "artifact artefacts artefact",
    Name.BLOCKER: "blockers blockedby blockedreason blockermessage",
    Name.STARTED: "startedat",
    Name.COMPLETED: "completedat",
}
NAMES = {
    spelling: name
    for name in Name
    for spelling in (name.lower().replace(" ", ""), *_SPELLINGS.get(name, "").split())
}
_LISTS = (Name.DEPENDENCIES, Name.ARTIFACTS, Name.BLOCKER)
_PROSE = (Name.DESCRIPTION, Name.CRITERIA)

BULLET = re.compile(r"\s*(?:[-*+•–]|\d+[.)])\s+(?:\[[ xX]\]\s+)?")  # noqa: RUF001
_HEADING = re.compile(r"[\s\ufeff]*(#{1,6})(?!#)(?:\s+|(?<=###))(.*)")
_FIELD = re.compile(
    r"[\s>]*+(?:[-*+•–]\s*?|\d+[.)]\s+)?\s*+(?:[^\x00-\x7f\w]++\s*+)?(?P<bold>[*_`]{0,2})"  # noqa: RUF001
    r"(?P<label>[A-Za-z](?:[A-Za-z\s_-]{0,28}[A-Za-z])?)\s*+"
    r"(?:(?P=bold)\s*+[:\uff1a]|[:\uff1a]\s*+(?P=bold))\s*"
)
_ROW = re.compile(
    r"\s*+\|[\s*_]*+(?P<label>[A-Za-z](?:[A-Za-z ]{0,28}[A-Za-z])?)[\s*_:]*+\|\s*+(?=[^|]*\|\s*$)"
)
_FENCE = re.compile(r"\s*(?:[-*+] +)?(`{3,}(?=[^`]*$)|~{3,})\s*(\w*)")
_CODE_OR_COMMENT = re.compile(r"`[^`]*`|<!--.*?-->")


@dataclass
class Field:
    name: Name | None
    at: int  # its first line
    end: int  # the line after its last
    indent: int
    label: tuple[int, int] | None  # columns; None if it is a heading of its own
    value: tuple[int, int]
    texts: list[str]  # the value on its first line, then each further line
    is_nested: bool = False  # it may be only a part of another field's text


@dataclass
class Entry:
    heading: str
    at: int
    end: int  # the line after its last
    fields: list[Field] = field(default_factory=list)

    def all(self, name: Name) -> list[Field]:
        return [each for each in self.fields if each.name == name and not each.is_nested]

    def texts(self, name: Name) -> list[str]:
        return [text for each in self.all(name) for text in each.texts if text]

    def text(self, name: Name) -> str:
        return next(iter(self.texts(name)), "")


def visible(lines: list[str]) -> tuple[list[str], int | None]:
    """The lines with comments and fenced code blanked out, and where one is left open."""
    shown, at, left_open = list(lines), 0, None
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    while at < len(lines):
        line = shown[at] = _CODE_OR_COMMENT.sub(_blank_comment, shown[at])
        fence, opening = _FENCE.match(line), re.sub("`[^`]*`", _blanks, line).find("<!--")
        if fence and at == first and fence[2].lower() in ("markdown", "md"):
            pass  # a model's answer, saved with the fence around it
        elif fence or opening >= 0:
            closing = re.compile(rf"^\s*{fence[1]}+\s*$" if fence else "-->")
            end = next((n for n in range(at + 1, len(lines)) if closing.search(lines[n])), None)
            if end is not None:
                after = len(lines[end]) if fence else lines[end].index("-->") + 3
                shown[at:end] = ["" if fence else line[:opening], *[""] * (end - at - 1)]
                shown[end], at = " " * after + lines[end][after:], end
                continue
            if not fence or fence[2] or any(rest.strip() for rest in lines[at + 1 :]):
                left_open = at
        at += 1
    return shown, left_open


def find_entries(shown: list[str]) -> list[Entry]:
    headings = [(at, found) for at, line in enumerate(shown) if (found := _HEADING.match(line))]
    bounds = [(at, found) for at, found in headings if len(found[1]) <= 3]
    ends = [*(at for at, _ in bounds[1:]), len(shown)]
    return [
        Entry(readable(found[2]).strip().rstrip("#").strip(), at, end, _fields(shown, at + 1, end))
        for (at, found), end in zip(bounds, ends, strict=False)
        if len(found[1]) == 3
    ]


def name_of(label: str) -> Name | None:
    return NAMES.get(re.sub("[^a-z]", "", label.lower()))


def _fields(shown: list[str], start: int, end: int) -> list[Field]:
    fields: list[Field] = []
    current, in_subsection = None, False
    for at in range(start, end):
        line = shown[at]
        if heading := _HEADING.match(line):
            name = name_of(heading[2])
            current = Field(name, at, at + 1, -2, None, (0, 0), [""]) if name in _LISTS else None
            fields += [current] if current else []
            in_subsection = True
        elif line.strip():
            found = _field(line, at)
            if current and _continues(current, line, at, found):
                current.texts.append(readable(BULLET.sub("", line, count=1)).strip())
                current.end = at + 1
                if found:
                    found.is_nested = True
            else:
                current = found
                if found and in_subsection:  # a subtask's status is not the task's
                    found.is_nested = any(each.name == found.name for each in fields)
            fields += [found] if found else []
    _lift_out(fields)
    return fields


def _lift_out(fields: list[Field]) -> None:
    """If a task's only status is indented under other text, so are the fields beside it."""
    taken = {each.name for each in fields if not each.is_nested}
    first = next((f for f in fields if f.name == Name.STATUS and status(f.texts[0])), None)
    if first and Name.STATUS not in taken:
        for each in fields[fields.index(first) :]:
            if each.indent == first.indent and each.name not in taken:
                each.is_nested = False
                taken.add(each.name)


def _field(line: str, at: int) -> Field | None:
    if found := _ROW.match(line):  # of a table with two columns
        line = line.rstrip().removesuffix("|")
    elif (found := _FIELD.match(line)) is None:
        # The whole line may be bold: **Status: done**
        found = _FIELD.match(re.sub(r"\*\*(?=\w)", "  ", line, count=1))
        if found is None:
            return None
        line = line.rstrip().removesuffix("**")
    start = min(found.end(), len(line.rstrip()) + 1)
    value = line[start:].rstrip()
    indent = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
    name, span = name_of(found["label"]), (start, start + len(value))
    return Field(name, at, at + 1, indent, found.span("label"), span, [readable(value).strip()])


def _continues(above: Field, line: str, at: int, found: Field | None) -> bool:
    indent = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
    is_deeper, so_far = indent >= above.indent + 2, " ".join(above.texts).strip()
    if above.name in (*_LISTS, Name.METADATA) and is_open(so_far):
        return not (found and found.name)
    if above.name is None and not above.texts[0]:  # such as notes, with a list below
        return is_deeper
    if above.name in _PROSE:
        # Stray spaces before a field do not make it a part of the text above.
        is_item = bool(BULLET.match(line)) or not above.texts[0] or len(above.texts) > 1
        return (is_deeper and is_item) or not (found and found.name)
    if found and found.name:
        return False
    if above.name not in (*_LISTS, Name.METADATA, Name.STATUS):
        return False
    if above.texts[0]:
        return is_deeper and at == above.end and not found
    # A list may follow its label with no indent, but then no other field or prose is in it.
    is_next = at == above.end or (len(above.texts) == 1 and bool(BULLET.match(line)))
    is_listed = bool(BULLET.match(line)) or (above.label is None and len(above.texts) == 1)
    if is_deeper and (is_listed or at == above.end):
        return True
    return is_next and not found and any(map(str.isalnum, line))


def is_open(text: str) -> bool:
    return text.endswith((",", ";")) or any(text.count(a) > text.count(b) for a, b in ("[]", "{}"))


def _blanks(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _blank_comment(found: re.Match[str]) -> str:
    return found[0] if found[0].startswith("`") else _blanks(found)

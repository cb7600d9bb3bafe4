"""Finds a task's `Label: value` fields in Markdown, with their lines and columns.

A Markdown library would report neither columns nor fields that are not list items.
"""

import re
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from fleetward_taskboard.file.lines import readable
from fleetward_taskboard.file.values import status


class FieldName(StrEnum):
    """The fields that the board understands, spelt as it writes them."""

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
    FieldName.ID: "taskid",
    FieldName.AGENT: "assignedto assignee assigned agent owner",
    FieldName.ROLE: "specialisation specialization agenttype",
    FieldName.DEPENDENCIES: "dependency dependson depends deps prerequisites dependsupon "
    "dependenton",
    FieldName.ARTIFACTS: "artifact artefacts artefact",
    FieldName.BLOCKER: "blockers blocked blockedby blockedon blockedreason blockreason "
    "blockingreason blockerreason blockermessage waitingon waitingfor",
    FieldName.STARTED: "startedat",
    FieldName.COMPLETED: "completedat",
}
NAMES = {
    spelling: name
    for name in FieldName
    for spelling in (name.lower().replace(" ", ""), *_SPELLINGS.get(name, "").split())
}
_LISTS = (FieldName.DEPENDENCIES, FieldName.ARTIFACTS, FieldName.BLOCKER)
_PROSE = (FieldName.DESCRIPTION, FieldName.CRITERIA)

BULLET = re.compile(r"\s*(?:[-*+•–]|\d+[.)])\s+(?:\[[ xX]\]\s+)?")  # noqa: RUF001
# Any short mark makes a box, so that a task with an odd one is reported and does not vanish.
BOX = re.compile(
    r"(?P<bullet>[\s\ufeff]*+(?:[-*+•]|\d+[.)])\s*+)"
    r"\[(?P<mark>\s*+(?:(?i:done|todo|wip|blocked|skip(?:ped)?|in.progress)|[^\s\d\[\]]{0,2})\s*+)\]"
    r"(?P<optional>\*(?=\s))?(?:\s+(?=\S)|(?=\w))"
)
HEADING = re.compile(r"[\s\ufeff]*(#{1,6})(?!#)(?:\s+|(?<=###))(.*)")
_FIELD = re.compile(
    r"[\s>]*+(?:[-*+•–]\s*?|\d+[.)]\s+)?\s*+(?:[^\x00-\x7f\w]++\s*+)?(?P<bold>[*_`]{0,2})"  # noqa: RUF001
    r"(?P<label>[A-Za-z](?:[A-Za-z\s_-]{0,28}[A-Za-z])?)\s*+"
    r"(?:(?P=bold)\s*+[:\uff1a]|[:\uff1a]\s*+(?P=bold))\s*"
)
# A dependency line with no colon, or labelled "Requires", counts only if just task ids follow.
_LOOSE_DEPENDENCIES = re.compile(
    r"(?i)[\s>*_+-]*+(?P<label>depends on|dependencies|blocked by|requires(?=.*\d))"
    r"(?: \(\w+\))?[\s*_:]*+(?=(?:(?:task[ _-]?|T|#)\d[\w.]*+(?:[\s,;&]|and)*+)*+$)"
)
_ROW = re.compile(
    r"\s*+\|[\s*_]*+(?P<label>[A-Za-z](?:[A-Za-z ]{0,28}[A-Za-z])?)[\s*_:]*+\|\s*+(?=[^|]*\|\s*$)"
)
_FENCE = re.compile(r"\s*(?:[-*+] +)?(`{3,}(?=[^`]*$)|~{3,})\s*(\w*)")
_CODE_OR_COMMENT = re.compile(r"`[^`]*`|<!--.*?-->")


@dataclass
class Field:
    """One `Label: value` field, and its position in the file."""

    name: FieldName | None
    at: int  # its first line
    end: int  # the line after its last
    indent: int
    label: tuple[int, int] | None  # columns; None for a heading or a label with no colon
    value: tuple[int, int]
    texts: list[str]  # the value on its first line, then each further line
    is_nested: bool = False  # it may be part of another field's text

    @property
    def first_text(self) -> str:
        return next(filter(None, self.texts), "")


def visible(lines: list[str]) -> tuple[list[str], int | None]:
    """Returns the lines with comments and fenced code blanked, and the line of any unclosed one."""
    shown, at, left_open = list(lines), 0, None
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    while at < len(lines):
        line = shown[at] = _CODE_OR_COMMENT.sub(_blank_comment, shown[at])
        fence, opening = _FENCE.match(line), re.sub("`[^`]*`", _blanks, line).find("<!--")
        if fence and at == first and fence[2].lower() in ("markdown", "md"):
            pass  # the whole file is a model's answer, saved inside a Markdown fence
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


def indent_of(line: str) -> int:
    return len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())


def name_of(label: str) -> FieldName | None:
    return NAMES.get(re.sub("[^a-z]", "", label.lower()))


def find_fields(shown: list[str], start: int, end: int) -> list[Field]:
    """Returns the fields in a range of lines, except those that belong to a subtask."""
    bounds = [start, *(at for at in range(start, end) if HEADING.match(shown[at])), end]
    fields: list[Field] = []
    for first, last in pairwise(bounds):
        part = _part(shown, first, last)
        taken = {each.name for each in fields if not each.is_nested}
        own = {each.name for each in part if not each.is_nested}
        for each in part:
            each.is_nested |= each.label is not None and each.name in taken
        fields += [] if FieldName.STATUS in taken & own else part
    _unnest_status(fields)
    return fields


def _part(shown: list[str], start: int, end: int) -> list[Field]:
    """Returns the fields in a range of lines that has no heading after its first line."""
    fields: list[Field] = []
    current, step_indent = None, None
    for at in range(start, end):
        line = shown[at]
        if not line.strip() or (step_indent is not None and indent_of(line) >= step_indent + 2):
            continue
        found, step_indent = _field(line, at), None
        if heading := HEADING.match(line):
            name = name_of(heading[2])
            found = Field(name, at, at + 1, -2, None, (0, 0), [""]) if name in _LISTS else None
            current = found
        elif current and _continues(current, line, at, found):
            current.texts.append(readable(BULLET.sub("", line, count=1)).strip())
            current.end = at + 1
            if found:
                found.is_nested = True
        else:
            current, step_indent = found, indent_of(line) if BOX.match(line) else None
        fields += [found] if found else []
    return fields


def _unnest_status(fields: list[Field]) -> None:
    """Un-nests a task's only status, and its sibling fields, if they are indented under text."""
    taken = {each.name for each in fields if not each.is_nested}
    first = next((f for f in fields if f.name == FieldName.STATUS and status(f.texts[0])), None)
    if first and FieldName.STATUS not in taken:
        for each in fields[fields.index(first) :]:
            if each.indent == first.indent and each.name not in taken:
                each.is_nested = False
                taken.add(each.name)


def _field(line: str, at: int) -> Field | None:
    if (found := _LOOSE_DEPENDENCIES.match(line)) and not _is_named(line):
        indent, span = indent_of(line), (found.end(), len(line.rstrip()))
        return Field(FieldName.DEPENDENCIES, at, at + 1, indent, None, span, [line[slice(*span)]])
    if found := _ROW.match(line):  # a row of a two-column table
        line = line.rstrip().removesuffix("|")
    elif (found := _FIELD.match(line)) is None:
        # The whole line may be bold: **Status: done**
        found = _FIELD.match(re.sub(r"\*\*(?=\w)", "  ", line, count=1))
        if found is None:
            return None
        line = line.rstrip().removesuffix("**")
    start = min(found.end(), len(line.rstrip()) + 1)
    value = line[start:].rstrip()
    indent = indent_of(line)
    name, span = name_of(found["label"]), (start, start + len(value))
    return Field(name, at, at + 1, indent, found.span("label"), span, [readable(value).strip()])


def _is_named(line: str) -> bool:
    return bool((found := _FIELD.match(line)) and name_of(found["label"]))


def _continues(above: Field, line: str, at: int, found: Field | None) -> bool:
    is_deeper, so_far = indent_of(line) >= above.indent + 2, " ".join(above.texts).strip()
    if above.name in (*_LISTS, FieldName.METADATA) and is_open(so_far):
        return not (found and found.name)
    if above.name is None and not above.texts[0]:  # such as notes, with a list below
        return is_deeper
    if above.name in _PROSE:
        # Stray spaces before a field do not make it a part of the text above.
        is_item = bool(BULLET.match(line)) or not above.texts[0] or len(above.texts) > 1
        return (is_deeper and is_item) or not (found and found.name)
    if found and found.name:
        return False
    if above.name not in (*_LISTS, FieldName.METADATA, FieldName.STATUS):
        return False
    if above.texts[0]:
        return is_deeper and at == above.end and not found
    # A list may follow its label unindented, but it then ends at the next field or prose.
    is_next = at == above.end or (len(above.texts) == 1 and bool(BULLET.match(line)))
    is_listed = bool(BULLET.match(line)) or (above.label is None and len(above.texts) == 1)
    if is_deeper and (is_listed or at == above.end):
        return True
    return is_next and not found and any(map(str.isalnum, line))


def is_open(text: str) -> bool:
    """Whether a value is unfinished: it ends in a separator, or has an unclosed bracket."""
    return text.endswith((",", ";")) or any(text.count(a) > text.count(b) for a, b in ("[]", "{}"))


def _blanks(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _blank_comment(found: re.Match[str]) -> str:
    return found[0] if found[0].startswith("`") else _blanks(found)

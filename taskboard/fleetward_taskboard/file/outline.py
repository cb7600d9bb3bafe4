"""Splits tasks.md into entries: headings or checklist items, each with the lines under it."""

import re
from dataclasses import dataclass

from fleetward_taskboard.file.lines import readable
from fleetward_taskboard.file.markup import (
    BOX,
    BULLET,
    HEADING,
    Field,
    FieldName,
    find_fields,
    indent_of,
)


@dataclass(frozen=True)
class Entry:
    """A heading or checklist item that may be a task, with its fields."""

    heading: str
    at: int
    body: int  # the line after its heading
    end: int  # the line after its last
    fields: list[Field]
    level: int  # heading level, or 0 for a checklist item
    section: str  # the enclosing heading
    box: re.Match[str] | None = None  # the checkbox, for a checklist item
    inner_boxes: tuple[re.Match[str], ...] = ()

    def all(self, name: FieldName) -> list[Field]:
        return [each for each in self.fields if each.name == name and not each.is_nested]

    def texts(self, name: FieldName) -> list[str]:
        return [text for each in self.all(name) for text in each.texts if text]

    def text(self, name: FieldName) -> str:
        return next(iter(self.texts(name)), "")


def find_headings(shown: list[str], level: int) -> list[Entry]:
    """Returns the entries at one heading level. Each ends at the next such or higher heading."""
    bounds = [
        (at, len(found[1]), readable(found[2]).strip().rstrip("#").strip())
        for at, line in enumerate(shown)
        if (found := HEADING.match(line)) and len(found[1]) <= level
    ]
    ends = [*(at for at, _, _ in bounds[1:]), len(shown)]
    entries, section = [], ""
    for (at, its_level, heading), end in zip(bounds, ends, strict=False):
        if its_level < level:
            section = heading
        else:
            fields = find_fields(shown, at + 1, end)
            inner = _boxes(shown[at + 1 : end])
            entries.append(Entry(heading, at, at + 1, end, fields, level, section, None, inner))
    return entries


def find_items(shown: list[str]) -> list[Entry]:
    """Returns the top-level checklist items, each with the lines indented under it."""
    entries: list[Entry] = []
    section = ""
    for at, line in enumerate(shown):
        if found := HEADING.match(line):
            section = readable(found[2])
        elif (box := BOX.match(line)) and not (entries and at < entries[-1].end):
            end = _end_of_item(shown, at)
            body = next((n for n in range(at + 1, end) if not _is_wrapped(shown[n])), end)
            heading = " ".join(map(str.strip, [line[box.end() :], *shown[at + 1 : body]]))
            fields = find_fields(shown, body, end)
            inner = _boxes(shown[body:end])
            entries.append(Entry(readable(heading), at, body, end, fields, 0, section, box, inner))
    return entries


def _boxes(lines: list[str]) -> tuple[re.Match[str], ...]:
    return tuple(filter(None, map(BOX.match, lines)))


def _end_of_item(shown: list[str], start: int) -> int:
    end = start + 1
    for at in range(end, len(shown)):
        if shown[at].strip():
            if indent_of(shown[at]) < indent_of(shown[start]) + 2 or HEADING.match(shown[at]):
                break
            end = at + 1
    return end


def _is_wrapped(line: str) -> bool:
    return bool(line.strip()) and not (
        BULLET.match(line) or BOX.match(line) or find_fields([line], 0, 1)
    )

"""Finds a client's input box on a screen, and tells typed text from its placeholder hint."""

import re
from dataclasses import dataclass

from fleetward_terminal.capture import Capture
from fleetward_terminal.profile import BoxPatterns, Pattern

_HEADING_REACH = 4  # how many lines above the top border the heading may be
_INVERTED = r"\x1b\[(?:0;)?7m(?:\x1b\[[\d;]*m)*"


@dataclass(frozen=True)
class InputBox:
    """Where the input box is on a screen, and what has been typed into it."""

    top: int  # the first line of the box, with its heading
    prompt_row: int
    bottom: int  # the line that closes the box
    footer: list[str]
    draft: str | None  # None for an empty box; a draft may be white space alone


def find_box(capture: Capture, shape: BoxPatterns) -> InputBox | None:
    """Returns the box around the screen's last prompt, or None if more than a footer follows it."""
    if shape.margin:
        return _find_by_margin(capture, shape, shape.margin)
    lines = capture.lines
    row = next((at for at in reversed(range(len(lines))) if shape.prompt.match(lines[at])), None)
    if scrolled := _find_scrolled(lines, shape, below=row or 0):
        return scrolled
    if row is None or row == 0:
        return None
    bordered = shape.top.match(lines[row - 1]) is not None
    if not bordered and not (shape.borders_optional and lines[row - 1] == ""):
        return None

    end = row + 1
    while end < len(lines) and (lines[end].startswith("  ") or (bordered and not lines[end])):
        end += 1
    closed = end < len(lines) and (shape.bottom.match(lines[end]) if bordered else not lines[end])
    if not closed or (footer := _footer(lines, end, shape)) is None:
        return None

    top = _top(lines, row - 1, shape)
    if top is None:
        return None
    prompt = shape.prompt.match(lines[row])
    assert prompt is not None
    draft = _draft(capture, shape, range(row, end), slice(len(prompt[0].rstrip()) + 1, None))
    if not bordered and draft is None and len(lines[row]) <= 2:
        return None  # without borders or a hint, this may be a draft that starts with blank lines
    return InputBox(top, row, end, footer, draft)


def _find_scrolled(lines: list[str], shape: BoxPatterns, below: int) -> InputBox | None:
    """Finds a box that shows only the end of its draft."""
    rows = reversed(range(below, len(lines)))
    top = next((at for at in rows if shape.scrolled and shape.scrolled.match(lines[at])), None)
    if top is None:
        return None
    end = next((at for at in range(top + 1, len(lines)) if lines[at][:2].strip()), top)
    if not shape.bottom.match(lines[end]) or (footer := _footer(lines, end, shape)) is None:
        return None
    return InputBox(top, top + 1, end, footer, " ".join(" ".join(lines[top + 1 : end]).split()))


def _find_by_margin(capture: Capture, shape: BoxPatterns, margin: Pattern) -> InputBox | None:
    """Finds a box from its bottom border. Text to the right of that border is a side bar's."""
    borders = [(at, m) for at, line in enumerate(capture.lines) if (m := shape.bottom.match(line))]
    if not borders:
        return None
    end, width = borders[-1][0], borders[-1][1].end()
    lines, top = [line[:width].ljust(width) for line in capture.lines], end - 1
    indents = set()
    while top >= 0 and (found := margin.match(lines[top])):
        indents.add(found.end())
        top -= 1
    rows = range(top + 1 + shape.padding[0], end - shape.padding[1])
    if top < 0 or not rows or len(indents) > 1 or not shape.top.match(lines[top].rstrip()):
        return None
    if (footer := _footer(capture.lines, end, shape)) is None:
        return None
    draft = _draft(capture, shape, rows, slice(indents.pop(), width))
    return InputBox(top, rows[0], end, footer, draft)


def _footer(lines: list[str], bottom: int, shape: BoxPatterns) -> list[str] | None:
    footer = [line for line in lines[bottom + 1 :] if line]
    fits = len(footer) <= shape.footer_lines and not any(map(shape.not_footer.match, footer))
    return footer if fits else None


def _top(lines: list[str], border: int, shape: BoxPatterns) -> int | None:
    if shape.heading is None:
        return border
    above = range(border - 1, max(border - 1 - _HEADING_REACH, -1), -1)
    return next((at for at in above if shape.heading.match(lines[at])), None)


def _draft(capture: Capture, shape: BoxPatterns, rows: range, columns: slice) -> str | None:
    indent, texts = columns.start, [capture.lines[row][columns] for row in rows]
    content = " ".join([texts[0], *(text.strip() for text in texts[1:])]).rstrip()

    # Spaces and blank lines are invisible, but they move the cursor and grow the box.
    cursor = capture.cursor
    if cursor and cursor[1] in rows and cursor != (indent, rows[0]):
        return content.strip()
    if not content:
        return None if len(rows) == 1 else ""
    if _is_dim_hint(capture, rows, indent):
        return None
    # Text that matches the placeholder counts as a draft if the styles show that it is not dim.
    # A box with no prompt draws its hint in a colour instead.
    is_plain = content[0] == " " or not capture.styled or shape.margin
    if shape.placeholder.search(content) and is_plain:
        return None
    return content.strip()


def _is_dim_hint(capture: Capture, rows: range, indent: int) -> bool:
    dim = [
        is_dim
        for row in rows
        for character, is_dim in zip(
            capture.lines[row][indent:], capture.dim_cells(row)[indent:], strict=False
        )
        if character != " "
    ]
    # A client that draws its own cursor shows the hint's first letter inverted, not dim.
    first_letter = capture.lines[rows[0]][indent : indent + 1]
    under_cursor = re.search(_INVERTED + re.escape(first_letter), capture.raw_lines[rows[0]])
    return all(dim) or (under_cursor is not None and len(dim) > 1 and all(dim[1:]))

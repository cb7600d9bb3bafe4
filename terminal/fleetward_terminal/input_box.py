"""Finds a client's input box on a screen, and tells typed text from its placeholder hint."""

import re
from dataclasses import dataclass

from fleetward_terminal.capture import Capture
from fleetward_terminal.profile import BoxPatterns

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
    lines = capture.lines
    row = next((at for at in reversed(range(len(lines))) if shape.prompt.match(lines[at])), None)
    if row is None or row == 0:
        return None
    bordered = shape.top.match(lines[row - 1]) is not None
    if not bordered and not (shape.borders_optional and lines[row - 1] == ""):
        return None

    end = row + 1
    while end < len(lines) and (lines[end].startswith("  ") or (bordered and not lines[end])):
        end += 1
    closed = end < len(lines) and (shape.bottom.match(lines[end]) if bordered else not lines[end])
    footer = [line for line in lines[end + 1 :] if line]
    if not closed or len(footer) > shape.footer_lines or any(map(shape.not_footer.match, footer)):
        return None

    top = _top(lines, row - 1, shape)
    if top is None:
        return None
    draft = _draft(capture, shape, range(row, end))
    if not bordered and draft is None and len(lines[row]) <= 2:
        return None  # without borders or a hint, this may be a draft that starts with blank lines
    return InputBox(top, row, end, footer, draft)


def _top(lines: list[str], border: int, shape: BoxPatterns) -> int | None:
    if shape.heading is None:
        return border
    above = range(border - 1, max(border - 1 - _HEADING_REACH, -1), -1)
    return next((at for at in above if shape.heading.match(lines[at])), None)


def _draft(capture: Capture, shape: BoxPatterns, rows: range) -> str | None:
    prompt = shape.prompt.match(capture.lines[rows[0]])
    assert prompt is not None
    indent = len(prompt[0].rstrip()) + 1
    texts = [capture.lines[row][indent:] for row in rows]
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
    if shape.placeholder.search(content) and (content[0] == " " or not capture.styled):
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

"""Parses a screen captured by `tmux capture-pane -p -e` into plain text and dim styling."""

import re
from dataclasses import dataclass
from functools import cached_property

_ESCAPE = re.compile(r"\x1b\[[\d;:?]*[A-Za-z]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|[\x0e\x0f]")
_STYLE = re.compile(r"\x1b\[([\d;:]*)m")
_COLOUR_ARGUMENTS = {"5": 1, "2": 3}  # after 38, 48 or 58: a palette index, or red, green, blue


@dataclass(frozen=True)
class Capture:
    """One snapshot of a pane: its text with escape codes, its title and its cursor."""

    raw: str
    title: str = ""
    cursor: tuple[int, int] | None = None

    @cached_property
    def raw_lines(self) -> list[str]:
        return self.raw.replace("\r\n", "\n").replace("\xa0", " ").split("\n")

    @cached_property
    def lines(self) -> list[str]:
        return [_ESCAPE.sub("", line).rstrip() for line in self.raw_lines]

    @property
    def styled(self) -> bool:
        return "\x1b[" in self.raw

    def dim_cells(self, row: int) -> list[bool]:
        """For each character of a line, whether it is dim. Styles carry over from line to line."""
        dim = False
        for codes in _STYLE.findall("".join(self.raw_lines[:row])):
            dim = _dim_after(codes, dim)
        line, cells, position = self.raw_lines[row], [], 0
        for escape in _ESCAPE.finditer(line):
            cells += [dim] * (escape.start() - position)
            position = escape.end()
            if style := _STYLE.fullmatch(escape[0]):
                dim = _dim_after(style[1], dim)
        return cells + [dim] * (len(line) - position)


def _dim_after(codes: str, dim: bool) -> bool:
    remaining = iter(codes.split(";"))
    for code in remaining:
        if code in ("38", "48", "58"):
            for _ in range(_COLOUR_ARGUMENTS.get(next(remaining, ""), 0)):
                next(remaining, None)
        elif code in ("", "0", "22"):
            dim = False
        elif code == "2":
            dim = True
    return dim

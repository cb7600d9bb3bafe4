"""Reads a dialog on a screen: what it would approve, its choices, and which is selected."""

import re
from dataclasses import dataclass

from fleetward_core.redaction import redacted
from fleetward_core.text import inert
from fleetward_terminal.capture import Capture
from fleetward_terminal.input_box import InputBox
from fleetward_terminal.profile import DialogPatterns, Profile

_LONGEST_TEXT = 800
_LONGEST_CHOICES = 600
_LONGEST_CHOICE = 120
LONGEST_DESCRIPTION = _LONGEST_TEXT + _LONGEST_CHOICES + 100

_FRAME = re.compile(r"^ {0,3}( ?[│┃])+|( *│)+$")
_RULE = re.compile(r"[ ─╌▔╭╮╰╯]*")
_MARKER = re.compile(r"^( *)[❯›●»>](?= )")
_NUMBERED = re.compile(r" *(?:[^\w\s] +)?(\d+)\. +(?=\S)")
_BREAKS_AFTER = re.compile(r"(\w-|://)$")
_STARTS_A_WORD = re.compile(r"--[a-z-]+(=|$)|&&$|\|\|?$")
_MARGIN = 5  # the most columns that a client keeps free to the right of wrapped text


@dataclass(frozen=True)
class Dialog:
    """Its text and choices are as on the screen, and so are not redacted."""

    text: str
    choices: tuple[str, ...]
    selected: int | None  # counted from 0; None while the keys go elsewhere, as to a draft
    is_side_by_side: bool = False

    def summary(self) -> str:
        """One redacted line. It does not depend on the selected choice."""
        listed = "; ".join(_fitted(choice, _LONGEST_CHOICE) for choice in self.choices)
        parts = (_fitted(self.text, _LONGEST_TEXT), f"Choices: {_cut(listed, _LONGEST_CHOICES)}")
        return " · ".join(filter(None, parts))

    def labels(self) -> list[str]:
        """The choices without their numbers, redacted."""
        unnumbered = (c[m.end() :] if (m := _NUMBERED.match(c)) else c for c in self.choices)
        return [_fitted(choice, _LONGEST_TEXT) for choice in unnumbered]


def read_dialog(capture: Capture, profile: Profile, box: InputBox | None) -> Dialog | None:
    """Returns None for a screen that offers no choices, such as a client's help."""
    if box and profile.dialog.option.search(capture.lines[box.prompt_row]):
        box = None  # a selected choice can look like a box with no borders
    lines = capture.lines[: box.top if box else None]
    width = max(map(len, capture.lines))
    rows = [_FRAME.sub(lambda frame: " " * len(frame[0]), line).rstrip() for line in lines]
    starts = _numbered_choices(lines, rows, profile.dialog)
    side_by_side = [
        (at, m) for at, row in enumerate(lines) if (m := profile.dialog.choice_row.search(row))
    ]
    if side_by_side:
        starts, choices = [side_by_side[-1][0]], re.split(" {2,}", side_by_side[-1][1][1])
    elif starts:
        choices = [_choice(rows, start, width) for start in starts]
    else:
        starts = _plain_choices(rows) if box is None else []
        choices = [_MARKER.sub("", rows[start]).strip() for start in starts]
    if not starts:
        return None

    top = _top(lines[: starts[0]], profile.dialog)
    texts = [
        text.removeprefix("? ").strip()
        for text in _unwrapped(rows[top : starts[0]], width)
        if not _RULE.fullmatch(text) and not profile.dialog.noise.search(text)
    ]
    if not (side_by_side or _NUMBERED.match(choices[0]) or any(t.endswith("?") for t in texts)):
        return None  # a list to browse, whose rows may change with time
    if side_by_side:
        shown = profile.dialog.selected_in_row.findall(capture.raw_lines[starts[0]])
        marked = [at for at, choice in enumerate(choices) if choice in shown]
    else:
        marked = [at for at, start in enumerate(starts) if _MARKER.match(rows[start])]
    selected = marked[0] if len(marked) == 1 and not (box and box.draft) else None
    return Dialog("\n".join(texts), tuple(choices), selected, bool(side_by_side))


def _numbered_choices(lines: list[str], rows: list[str], dialog: DialogPatterns) -> list[int]:
    """The rows of the last list that counts up by one. A plan above it may be numbered too."""
    if not any(dialog.option.search(line) or dialog.over_box.search(line) for line in lines):
        return []
    starts: list[int] = []
    last = 0
    for at, row in enumerate(rows):
        if numbered := _NUMBERED.match(row):
            starts = [*starts, at] if int(numbered[1]) == last + 1 else [at]
            last = int(numbered[1])
    return starts


def _plain_choices(rows: list[str]) -> list[int]:
    """The rows of the paragraph that holds the last selection marker."""
    start = end = max((at for at, row in enumerate(rows) if _MARKER.match(row)), default=-1)
    if start < 0:
        return []
    while start > 0 and not _RULE.fullmatch(rows[start - 1]) and rows[start - 1][-1] != "?":
        start -= 1
    while end < len(rows) and rows[end]:
        end += 1
    return list(range(start, end))


def _choice(rows: list[str], start: int, width: int) -> str:
    """A choice's label, including its wrapped lines but not the description below it."""
    end = start + 1
    while end < len(rows) and rows[end].startswith("    ") and not _NUMBERED.match(rows[end]):
        end += 1
    return _unwrapped([_MARKER.sub(r"\1 ", rows[start]), *rows[start + 1 : end]], width)[0]


def _top(lines: list[str], dialog: DialogPatterns) -> int:
    """The first row of the dialog's text. A tall dialog starts above the screen."""
    last = max((at for at, line in enumerate(lines) if line), default=0)
    for at in reversed(range(last + 1 if lines else 0)):
        if dialog.top.search(lines[at]) if dialog.top else not lines[at]:
            return at + 1
    return 0


def _unwrapped(rows: list[str], width: int) -> list[str]:
    """Joins the rows that the client wrapped, so that a path or a secret is in one piece again."""
    texts: list[str] = []
    for above, row in zip(["", *rows], rows, strict=False):
        text = row.strip()
        is_apart = _RULE.fullmatch(above) or _RULE.fullmatch(row)
        if is_apart or len(above) + len(text.split()[0]) < width - _MARGIN:
            texts.append(text)
        else:
            texts[-1] += text if _splits_a_word(above, text, width) else f" {text}"
    return texts


def _splits_a_word(above: str, below: str, width: int) -> bool:
    """Whether the line break falls inside a word.

    A word that fills its row exactly looks the same. The rows are therefore not joined if that
    would hide a secret from the redaction rules.
    """
    head, tail = above.split()[-1], below.split()[0]
    is_too_long = len(above) >= width - _MARGIN and len(head + tail) > width - 2 * _MARGIN
    if _STARTS_A_WORD.match(tail) or not (is_too_long or _BREAKS_AFTER.search(head)):
        return False
    return tail in redacted(f"{above} {tail}") or tail not in redacted(above + tail)


def _fitted(text: str, limit: int) -> str:
    """Redacts before truncating, since a truncated secret may match no redaction rule."""
    lines = (" ".join(inert(line).split()) for line in redacted(text).split("\n"))
    return _cut(" · ".join(lines), limit)


def _cut(text: str, limit: int) -> str:
    """Truncates in the middle, since a file's name comes first and the question last."""
    if len(text) <= limit:
        return text
    kept = limit // 2
    return f"{text[:kept]} [{len(text) - 2 * kept} characters left out] {text[-kept:]}"

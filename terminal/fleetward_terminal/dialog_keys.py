"""Enters a person's choice in a dialog, checking before every key that it is the one they saw.

It moves the selection with the arrow keys, which answer nothing, and presses Enter once.
"""

from fleetward_core.vocabulary import Activity
from fleetward_terminal.dialog import Dialog
from fleetward_terminal.keyboard import PaneInput, UnsafeError
from fleetward_terminal.screen import ScreenReading

CHANGED = "the screen has changed since it was shown"

_REDRAW_S = 4


def choose(pane_input: PaneInput, shown: ScreenReading, choice: int) -> str:
    """`shown` is the screen that the person saw, and `choice` counts from 0."""

    def current() -> tuple[Dialog, int]:
        now = pane_input.reading()
        if now.dialog is None or now.asks != shown.asks:
            raise UnsafeError(CHANGED)
        if now.dialog.selected is None:
            raise UnsafeError("no choice is selected, so the keys may go to its input box")
        return now.dialog, now.dialog.selected

    def move(key: str, to: int) -> None:
        pane_input.press(key)
        if not pane_input.settles(lambda now: _selected(now) == to, _REDRAW_S, 2):
            raise UnsafeError(f"the dialog did not follow the key {key}, and was not answered")

    dialog, selected = current()
    back, forward = ("Left", "Right") if dialog.is_side_by_side else ("Up", "Down")
    for _ in range(abs(choice - selected)):
        move(*((forward, selected + 1) if choice > selected else (back, selected - 1)))
        _, selected = current()
    if selected != choice:
        raise UnsafeError("something else moved the selection, and the dialog was not answered")
    key = (
        "Escape"
        if pane_input.profile.dialog.escape_choice.search(dialog.choices[choice])
        else "Enter"
    )
    pane_input.press(key)  # never twice, which could answer the next dialog
    if not pane_input.settles(lambda now: _is_past(now, shown), _REDRAW_S, 1):
        raise UnsafeError(f"{key} was pressed once, but the screen still shows such a dialog")
    return "the dialog took the answer"


def _selected(reading: ScreenReading) -> int | None:
    return reading.dialog.selected if reading.dialog else None


def _is_past(reading: ScreenReading, shown: ScreenReading) -> bool:
    if reading.activity == Activity.DIALOG:
        return reading.asks != shown.asks
    return reading.activity != Activity.UNKNOWN

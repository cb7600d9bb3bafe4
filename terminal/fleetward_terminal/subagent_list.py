"""Reads the list of sub-agents that a client shows under its input box."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fleetward_terminal.capture import Capture
from fleetward_terminal.profile import Profile

# A row's clock counts whole seconds, and is drawn and read a little late.
START_TOLERANCE_S = 4

_UNIT_S = {"h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class SubagentList:
    """The list, and where the keyboard's focus is. A row shows no id, but it shows its age."""

    ages: tuple[int, ...]  # of the running sub-agents, in seconds
    selected_age: int | None  # if a running one is selected, and the screen offers to stop it
    box_has_focus: bool
    focus: tuple[int, ...]  # differs whenever the focus has moved


def read_list(capture: Capture, profile: Profile) -> SubagentList | None:
    """Returns None unless the list, if any, is under an empty input box."""
    rules, box, lines = profile.subagents, profile.box, capture.lines
    bottom = next((at for at in reversed(range(len(lines))) if box.bottom.match(lines[at])), 0)
    if rules is None or bottom < 2 or not box.top.match(lines[bottom - 2]):
        return None
    footer = [line for line in lines[bottom + 1 :] if line]
    prompt = box.prompt.match(lines[bottom - 1])
    if prompt is None or any(map(profile.dialog.closing.search, footer)):
        return None
    ages = {
        row: _seconds(found["age"])
        for row, line in enumerate(footer)
        if (found := rules.running.search(line))
    }
    selected = next((row for row, line in enumerate(footer) if rules.selected.search(line)), -1)
    can_stop = bool(footer and rules.stop_hint.search(footer[0]))
    box_has_focus = selected < 0 and (capture.cursor is None or capture.cursor[1] == bottom - 1)
    return SubagentList(
        tuple(ages.values()),
        ages.get(selected) if can_stop else None,
        box_has_focus,
        (box_has_focus, selected),
    )


def has_age(age: float, age_s: float) -> bool:
    return abs(age - age_s) <= START_TOLERANCE_S


def is_only_one_of_age(ages: Sequence[float], age_s: float) -> bool:
    return sum(has_age(age, age_s) for age in ages) == 1


def _seconds(age: str) -> int:
    return sum(int(amount) * _UNIT_S[unit] for amount, unit in re.findall(r"(\d+)([hms])", age))

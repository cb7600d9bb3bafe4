"""Stops sub-agents from a client's list of them, checking the screen before every key.

It uses only the arrow keys and the client's stop key. None of them answers a dialog that opens
between the check and the key, as Enter or Escape would.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from fleetward_terminal.keyboard import PaneInput, UnsafeError, describe
from fleetward_terminal.subagent_list import SubagentList, has_age, is_only_one_of_age, read_list

_MOST_KEYS = 80
_REDRAW_S = 3
_POLL_S = 0.1


class SubagentKeys:
    def __init__(self, pane_input: PaneInput) -> None:
        self._input = pane_input

    def stop_one(self, started_at: float) -> None:
        """Stops the sub-agent that started then, if no other row could be taken for it."""

        def is_wanted(shown: SubagentList) -> bool:
            age_s = time.time() - started_at
            if not is_only_one_of_age(shown.ages, age_s):
                raise UnsafeError("the sub-agent cannot be told from the others on the screen")
            return shown.selected_age is not None and has_age(shown.selected_age, age_s)

        self._stop(is_wanted, most=1)

    def stop_all(self) -> int:
        """Returns how many were stopped."""
        return self._stop(lambda shown: shown.selected_age is not None, most=_MOST_KEYS)

    def _stop(self, is_wanted: Callable[[SubagentList], bool], most: int) -> int:
        reading, rules = self._input.reading(), self._input.profile.subagents
        if rules is None or not reading.can_stop_subagents:
            raise UnsafeError(describe(reading) if reading.subagent_ages else "none is listed")
        stopped = 0
        try:
            for _ in range(_MOST_KEYS):
                shown = self._read()
                if stopped == most or not shown.ages:
                    return stopped
                if is_wanted(shown):
                    self._press(rules.stop_key, shown, lambda each: each.selected_age is None)
                    stopped += 1
                else:
                    self._press("Down", shown, lambda each: each.focus)
            raise UnsafeError("its list of sub-agents is too long")
        finally:
            with suppress(UnsafeError):
                self._return_to_box()

    def _return_to_box(self) -> None:
        """One Up too many would put an earlier prompt in the box."""
        for _ in range(_MOST_KEYS):
            if (shown := self._read()).box_has_focus:
                return
            self._press("Up", shown, lambda each: each.focus)

    def _press(
        self, key: str, before: SubagentList, effect: Callable[[SubagentList], object]
    ) -> None:
        """Presses the key, and waits until what `effect` reads from the list has changed."""
        self._input.press(key)
        deadline = time.monotonic() + _REDRAW_S
        while time.monotonic() < deadline:
            time.sleep(_POLL_S)
            shown = read_list(self._input.capture(), self._input.profile)
            if shown and effect(shown) != effect(before):
                time.sleep(_POLL_S)  # for the rest of the frame
                return
        raise UnsafeError(f"its list of sub-agents did not follow the key {key}")

    def _read(self) -> SubagentList:
        shown = read_list(self._input.capture(), self._input.profile)
        if shown is None:
            raise UnsafeError("its list of sub-agents is no longer shown")
        return shown

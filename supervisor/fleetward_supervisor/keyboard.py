"""Interrupts an agent and gives it a message. The pane is read again before every key."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from fleetward_collector.terminal.screen import Reading, read_screen
from fleetward_collector.terminal.tmux import Pane, Tmux, TmuxError
from fleetward_collector.terminal.watcher import Target
from fleetward_core.text import inert
from fleetward_core.vocabulary import MID_TURN, Activity, DecisionStatus

_PAUSE_S = 0.4  # a client loses an Enter that follows a paste more closely
_ENTER_TRIES = 3
_TAIL_CHARACTERS = 60

_SEEN = {
    Activity.DIALOG: "a dialog is open",
    Activity.AT_PROMPT: "no turn is running",
    Activity.UNKNOWN: "its screen is not recognised",
}


@dataclass(frozen=True)
class Delivery:
    status: DecisionStatus  # confirmed, unconfirmed or refused
    result: str


class _UnsafeError(Exception):
    """The next key must not be sent."""


class Keyboard:
    def __init__(self, tmux: Tmux, patience_s: float = 12) -> None:
        """`patience_s` is how long a client may take to show the effect of a key."""
        self._tmux = tmux
        self._patience_s = patience_s

    def interrupt(self, target: Target, message: str) -> Delivery:
        visit = _Visit(self._tmux, target, self._patience_s)
        try:
            with FileLock(self._lock_file(target), blocking=False):
                return Delivery(DecisionStatus.CONFIRMED, visit.interrupt(inert(message)))
        except Timeout:
            return Delivery(DecisionStatus.REFUSED, "another sender is typing into this pane")
        except (_UnsafeError, TmuxError, OSError) as error:
            status = DecisionStatus.UNCONFIRMED if visit.has_typed else DecisionStatus.REFUSED
            return Delivery(status, str(error))

    def _lock_file(self, target: Target) -> Path:
        """Beside the socket, so that daemons with different homes agree on it."""
        socket = self._tmux.socket
        return socket.with_name(f".{socket.name}.fleetward{target.pane_id}.lock")


class _Visit:
    def __init__(self, tmux: Tmux, target: Target, patience_s: float) -> None:
        self._tmux = tmux
        self._target = target
        self._profile = target.agent.profile
        self._patience_s = patience_s
        self.has_typed = False

    def interrupt(self, message: str) -> str:
        pane, before = self._look()
        if not before.safe_to_interrupt:
            raise _UnsafeError(_describe(before))
        self.has_typed = True
        self._tmux.press(pane, "Escape")

        pane, after = self._wait_for(_is_at_rest, self._patience_s)
        if after.safe_to_type:
            self._tmux.paste(pane, message)
            self._submit(message)
            return "interrupted, and it took the message"
        if after.draft and _is_at_rest(after) and self._is_restored(after.draft, before, pane):
            # The client has dropped this prompt from its history, so clearing it would lose it.
            self._submit(after.draft)
            return "interrupted, and its unanswered prompt was sent again"
        raise _UnsafeError(f"Escape was sent but no message, because {_describe(after)}")

    def _submit(self, text: str) -> None:
        def holds_text(reading: Reading) -> bool:
            return _is_at_rest(reading) and _squeezed(reading.draft or "") == _squeezed(text)

        pane, reading = self._wait_for(holds_text, self._patience_s)
        if not holds_text(reading):
            raise _UnsafeError(f"the message was left unsent, because {_describe(reading)}")
        for _ in range(_ENTER_TRIES):
            self._tmux.press(pane, "Enter")
            pane, reading = self._wait_for(
                lambda now: now.activity != Activity.UNKNOWN and not holds_text(now),
                self._patience_s / _ENTER_TRIES,
            )
            if not holds_text(reading):
                break
        echoed = _squeezed(text)[-_TAIL_CHARACTERS:] in _squeezed("".join(reading.transcript))
        running = reading.activity in (*MID_TURN, Activity.DIALOG)
        if holds_text(reading) or not (echoed or running):
            raise _UnsafeError("the message was typed, but the agent was not seen to take it")

    def _is_restored(self, draft: str, before: Reading, pane: Pane) -> bool:
        """Whether the client, and no person, filled the box that was empty before our Escape."""
        if not self._profile.restores_prompt:
            return False
        if _squeezed(draft) == _squeezed(self._last_echo(before)):
            return True
        # A long prompt is folded or partly out of view, which only an unattended pane excuses.
        shown = _squeezed(draft)[-_TAIL_CHARACTERS:] in _squeezed("".join(before.transcript))
        return not pane.watched and (shown or bool(self._profile.box.collapsed_paste.search(draft)))

    def _last_echo(self, reading: Reading) -> str:
        text = ""
        for line in reading.transcript:
            mark = self._profile.transcript.echo.match(line)
            text = line[mark.end() :] if mark else text + line * line.startswith("  ")
        return text

    def _wait_for(self, wanted: Callable[[Reading], bool], limit_s: float) -> tuple[Pane, Reading]:
        """Until two looks in a row agree, as a client draws a change over several frames."""
        deadline = time.monotonic() + limit_s
        earlier = None
        while True:
            pane, reading = self._look()
            seen = (reading.activity, reading.draft)
            if (wanted(reading) and seen == earlier) or time.monotonic() > deadline:
                return pane, reading
            earlier = seen
            time.sleep(_PAUSE_S)

    def _look(self) -> tuple[Pane, Reading]:
        pane, capture = self._tmux.look(self._target.pane_id)
        if pane.server != self._target.server or not self._target.agent.has_keyboard(pane.pid):
            raise _UnsafeError("the agent is no longer what reads this pane")
        if pane.input_off:
            raise _UnsafeError("input to its pane is switched off")
        if pane.in_copy_mode:
            if pane.watched:
                raise _UnsafeError("a person is scrolling in its pane")
            self._tmux.leave_copy_mode(pane)
        return pane, read_screen(capture, self._profile)


def _is_at_rest(reading: Reading) -> bool:
    return reading.activity in (Activity.AT_PROMPT, Activity.DRAFTING)


def _describe(reading: Reading) -> str:
    if reading.draft is not None:
        return "other text is in its input box"
    return _SEEN.get(reading.activity, "its turn is still running")


def _squeezed(text: str) -> str:
    """The same however a pane wraps it."""
    return "".join(text.split())

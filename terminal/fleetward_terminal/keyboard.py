"""Sends messages and interrupts to an agent's pane, checking the screen before every key."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import psutil
from filelock import FileLock, Timeout

from fleetward_core.errors import FleetwardError
from fleetward_core.text import inert
from fleetward_core.vocabulary import AT_REST, MID_TURN, Activity, DecisionStatus
from fleetward_terminal.capture import Capture
from fleetward_terminal.processes import AgentProcess, ProcessTable
from fleetward_terminal.profile import Profile
from fleetward_terminal.screen import ScreenReading, read_screen
from fleetward_terminal.tmux import Pane, Tmux

_PAUSE_S = 0.4  # a client loses an Enter that follows a paste more closely
_PATIENCE_S = 12
_ENTER_TRIES = 3
_READINGS_AT_START = 6
_READINGS_BETWEEN_ESCAPES = 4  # long enough that no client takes the two for a double press
_PASTES_AT_START = 2
_TAIL_CHARACTERS = 60
_COMPLETED = re.compile(r"(^|\s)[@/$][\w./~-]*$")

_NOT_TAKEN = "the message was typed, but the agent was not seen to take it"
_REASONS = {
    Activity.DIALOG: "a dialog is open",
    Activity.AT_PROMPT: "no turn is running",
    Activity.UNKNOWN: "its screen is not recognised",
}


class UnsafeError(FleetwardError):
    """The pane is not in a state in which the next key or action is safe."""


class AgentPane(Protocol):
    """A pane, and the agent that is expected to read its keys."""

    @property
    def pane(self) -> Pane: ...

    @property
    def agent(self) -> AgentProcess: ...


class InputOutcome(NamedTuple):
    """How an attempt to act on a pane ended."""

    status: DecisionStatus
    result: str
    screen: str | None  # before the first key


class Keyboard:
    """Gives one sender at a time access to a pane."""

    def __init__(self, tmux: Tmux, patience_s: float = _PATIENCE_S) -> None:
        self._tmux = tmux
        self._patience_s = patience_s

    def with_pane(self, target: AgentPane, work: "Callable[[PaneInput], str]") -> InputOutcome:
        """Runs `work` while holding the pane's lock, and returns how it ended."""
        pane_input, socket = PaneInput(self._tmux, target, self._patience_s), self._tmux.socket
        # The lock is beside the socket, so that daemons with different homes share it.
        lock_file = socket.with_name(f".{socket.name}.fleetward{target.pane.id}.lock")
        try:
            with FileLock(lock_file, blocking=False):
                status, result = DecisionStatus.CONFIRMED, work(pane_input)
        except Timeout:
            status, result = DecisionStatus.REFUSED, "another sender is typing into this pane"
        except (FleetwardError, OSError, psutil.Error) as error:
            status = DecisionStatus.UNCONFIRMED if pane_input.has_acted else DecisionStatus.REFUSED
            result = str(error)
        return InputOutcome(status, result, pane_input.first_screen)


class PaneInput:
    """The key sequences for one pane. Each raises UnsafeError at an unexpected screen."""

    def __init__(self, tmux: Tmux, target: AgentPane, patience_s: float = _PATIENCE_S) -> None:
        """`patience_s` is how long a client may take to show the effect of a key."""
        self._tmux = tmux
        self._target = target
        self._pane = target.pane  # as at the last capture
        self.profile = target.agent.profile
        self._patience_s = patience_s
        self.has_acted = False
        self.first_screen: str | None = None

    def reading(self) -> ScreenReading:
        return self._read()[1]

    def capture(self) -> Capture:
        """The screen, for a key sequence that reads more of it than `reading` does."""
        return self._checked_capture()[1]

    def press(self, key: str) -> None:
        """Presses a key. The caller has checked the screen just before."""
        self.has_acted = True
        self._tmux.press(self._pane, key)

    def settles(
        self, wanted: Callable[[ScreenReading], bool], limit_s: float, readings: int
    ) -> bool:
        """Whether, within the limit, that many readings in a row are as wanted."""
        return wanted(self._wait_for(wanted, limit_s, readings)[1])

    def is_at_prompt(self) -> bool:
        return self.reading().safe_to_type

    def wait_for_prompt(self, limit_s: float) -> Pane:
        """The prompt must stay for several readings, as a start-up dialog may follow it."""
        pane, reading = self._wait_for(lambda now: now.safe_to_type, limit_s, _READINGS_AT_START)
        if not reading.safe_to_type:
            raise UnsafeError(f"it was started but got no message, because {describe(reading)}")
        return pane

    def greet(self, message: str, limit_s: float) -> str:
        """Sends a new agent its first message. Pastes again if the client was not reading yet."""
        for _ in range(_PASTES_AT_START):
            self._paste(self.wait_for_prompt(limit_s), inert(message))
            _, reading = self._wait_for(lambda now: not now.safe_to_type, self._patience_s)
            if not reading.safe_to_type:
                break
        self.submit(inert(message))
        return "it took the message"

    def tell(self, message: str) -> str:
        """Sends a message, only at the prompt: in a turn, Enter could approve a new dialog."""
        pane, reading = self._read()
        if not reading.takes_message:
            raise UnsafeError(describe(reading))
        self._send(pane, message)
        return "it took the message"

    def interrupt(self, message: str | None) -> str:
        """Presses Escape in a running turn, then sends the message if there is one."""
        pane, before = self._read()
        if not before.safe_to_interrupt:
            raise UnsafeError(describe(before))
        self.has_acted = True
        self._tmux.press(pane, self.profile.interrupt_key)
        if before.insert_mode:
            self._escape_in_normal_mode()
        elif self.profile.busy.confirm_interrupt:
            self._confirm_interrupt()

        pane, after = self._wait_for(_is_at_rest, self._patience_s)
        if message is None and _is_at_rest(after):
            return "interrupted"
        if message and after.takes_message:
            self._send(pane, message)
            return "interrupted, and it took the message"
        if after.draft and _is_at_rest(after) and self._is_restored(after.draft, before, pane):
            # The client has dropped this prompt from its history, so clearing it would lose it.
            self.submit(after.draft)
            return "interrupted, and its unanswered prompt was sent again"
        raise UnsafeError(f"Escape was sent but no message, because {describe(after)}")

    def compact(self, limit_s: float) -> None:
        """Types the client's command at an empty prompt, and waits until that has done its work."""
        command, (pane, reading) = self.profile.compact_command, self._read()
        if command is None:
            raise UnsafeError("its client has no command that compacts")
        if not reading.safe_to_type:
            raise UnsafeError(describe(reading))
        self.has_acted = True
        self._tmux.paste(pane, command)
        self._enter(command)
        _, reading = self._wait_for(
            lambda now: now.activity not in (*MID_TURN, Activity.UNKNOWN),
            limit_s,
            _READINGS_AT_START,
        )
        if not reading.safe_to_type:
            raise UnsafeError(f"{command} was typed, and then {describe(reading)}")
        if reading.detail:
            raise UnsafeError(f"{command} did not help: {reading.detail}")

    def clear_to_stop(self, profiles: Sequence[Profile]) -> Pane:
        """Checks that stopping the agent would lose no draft and dismiss no dialog."""
        if self._target.agent.is_alive():
            pane, reading = self._read()
            if not (reading.safe_to_type or reading.safe_to_interrupt):
                raise UnsafeError(describe(reading))
        else:
            pane, _ = self._capture()
            if ProcessTable().find_agent(pane.pid, profiles):
                raise UnsafeError("an agent has been started in its pane again")
        self.has_acted = True
        return pane

    def _confirm_interrupt(self) -> None:
        pane, reading = self._wait_for(
            lambda now: now.confirms_interrupt or _is_at_rest(now), self._patience_s, readings=1
        )
        if reading.confirms_interrupt and reading.safe_to_interrupt:
            self._tmux.press(pane, self.profile.interrupt_key)

    def _paste(self, pane: Pane, text: str) -> None:
        """A collapsed paste could not be compared with our text. A client may trim each part."""
        most = self.profile.box.longest_paste
        parts = re.findall(rf"(?s).{{1,{most}}}(?:\Z|(?<=\S)(?=\S))|.", text) if most else [text]
        for part in parts:
            self._tmux.paste(pane, part)

    def _escape_in_normal_mode(self) -> None:
        """Presses Escape again after leaving vim's insert mode, if the turn is still running."""
        pane, reading = self._wait_for(
            lambda now: not now.insert_mode or _is_at_rest(now),
            self._patience_s,
            _READINGS_BETWEEN_ESCAPES,
        )
        if _is_at_rest(reading):
            return
        if reading.insert_mode:
            raise UnsafeError("Escape was sent, but the agent stayed in vim's insert mode")
        if not reading.safe_to_interrupt:
            raise UnsafeError(f"Escape only left vim's insert mode, and then {describe(reading)}")
        self._tmux.press(pane, "Escape")

    def _send(self, pane: Pane, message: str) -> None:
        self.has_acted = True
        # A space closes the list of completions, from which Enter would otherwise pick.
        self._paste(pane, inert(message) + " " * bool(_COMPLETED.search(message)))
        self.submit(inert(message))

    def submit(self, text: str) -> None:
        """Sends the text that is in the box, if it is exactly this."""

        def is_taken(reading: ScreenReading) -> bool:
            running = reading.activity in (*MID_TURN, Activity.DIALOG) and not _is_at_rest(reading)
            return running or shows_echo(reading, text)

        # A client may empty its box some time before it shows the message.
        if not (is_taken(self._enter(text)) or self.settles(is_taken, self._patience_s, 1)):
            raise UnsafeError(_NOT_TAKEN)

    def _enter(self, text: str) -> ScreenReading:
        """Presses Enter while the box holds exactly this text. Returns the screen after that."""

        def holds_text(reading: ScreenReading) -> bool:
            return _squeezed(reading.draft or "") == _squeezed(text)

        def is_ready(reading: ScreenReading) -> bool:
            return holds_text(reading) and _is_at_rest(reading) and reading.obstacle is None

        pane, reading = self._wait_for(is_ready, self._patience_s)
        if not is_ready(reading):
            reason = describe(replace(reading, draft=None) if holds_text(reading) else reading)
            raise UnsafeError(f"the message was left unsent, because {reason}")
        for _ in range(_ENTER_TRIES):
            self._tmux.press(pane, "Enter")
            pane, reading = self._wait_for(
                lambda now: now.activity != Activity.UNKNOWN and not holds_text(now),
                self._patience_s / _ENTER_TRIES,
            )
            if not is_ready(reading):
                break
        if holds_text(reading):
            raise UnsafeError(_NOT_TAKEN)
        return reading

    def _is_restored(self, draft: str, before: ScreenReading, pane: Pane) -> bool:
        """Whether the draft is the prompt that the client put back after our Escape."""
        if not self.profile.restores_prompt:
            return False
        if _squeezed(draft) == _squeezed(self._last_echo(before)):
            return True
        # A long prompt is folded or cut off, so a partial match counts only if nobody is watching.
        shown = shows_echo(before, draft)
        return not pane.watched and (shown or bool(self.profile.box.collapsed_paste.search(draft)))

    def _last_echo(self, reading: ScreenReading) -> str:
        text = ""
        for line in reading.transcript:
            mark = self.profile.transcript.echo.match(line)
            text = line[mark.end() :] if mark else text + line * line.startswith("  ")
        return text

    def _wait_for(
        self, wanted: Callable[[ScreenReading], bool], limit_s: float, readings: int = 2
    ) -> tuple[Pane, ScreenReading]:
        """Waits until several readings in a row agree, as a client redraws over many frames."""
        deadline, history = time.monotonic() + limit_s, []
        while True:
            pane, reading = self._read()
            history.append((wanted(reading), reading.draft))
            if (
                history[-readings:] == readings * [(True, reading.draft)]
                or time.monotonic() > deadline
            ):
                return pane, reading
            time.sleep(_PAUSE_S)

    def _capture(self) -> tuple[Pane, Capture]:
        pane, capture = self._tmux.look(self._target.pane.id)
        if pane.server != self._target.pane.server:
            raise UnsafeError("tmux was restarted, and the pane is another one")
        self.first_screen = self.first_screen or "\n".join(capture.lines).rstrip()
        self._pane = pane
        return pane, capture

    def _read(self) -> tuple[Pane, ScreenReading]:
        pane, capture = self._checked_capture()
        return pane, read_screen(capture, self.profile)

    def _checked_capture(self) -> tuple[Pane, Capture]:
        pane, capture = self._capture()
        if not self._target.agent.has_keyboard(pane.pid):
            raise UnsafeError("the agent is no longer what reads this pane")
        if pane.input_off:
            raise UnsafeError("input to its pane is switched off")
        if pane.in_copy_mode:
            if pane.watched:
                raise UnsafeError("a person is scrolling in its pane")
            self._tmux.leave_copy_mode(pane)
        return pane, capture


def shows_echo(reading: ScreenReading, text: str) -> bool:
    return _squeezed(text)[-_TAIL_CHARACTERS:] in _squeezed("".join(reading.transcript))


def _is_at_rest(reading: ScreenReading) -> bool:
    return reading.activity in AT_REST or reading.awaits_subagents


def describe(reading: ScreenReading) -> str:
    """Why no key may be sent to this screen, in words for a decision's result."""
    if reading.draft is not None:
        return "other text is in its input box"
    if reading.awaits_subagents and not reading.obstacle:
        return "it waits for its background agents"
    return reading.obstacle or _REASONS.get(reading.activity, "its turn is still running")


def _squeezed(text: str) -> str:
    """Removes white space, so that texts compare equal however a pane wraps them."""
    return "".join(text.split())

"""Classifies an agent's screen: working, at its prompt, in a dialog, and so on.

A screen that does not fit the client's profile is `unknown`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile

from fleetward_core.provider_errors import status_of_error
from fleetward_core.vocabulary import MID_TURN, Activity
from fleetward_terminal.capture import Capture
from fleetward_terminal.dialog import Dialog, read_dialog
from fleetward_terminal.input_box import InputBox, find_box
from fleetward_terminal.profile import PlainProfile, Profile
from fleetward_terminal.safety import focus_obstacle, has_overlay, paragraphs_since_echo
from fleetward_terminal.scrolling import conversation_lines, last_prompt
from fleetward_terminal.subagent_list import read_list

_SHELL = re.compile(r"-?((ba|da|z|k|c|tc|fi|a|x?on)?sh|nu|pwsh|elvish)")
_HTTP_ERROR = re.compile(r"(?<![\w./])(?<!\d:)([45]\d\d)(?![\w./])")
_MARKER = re.compile(r"^\s*\S\s+")
_DIALOG_LINES = 24
_ASKED_LINES = 8
_OVERLAY = "something unknown is shown above its input box"


@dataclass(frozen=True)
class ScreenReading:
    """What one screen shows, and whether it is safe to send keys to it."""

    agent: str | None
    activity: Activity
    draft: str | None = None
    transcript: tuple[str, ...] = ()  # the lines above the status line and the box
    counter: str | None = None
    detail: str | None = None  # a dialog's text and choices, or the provider's error
    provider_status: int | None = None
    takes_keys: bool = True
    obstacle: str | None = None  # why no key may be sent, although the input box is in view
    insert_mode: bool = False  # vim's, which takes one Escape to leave
    confirms_interrupt: bool = False  # it has had its interrupt key once, and wants it again
    awaits_subagents: bool = False  # its own turn is over: it ignores Escape, and takes a message
    subagent_ages: tuple[int, ...] = ()  # in seconds, of the running ones that it lists
    dialog: Dialog | None = None
    last_turn: str | None = None  # at its prompt: the text since the last message that was typed

    @property
    def asks(self) -> str | None:
        """All that an answer would reply to, without the white space that wrapping changes."""
        shown = "".join([self.dialog.text, *self.dialog.choices]) if self.dialog else self.last_turn
        return None if shown is None else "".join(shown.split())

    @property
    def safe_to_type(self) -> bool:
        return self.activity == Activity.AT_PROMPT and self.obstacle is None

    @property
    def safe_to_interrupt(self) -> bool:
        """Not in a dialog, which Escape would answer, nor with a draft, which it could erase."""
        return self._is_clear and self.activity in MID_TURN and not self.awaits_subagents

    @property
    def takes_message(self) -> bool:
        return self.safe_to_type or (self._is_clear and self.awaits_subagents)

    @property
    def can_stop_subagents(self) -> bool:
        return bool(self.subagent_ages) and (self.takes_message or self.safe_to_interrupt)

    @property
    def _is_clear(self) -> bool:
        return self.takes_keys and self.draft is None and self.obstacle is None


def read_saved_screen(capture: Capture, command: str, profiles: Sequence[Profile]) -> ScreenReading:
    """Reads a screen from a file. `command`, the pane's foreground command, picks the profile."""
    command = command.rpartition("/")[2]
    if _SHELL.fullmatch(command):
        return ScreenReading(None, Activity.EXITED)  # whatever the screen still shows
    candidates = [profile for profile in profiles if profile.pane_command.match(command)]
    readings = [read_screen(capture, profile) for profile in candidates]
    recognised = [reading for reading in readings if reading.activity != Activity.UNKNOWN]
    if recognised:
        return max(recognised, key=lambda reading: _fit(capture, reading, candidates))
    return ScreenReading(
        command if command in (p.name for p in candidates) else None, Activity.UNKNOWN
    )


def _fit(capture: Capture, reading: ScreenReading, profiles: Sequence[Profile]) -> tuple[bool, ...]:
    """Ranks a profile by the signs that fit, since clients word their dialogs alike."""
    profile = next(profile for profile in profiles if profile.name == reading.agent)
    has_box = find_box(capture, profile.box) is not None
    signs = (profile.dialog.option, profile.dialog.closing)
    shown = (any(map(sign.search, capture.lines)) for sign in signs)
    return has_box, has_box and profile.box.heading is not None, *shown


def read_plain_output(capture: Capture, profile: Profile) -> ScreenReading:
    """Reads the screen of a program that only prints. It counts as working, and gets no keys."""
    lines = tuple(capture.lines)
    return ScreenReading(profile.name, Activity.WORKING, transcript=lines, takes_keys=False)


def read_screen(capture: Capture, profile: Profile) -> ScreenReading:
    if isinstance(profile, PlainProfile):
        return read_plain_output(capture, profile)
    capture = replace(capture, raw=profile.box.decoration.sub(" ", capture.raw))
    if profile.box.scrolls:
        return _read_scrolling(capture, profile)
    box = find_box(capture, profile.box)
    if _shows_dialog(capture, profile, box):
        dialog = read_dialog(capture, profile, box)
        summary = dialog.summary() if dialog else None
        return ScreenReading(profile.name, Activity.DIALOG, detail=summary, dialog=dialog)
    if box is None:
        return ScreenReading(profile.name, Activity.UNKNOWN)

    status_row = _status_row(capture, profile, box)
    box_and_footer, listed = capture.lines[box.prompt_row :], read_list(capture, profile)
    again = profile.busy.confirm_interrupt
    reading = ScreenReading(
        profile.name,
        Activity.WORKING,
        box.draft,
        tuple(capture.lines[: box.top if status_row is None else status_row]),
        obstacle=focus_obstacle(capture, profile.safe, box),
        insert_mode=any(map(profile.box.insert_mode.search, box_and_footer)),
        confirms_interrupt=bool(again and any(map(again.search, box.footer))),
        subagent_ages=listed.ages if listed else (),
    )
    if status_row is not None:
        return _with_status(reading, profile, capture.lines[status_row : box.top])
    if profile.busy.title.search(capture.title) or any(map(profile.busy.footer.search, box.footer)):
        return reading
    return _with_no_status(reading, capture, profile, box)


def _read_scrolling(capture: Capture, profile: Profile) -> ScreenReading:
    """Such a client is in a turn from when a line is sent until it draws its next prompt."""
    shown, prompt = [line for line in capture.lines if line], last_prompt(capture, profile.box)
    if profile.dialog.closing.search("".join(shown[-2:])):
        asked = [*takewhile(bool, dropwhile("".__eq__, reversed(capture.lines)))][:_ASKED_LINES]
        summary = Dialog("\n".join(reversed(asked)), ("Yes", "No"), None).summary()
        return ScreenReading(profile.name, Activity.DIALOG, detail=summary)
    if prompt is None:
        return ScreenReading(profile.name, Activity.UNKNOWN)
    lines = conversation_lines(capture.lines[: prompt.top if prompt.is_open else None], profile.box)
    lines = tuple(profile.busy.status.sub("", line) for line in lines)
    reading = ScreenReading(profile.name, Activity.WORKING, transcript=lines)
    if not prompt.is_open:
        if prompt.draft is None:  # a prompt that has been left, as by Ctrl-D
            return replace(reading, activity=Activity.UNKNOWN)
        if any(map(profile.busy.retrying.search, shown[-2:])):
            reading = replace(reading, activity=Activity.RETRYING)
            return _with_error(reading, _last_error(reading, profile))
        return reading
    if not profile.safe.hint.search(capture.lines[prompt.rows[0]]):
        reading = replace(reading, obstacle="its prompt does not look as usual")
    if prompt.draft is not None:
        return replace(reading, activity=Activity.DRAFTING, draft=prompt.draft)
    last_turn = [*takewhile(lambda line: not profile.transcript.echo.match(line), reversed(lines))]
    reading = replace(reading, activity=Activity.AT_PROMPT, last_turn="\n".join(last_turn[::-1]))
    return _with_error(reading, _last_error(reading, profile))


def _with_no_status(
    reading: ScreenReading, capture: Capture, profile: Profile, box: InputBox
) -> ScreenReading:
    """Reads a screen that has no spinner. That alone does not prove that the client is idle."""
    paragraphs = paragraphs_since_echo(capture, profile, box)
    last = paragraphs[-1][0] if paragraphs else ""
    if profile.busy.background.search(last):
        counters = [found for line in box.footer for found in profile.busy.counter.findall(line)]
        reading = replace(reading, counter=" ".join(counters) or None, awaits_subagents=True)
        may_be_in_turn = profile.busy.doubt.search(capture.raw_lines[box.prompt_row])
        if may_be_in_turn or not profile.safe.title.search(capture.title):
            return replace(reading, obstacle="a turn may be starting")
        if has_overlay(paragraphs[-1:], profile.safe):
            return replace(reading, obstacle=_OVERLAY)
        return reading
    if profile.busy.doubt.search(capture.raw_lines[box.prompt_row]):
        # Insert mode hides the interrupt hint. Escape there interrupts nothing, and shows the hint.
        is_streaming = reading.insert_mode and not profile.safe.turn_end.search(last)
        return reading if is_streaming else replace(reading, activity=Activity.UNKNOWN)
    if reading.obstacle or not profile.safe.title.search(capture.title):
        return replace(reading, activity=Activity.UNKNOWN)
    if has_overlay(paragraphs, profile.safe):
        reading = replace(reading, obstacle=_OVERLAY)
    if box.draft is not None:
        return replace(reading, activity=Activity.DRAFTING)
    last_turn = "\n".join(line for paragraph in paragraphs for line in paragraph)
    reading = replace(reading, activity=Activity.AT_PROMPT, last_turn=last_turn)
    return _with_error(reading, _last_error(reading, profile))


def _shows_dialog(capture: Capture, profile: Profile, box: InputBox | None) -> bool:
    dialog = profile.dialog
    if dialog.title.search(capture.title):
        return True
    shown = [line for line in capture.lines if line]
    if box is None:
        return any(map(dialog.closing.search, shown[-2:])) or any(
            map(dialog.option.search, shown[-_DIALOG_LINES:])
        )
    above = [line for line in capture.lines[: box.top] if line][-2:]
    return any(map(dialog.closing.search, box.footer[-2:])) or (
        box.draft is not None and any(map(dialog.over_box.search, above))
    )


def _status_row(capture: Capture, profile: Profile, box: InputBox) -> int | None:
    rows = [row for row in range(box.top) if capture.lines[row]][-profile.busy.status_lines :]
    for row in reversed(rows):
        match = profile.busy.status.search(capture.lines[row])
        if match is None:
            continue
        must_be_dim = capture.styled and match.groupdict().get("dim")
        if not must_be_dim or capture.dim_cells(row)[match.start("dim")]:
            return row
    return None


def _with_status(reading: ScreenReading, profile: Profile, status: list[str]) -> ScreenReading:
    if profile.busy.retrying.search(status[0]):
        return _with_error(replace(reading, activity=Activity.RETRYING), " ".join(status[:2]))
    if profile.busy.compacting.search(status[0]):
        return replace(reading, activity=Activity.COMPACTING)
    counter = profile.busy.counter.search(status[0])
    return replace(reading, counter=counter[1] if counter else None)


def _last_error(reading: ScreenReading, profile: Profile) -> str | None:
    """The error that ended the last turn. One from an earlier turn has been dealt with."""
    lines, patterns = reading.transcript, profile.transcript
    for row, line in reversed(list(enumerate(lines))):
        if patterns.echo.match(line) or patterns.went_on.match(line):
            break
        is_notice = patterns.notice.match(line) and not _follows_turn(lines[:row], profile)
        if is_notice or patterns.error.match(line):
            return "\n".join([line, *takewhile(lambda rest: rest[:2] == "  ", lines[row + 1 :])])
    return None


def _follows_turn(above: Sequence[str], profile: Profile) -> bool:
    """Whether no turn was running at the end of these lines."""
    for line in reversed(above):
        if profile.safe.turn_end.search(line):
            return True
        if profile.transcript.echo.match(line):
            return False
    return True


def _with_error(reading: ScreenReading, message: str | None) -> ScreenReading:
    if message is None:
        return reading
    first = message.partition("\n")[0]
    code = _HTTP_ERROR.search(first)
    status = status_of_error(message, int(code[1]) if code else None)
    # Drop the countdown after the error, which would make every reading differ.
    detail = re.split(r" · retrying|\.\.\.| \(", _MARKER.sub("", first).strip())[0]
    return replace(reading, detail=detail, provider_status=status)

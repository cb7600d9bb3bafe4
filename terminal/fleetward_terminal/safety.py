"""Checks that a screen shows what its profile's `safe` section expects before a key is sent."""

from itertools import groupby

from fleetward_terminal.capture import Capture
from fleetward_terminal.input_box import InputBox
from fleetward_terminal.profile import Profile, SafetyPatterns

_RIGHT_MARGIN = 2


def focus_obstacle(capture: Capture, safe: SafetyPatterns, box: InputBox) -> str | None:
    """Why keys might not go to the agent's own input box, or None if they would."""
    if any(map(safe.other_view.search, capture.lines[box.prompt_row :])):
        return "its pane shows a sub-agent's view"
    if safe.cursor and capture.cursor and not box.prompt_row <= capture.cursor[1] < box.bottom:
        return "the cursor is not in its input box"
    if box.draft is not None:  # a draft replaces the hints
        return None
    has_footer = safe.footer is None or any(map(safe.footer.search, box.footer))
    if not has_footer or not safe.hint.search(capture.lines[box.prompt_row]):
        return "its input box does not look as usual"
    return None


def paragraphs_since_echo(capture: Capture, profile: Profile, box: InputBox) -> list[list[str]]:
    """The text between the last message that was typed in and the box."""
    lines = capture.lines[: box.top]
    width = len(capture.lines[box.top])
    if lines and lines[-1].startswith("  ") and len(lines[-1]) >= width - _RIGHT_MARGIN > 0:
        lines = lines[:-1]  # a passing hint, aligned to the right
    echoes = [row for row, line in enumerate(lines) if profile.transcript.echo.match(line)]
    since_echo = lines[echoes[-1] if echoes else 0 :]
    return [list(group) for has_text, group in groupby(since_echo, bool) if has_text]


def has_overlay(paragraphs: list[list[str]], safe: SafetyPatterns) -> bool:
    """Whether the client shows something unknown, such as a survey, after the last turn."""
    if paragraphs and any(map(safe.overlay.search, paragraphs[-1])):
        return True
    ends = [at for at, lines in enumerate(paragraphs) if safe.turn_end.search(lines[0])]
    after_turn = paragraphs[ends[-1] + 1 :] if ends else []
    return not all(safe.after_turn.search(lines[0]) for lines in after_turn)

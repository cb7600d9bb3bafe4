"""What a pane's agent is doing, and how one that has gone ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fleetward_core.vocabulary import MID_TURN, Activity
from fleetward_terminal.processes import unreaped_status
from fleetward_terminal.profile import Profile
from fleetward_terminal.tmux import Pane

_CTRL_C_STATUS = 130
_FAREWELL_LINES = 8


@dataclass(frozen=True)
class PaneCondition:
    """What a pane's agent is doing at one moment."""

    activity: Activity
    detail: str | None = None
    provider_status: int | None = None
    tool_running: bool = False
    tool_waiting: bool = False
    clean_exit: bool | None = None  # None for an exit whose cause we could not see


DISMISSED = PaneCondition(Activity.EXITED, "fleetward stopped it", clean_exit=True)
NEVER_RAN = PaneCondition(Activity.EXITED, "its CLI exited at launch", clean_exit=False)
_CLOSED_BY_OWNER = PaneCondition(Activity.EXITED, "its orchestrator closed it", clean_exit=True)
_CLEAN_EXIT = PaneCondition(Activity.EXITED, clean_exit=True)
_CUT_SHORT = PaneCondition(Activity.EXITED, "it was in the middle of a turn", clean_exit=False)


def exit_by_status(pane: Pane, left_turn_open: bool) -> PaneCondition:
    """A headless client exits with 0 when it is told to end, with its turn still open."""
    status = unreaped_status(pane.pid) if pane.exit_status is None else pane.exit_status
    if status == 0 and left_turn_open:
        return _CUT_SHORT
    how = "a signal ended it" if status is None else f"status {status}"
    return PaneCondition(Activity.EXITED, how, clean_exit=status in (0, _CTRL_C_STATUS))


def exit_by_screen(
    lines: Sequence[str], profile: Profile, was_in_turn: bool, is_headless: bool
) -> PaneCondition:
    """Infers how an agent ended from its screen, when only its shell saw the exit status."""
    last_lines = [line for line in lines if line][-_FAREWELL_LINES:]
    was_quit = any(map(profile.farewell.search, last_lines))
    if is_headless:  # the terminal echoes a person's Ctrl-C
        was_quit = any("^C" in line for line in last_lines)
    return _CUT_SHORT if was_in_turn and not was_quit else _CLEAN_EXIT


def exit_by_closing(last: PaneCondition, was_in_turn: bool, is_managed: bool) -> PaneCondition:
    """Closing a pane in mid-turn counts as a crash, unless the pane is an orchestrator's."""
    if is_managed and last.clean_exit is not False:
        return _CLOSED_BY_OWNER  # a crash would have left the pane's shell
    closed = PaneCondition(Activity.EXITED, "its pane was closed")
    if was_in_turn and last.activity in MID_TURN:
        return replace(closed, clean_exit=False)
    return closed if last.activity == Activity.DIALOG or last.clean_exit is False else _CLEAN_EXIT

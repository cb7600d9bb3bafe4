"""Each kind of incident's ladder of remedies, and how long to wait between its steps."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fleetward_core.incidents import Incident
from fleetward_core.settings import Act
from fleetward_core.vocabulary import LOST_TURN, TASK_KINDS, Action, IncidentKind
from fleetward_supervisor.actuators.base import Capabilities

CONSULT = "consult"  # follows any ladder, if there is a supervisor agent


@dataclass(frozen=True)
class Pacing:
    priority: int  # 1 is the most urgent
    first_after_s: float = 0
    then_after_s: float | None = None  # None is the cool-down
    longest_s: float = 0  # up to this, each wait is twice the one before
    spends_budget: bool = True  # those that do not are bounded by their back-off


PACINGS: dict[str, Pacing] = {
    **{kind: Pacing(3, spends_budget=False) for kind in TASK_KINDS},  # rounds bound these
    IncidentKind.NEEDS_INPUT: Pacing(1),
    IncidentKind.OVERSPEND: Pacing(1),
    IncidentKind.SILENT_HOST: Pacing(1),
    IncidentKind.CRASHED: Pacing(1, then_after_s=30, longest_s=600, spends_budget=False),
    IncidentKind.STUCK: Pacing(2),
    IncidentKind.LOOP: Pacing(2),
    IncidentKind.ERROR_LOOP: Pacing(2),
    IncidentKind.DEADLOCK: Pacing(2, then_after_s=120),
    IncidentKind.OUTAGE: Pacing(2, first_after_s=600),
    LOST_TURN: Pacing(3, first_after_s=30, then_after_s=60, longest_s=600),
    IncidentKind.RATE_LIMITED: Pacing(3, 60, 120, longest_s=1800, spends_budget=False),
    IncidentKind.DEGRADED: Pacing(4, then_after_s=600),
    IncidentKind.WAITING: Pacing(4, spends_budget=False),
    IncidentKind.IMBALANCE: Pacing(5, then_after_s=300),
    IncidentKind.REQUEST: Pacing(3),
    CONSULT: Pacing(2, spends_budget=False),
    IncidentKind.TASK_STALLED: Pacing(3, then_after_s=120),
    IncidentKind.TASK_IDLE_AGENT: Pacing(4, then_after_s=120),
    IncidentKind.TASK_DISAGREEMENT: Pacing(4),
    IncidentKind.TASK_TWO_TEAMS: Pacing(1),
    IncidentKind.TASK_RUNNER_GONE: Pacing(1, then_after_s=30, longest_s=600),
}
# The ordinary flow of work, which must not use up the hour's remedies.
ROUTINE = (
    (IncidentKind.TASK_UNBLOCKED, Action.COORDINATE),
    (IncidentKind.TASK_UNASSIGNED, Action.REASSIGN),
)

_IN = re.compile(r"(?i)\b(?:resets?|try again) in ((?:\d+ ?[dhms][a-z]*[ ,]*(?:and )?)+)")
_AT = re.compile(r"(?i)\b(?:resets?|try again)(?: at)? (\d\d?)(?::([0-5]\d))? ?(am|pm)?(?![\w:])")
_UNIT_S = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_LONGEST_PARKING_S = 86_400


def ladder_of(incident: Incident) -> str:
    return LOST_TURN if incident.detectors[0] == LOST_TURN else incident.kind


def step(ladder: str, taken: int, limits: Act, capabilities: Capabilities) -> Action:
    steps = getattr(limits.ladders, ladder, ())
    if ladder == IncidentKind.OVERSPEND and capabilities.command_for(
        Action.PAUSE
    ):  # it loses no work
        steps = [Action.PAUSE if each == Action.INTERRUPT else each for each in steps]
    if (
        not capabilities.has_pane
    ):  # a step that it has no handler for is passed over, if another is left
        steps = [each for each in steps if capabilities.command_for(each, can_move=True)] or steps
    return Action(steps[taken]) if taken < len(steps) else Action.ESCALATE


def wait_after_s(ladder: str, taken: int, limits: Act) -> float:
    """How long the last of `taken` steps is given to work."""
    pacing = PACINGS[ladder]
    wait_s = pacing.then_after_s or limits.cool_down_s
    return max(wait_s, min(wait_s * 2.0 ** (taken - 1), pacing.longest_s))


def reset_time(notice: str, shown_at: float) -> float | None:
    """When a client's notice says that a usage limit ends. It gives this machine's local time."""
    if lasting := _IN.search(notice):
        amounts = re.findall(r"(\d+) ?([dhms])", lasting[1].lower())
        wait_s = sum(int(amount) * _UNIT_S[unit] for amount, unit in amounts)
        return shown_at + min(wait_s, _LONGEST_PARKING_S)
    time = _AT.search(notice)
    if time is None or not (time[2] or time[3]) or int(time[1]) > 23:
        return None
    hour = int(time[1]) % 12 + 12 * (time[3].lower() == "pm") if time[3] else int(time[1])
    shown = datetime.fromtimestamp(shown_at, UTC).astimezone()
    reset = shown.replace(hour=hour, minute=int(time[2] or 0), second=0, microsecond=0)
    # A time that has only just passed is over, not tomorrow's.
    return (reset + timedelta(days=reset < shown - timedelta(hours=1))).timestamp()

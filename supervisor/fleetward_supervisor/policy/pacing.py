"""How far an incident is up its ladder, and when its next step is due."""

import re
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from fleetward_core.incident_kinds import DETECTOR_LADDERS, LADDERS
from fleetward_core.incidents import Decision, Incident
from fleetward_core.settings import ActSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_supervisor.ledger import Ledger

_RELAPSE_S = 120  # a fault that is back this soon continues up its ladder
_IN = re.compile(r"(?i)\b(?:resets?|try again) in ((?:\d+ ?[dhms][a-z]*[ ,]*(?:and )?)+)")
_AT = re.compile(r"(?i)\b(?:resets?|try again)(?: at)? (\d\d?)(?::([0-5]\d))? ?(am|pm)?(?![\w:])")
_UNIT_S = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_LONGEST_PARKING_S = 86_400


def ladder_of(incident: Incident) -> str:
    return incident.detectors[0] if incident.detectors[0] in DETECTOR_LADDERS else incident.kind


class Pacing:
    """Counts steps from the ledger, so that a restart of the daemon repeats none."""

    def __init__(self, ledger: Ledger, limits: ActSettings) -> None:
        self._ledger = ledger
        self._limits = limits

    def steps_taken(self, incident: Incident, ladder: str) -> list[Decision]:
        """Returns the ladder's steps that were sent, also for earlier incidents if it relapsed."""
        spec = LADDERS[ladder]
        # A little work between two crashes is no recovery, so a ladder that backs off looks
        # further back.
        gap_s = _RELAPSE_S if spec.spends_budget and not spec.longest_s else self._limits.refill_s
        steps = [
            step
            for step in self._ledger.acts_since_healthy(incident, gap_s)
            if step.ladder == ladder
            and (spec.continues_on_relapse or step.incident_id == incident.id)
        ]
        if ladder == IncidentKind.WAITING:  # taking one queued item is a recovery
            return list(takewhile(lambda step: not step.worked, reversed(steps)))[::-1]
        return steps

    def is_budget_spent(self, incident: Incident) -> bool:
        acts = self._ledger.acts_since_healthy(incident, self._limits.refill_s)
        return sum(LADDERS[act.ladder].spends_budget for act in acts) >= self._limits.budget

    def due_at(self, incident: Incident, ladder: str) -> float:
        """Returns when the last step has had its time to work."""
        spec, taken = LADDERS[ladder], self.steps_taken(incident, ladder)
        if not taken:
            return incident.detected_at + spec.first_after_s
        wait_s = spec.then_after_s or self._limits.cool_down_s
        backed_off_s = min(wait_s * 2.0 ** (len(taken) - 1), spec.longest_s)
        return (taken[-1].acted_at or 0) + max(wait_s, backed_off_s)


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

"""Records each instance's state as intervals of observed time, from which the KPIs are made."""

from fleetward_core.incident_kinds import STATE_OF_KIND
from fleetward_core.incidents import Assessment, Incident, StateInterval
from fleetward_core.vocabulary import Activity, State


class StateLog:
    """Extends each instance's current interval, or starts a new one when its condition changes."""

    def __init__(self) -> None:
        self._current: dict[str, StateInterval] = {}

    def observe(self, assessment: Assessment, incidents: list[Incident]) -> StateInterval:
        """The time since the last tick counts towards the condition found at this one."""
        return self._extend(
            StateInterval(
                instance=assessment.instance,
                state=_state_of(incidents) or assessment.state,
                activity=assessment.activity,
                progressing=assessment.progressing and not incidents,
                started_at=assessment.at,
                ended_at=assessment.at,
                score=assessment.score,
                busy_ratio=assessment.busy_ratio,
                drivers=assessment.drivers,
            )
        )

    def observe_unknown(self, instance: str, at: float, incidents: list[Incident]) -> StateInterval:
        """For an instance that could not be supervised at this tick."""
        return self._extend(
            StateInterval(
                instance=instance,
                state=_state_of(incidents) or State.UNKNOWN,
                activity=Activity.UNKNOWN,
                progressing=False,
                started_at=at,
                ended_at=at,
                score=0,
                busy_ratio=None,
            )
        )

    def keep(self, instances: set[str]) -> None:
        """Forgets the other instances, whose time until they are next observed is not counted."""
        self._current = {name: kept for name, kept in self._current.items() if name in instances}

    def _extend(self, interval: StateInterval) -> StateInterval:
        before = self._current.get(interval.instance)
        if before is None:
            interval.started_at -= 0.001  # the start is a key, so no interval may be empty
        elif _condition(interval) == _condition(before):
            interval.started_at = before.started_at
        else:
            interval.started_at = before.ended_at
        self._current[interval.instance] = interval
        return interval


def _state_of(incidents: list[Incident]) -> State | None:
    kinds = {incident.kind for incident in incidents}
    return next((state for kind, state in STATE_OF_KIND.items() if kind in kinds), None)


def _condition(interval: StateInterval) -> tuple[State, Activity, bool]:
    return interval.state, interval.activity, interval.progressing

"""Keeps each instance's condition as intervals of observed time, which the KPIs are made of."""

from fleetward_core.incidents import Assessment, Incident, StateInterval
from fleetward_core.vocabulary import Activity, IncidentKind, State

# The most pressing first.
STATE_OF_KIND = {
    IncidentKind.CRASHED: State.DEAD,
    IncidentKind.NEEDS_INPUT: State.BLOCKED,
    IncidentKind.RATE_LIMITED: State.RATE_LIMITED,
    IncidentKind.DEADLOCK: State.DEADLOCKED,
    IncidentKind.ERROR_LOOP: State.ERROR_LOOP,
    IncidentKind.LOOP: State.LOOPING,
    IncidentKind.STUCK: State.STUCK,
    IncidentKind.DEGRADED: State.DEGRADED,
}


class StateLog:
    def __init__(self) -> None:
        self._current: dict[str, StateInterval] = {}

    def observe(self, seen: Assessment, troubles: list[Incident]) -> StateInterval:
        """The time since the last tick is put down to the condition found at this one."""
        kinds = {incident.kind for incident in troubles}
        state = next((state for kind, state in STATE_OF_KIND.items() if kind in kinds), seen.state)
        condition = (state, seen.activity, seen.progressing and not troubles)
        before = self._current.get(seen.instance)
        if before is None:
            started_at = seen.at - 0.001  # the start is a key, so no interval may be empty
        elif condition == (before.state, before.activity, before.progressing):
            started_at = before.started_at
        else:
            started_at = before.ended_at
        self._current[seen.instance] = StateInterval(
            instance=seen.instance,
            state=state,
            activity=seen.activity,
            progressing=condition[2],
            started_at=started_at,
            ended_at=seen.at,
            score=seen.score,
            busy_ratio=seen.busy_ratio,
            drivers=seen.drivers,
        )
        return self._current[seen.instance]

    def observe_unknown(self, instance: str, at: float, troubles: list[Incident]) -> StateInterval:
        """For an instance that could not be supervised at this tick."""
        return self.observe(
            Assessment(instance, at, Activity.UNKNOWN, at, State.UNKNOWN, None, None, ()), troubles
        )

    def keep(self, instances: set[str]) -> None:
        """For the others, the time until they are next observed belongs to no interval."""
        self._current = {name: kept for name, kept in self._current.items() if name in instances}

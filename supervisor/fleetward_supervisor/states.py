"""Records each instance's state as intervals of observed time, from which the KPIs are made."""

from collections.abc import Sequence
from operator import attrgetter

from fleetward_core.incident_kinds import STATE_OF_KIND
from fleetward_core.incidents import Assessment, Incident, StateInterval
from fleetward_core.vocabulary import Activity, State

# A server's main run changes with every request, which must not begin an interval each time.
_LASTING_RUN_S = 60
_condition = attrgetter("state", "activity", "progressing")


class StateLog:
    """Extends each instance's current interval, or starts a new one when its condition changes."""

    def __init__(self) -> None:
        self._current: dict[str, StateInterval] = {}
        self._run_since: dict[str, float] = {}

    def observe(self, assessment: Assessment, incidents: list[Incident]) -> StateInterval:
        """The time since the last tick counts towards the condition found at this one."""
        return self._extend(
            StateInterval(
                instance=assessment.instance,
                state=(incidents and _state_of(incidents)) or assessment.state,
                activity=assessment.activity,
                progressing=assessment.progressing and not incidents,
                started_at=assessment.at,
                ended_at=assessment.at,
                score=assessment.score,
                busy_ratio=assessment.busy_ratio,
                drivers=assessment.drivers,
                run=assessment.run,
                waiting_for=_shown_run(assessment, incidents).waiting_for,
                context_tokens=assessment.context_tokens,
                context_share=assessment.context_share,
                cost_per_hour=assessment.cost_per_hour,
            )
        )

    def observe_unknown(self, instance: str, at: float, incidents: list[Incident]) -> StateInterval:
        """For an instance that could not be supervised at this tick."""
        before = self._current.get(instance)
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
                run=before.run if before else None,
            )
        )

    def keep(self, instances: set[str]) -> None:
        """Forgets the other instances, whose time until they are next observed is not counted."""
        for name in self._current.keys() - instances:
            del self._current[name], self._run_since[name]

    def _extend(self, interval: StateInterval) -> StateInterval:
        before = self._current.get(interval.instance)
        has_left_run = False
        if before is None or before.run != interval.run:
            run_s = interval.ended_at - self._run_since.get(interval.instance, interval.ended_at)
            has_left_run = bool(before and before.run) and run_s >= _LASTING_RUN_S
            self._run_since[interval.instance] = interval.ended_at
        if before is None:
            interval.started_at -= 0.001  # the start is a key, so no interval may be empty
        elif _condition(interval) == _condition(before) and not has_left_run:
            interval.started_at = before.started_at
        else:
            interval.started_at = before.ended_at
        self._current[interval.instance] = interval
        return interval


class StateBuffer:
    """Holds intervals until they are saved, and knows whose state has changed."""

    def __init__(self, now: float) -> None:
        self._unsaved: dict[str, dict[float, StateInterval]] = {}  # by instance and start
        self._states: dict[str, State] = {}  # at the last tick
        self._changed: set[str] = set()
        self.observed_at = now

    def add(self, intervals: Sequence[StateInterval]) -> None:
        """Takes one tick's intervals."""
        if not intervals:
            return
        for interval in intervals:
            self._unsaved.setdefault(interval.instance, {})[interval.started_at] = interval
            if self._states.get(interval.instance) != interval.state:
                self._changed.add(interval.instance)
        self._states = {interval.instance: interval.state for interval in intervals}
        self.observed_at = max(interval.ended_at for interval in intervals)

    def unsaved(self) -> list[StateInterval]:
        return [interval for own in self._unsaved.values() for interval in own.values()]

    def of_changed(self) -> list[StateInterval]:
        """The intervals of the instances whose new state is not saved yet."""
        return [each for name in sorted(self._changed) for each in self._unsaved[name].values()]

    def drop(self, saved: Sequence[StateInterval]) -> None:
        for name in {interval.instance for interval in saved}:
            del self._unsaved[name]
            self._changed.discard(name)


def _shown_run(main: Assessment, incidents: list[Incident]) -> Assessment:
    """The request whose trouble the state shows. For a sub-agent's, its parent's wait is shown."""
    if not (incidents and main.others and (state := _state_of(incidents))):
        return main
    worst = next(each for each in incidents if STATE_OF_KIND.get(each.kind) == state)
    return main if worst.parent_run else main.of_run(worst.run)


def _state_of(incidents: list[Incident]) -> State | None:
    kinds = {incident.kind for incident in incidents}
    return next((state for kind, state in STATE_OF_KIND.items() if kind in kinds), None)

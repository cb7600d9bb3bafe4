"""Checks the task board at each tick, times its conditions, and reports due ones as findings."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fleetward_core.client import Row
from fleetward_core.incidents import Assessment, Finding, Incident, SubjectAssessment
from fleetward_core.problems import FailureLog, describe_bug
from fleetward_core.settings import Settings
from fleetward_core.text import iso_time
from fleetward_core.vocabulary import BOARD, Activity, IncidentKind, Mode, Verdict
from fleetward_store.failures import is_transient
from fleetward_supervisor.actuators.base import InstanceActuator
from fleetward_supervisor.overrides import Overrides
from fleetward_supervisor.plugins import SourceFindings
from fleetward_taskboard import teams
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.faults import Fault
from fleetward_taskboard.live.assignee_checks import assignee_conditions, idle_conditions
from fleetward_taskboard.live.conditions import BoardCondition
from fleetward_taskboard.live.progress_checks import (
    ProgressChecks,
    file_conditions,
    task_conditions,
)
from fleetward_taskboard.live.scaling import Scaler
from fleetward_taskboard.live.scheduler import BoardSnapshot, TaskScheduler, is_flapping
from fleetward_taskboard.live.spawning import Spawner
from fleetward_taskboard.live.task_store import CUT_SHORT_S, TaskStore, subject_of
from fleetward_taskboard.live.workers import Worker, Workers, is_member, role_of
from fleetward_taskboard.offline_check import board_row

_Key = tuple[str, IncidentKind]
Features = Mapping[str, Mapping[str, Any]]  # by instance

_UNSUPERVISED = "tasks are not being supervised"

log = logging.getLogger(__name__)


class LiveBoard:
    """The running daemon's view of a project: its agents, and the conditions that are due."""

    def __init__(
        self,
        task_store: TaskStore,
        settings: Settings,
        actuator: InstanceActuator,
        spawner: Spawner | None,
    ) -> None:
        self.task_store = task_store
        self.limits = settings.board
        self.scaler = Scaler(task_store, settings, spawner)
        self.instance_actuator = actuator
        self.workers: Workers = {}
        self.due: dict[_Key, BoardCondition] = {}
        self._settings = settings
        self._spawner = spawner
        self._progress_checks = ProgressChecks()
        self._first_seen_at: dict[_Key, float] = {}
        self._excused_at: dict[_Key, float] = {}
        self._promised: dict[str, str] = {}
        self._sidelined: Collection[str] = ()
        self._failure_log = FailureLog(log)
        self._failure: str | None = None

    def problems(self) -> list[str]:
        """Why the last tick could not supervise the tasks. A fault in the file is an incident."""
        failure = self._failure
        return [failure] if failure and self.task_store.is_in_use else []

    def assess(
        self,
        assessments: Sequence[Assessment],
        features: Features,
        overrides: Overrides,
        incidents: Sequence[Incident],
        sidelined: Collection[str],
        was_blind: bool,
    ) -> SourceFindings:
        """Reads the file, and returns the findings about agents, tasks and the board itself."""
        with self.task_store.lock:
            self._sidelined = sidelined
            if was_blind:
                self._first_seen_at.clear()
            try:
                self._update_workers(assessments, features, overrides)
                self.task_store.refresh()
                self._accept_vouched(incidents)
                conditions, findings = self._check()
                self.task_store.save()
                self._failure = None
            except Exception as error:  # the agents must stay supervised
                self._fail(error)
                conditions, findings = {}, {}
            is_unknown = bool(self._failure or self.task_store.error_message)
            subjects = {BOARD, *map(subject_of, self.task_store.document.tasks)}
            at = self.task_store.clock()

        if is_unknown:  # no task is known to be gone, or mended
            subjects |= {i.instance for i in incidents if i.kind != IncidentKind.TASK_IDLE_AGENT}
        assessed = []
        for subject in sorted(subjects & {*(i.instance for i in incidents), *findings}):
            own = [incident for incident in incidents if incident.instance == subject]
            found = tuple(findings.get(subject, ()))
            is_mended = not (is_unknown or found) and all(
                self._is_mended(i, conditions) for i in own
            )
            assessed.append(SubjectAssessment(subject, at, found, is_mended))
        of_agents = {name: found for name, found in findings.items() if name in self.workers}
        return SourceFindings(of_agents, assessed)

    def condition_of(self, incident: Incident) -> BoardCondition | None:
        return self.due.get((incident.instance, incident.kind))

    def report(self) -> Row:
        """Returns what `tasks check` prints, including what only the daemon knows."""
        task_store = self.task_store
        with task_store.lock:
            snapshot = self._snapshot()
            scheduler = TaskScheduler(snapshot, self._promised, self._sidelined)
            row = board_row(task_store.file.path, snapshot.plan, map(_fault, self.due.values()))
            for shown, task in zip(row["tasks"], snapshot.plan.document.tasks, strict=True):
                if shown["assignable"] and not is_flapping(task, task_store, self.limits):
                    shown["reason"] += f"; {scheduler.explain_task(task)}"
                elif shown["assignable"]:
                    shown |= {"assignable": False, "reason": "it flaps"}
            row["agents"] = [
                {
                    "instance": name,
                    "role": worker.role,
                    "tasks": (held := [task.id for task in snapshot.held_by(name)]),
                    "reason": None if held else scheduler.why_no_work(worker),
                }
                for name, worker in sorted(self.workers.items())
                if (worker.is_member or worker.is_waiting) and not worker.has_stopped
            ]
            row["error"] = task_store.error_message or self._failure
            times = {
                "updated_at": task_store.updated_at,
                "progressed_at": task_store.state.progressed_at,
            }
            return row | {name: iso_time(at) for name, at in times.items()}

    def _update_workers(
        self, assessments: Sequence[Assessment], features: Features, overrides: Overrides
    ) -> None:
        self.workers = {
            each.instance: self._worker(each, features.get(each.instance, {}), overrides)
            for each in assessments
            if not each.is_group
        }
        for name in self.task_store.state.hired.keys() & self.workers.keys():
            self.task_store.state.hired[name].at = 0  # it has finished starting

    def _fail(self, error: Exception) -> None:
        reason = str(error).partition("\n")[0] if is_transient(error) else describe_bug(error)
        failure = f"{_UNSUPERVISED}: {reason}"
        if not is_transient(error):
            self._failure_log.record_bug(_UNSUPERVISED, error)
        elif failure != self._failure:
            log.warning("%s", failure)
        self._failure, self.due = failure, {}

    def _snapshot(self) -> BoardSnapshot:
        return BoardSnapshot(
            self.task_store, self.scaler, self.limits, self.task_store.plan(), self.workers
        )

    def _check(self) -> tuple[dict[_Key, BoardCondition], dict[str, list[Finding]]]:
        conditions: dict[_Key, BoardCondition] = {}
        findings: dict[str, list[Finding]] = {}
        due: dict[_Key, BoardCondition] = {}

        def add(found: Sequence[BoardCondition]) -> None:
            for condition in found:
                conditions[condition.key] = condition
                if finding := self._finding(condition):
                    due[condition.key] = condition
                    findings.setdefault(condition.key[0], []).append(finding)

        if error_message := self.task_store.error_message:
            # Other conditions keep their timers, or frequent writes would keep resetting them.
            add(
                [
                    BoardCondition(
                        IncidentKind.TASK_UNREADABLE, None, error_message, limit_s=CUT_SHORT_S
                    )
                ]
            )
        else:
            snapshot, project = self._snapshot(), self.task_store.project
            runners = teams.runners(project, self.limits.runner) if project else []
            scheduler = TaskScheduler(snapshot, self._promised, self._sidelined)
            add([*file_conditions(snapshot), *task_conditions(snapshot), *scheduler.conditions()])
            add(
                [
                    *assignee_conditions(snapshot, self._settings, bool(runners)),
                    *idle_conditions(snapshot, scheduler),
                ]
            )
            add([*self._progress_checks.team_conditions(snapshot, runners)])
            ceiling_s = self._settings.detect.ceiling_s
            add(
                [
                    *self._progress_checks.progress_conditions(
                        snapshot, list(due.values()), ceiling_s
                    )
                ]
            )
            for timers in (self._first_seen_at, self._excused_at):
                for key in timers.keys() - conditions.keys():
                    del timers[key]
            self._promised = {
                subject: condition.steps[0].agent or ""
                for (subject, kind), condition in due.items()
                if kind == IncidentKind.TASK_UNASSIGNED and condition.steps
            }
        self.due = due
        return conditions, findings

    def _finding(self, condition: BoardCondition) -> Finding | None:
        at = self.task_store.clock()
        onset_at = max(self._first_seen_at.setdefault(condition.key, at), condition.worked_at)
        if condition.is_excused:
            self._excused_at[condition.key] = at
        if condition.is_excused or at - max(onset_at, condition.since) < condition.limit_s:
            return None
        if condition.kind == IncidentKind.TASK_UNASSIGNED:  # queueing is no delay in detection
            onset_at = max(onset_at, self._excused_at.get(condition.key, 0) - condition.limit_s)
        return Finding(condition.kind, condition.kind, 0.9, condition.message, onset_at, hold_s=0)

    def _is_mended(self, incident: Incident, conditions: Mapping[_Key, BoardCondition]) -> bool:
        """A condition that is only excused, or whose timer has restarted, is not mended."""
        key = (incident.instance, incident.kind)
        return key not in conditions or conditions[key].worked_at > incident.held_at

    def _accept_vouched(self, incidents: Sequence[Incident]) -> None:
        """A person who marks the incident wrong has vouched for the completion."""
        kinds = (IncidentKind.TASK_FALSE_COMPLETION, IncidentKind.TASK_OUTSIDE_ARTIFACT)
        vouched = {i.instance for i in incidents if i.kind in kinds and i.verdict == Verdict.WRONG}
        for task in self.task_store.document.tasks:
            if task.id in self.task_store.flaws and subject_of(task) in vouched:
                self.task_store.state.traces[task.id].verified = True

    def _worker(
        self, assessment: Assessment, features: Mapping[str, Any], overrides: Overrides
    ) -> Worker:
        name, state = assessment.instance, self.task_store.state
        capabilities = self.instance_actuator.capabilities(name)
        folder = self._spawner.folder_of(name) if self._spawner else None
        mode = overrides.mode(name, IncidentKind.TASK_UNASSIGNED, capabilities.mode)
        usual = overrides.mode(BOARD, IncidentKind.TASK_UNASSIGNED, None)
        beat_at, beat_s = features.get("beat_awaited_since"), features.get("beat_s")
        is_stale = (
            beat_s and beat_at and assessment.at - beat_at > max(self.limits.stopped_s, 2 * beat_s)
        )
        return Worker(
            name=name,
            assessment=assessment,
            capabilities=capabilities,
            role=role_of(name, features.get("role"), self.limits, state),
            is_member=is_member(name, folder, self.task_store.project, self.limits, state),
            is_starting=name in self.scaler.starting,
            is_paused=name in overrides.paused(),
            is_only_observed=mode == Mode.OBSERVE and usual != Mode.OBSERVE,
            awaits_peer=features.get("waits_on") is not None,
            is_silent=bool(is_stale) and assessment.activity != Activity.EXITED,
        )


def _fault(condition: BoardCondition) -> Fault:
    return Fault(
        condition.kind,
        condition.task,
        condition.message,
        Edit(condition.steps[0].description) if condition.steps else None,
    )

"""The board's part of a tick: its faults become findings, like those of any detector."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fleetward_core.client import Row
from fleetward_core.incidents import Assessment, Finding, Incident
from fleetward_core.problems import FailureLog, describe_bug
from fleetward_core.settings import Settings
from fleetward_core.text import iso_time
from fleetward_core.vocabulary import BOARD, Activity, IncidentKind, Mode, State, Verdict
from fleetward_store.failures import is_transient
from fleetward_supervisor.actuators.base import Actuator
from fleetward_supervisor.overrides import Overrides
from fleetward_taskboard import teams
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.faults import Fault
from fleetward_taskboard.inspection import board_row
from fleetward_taskboard.live.actuator import BoardActuator
from fleetward_taskboard.live.assignee_checks import holder_cases, idle_cases
from fleetward_taskboard.live.conditions import BoardCondition
from fleetward_taskboard.live.progress_checks import ProgressChecks, file_cases, task_cases
from fleetward_taskboard.live.scaling import Scaler
from fleetward_taskboard.live.scheduler import BoardSnapshot, TaskScheduler, is_flapping
from fleetward_taskboard.live.spawning import Spawner
from fleetward_taskboard.live.task_store import CUT_SHORT_S, TaskStore, subject_of
from fleetward_taskboard.live.workers import Worker, Workers, is_member, role_of

_Key = tuple[str, IncidentKind]
Features = Mapping[str, Mapping[str, Any]]  # by instance

_UNSUPERVISED = "tasks are not being supervised"

log = logging.getLogger(__name__)


class LiveBoard:
    def __init__(
        self, task_store: TaskStore, settings: Settings, actuator: Actuator, spawner: Spawner | None
    ) -> None:
        self.task_store = task_store
        self.limits = settings.board
        self.scaler = Scaler(task_store, settings, spawner)
        self.remedies = BoardActuator(task_store, self.scaler, self.limits, actuator)
        self.workers: Workers = {}
        self.due: dict[_Key, BoardCondition] = {}
        self._settings = settings
        self._actuator = actuator
        self._spawner = spawner
        self._course = ProgressChecks()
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
    ) -> list[Assessment]:
        """The agents' assessments with the board's findings added, and one for each task."""
        with self.task_store.lock:
            self._sidelined = sidelined
            if was_blind:
                self._first_seen_at.clear()
            try:
                self._muster(assessments, features, overrides)
                self.task_store.refresh()
                self._trust(incidents)
                cases, findings = self._judge()
                self.task_store.save()
                self._failure = None
            except Exception as error:  # the agents must stay supervised
                self._fail(error)
                cases, findings = {}, {}
            is_unknown = bool(self._failure or self.task_store.trouble)
            subjects = {BOARD, *map(subject_of, self.task_store.document.tasks)}
            at = self.task_store.clock()

        troubled = {incident.instance for incident in incidents}
        if is_unknown:  # no task is known to be gone, or mended
            subjects |= {i.instance for i in incidents if i.kind != IncidentKind.TASK_IDLE_AGENT}
        result = [
            replace(seen, findings=(*seen.findings, *findings.get(seen.instance, ())))
            for seen in assessments
        ]
        for subject in sorted(subjects & {*troubled, *findings}):
            own = [incident for incident in incidents if incident.instance == subject]
            is_mended = not is_unknown and all(self._is_mended(i, cases) for i in own)
            result.append(
                Assessment(
                    instance=subject,
                    at=at,
                    activity=Activity.WORKING,
                    activity_since=at,
                    state=State.HEALTHY,
                    work_at=at if is_mended else None,
                    work_seen_at=at if is_mended and subject not in findings else None,
                    findings=tuple(findings.get(subject, ())),
                    unbound=False,
                    outage=any(seen.outage for seen in assessments),
                    is_group=True,
                )
            )
        return result

    def report(self) -> Row:
        """What `tasks check` prints, with what only the daemon knows."""
        task_store = self.task_store
        with task_store.lock:
            now = self._round()
            dispatch = TaskScheduler(now, self._promised, self._sidelined)
            row = board_row(task_store.file.path, now.plan, map(_fault, self.due.values()))
            for shown, task in zip(row["tasks"], now.plan.document.tasks, strict=True):
                if shown["assignable"] and not is_flapping(task, task_store, self.limits):
                    shown["reason"] += f"; {dispatch.prospect(task)}"
                elif shown["assignable"]:
                    shown |= {"assignable": False, "reason": "it flaps"}
            row["agents"] = [
                {
                    "instance": name,
                    "role": worker.role,
                    "tasks": (held := [task.id for task in now.held_by(name)]),
                    "reason": None if held else dispatch.why_no_work(worker),
                }
                for name, worker in sorted(self.workers.items())
                if (worker.is_member or worker.is_waiting) and not worker.has_stopped
            ]
            times = {
                "updated_at": task_store.updated_at,
                "progressed_at": task_store.memory.progressed_at,
            }
            return row | {name: iso_time(at) for name, at in times.items()}

    def _muster(self, seen: Sequence[Assessment], features: Features, overrides: Overrides) -> None:
        self.workers = {
            each.instance: self._worker(each, features.get(each.instance, {}), overrides)
            for each in seen
            if not each.is_group
        }
        for name in self.task_store.memory.hired.keys() & self.workers.keys():
            self.task_store.memory.hired[name].at = 0  # it is no longer on its way

    def _fail(self, error: Exception) -> None:
        reason = str(error).partition("\n")[0] if is_transient(error) else describe_bug(error)
        failure = f"{_UNSUPERVISED}: {reason}"
        if not is_transient(error):
            self._failure_log.record_bug(_UNSUPERVISED, error)
        elif failure != self._failure:
            log.warning("%s", failure)
        self._failure, self.due = failure, {}

    def _round(self) -> BoardSnapshot:
        return BoardSnapshot(
            self.task_store, self.scaler, self.limits, self.task_store.plan(), self.workers
        )

    def _judge(self) -> tuple[dict[_Key, BoardCondition], dict[str, list[Finding]]]:
        cases: dict[_Key, BoardCondition] = {}
        findings: dict[str, list[Finding]] = {}
        due: dict[_Key, BoardCondition] = {}

        def weigh(found: Sequence[BoardCondition]) -> None:
            for case in found:
                cases[case.key] = case
                if finding := self._finding(case):
                    due[case.key] = case
                    findings.setdefault(case.key[0], []).append(finding)

        if trouble := self.task_store.trouble:
            # The other clocks run on, or a file that is often being written would stop them all.
            weigh(
                [BoardCondition(IncidentKind.TASK_UNREADABLE, None, trouble, limit_s=CUT_SHORT_S)]
            )
        else:
            now, project = self._round(), self.task_store.project
            runners = teams.runners(project, self.limits.runner) if project else []
            dispatch = TaskScheduler(now, self._promised, self._sidelined)
            weigh([*file_cases(now), *task_cases(now), *dispatch.cases()])
            weigh([*holder_cases(now, self._settings, bool(runners)), *idle_cases(now, dispatch)])
            weigh([*self._course.team_cases(now, runners)])
            ceiling_s = self._settings.detect.ceiling_s
            weigh([*self._course.progress_cases(now, list(due.values()), ceiling_s)])
            for clocks in (self._first_seen_at, self._excused_at):
                for key in clocks.keys() - cases.keys():
                    del clocks[key]
            self._promised = {
                subject: case.steps[0].agent or ""
                for (subject, kind), case in due.items()
                if kind == IncidentKind.TASK_UNASSIGNED and case.steps
            }
        self.due = due
        return cases, findings

    def _finding(self, case: BoardCondition) -> Finding | None:
        at = self.task_store.clock()
        onset_at = max(self._first_seen_at.setdefault(case.key, at), case.worked_at)
        if case.is_excused:
            self._excused_at[case.key] = at
        if case.is_excused or at - max(onset_at, case.since) < case.limit_s:
            return None
        if case.kind == IncidentKind.TASK_UNASSIGNED:  # time in the queue is not time unnoticed
            onset_at = max(onset_at, self._excused_at.get(case.key, 0) - case.limit_s)
        return Finding(case.kind, case.kind, 0.9, case.message, onset_at, hold_s=0)

    def _is_mended(self, incident: Incident, cases: Mapping[_Key, BoardCondition]) -> bool:
        """An excuse, or a limit that is timed afresh, has mended nothing."""
        key = (incident.instance, incident.kind)
        return key in self.due or key not in cases or cases[key].worked_at > incident.held_at

    def _trust(self, incidents: Sequence[Incident]) -> None:
        """A person who marks the incident wrong has vouched for the completion."""
        kinds = (IncidentKind.TASK_FALSE_COMPLETION, IncidentKind.TASK_OUTSIDE_ARTIFACT)
        vouched = {i.instance for i in incidents if i.kind in kinds and i.verdict == Verdict.WRONG}
        for task in self.task_store.document.tasks:
            if task.id in self.task_store.flaws and subject_of(task) in vouched:
                self.task_store.memory.traces[task.id].verified = True

    def _worker(
        self, seen: Assessment, features: Mapping[str, Any], overrides: Overrides
    ) -> Worker:
        name, memory, capabilities = (
            seen.instance,
            self.task_store.memory,
            self._actuator.capabilities(seen.instance),
        )
        folder = self._spawner.folder_of(name) if self._spawner else None
        mode = overrides.mode(name, IncidentKind.TASK_UNASSIGNED, capabilities.mode)
        usual = overrides.mode(BOARD, IncidentKind.TASK_UNASSIGNED, None)
        beat_at, beat_s = features.get("beat_awaited_since"), features.get("beat_s")
        is_stale = beat_s and beat_at and seen.at - beat_at > max(self.limits.stopped_s, 2 * beat_s)
        return Worker(
            name=name,
            seen=seen,
            capabilities=capabilities,
            role=role_of(name, features.get("role"), self.limits, memory),
            is_member=is_member(name, folder, self.task_store.project, self.limits, memory),
            is_starting=name in self.scaler.starting,
            is_paused=name in overrides.paused(),
            is_only_observed=mode == Mode.OBSERVE != usual,
            awaits_peer=features.get("waits_on") is not None,
            is_silent=bool(is_stale) and seen.activity != Activity.EXITED,
        )


def _fault(case: BoardCondition) -> Fault:
    return Fault(
        case.kind, case.task, case.message, Edit(case.steps[0].words) if case.steps else None
    )

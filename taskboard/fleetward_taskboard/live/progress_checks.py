"""Detects flapping tasks, a project that makes no progress, and missing or duplicate runners."""

from collections.abc import Iterator, Sequence

import psutil

from fleetward_core.text import counted
from fleetward_core.vocabulary import MID_TURN, Action, IncidentKind
from fleetward_taskboard import edits, teams
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.faults import Fault, file_faults, plan_faults
from fleetward_taskboard.live.conditions import BoardCondition, BoardRemedy, editing
from fleetward_taskboard.live.scheduler import BoardSnapshot, is_flapping
from fleetward_taskboard.live.task_store import subject_of
from fleetward_taskboard.plan import lacking_tool, provision_id
from fleetward_taskboard.task import DONE, TaskStatus, key_of

_RUNNER_GONE_S = 10  # long enough for a runner to restart itself
_RUNNER_RESTARTS = 5
_TWO_RUNNERS_S = 5  # two runners overlap briefly during a handover


def file_cases(now: BoardSnapshot) -> Iterator[BoardCondition]:
    """Yields the faults that `tasks check` also finds, as one condition per task and kind."""
    task_store, ever = now.task_store, now.task_store.memory.ever
    grouped: dict[tuple[IncidentKind, str], list[Fault]] = {}
    for fault in (
        *file_faults(now.plan.document),
        *plan_faults(now.plan, task_store.project, task_store.flaws, ever),
    ):
        grouped.setdefault((fault.kind, subject_of(fault.task)), []).append(fault)
    for own in grouped.values():
        kind, task = own[0].kind, own[0].task
        is_unblocked = kind == IncidentKind.TASK_UNBLOCKED
        if not (is_unblocked and task and is_flapping(task, task_store, now.limits)):
            edit = edits.combined([fault.edit for fault in own if fault.edit])
            told = "; ".join(fault.message for fault in own)
            steps = (editing(_once(edit, ever)),) if edit else ()
            yield BoardCondition(
                kind, task, told, steps, now.limits.unblocked_s if is_unblocked else 0
            )


def task_cases(now: BoardSnapshot) -> Iterator[BoardCondition]:
    memory = now.task_store.memory
    for task in now.plan.tasks:
        trace = memory.traces[task.id]
        if task.status not in DONE and is_flapping(task, now.task_store, now.limits):
            why = f"it was taken up and fell back {counted(now.limits.flap_rounds, 'time')}"
            step = editing(_once(edits.quarantine(task, why), memory.ever))
            yield BoardCondition(
                IncidentKind.TASK_FLAPPING, task, f"{task.id} flaps: {why}", (step,)
            )
        tool = lacking_tool(task) if task.status == TaskStatus.BLOCKED else None
        if tool and key_of(provision_id(tool)) not in memory.ever and task.added_by != edits.US:
            step = editing(edits.add_provision(tool, task))
            yield BoardCondition(
                IncidentKind.TASK_MISSING_TOOL, task, f"{task.id} lacks {tool}", (step,)
            )
        if report := memory.reports.get(task.id):
            if report.at >= trace.changed_at and not task.is_quarantined:
                moved = edits.move(task, report.status, report.agent)
                edit = Edit(f"the report wins, as it is newer: {moved.words}", moved.changes)
            else:
                why = "the task is quarantined" if task.is_quarantined else "it changed later"
                edit = Edit(f"the file wins, as {why}: {task.id} stays {task.status}")
            told = (
                f"the file has {task.id} as {_held(task.status, task.holder)}, "
                f"but it was reported as {_held(report.status, report.agent)}"
            )
            steps, limit_s = (editing(edit),), now.limits.disagree_s
            yield BoardCondition(
                IncidentKind.TASK_DISAGREEMENT, task, told, steps, limit_s, report.at
            )


class ProgressChecks:
    """The project-wide checks that need to remember earlier ticks."""

    def __init__(self) -> None:
        self._first_look_at: float | None = None
        self._team_ids: list[str] = []  # in order of appearance
        self._contested_at: float | None = None

    def progress_cases(
        self, now: BoardSnapshot, others: Sequence[BoardCondition], ceiling_s: float
    ) -> Iterator[BoardCondition]:
        task_store, at = now.task_store, now.task_store.clock()
        self._first_look_at = self._first_look_at or at
        if lost := task_store.memory.lost:
            told = f"the completed count fell: {', '.join(lost[:10])} used to be completed"
            yield BoardCondition(IncidentKind.TASK_REGRESSED, None, told)

        progressed_at, limit_s = task_store.memory.progressed_at or 0, now.limits.no_progress_s
        touched_at = task_store.updated_at or 0
        is_touched = touched_at > max(progressed_at, self._first_look_at, at - limit_s)
        if is_touched and _is_unfinished(now):
            holders = map(now.holder_of, now.plan.held)
            is_busy = any(w and w.seen and w.seen.activity in MID_TURN for w in holders)
            causes = (
                IncidentKind.TASK_FLAPPING,
                IncidentKind.TASK_STALLED,
                IncidentKind.TASK_ORPHANED,
            )
            yield BoardCondition(
                IncidentKind.TASK_NO_PROGRESS,
                None,
                "the file keeps changing, but overall progress does not, "
                "and no flapping task or silent agent explains it",
                limit_s=max(limit_s, ceiling_s) if is_busy else limit_s,
                worked_at=progressed_at,
                is_excused=any(case.kind in causes for case in others),
            )

    def team_cases(
        self, now: BoardSnapshot, runners: list[psutil.Process]
    ) -> Iterator[BoardCondition]:
        if now.task_store.project is None:
            return
        if told := teams.two_teams(self._teams(now), runners):
            steps = tuple(
                BoardRemedy(
                    Action.TERMINATE, f"stop the newer runner, process {newer.pid}", process=newer
                )
                for newer in runners[-1:] * (len(runners) - 1)
            )
            yield BoardCondition(IncidentKind.TASK_TWO_TEAMS, None, told, steps, _TWO_RUNNERS_S)
        if now.limits.runner and not runners and _is_unfinished(now):
            steps = _RUNNER_RESTARTS * (BoardRemedy(Action.RESTART, "start the runner"),)
            told = "the runner is not running, and there is work left"
            yield BoardCondition(IncidentKind.TASK_RUNNER_GONE, None, told, steps, _RUNNER_GONE_S)

    def _teams(self, now: BoardSnapshot) -> list[str]:
        """Returns the active team ids. A new id is a takeover; a returning id means two teams."""
        assert now.task_store.project is not None
        ids, at = teams.team_ids(now.task_store.project), now.task_store.clock()
        if len(ids) == 1 and ids != self._team_ids[-1:]:
            self._contested_at = at if ids[0] in self._team_ids else None
            self._team_ids = [*self._team_ids[-20:], *ids]
        if self._contested_at and at - self._contested_at < now.limits.no_progress_s:
            return sorted(self._team_ids[-2:], key=self._team_ids.index)
        return ids


def _is_unfinished(now: BoardSnapshot) -> bool:
    tasks = now.plan.tasks
    return any(t.status not in (*DONE, TaskStatus.FAILED) and not t.is_quarantined for t in tasks)


def _once(edit: Edit, ever: set[str]) -> Edit:
    """Drops the edit's additions if they were in the file before, since a person removed them."""
    if any(key_of(name) in ever for name in edit.additions):
        return Edit(edit.words.partition(" and add ")[0], edit.changes)
    return edit


def _held(status: TaskStatus | None, agent: str | None) -> str:
    return f"{status} with {agent}" if agent else f"{status}"

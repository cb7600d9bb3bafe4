"""Detects flapping tasks, a project that makes no progress, and missing or duplicate runners."""

from collections.abc import Iterator, Sequence

import psutil

from fleetward_core.text import counted
from fleetward_core.vocabulary import MID_TURN, Action, IncidentKind
from fleetward_taskboard import edits, teams
from fleetward_taskboard.edits import Edit
from fleetward_taskboard.faults import Fault, file_faults, plan_faults
from fleetward_taskboard.live.conditions import BoardCondition, BoardRemedy, edit_remedy
from fleetward_taskboard.live.scheduler import BoardSnapshot, is_flapping
from fleetward_taskboard.live.task_store import subject_of
from fleetward_taskboard.plan import lacking_tool, provision_id
from fleetward_taskboard.task import DONE, TaskStatus, normalised_name

_RUNNER_GONE_S = 10  # long enough for a runner to restart itself
_RUNNER_RESTARTS = 5
_TWO_RUNNERS_S = 5  # two runners overlap briefly during a handover


def file_conditions(snapshot: BoardSnapshot) -> Iterator[BoardCondition]:
    """Yields the faults that `tasks check` also finds, as one condition per task and kind."""
    task_store, ever = snapshot.task_store, snapshot.task_store.state.ever
    grouped: dict[tuple[IncidentKind, str], list[Fault]] = {}
    for fault in (
        *file_faults(snapshot.plan.document),
        *plan_faults(snapshot.plan, task_store.project, task_store.flaws, ever),
    ):
        grouped.setdefault((fault.kind, subject_of(fault.task)), []).append(fault)
    for own in grouped.values():
        kind, task = own[0].kind, own[0].task
        is_unblocked = kind == IncidentKind.TASK_UNBLOCKED
        if not (is_unblocked and task and is_flapping(task, task_store, snapshot.limits)):
            edit = edits.combined([fault.edit for fault in own if fault.edit])
            message = "; ".join(fault.message for fault in own)
            steps = (edit_remedy(_without_repeats(edit, ever)),) if edit else ()
            yield BoardCondition(
                kind, task, message, steps, snapshot.limits.unblocked_s if is_unblocked else 0
            )


def task_conditions(snapshot: BoardSnapshot) -> Iterator[BoardCondition]:
    """Yields conditions for tasks that flap, lack a tool, or disagree with a report."""
    state = snapshot.task_store.state
    for task in snapshot.plan.tasks:
        history = state.traces[task.id]
        if task.status not in DONE and is_flapping(task, snapshot.task_store, snapshot.limits):
            why = f"it was taken up and fell back {counted(snapshot.limits.flap_rounds, 'time')}"
            step = edit_remedy(_without_repeats(edits.quarantine(task, why), state.ever))
            yield BoardCondition(
                IncidentKind.TASK_FLAPPING, task, f"{task.id} flaps: {why}", (step,)
            )
        tool = lacking_tool(task) if task.status == TaskStatus.BLOCKED else None
        if (
            tool
            and normalised_name(provision_id(tool)) not in state.ever
            and task.added_by != edits.AUTHOR
        ):
            step = edit_remedy(edits.add_provision(tool, task))
            yield BoardCondition(
                IncidentKind.TASK_MISSING_TOOL, task, f"{task.id} lacks {tool}", (step,)
            )
        if report := state.reports.get(task.id):
            if report.at >= history.changed_at and not task.is_quarantined:
                moved = edits.move(task, report.status, report.agent)
                edit = Edit(f"the report wins, as it is newer: {moved.description}", moved.changes)
            else:
                why = "the task is quarantined" if task.is_quarantined else "it changed later"
                edit = Edit(f"the file wins, as {why}: {task.id} stays {task.status}")
            message = (
                f"the file has {task.id} as {_describe_status(task.status, task.holder)}, "
                f"but it was reported as {_describe_status(report.status, report.agent)}"
            )
            steps, limit_s = (edit_remedy(edit),), snapshot.limits.disagree_s
            yield BoardCondition(
                IncidentKind.TASK_DISAGREEMENT, task, message, steps, limit_s, report.at
            )


class ProgressChecks:
    """The project-wide checks that need to remember earlier ticks."""

    def __init__(self) -> None:
        self._first_check_at: float | None = None
        self._team_ids: list[str] = []  # in order of appearance
        self._contested_at: float | None = None

    def progress_conditions(
        self, snapshot: BoardSnapshot, others: Sequence[BoardCondition], ceiling_s: float
    ) -> Iterator[BoardCondition]:
        """Yields conditions if the completed count falls, or the file changes with no progress."""
        task_store, at = snapshot.task_store, snapshot.task_store.clock()
        self._first_check_at = self._first_check_at or at
        if lost := task_store.state.lost:
            message = f"the completed count fell: {', '.join(lost[:10])} used to be completed"
            yield BoardCondition(IncidentKind.TASK_REGRESSED, None, message)

        progressed_at, limit_s = task_store.state.progressed_at or 0, snapshot.limits.no_progress_s
        touched_at = task_store.updated_at or 0
        is_touched = touched_at > max(progressed_at, self._first_check_at, at - limit_s)
        if is_touched and _is_unfinished(snapshot):
            holders = map(snapshot.holder_of, snapshot.plan.held)
            is_busy = any(w and w.assessment and w.assessment.activity in MID_TURN for w in holders)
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
                is_excused=any(condition.kind in causes for condition in others),
            )

    def team_conditions(
        self, snapshot: BoardSnapshot, runners: list[psutil.Process]
    ) -> Iterator[BoardCondition]:
        """Yields conditions if two teams are on the project, or its runner has stopped."""
        if snapshot.task_store.project is None:
            return
        if message := teams.two_teams(self._teams(snapshot), runners):
            steps = tuple(
                BoardRemedy(
                    Action.TERMINATE, f"stop the newer runner, process {newer.pid}", process=newer
                )
                for newer in runners[-1:] * (len(runners) - 1)
            )
            yield BoardCondition(IncidentKind.TASK_TWO_TEAMS, None, message, steps, _TWO_RUNNERS_S)
        if snapshot.limits.runner and not runners and _is_unfinished(snapshot):
            steps = _RUNNER_RESTARTS * (BoardRemedy(Action.RESTART, "start the runner"),)
            message = "the runner is not running, and there is work left"
            yield BoardCondition(
                IncidentKind.TASK_RUNNER_GONE, None, message, steps, _RUNNER_GONE_S
            )

    def _teams(self, snapshot: BoardSnapshot) -> list[str]:
        """Returns the active team ids. A new id is a takeover; a returning id means two teams."""
        assert snapshot.task_store.project is not None
        ids, at = teams.team_ids(snapshot.task_store.project), snapshot.task_store.clock()
        if len(ids) == 1 and ids != self._team_ids[-1:]:
            self._contested_at = at if ids[0] in self._team_ids else None
            self._team_ids = [*self._team_ids[-20:], *ids]
        if self._contested_at and at - self._contested_at < snapshot.limits.no_progress_s:
            return sorted(self._team_ids[-2:], key=self._team_ids.index)
        return ids


def _is_unfinished(snapshot: BoardSnapshot) -> bool:
    tasks = snapshot.plan.tasks
    return any(t.status not in (*DONE, TaskStatus.FAILED) and not t.is_quarantined for t in tasks)


def _without_repeats(edit: Edit, ever: set[str]) -> Edit:
    """Drops the edit's additions if they were in the file before, since a person removed them."""
    if any(normalised_name(name) in ever for name in edit.additions):
        return Edit(edit.description.partition(" and add ")[0], edit.changes)
    return edit


def _describe_status(status: TaskStatus | None, agent: str | None) -> str:
    return f"{status} with {agent}" if agent else f"{status}"

"""Detects stalled tasks, tasks whose agent has stopped, and agents that never start a task."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

from fleetward_core.incident_kinds import NO_PROGRESS
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import MID_TURN, Action, Activity, IncidentKind
from fleetward_taskboard import edits
from fleetward_taskboard.live import messages
from fleetward_taskboard.live.conditions import BoardCondition, BoardRemedy, edit_remedy
from fleetward_taskboard.live.scheduler import BoardSnapshot, TaskScheduler
from fleetward_taskboard.live.workers import Worker
from fleetward_taskboard.task import BoardTask, TaskStatus, normalised_name
from fleetward_taskboard.verification import artifacts_touched_at


def assignee_conditions(
    snapshot: BoardSnapshot, settings: Settings, has_runner: bool
) -> Iterator[BoardCondition]:
    """Yields a stalled or orphaned condition for each task that an agent holds."""
    watched = snapshot.task_store.state.watched
    for task in snapshot.plan.held:
        name = task.holder or ""
        if any(task.is_held_by(each) or fnmatchcase(name, each) for each in settings.ignore):
            continue
        if worker := snapshot.holder_of(task):
            watched.add(name)
            condition = (
                _stalled(snapshot, task, worker)
                if worker.is_alive
                else _orphaned(snapshot, task, worker)
            )
            yield replace(condition, is_excused=True) if worker.is_paused else condition
        elif name in watched:
            yield _orphaned(snapshot, task, None)
        else:
            # We cannot see whether a runner's agent is in a long build, so allow time for one.
            yield _stalled_with_unknown_agent(
                snapshot, task, settings.detect.ceiling_s if has_runner else 0
            )


def idle_conditions(snapshot: BoardSnapshot, scheduler: TaskScheduler) -> Iterator[BoardCondition]:
    """Yields a condition for each free agent that has never started a task, though it could."""
    state, message = snapshot.task_store.state, messages.invitation(snapshot.task_store.file.path)
    takers = set(map(normalised_name, state.takers))
    for name, worker in snapshot.workers.items():
        if normalised_name(name) in takers or worker.why_unavailable() or worker.assessment is None:
            continue
        worked_at, held = worker.assessment.work_at or 0, snapshot.held_by(name)
        ignored = [task for task in held if worked_at < state.traces[task.id].changed_at]
        # An agent that is about to be assigned a task is not ignoring the queue.
        is_awaited = scheduler.offer_to(worker) is not None
        passed_over = [
            task
            for task in scheduler.queue
            if not held and task.status == TaskStatus.READY and worker.suits(task)
            if not is_awaited and scheduler.is_open(task)
        ]
        if work := ignored or passed_over:
            yield BoardCondition(
                IncidentKind.TASK_IDLE_AGENT,
                None,
                f"{name} has never started a task, though {work[0].id} is there for it",
                (
                    BoardRemedy(Action.INTERVENE, f"nudge {name}", name, message),
                    BoardRemedy(Action.RESTART, f"restart {name}", name, message),
                ),
                snapshot.limits.idle_s,
                worked_at=worked_at,
                agent=name,
            )


def _limit_s(snapshot: BoardSnapshot, task: BoardTask) -> float:
    return (
        snapshot.limits.assigned_s
        if task.status == TaskStatus.ASSIGNED
        else snapshot.limits.in_progress_s
    )


def _stalled(snapshot: BoardSnapshot, task: BoardTask, worker: Worker) -> BoardCondition:
    assert worker.assessment is not None
    assessment, name, file = worker.assessment, worker.name, snapshot.task_store.file.path
    is_elsewhere = task.status == TaskStatus.ASSIGNED and any(
        other.status == TaskStatus.IN_PROGRESS for other in snapshot.held_by(name)
    )
    changed_at = snapshot.task_store.state.traces[task.id].changed_at
    kinds = {finding.kind for finding in assessment.findings}
    # Mid-turn, rely on the detectors' deadlines. A dialog or a rate limit is not a stalled task.
    if assessment.activity in MID_TURN:
        is_inactive = bool(kinds) or is_elsewhere
    else:
        is_inactive = assessment.activity == Activity.AT_PROMPT and not worker.awaits_peer
    requeue = edits.requeue(task)
    must_stop = assessment.activity in MID_TURN and not is_elsewhere
    stop = Action.INTERRUPT if must_stop else Action.INTERVENE
    steps = (
        BoardRemedy(
            Action.INTERVENE,
            f"nudge {name}",
            name,
            messages.reminder(task, file),
            delivered_as=stop,
        ),
        BoardRemedy(
            Action.REASSIGN,
            requeue.description,
            name,
            messages.withdrawal(task, file),
            requeue,
            stop,
        ),
    )
    how = "has not started" if task.status == TaskStatus.ASSIGNED else "makes no progress on"
    return BoardCondition(
        IncidentKind.TASK_STALLED,
        task,
        f"{name} {how} {task.id}",
        steps if worker.is_member else (),
        _limit_s(snapshot, task),
        since=0 if assessment.activity in MID_TURN or is_elsewhere else assessment.activity_since,
        worked_at=changed_at if is_elsewhere else max(changed_at, assessment.work_at or 0),
        is_excused=not is_inactive or bool(kinds - {*NO_PROGRESS, IncidentKind.WAITING}),
    )


def _stalled_with_unknown_agent(
    snapshot: BoardSnapshot, task: BoardTask, allowance_s: float
) -> BoardCondition:
    task_store = snapshot.task_store
    written_at = artifacts_touched_at(task_store.project, task) if task_store.project else 0
    who = f"{task.holder}, whom fleetward has never seen" if task.holder else "nobody"
    return BoardCondition(
        IncidentKind.TASK_STALLED,
        task,
        f"{task.id} is {task.status} with {who}, and neither it nor its artifacts change",
        (edit_remedy(edits.requeue(task), Action.REASSIGN),),
        max(_limit_s(snapshot, task), allowance_s),
        worked_at=max(
            task_store.state.traces[task.id].changed_at,
            written_at * (written_at <= task_store.clock()),
        ),
    )


def _orphaned(snapshot: BoardSnapshot, task: BoardTask, worker: Worker | None) -> BoardCondition:
    name = worker.name if worker else task.holder or ""
    requeue = edit_remedy(edits.requeue(task), Action.REASSIGN)
    steps: tuple[BoardRemedy, ...] = (requeue,)
    is_silent = worker is not None and worker.is_silent
    file = snapshot.task_store.file.path
    # An agent that a person quit is not replaced.
    if worker and worker.is_member and worker.has_died:
        spawn_spec = snapshot.scaler.source(worker.role, snapshot.workers, like=name)
        if is_silent and worker.can_take(Action.RESTART):
            description = f"restart {name}, and {requeue.description}"
            message = messages.withdrawal(task, file)
            steps = (BoardRemedy(Action.RESTART, description, name, message, requeue.edit), requeue)
        elif (
            spawn_spec
            and snapshot.scaler.free_slots(snapshot.workers) > 0
            and task is snapshot.held_by(name)[0]
        ):
            description = f"{requeue.description}, and {spawn_spec.description} in place of {name}"
            steps = (
                replace(
                    requeue,
                    description=description,
                    message=messages.assignment(task, file),
                    spawn_spec=spawn_spec,
                ),
            )
    how = "whose heartbeat is stale" if is_silent else "which has stopped"
    return BoardCondition(
        IncidentKind.TASK_ORPHANED,
        task,
        f"{task.id} is held by {name}, {how}",
        steps,
        0
        if is_silent
        else snapshot.limits.stopped_s,  # a stale heartbeat has had its timeout already
    )

"""Read-only queries on stages' history and health."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone

import psutil

from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_sdk.stages.attempt_result import StageState
from fleetward_sdk.stages.schema import connect, history_file

PROCESS_DIED = "the pipeline's process ended in the middle of it"

_CLOCK_SLACK_S = 2  # a process's start time moves when the clock is adjusted


@dataclass(frozen=True, kw_only=True)
class StageTransition:
    """One change in the state of a stage."""

    pipeline: str
    run_id: str
    stage: str
    state: str
    at: datetime
    retries: int  # of this call, so far
    duration_s: float | None  # of the attempt that ended, or of the wait before a retry
    result: str | None  # the start of the value's repr, the error, or the reason


@dataclass(frozen=True, kw_only=True)
class StageHealth:
    """A stage's statistics over all runs of its pipeline."""

    pipeline: str
    stage: str
    health: str  # healthy, degraded, failing or unknown
    circuit: str  # closed, open or half_open
    running: int
    attempts: int
    successes: int
    failures: int
    timeouts: int
    retries: int
    failures_in_a_row: int
    mean_s: float | None  # of the successes
    last_state: str
    last_error: str | None
    last_at: datetime


def transitions(
    home: Home, pipeline: str | None = None, stage: str | None = None, run_id: str | None = None
) -> list[StageTransition]:
    """Returns the matching transitions, oldest first."""
    wanted = {"pipeline": pipeline, "stage": stage, "run_id": run_id}
    with _reading(home) as connection:
        rows = [dict(row) for row in _select(connection, "transitions", wanted)]
        # Show attempts whose process died as interrupted. The next run will store them so.
        rows += [
            {**row, "state": StageState.INTERRUPTED, "duration_s": None, "result": PROCESS_DIED}
            for row in _select(connection, "running", wanted)
            if not is_alive(row)
        ]
    plain = ("pipeline", "run_id", "stage", "retries", "duration_s", "result")
    return [
        StageTransition(
            state=str(row["state"]), at=_moment(row["at"]), **{key: row[key] for key in plain}
        )
        for row in rows
    ]


def health(home: Home, now: float, pipeline: str | None = None) -> list[StageHealth]:
    """Returns each stage's health, in the order in which the stages first ran."""
    with _reading(home) as connection:
        stages = _select(connection, "stages", {"pipeline": pipeline})
        attempts = _select(connection, "running", {"pipeline": pipeline})
    alive: dict[tuple[str, str], list[bool]] = {}
    for row in attempts:
        alive.setdefault((row["pipeline"], row["stage"]), []).append(is_alive(row))
    return [_health(row, alive.get((row["pipeline"], row["stage"]), []), now) for row in stages]


def interruptions(home: Home, pipeline: str | None = None) -> Counter[tuple[str, str]]:
    """Counts the attempts in which the pipeline's own process died, by pipeline and stage.

    It is no field of `StageHealth`, since a stage that was given one would then be run again.
    """
    wanted = {"pipeline": pipeline}
    with _reading(home) as connection:
        rows = _select(connection, "transitions", wanted | {"state": StageState.INTERRUPTED.value})
        rows += [row for row in _select(connection, "running", wanted) if not is_alive(row)]
    return Counter((row["pipeline"], row["stage"]) for row in rows)


def is_alive(attempt: sqlite3.Row) -> bool:
    try:
        process = psutil.Process(attempt["pid"])
        is_same = abs(process.create_time() - attempt["pid_born_at"]) < _CLOCK_SLACK_S
        return bool(is_same and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _health(row: sqlite3.Row, alive: list[bool], now: float) -> StageHealth:
    last_state = row["last_state"] if all(alive) else StageState.INTERRUPTED.value
    if row["open_until"] is not None:
        word, circuit = "failing", "open" if now < row["open_until"] else "half_open"
    elif row["failures_in_a_row"] or last_state == StageState.INTERRUPTED:
        word, circuit = "degraded", "closed"
    else:
        word, circuit = "healthy" if row["successes"] else "unknown", "closed"
    counts = ("attempts", "successes", "failures", "timeouts", "retries", "failures_in_a_row")
    return StageHealth(
        health=word,
        circuit=circuit,
        running=sum(alive),
        mean_s=row["success_s"] / row["successes"] if row["successes"] else None,
        last_state=last_state,
        last_at=_moment(row["at"]),
        last_error=row["last_error"] if all(alive) else PROCESS_DIED,
        **{key: row[key] for key in ("pipeline", "stage", *counts)},
    )


@contextmanager
def _reading(home: Home) -> Iterator[sqlite3.Connection | None]:
    if not history_file(home).exists():
        yield None
        return
    try:
        with closing(connect(home)) as connection:
            connection.execute("BEGIN")  # read both tables from one snapshot
            yield connection
    except (sqlite3.Error, OSError) as error:
        raise FleetwardError(f"cannot read {history_file(home)}: {error}") from error


def _select(
    connection: sqlite3.Connection | None, table: str, wanted: dict[str, str | None]
) -> list[sqlite3.Row]:
    where = " AND ".join(["1", *(f"{key} = :{key}" for key in wanted if wanted[key] is not None)])
    query = f"SELECT * FROM {table} WHERE {where} ORDER BY rowid"
    return connection.execute(query, wanted).fetchall() if connection else []


def _moment(at: float) -> datetime:
    return datetime.fromtimestamp(at, timezone.utc)

"""Writes a pipeline run's transitions, results and circuit breakers to the stage history."""

import logging
import math
import os
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psutil

from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_sdk.stages.attempt_result import FAILURES, StageState
from fleetward_sdk.stages.history import PROCESS_DIED, is_alive
from fleetward_sdk.stages.schema import connect, history_file

KEEP_S = 30 * 86_400

_PRUNE_EVERY_S = 3600
_OF_STAGE = "pipeline = :pipeline AND stage = :stage"
# These never become a stage's last state, since how its attempt ended is more useful.
_BREAKER_STATES = (
    StageState.CIRCUIT_OPENED,
    StageState.CIRCUIT_CLOSED,
    StageState.CIRCUIT_HALF_OPEN,
)

log = logging.getLogger(__name__)


class Recorder:
    """Records one run in SQLite. A failed write logs a warning and never fails a stage."""

    def __init__(self, home: Home, pipeline: str, clock: Callable[[], float]) -> None:
        self.pipeline = pipeline
        self.run_id = secrets.token_hex(6)
        self._home = home
        self._clock = clock
        self._connections: dict[int, sqlite3.Connection] = {}  # by pid: unusable after a fork
        self._lock = threading.Lock()
        self._pruned_at = -math.inf
        self._is_failing = False

    def begin_run(self, run_id: str | None, resume: bool, afresh: bool) -> list[sqlite3.Row]:
        """Starts or resumes a run. Returns the attempts whose processes have died."""
        self.run_id, orphans = run_id or self.run_id, []
        with self._transaction():
            if resume and run_id is None:
                latest = (
                    "SELECT run_id FROM transitions WHERE pipeline = :pipeline ORDER BY id DESC"
                )
                self.run_id = (self._sql(latest).fetchone() or [self.run_id])[0]
            if afresh:
                self._sql("DELETE FROM results WHERE pipeline = :pipeline AND run_id = :run_id")
            running = self._sql("SELECT * FROM running WHERE pipeline = :pipeline").fetchall()
            orphans = [row for row in running if not is_alive(row)]
            for row in orphans:
                self._sql("DELETE FROM running WHERE id = :id", id=row["id"])
                state, orphan_run = StageState.INTERRUPTED, row["run_id"]
                self._add_transition(
                    row["stage"], state, row["retries"], None, PROCESS_DIED, run_id=orphan_run
                )
                self._update(row["stage"], "last_error = :error", error=PROCESS_DIED)
        return orphans

    def note(
        self,
        stage: str,
        state: StageState,
        retries: int,
        duration_s: float | None = None,
        result: str | None = None,
    ) -> None:
        with self._transaction():
            self._add_transition(stage, state, retries, duration_s, result)

    def refused_for_s(self, stage: str, retries: int, reset_s: float) -> float:
        """How long the breaker still refuses this stage. With 0, the attempt may go ahead."""
        with self._transaction():
            open_until = self._open_until(stage)
            # With more than `reset_s` left, the option was lowered or the clock was set back.
            if open_until is not None and 0 < (left_s := open_until - self._clock()) <= reset_s + 1:
                return left_s
            if open_until is not None:  # let one trial through, and refuse others until it ends
                self._open(stage, reset_s)
                self._add_transition(stage, StageState.CIRCUIT_HALF_OPEN, retries)
        return 0

    def start(self, stage: str, retries: int) -> int | None:
        """Records the start of an attempt, and returns its id."""
        with self._transaction():
            self._add_transition(stage, StageState.STARTED, retries)
            self._update(stage, f"attempts = attempts + 1, retries = retries + {retries > 0:d}")
            return self._sql(
                "INSERT INTO running VALUES "
                "(NULL, :pipeline, :run_id, :stage, :at, :retries, :pid, :born_at)",
                stage=stage,
                retries=retries,
                pid=os.getpid(),
                born_at=psutil.Process().create_time(),
            ).lastrowid
        return None  # the write failed

    def end(
        self,
        attempt: int | None,
        stage: str,
        state: StageState,
        retries: int,
        duration_s: float,
        result: str,
        *,
        breaker: tuple[int, float],
        keep: tuple[str, bytes] | None,
    ) -> bool:
        """Records an attempt's end and its result together. Returns whether the breaker is open."""
        is_open = False
        with self._transaction():
            self._sql("DELETE FROM running WHERE id = :id", id=attempt)
            self._add_transition(stage, state, retries, duration_s, result)
            if state == StageState.COMPLETED:
                self._succeed(stage, retries, duration_s)
            elif state in FAILURES:
                is_open = self._fail(stage, state, retries, result, *breaker)
            if keep:
                values = "(:pipeline, :run_id, :stage, :call, :at, :pickle)"
                insert = f"INSERT OR REPLACE INTO results VALUES {values}"
                self._sql(insert, stage=stage, call=keep[0], pickle=keep[1])
        return is_open

    def kept(self, stage: str, call: str) -> bytes | None:
        """The pickled result of this call in this run, if there is one."""
        row = None
        with self._transaction():
            query = f"SELECT pickle FROM results WHERE {_OF_STAGE} AND run_id = :run_id"
            row = self._sql(f"{query} AND call = :call", stage=stage, call=call).fetchone()
        return row[0] if row else None

    def _succeed(self, stage: str, retries: int, duration_s: float) -> None:
        if self._open_until(stage) is not None:
            self._add_transition(stage, StageState.CIRCUIT_CLOSED, retries)
        counts = "successes = successes + 1, success_s = success_s + :duration_s"
        self._update(
            stage, f"{counts}, failures_in_a_row = 0, open_until = NULL", duration_s=duration_s
        )

    def _fail(
        self, stage: str, state: StageState, retries: int, error: str, limit: int, reset_s: float
    ) -> bool:
        counts = "failures = failures + 1, failures_in_a_row = failures_in_a_row + 1"
        timeouts = f"timeouts = timeouts + {state == StageState.TIMED_OUT:d}"
        self._update(stage, f"{counts}, {timeouts}, last_error = :error", error=error)
        query = f"SELECT failures_in_a_row FROM stages WHERE {_OF_STAGE}"
        [in_a_row] = self._sql(query, stage=stage).fetchone()
        if in_a_row < limit:
            self._update(stage, "open_until = NULL")  # if it was open, the limit has been raised
            return False
        self._open(stage, reset_s)
        why = f"{in_a_row} failed in a row"
        self._add_transition(stage, StageState.CIRCUIT_OPENED, retries, result=why)
        return True

    def _open_until(self, stage: str) -> float | None:
        row = self._sql(f"SELECT open_until FROM stages WHERE {_OF_STAGE}", stage=stage).fetchone()
        return row[0] if row else None

    def _open(self, stage: str, reset_s: float) -> None:
        self._update(stage, "open_until = :at + :reset_s", reset_s=reset_s)

    def _add_transition(
        self,
        stage: str,
        state: StageState,
        retries: int,
        duration_s: float | None = None,
        result: str | None = None,
        **others: str,
    ) -> None:
        values = {"state": state.value, "retries": retries, "took": duration_s, "result": result}
        self._sql(
            "INSERT INTO transitions VALUES "
            "(NULL, :pipeline, :run_id, :stage, :state, :at, :retries, :took, :result)",
            stage=stage,
            **values | others,
        )
        self._sql(
            "INSERT OR IGNORE INTO stages (pipeline, stage) VALUES (:pipeline, :stage)", stage=stage
        )
        if state not in _BREAKER_STATES:
            self._update(stage, "last_state = :state, at = :at", state=state.value)

    def _update(self, stage: str, changes: str, **values: Any) -> None:
        self._sql(f"UPDATE stages SET {changes} WHERE {_OF_STAGE}", stage=stage, **values)

    def _sql(self, statement: str, **values: Any) -> sqlite3.Cursor:
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = connect(self._home)
        connection = self._connections[os.getpid()]
        if not connection.in_transaction:
            connection.execute("BEGIN IMMEDIATE")
        shared = {"pipeline": self.pipeline, "run_id": self.run_id, "at": self._clock()}
        return connection.execute(statement, shared | values)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Runs the block in one transaction. A storage error ends the block, and is logged."""
        with self._lock:
            try:
                try:
                    yield
                    self._prune()
                    self._sql("COMMIT")
                finally:
                    if connection := self._connections.get(os.getpid()):
                        connection.rollback()
                self._is_failing = False
            except (sqlite3.Error, OSError, FleetwardError) as error:
                if not self._is_failing:
                    log.warning(
                        "cannot write %s (%s); stages go on with no history, breaker or resuming",
                        *(history_file(self._home), error),
                    )
                self._is_failing = True

    def _prune(self) -> None:
        if self._clock() - self._pruned_at > _PRUNE_EVERY_S:
            self._pruned_at = self._clock()
            for table in ("transitions", "results", "stages"):
                self._sql(f"DELETE FROM {table} WHERE at < :at - {KEEP_S}")

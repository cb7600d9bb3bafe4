"""The fields of `stages --json` that the tables of supervised stages show."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class StageHealthRow:
    pipeline: str
    stage: str
    health: str
    circuit: str
    running: int
    attempts: int
    failures: int
    timeouts: int
    mean_s: float | None
    last_state: str
    last_error: str | None
    last_at: str
    interruptions: int = 0


@dataclass(frozen=True, kw_only=True)
class StageTransitionRow:
    pipeline: str
    run_id: str
    stage: str
    state: str
    at: str
    retries: int
    duration_s: float | None
    result: str | None

"""Runs an agent's check once after each turn, in the background, and reports one that fails."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import polars as pl

from fleetward_core.checks import run_check
from fleetward_core.incidents import Assessment, Finding
from fleetward_core.redaction import redacted
from fleetward_core.text import inert
from fleetward_core.vocabulary import AT_REST, MID_TURN, UNTIL, Activity, IncidentKind
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.plugins import SourceFindings
from fleetward_supervisor.until.goals import Goal, Goals

# The question or the error that ended a turn can be reported this long after its prompt shows.
_SETTLE_S = 6
_CHECKS_AT_ONCE = 4

log = logging.getLogger(__name__)


@dataclass
class _Check:
    subject: tuple[Goal, float | None, float, float]  # its result stands while these stay the same
    turn_ended_at: float
    stopping: Event
    failure: Future[str | None]
    is_collected: bool = False


class UntilSource:
    def __init__(self, goals: Goals, ledger: Ledger, timeout_s: float) -> None:
        self._goals = goals
        self._ledger = ledger
        self._timeout_s = timeout_s
        self._pool = ThreadPoolExecutor(_CHECKS_AT_ONCE, thread_name_prefix="until")
        self._checks: dict[str, _Check] = {}
        self.goals: Mapping[str, Goal] = {}  # as at the last tick
        self.passed_at: dict[str, float] = {}

    def find(
        self, assessments: Sequence[Assessment], features: pl.DataFrame, was_blind: bool
    ) -> SourceFindings:
        self.goals = self._goals.current()
        self.passed_at = {name: at for name, at in self.passed_at.items() if name in self.goals}
        stopped = {
            each.instance: each
            for each in assessments
            if each.instance in self.goals and _has_stopped_by_itself(each, self._ledger)
        }
        for name, check in list(self._checks.items()):
            if name not in stopped or check.subject != self._subject(stopped[name]):
                _cancel(self._checks.pop(name))
        findings = {name: self._findings(each) for name, each in stopped.items()}
        # The check says whether it is done, whatever the agent says.
        overruled = dict.fromkeys(self.goals, IncidentKind.UNFINISHED)
        return SourceFindings(of_instances=findings, overruled=overruled)

    def close(self) -> None:
        for check in list(self._checks.values()):
            _cancel(check)
        self._pool.shutdown()

    def _subject(self, agent: Assessment) -> tuple[Goal, float | None, float, float]:
        return self.goals[agent.instance], agent.work_at, agent.new_turn_at, agent.delivered_at

    def _findings(self, agent: Assessment) -> list[Finding]:
        name, goal = agent.instance, self.goals[agent.instance]
        check = self._checks.get(name)
        if check is None:
            self._start(agent, goal)
        if check is None or not check.failure.done():
            return []
        if failure := check.failure.result():
            evidence = f"it stopped, but its check `{redacted(goal.command)}` {failure}"
            kind, onset_at = IncidentKind.UNFINISHED, check.turn_ended_at
            return [Finding(UNTIL, kind, 1.0, inert(evidence), onset_at, hold_s=0)]
        if not check.is_collected:
            check.is_collected, self.passed_at[name] = True, agent.at
            log.info("%s is done: its check passed", name)
            self._goals.note_passed(name)
        return []

    def _start(self, agent: Assessment, goal: Goal) -> None:
        ended_at = max(agent.activity_since, agent.new_turn_at, agent.delivered_at)
        if agent.activity != Activity.AT_PROMPT or agent.at - ended_at < _SETTLE_S:
            return
        environment, stopping = self._goals.environment(agent.instance), Event()
        failure = self._pool.submit(
            run_check, goal.command, Path(goal.folder), environment, self._timeout_s, stopping
        )
        self._checks[agent.instance] = _Check(self._subject(agent), ended_at, stopping, failure)


def _cancel(check: _Check) -> None:
    check.failure.cancel()
    check.stopping.set()


def _has_stopped_by_itself(agent: Assessment, ledger: Ledger) -> bool:
    """An interrupt, a question, an error, a busy sub-agent or a spending limit explains a stop."""
    was_halted = any(
        (act.instance, act.ladder) == (agent.instance, IncidentKind.OVERSPEND)
        for act in ledger.acts_since(agent.new_turn_at)
    )
    return (
        agent.activity in AT_REST
        and bool(agent.new_turn_at or agent.work_at)
        and all(finding.kind == IncidentKind.UNFINISHED for finding in agent.findings)
        and not any(each.activity in MID_TURN for each in agent.others)
        and not (was_halted or agent.was_interrupted)
    )

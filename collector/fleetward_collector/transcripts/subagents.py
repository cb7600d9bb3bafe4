"""Tracks which of a conversation's sub-agents are running, to match them to rows on a screen."""

from collections.abc import Iterable

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects.base import run_of
from fleetward_collector.steps import Step, StepKind


class OpenSubagents:
    def __init__(self) -> None:
        self.started_at: dict[str, float] = {}  # by run
        self._ended_at: BoundedMap[float] = BoundedMap(1000)

    def follow(self, steps: Iterable[Step]) -> None:
        """An end in the parent's file can be read before the steps in the sub-agent's own."""
        for step in steps:
            if not isinstance(step.subagent, str):
                continue
            run = run_of(step.conversation, step.subagent)
            if step.kind in (StepKind.TURN_ENDED, StepKind.RUN_ENDED):
                self._ended_at.put(run, max(step.at, self._ended_at.get(run) or 0))
                if self.started_at.get(run, 0) <= step.at:
                    self.started_at.pop(run, None)
            elif step.at > (self._ended_at.get(run) or 0):
                self.started_at[run] = min(step.at, self.started_at.get(run, step.at))

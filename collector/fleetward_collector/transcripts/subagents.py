"""Tracks which of a conversation's sub-agents are running, to match them to rows on a screen."""

import math
from collections.abc import Iterable, Iterator

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects.base import run_of
from fleetward_collector.steps import Step, StepKind

_ENDS = (StepKind.TURN_ENDED, StepKind.RUN_ENDED)


class OpenSubagents:
    def __init__(self, since: float = 0) -> None:
        """`since` is when the agent's process began. No sub-agent outlives its process."""
        self._since = since
        self.started_at: dict[str, float] = {}  # by run
        self._announced: set[str] = set()
        self._ended_at: BoundedMap[float] = BoundedMap(1000)

    def follow(self, steps: Iterable[Step]) -> None:
        """An end in the parent's file can be read before the steps in the sub-agent's own."""
        for step in steps:
            if not isinstance(step.subagent, str):
                continue
            run = run_of(step.conversation, step.subagent)
            if step.kind in _ENDS:
                self._ended_at.put(run, max(step.at, self._ended_at.get(run) or 0))
                if self.started_at.get(run, 0) <= step.at:
                    self.started_at.pop(run, None)
            elif step.at > max(self._ended_at.get(run) or 0, self._since):
                self.started_at[run] = min(step.at, self.started_at.get(run, step.at))

    def news_in(self, history: Iterable[Step]) -> Iterator[Step]:
        """Yields the old steps that still matter: starts of running sub-agents, and their ends.

        A long transcript is read in parts, so an end can turn up after its start was yielded.
        """
        for step in history:
            run = run_of(step.conversation, step.subagent)
            if step.kind == StepKind.RUN_STARTED and step.at >= self.started_at.get(run, math.inf):
                self._announced.add(run)
                yield step
            elif step.kind in _ENDS and run in self._announced and run not in self.started_at:
                yield step

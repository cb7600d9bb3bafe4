"""Tracks whether a transcript shows a running turn, to confirm a screen that looks idle."""

from collections.abc import Iterable
from dataclasses import dataclass

from fleetward_collector.steps import Step, StepKind

# A running turn animates its screen, and an idle prompt does not.
STILL_S = 30


@dataclass
class Turn:
    """The state of a conversation's latest turn, according to its transcript."""

    opened_at: float | None = None  # of its latest prompt or call; None once it has ended
    open_calls: int = 0
    read_at: float = 0.0  # when its latest step was read
    end_is_always_recorded: bool = False

    def follow(self, steps: Iterable[Step], now: float) -> None:
        """Answers and results open no turn, as a client can write them after the turn's end."""
        for step in steps:
            if step.subagent is not None:
                continue
            self.read_at = now
            match step.kind:
                case StepKind.PROMPT | StepKind.CONTINUED:
                    self.opened_at, self.open_calls = step.at, 0
                case StepKind.TOOL_STARTED:
                    self.opened_at, self.open_calls = step.at, self.open_calls + 1
                case StepKind.TOOL_CALL | StepKind.TOOL_SKIPPED:
                    self.open_calls = max(self.open_calls - 1, 0)
                case StepKind.TURN_ENDED:
                    self.opened_at, self.open_calls = None, 0

    def is_open(
        self, now: float, *, started_at: float, says_busy: bool | None, drawn_at: float
    ) -> bool:
        """Allows for turn ends that are never recorded, such as a crash, or Escape in some clients.

        The agent's process began at `started_at`, and its screen last changed at `drawn_at`.
        `says_busy` is the client's own status, if it keeps one.
        """
        if self.opened_at is None or self.opened_at < started_at:
            return False
        if says_busy is not None:
            return says_busy
        if self.open_calls or self.end_is_always_recorded:
            return True
        return now - max(self.read_at, drawn_at) < STILL_S

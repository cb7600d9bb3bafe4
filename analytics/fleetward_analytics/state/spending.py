"""What a run has spent, with its sub-agents, and how full its own context is."""

from collections import deque
from dataclasses import dataclass, field

from fleetward_analytics.state.event import Event
from fleetward_analytics.state.totals import WINDOW_S


@dataclass(slots=True)
class Spending:
    run_tokens: int | None = None
    run_cost_usd: float | None = None
    spent_at: float | None = None
    recent_cost_usd: float | None = None  # in the `WINDOW_S` up to `spent_at`
    context_tokens: int | None = None  # what the model read for its last answer
    context_window: int | None = None
    _recent: deque[tuple[float, float]] = field(default_factory=deque)

    def add(self, event: Event, is_own: bool) -> None:
        self.spent_at = event.received_at
        if event.output_tokens is not None:
            tokens = (event.input_tokens or 0) + event.output_tokens
            self.run_tokens = (self.run_tokens or 0) + tokens
        if is_own and event.is_answer and event.input_tokens:
            self.context_tokens = event.input_tokens
            is_outgrown = event.input_tokens > (self.context_window or 0)
            self.context_window = event.amount or (None if is_outgrown else self.context_window)
        if event.cost_usd is not None:
            self.run_cost_usd = (self.run_cost_usd or 0.0) + event.cost_usd
            # By the call's own time, since a backlog that arrives at once was not spent at once.
            recent, cost_usd = self._recent, (self.recent_cost_usd or 0.0) + event.cost_usd
            recent.append((event.at, event.cost_usd))
            while recent and recent[0][0] <= event.received_at - WINDOW_S:
                cost_usd -= recent.popleft()[1]
            self.recent_cost_usd = max(cost_usd, 0.0)

    def restore(self, tokens: int | None, cost_usd: float | None) -> None:
        """Takes the totals from the store, which also has the run's earlier events."""
        self.run_tokens = max(filter(None, (tokens, self.run_tokens)), default=None)
        self.run_cost_usd = max(filter(None, (cost_usd, self.run_cost_usd)), default=None)

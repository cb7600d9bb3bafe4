"""Tracks the runs of one SDK instance: which run a span belongs to, and whether it is at work."""

import threading
from dataclasses import dataclass, field
from itertools import count

from fleetward_core import signals
from fleetward_core.vocabulary import Activity

OPERATION = "gen_ai.operation.name"
TURN, TOOL, MODEL = "invoke_agent", "execute_tool", "chat"

_MAX_OPEN_SPANS = 100_000  # bounds memory if spans are never ended
_order = count()


@dataclass(eq=False)
class Run:
    """A request, a sub-agent's job, or the calls that belong to neither."""

    id: str
    parent: "Run | None" = None
    thread: int = field(default_factory=threading.get_ident)
    open: dict[str, int] = field(default_factory=lambda: dict.fromkeys((TURN, TOOL, MODEL), 0))
    own_calls: int = 0  # the open ones that began in its own thread
    has_task: bool = False

    @property
    def activity(self) -> str:
        at_work = self.has_task or any(self.open.values())
        return (Activity.WORKING if at_work else Activity.AT_PROMPT).value

    @property
    def attributes(self) -> dict[str, str]:
        return {signals.RUN: self.id} | (
            {signals.PARENT_RUN: self.parent.id} if self.parent else {}
        )


@dataclass(eq=False)
class Work:
    """An open span's place in a run."""

    run: Run | None  # None for a span outside all turns that is no call
    operation: str | None
    span_id: int
    outer_turn: "Work | None" = None
    is_own_call: bool = False
    inner_turns: int = 0  # how many are open directly inside it
    order: int = field(default_factory=lambda: next(_order))

    @property
    def turn(self) -> "Work | None":
        return self if self.operation == TURN else self.outer_turn


class Runs:
    """Not thread-safe: the instance's lock guards it."""

    def __init__(self, instance: str) -> None:
        self.lone = Run(instance)
        self.last_ended: str | None = None  # the id of the last request to end
        self._task = Work(self.lone, TURN, 0)  # around the turns of a task that a checkpoint began
        self._busy: dict[str, Run] = {}  # the other runs with an open span, by id
        self._open: dict[int, Work] = {}  # by span id

    @property
    def are_working(self) -> bool:
        return bool(self._busy) or self.lone.activity == Activity.WORKING

    @property
    def have_turn(self) -> bool:
        return any(run.open[TURN] for run in (self.lone, *self._busy.values()))

    @property
    def latest(self) -> str | None:
        """The id of the last request that is still open, or else of the last to end."""
        requests = [run.id for run in self._busy.values() if not run.parent]
        return requests[-1] if requests else self.last_ended

    def activity_of(self, run_id: str) -> str:
        run = self.lone if run_id == self.lone.id else self._busy.get(run_id)
        return run.activity if run else Activity.AT_PROMPT.value

    def around(self, turn: Work | None, span_id: int | None) -> Work | None:
        """The inner one of the SDK's current turn and a traced app's current span."""
        traced = self._open.get(span_id or 0)
        return traced if traced and not (turn and turn.order > traced.order) else turn

    def begin(
        self, operation: str | None, span_id: int, outer: Work | None, request: str | None
    ) -> Work:
        """`request` is the id for a new run, if the span is a turn or is in a traced request."""
        turn = outer.turn if outer else None
        run = outer.run if outer else None
        if operation == TURN:
            if turn is None and self.lone.has_task:
                turn = self._task
            run = self._run_of_turn(turn, span_id, request or f"{span_id:016x}")
            if turn:
                turn.inner_turns += 1
        elif operation and run is None:
            run = self._run_of_call(request)
        work = Work(run, operation, span_id, turn)
        if run and operation:
            run.open[operation] += 1
            work.is_own_call = operation != TURN and run.thread == threading.get_ident()
            run.own_calls += work.is_own_call
            if run is not self.lone:
                self._busy[run.id] = run
        if run and len(self._open) < _MAX_OPEN_SPANS:
            self._open[span_id] = work
        return work

    def finish(self, work: Work) -> None:
        self._open.pop(work.span_id, None)
        run = work.run
        if not (run and work.operation):
            return
        run.open[work.operation] -= 1
        run.own_calls -= work.is_own_call
        if work.operation == TURN and work.outer_turn:
            work.outer_turn.inner_turns -= 1
        elif work.operation == TURN:
            self.last_ended = run.id
        if self._busy.get(run.id) is run and not any(run.open.values()):
            del self._busy[run.id]

    def _run_of_turn(self, outer: Work | None, span_id: int, request: str) -> Run:
        if outer is None or outer.run is None or outer.run.activity != Activity.WORKING:
            other = self._busy.get(request)
            if other and other.open[TURN]:
                return Run(f"{request}-{span_id:016x}")
            return other or (self.lone if request == self.lone.id else Run(request))
        # Turns that follow one another are rounds of one run. These two kinds work apart.
        if outer.run.open[TOOL] or outer.inner_turns:
            return Run(f"{outer.run.id}/{span_id:016x}", outer.run)
        return outer.run

    def _run_of_call(self, request: str | None) -> Run:
        if self.lone.has_task:
            return self.lone
        if request:
            return self._busy.get(request) or Run(request)
        # A pool's threads do not inherit their turn, which would look stuck while they work for it.
        if len(self._busy) == 1:
            [only] = self._busy.values()
            if only.open[TURN] and only.thread != threading.get_ident() and not only.own_calls:
                return only
        return self.lone

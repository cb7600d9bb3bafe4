"""The state of one run: a conversation, a request or a sub-agent's job."""

from collections.abc import Iterator
from dataclasses import dataclass

from fleetward_analytics.state.baselines import MEASURES, Baselines, Sample
from fleetward_analytics.state.columns import Row, column_types, row_reader
from fleetward_analytics.state.content import Content
from fleetward_analytics.state.endings import AT_TURN_EDGES, Endings
from fleetward_analytics.state.event import LATE_RESULT, Event, latest
from fleetward_analytics.state.futility import Futility
from fleetward_analytics.state.pace import Pace, Stopwatch
from fleetward_analytics.state.results import Results
from fleetward_analytics.state.siblings import Siblings
from fleetward_analytics.state.spending import Spending
from fleetward_analytics.state.turn import TURN_IS_OVER, Turn
from fleetward_core.events import EventKind, Phase
from fleetward_core.repetition import Repetition, SeenCalls
from fleetward_core.settings import DetectSettings

IN_TURN = frozenset({Phase.MODEL, Phase.TOOL})

_BEGINS_STRETCH = frozenset({EventKind.NUDGE, EventKind.DELIVERY})
_REPORTS = frozenset({EventKind.CHECKPOINT, EventKind.STATUS})
_STALE_IN_LOOP = 3


@dataclass(slots=True)
class Identity:
    """Which run this is, and the traits by which it is grouped with its peers."""

    instance: str
    run: str | None = None
    parent_run: str | None = None
    client: str | None = None
    model: str | None = None
    role: str | None = None
    task_type: str | None = None


@dataclass(slots=True)
class Family:
    """How a run's sub-agents are doing."""

    open_children: int = 0
    working_children: int = 0  # those that are certainly in mid-turn
    child_work_at: float | None = None


_PARTS = (Identity, Family, Spending, Turn, Endings, Repetition, Content, Futility, Pace)
_identity, _family, _spending, _turn, _endings, _repetition, _content, _futility, _pace = map(
    row_reader, _PARTS
)
RUN_COLUMNS: dict[str, type] = {
    **{name: kind for part in _PARTS for name, kind in column_types(part).items()},
    **{f"usual_{measure.name}": float for measure in MEASURES},
}


class RunState:
    def __init__(
        self,
        identity: Identity,
        limits: DetectSettings,
        baselines: Baselines,
        parent: "RunState | None" = None,
    ) -> None:
        self.identity, self.parent, self.baselines = identity, parent, baselines
        self.family, self.turn, self.repetition = Family(), Turn(), Repetition()
        self.spending, self._endings = Spending(), Endings()
        self.results = Results(limits)
        self.children: list[RunState] = []  # the open ones
        self.reports_its_end = False
        # The run whose tool call started this one's program, and may kill it without a record.
        self.caller: RunState | None = None
        self.has_run_programs = False
        self.went_on_at = 0.0  # its last answer or turn's end
        # From the events that name this run. `turn` also takes those of the whole instance.
        self.own_phase: str | None = None
        self.own_at = 0.0
        self.received_at = 0.0
        self.cost_at_last_end = 0.0
        self.has_stored_spending = False
        self._limits = limits
        self._seen, self._stopwatch, self._pace = SeenCalls(), Stopwatch(), Pace()
        self._siblings = Siblings()
        self._percent = 0

    def add(self, event: Event, shown: str | None, shown_before: str | None) -> Sample | None:
        """Returns what the event measured, as far as that is fit for a baseline."""
        self.received_at = event.received_at
        self._note_identity(event)
        if event.begins_task:
            self._seen, self._pace = SeenCalls(), Pace()
            self.results.begin_task()
        if event.begins_task or event.kind in _BEGINS_STRETCH:
            self.repetition = Repetition(stale_since=event.at)
            self.results.begin_stretch(event.at)
        if event.is_call:
            self._add_call(event)
        elif event.is_answer:
            self._siblings.note_answer()
        elif event.kind == LATE_RESULT:
            event.is_work = self.results.add_late_result(event)
        elif event.kind in _REPORTS:
            event.is_work = self._reports_progress(event)
        self.turn.add(event, shown, shown_before)
        if event.is_work or event.is_answer or event.kind in AT_TURN_EDGES:
            self._endings.add(event)
        if event.output_tokens is not None or event.cost_usd is not None:
            self.spending.add(event, is_own=True)
            for run in self.ancestors() if self.parent else ():
                run.spending.add(event, is_own=False)
        if self.parent and event.is_told:
            self._tell_ancestors(event)
        if event.is_answer or event.is_call or event.is_work:
            return self._measure(event)
        return None

    @property
    def repeats(self) -> int:
        """The longest series of any kind that a rule about repetition counts."""
        same, futile = self.repetition, self.results.futility
        return max(
            same.cycle_repeats,
            same.stale_calls,
            same.failure_repeats,
            futile.lasting_failures,
            futile.fruitless_calls,
            futile.same_edits,
            futile.finishes,
        )

    def ancestors(self) -> Iterator["RunState"]:
        run = self.parent
        while run:
            yield run
            run = run.parent

    def row(self) -> Row:
        if self.children or self.family.open_children:
            self.family.open_children = len(self.children)
            self.family.working_children = sum(each.is_working() for each in self.children)
        return (
            *_identity(self.identity),
            *_family(self.family),
            *_spending(self.spending),
            *_turn(self.turn),
            *_endings(self._endings),
            *_repetition(self.repetition),
            *_content(self.results.content),
            *_futility(self.results.futility),
            *_pace(self._pace),
            *self.baselines.usual,
        )

    def is_working(self) -> bool:
        """Whether its own events, or those of a sub-agent, say that it is in mid-turn."""
        return self.own_phase in IN_TURN or any(each.is_working() for each in self.children)

    def _add_call(self, call: Event) -> None:
        # A call that was cancelled or declined has neither an outcome nor content.
        has_outcome = call.ok is not None or call.call_exact is not None
        if has_outcome and not self._siblings.is_same_attempt(call):
            novelty = self._seen.add(call)
            self.repetition.add(call, novelty, self._limits)
            call.is_work = self.results.add_call(call) and novelty.is_work

    def _tell_ancestors(self, event: Event) -> None:
        is_announced = self.reports_its_end or event.kind == EventKind.RUN_STARTED
        if self.parent and not is_announced and event.at > self.parent.own_at:
            self.parent.turn.note_unseen_call()
        for run in self.ancestors():
            if event.is_work:
                run.family.child_work_at = latest(run.family.child_work_at, event.at)
            if run.turn.told_phase != Phase.MODEL:  # it waits for its sub-agents
                run.turn.note_step(event.at)

    def _note_identity(self, event: Event) -> None:
        identity = self.identity
        identity.client = event.client or identity.client
        identity.task_type = event.task_type or identity.task_type
        if event.subagent is None or self.parent:
            identity.role = event.role or identity.role
            if event.is_answer:
                identity.model = event.name or identity.model
        is_own = event.run is not None or event.phase in TURN_IS_OVER
        if is_own and event.is_told and event.phase is not None and event.at >= self.own_at:
            self.own_phase, self.own_at = event.phase, event.at
        if (event.is_answer or event.phase in TURN_IS_OVER) and event.at > self.went_on_at:
            self.went_on_at = event.at

    def _reports_progress(self, event: Event) -> bool:
        if event.kind == EventKind.CHECKPOINT:
            return event.name in ("progress", "completed")
        before = self._percent
        self._percent = before if event.amount is None else event.amount
        return self._percent > before

    def _measure(self, event: Event) -> Sample | None:
        sample = self._stopwatch.measure(event, self.turn.turn_started_at)
        sound = None
        if self.repetition.stale_calls < _STALE_IN_LOOP and not self.repetition.failure_repeats:
            sound = self.baselines.add(sample)
        if event.is_answer:
            work, span_s = self._stopwatch.work_by_answer, self._limits.degraded_s
            self._pace.add(event, sample, work, self.baselines.usual, span_s)
        return sound

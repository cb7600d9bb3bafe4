"""Finds the run that each of a framework's spans belongs to, and the spans that end runs.

A span is exported when it ends, so children arrive before their parents, and a root may never
arrive. Each span is therefore placed by what is known so far, and stays where it was placed.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from fleetward_collector.bounded import BoundedMap
from fleetward_collector.dialects.base import HOST_ATTRIBUTE, text
from fleetward_core import signals
from fleetward_core.events import digest
from fleetward_core.genai.attributes import (
    AGENT,
    AGENT_OPERATIONS,
    AGENT_WORK,
    CALLS,
    CONVERSATION,
    IN_PROCESS,
    MODEL_OPERATIONS,
    NESTING,
    OPERATION,
    SUBAGENT_ID,
    TOOL,
    Nesting,
)
from fleetward_core.records import SPAN_KIND_CONSUMER, SPAN_KIND_SERVER, Attributes, Span
from fleetward_core.vocabulary import CLIENT_ATTRIBUTE, INSTANCE_ATTRIBUTE, Activity

_OPEN_RUNS_PER_TRACE = 1000


@dataclass(slots=True, eq=False)
class Run:
    """A request, a sub-agent's job, or all the calls of a process that belong to no request."""

    id: str
    conversation: str  # it names the instance, unless the resource does
    parent: "Run | None" = None
    memory: str | None = None  # the conversation or sub-agent id that its spans carry
    process: str | None = None
    is_lone: bool = False
    is_branch: bool = False  # a sub-agent that works beside others of the same conversation
    is_reported: bool = False  # an event has its id, which therefore stays
    agent: str | None = None
    agent_failed: bool = False  # OpenInference leaves the run's own span OK
    answered_at: float = math.inf  # when its latest model call ended
    answered_agent: str | None = None  # whose call that was
    is_resting: bool = False
    rounds: int = 0  # how often it went on after an agent's span had put it at rest
    ended_at: float | None = None
    has_tool_spans: bool = False
    has_messages: bool = False  # its latest model call's span had them
    has_prompt: bool = False
    task: str | None = None
    question: str | None = None
    asked_at: float = 0.0

    @property
    def top(self) -> "Run":
        run = self
        while run.parent:
            run = run.parent
        return run


@dataclass(slots=True)
class Node:
    """A span's place in its trace. One that has not arrived has only its first child's run."""

    run: Run | None = None
    operation: str | None = None
    in_tool: bool = False  # it is or is inside a tool call, with no agent in between
    in_agent: bool = False  # it is or is inside an agent's span
    is_rooted: bool = False  # all the spans above it are known
    is_marked: bool = False  # a start marker announced it
    has_agent_above: bool = False  # of the same run
    ends: tuple[Run, ...] = ()
    rests: bool = False  # its agent is done, but another span of its run may be around it


@dataclass(slots=True)
class _Trace:
    key: str  # instances that share a trace are followed apart
    instance: str | None
    started_at: float  # of its earliest known work
    latest: Run | None = None  # the top-level run that began last
    open: list[Run] = field(default_factory=list)
    has_ended: bool = False


class RunTracker:
    def __init__(self) -> None:
        self._traces: BoundedMap[_Trace] = BoundedMap()
        self._nodes: BoundedMap[Node] = BoundedMap(50_000)
        self._runs: BoundedMap[Run] = BoundedMap()

    def place(self, spans: list[Span], values: dict[int, Attributes]) -> dict[int, Node]:
        """Returns the node of each span that is part of an agent's trace, by record id."""
        known = self._with_traces(spans, values)
        depths = _depths(spans)
        known.sort(key=lambda pair: (pair[0].started_at, depths[pair[0].span_id]))
        nodes = {span.id: self._place(span, values[span.id], trace) for span, trace in known}
        known.sort(key=lambda pair: (pair[0].occurred_at, -depths[pair[0].span_id]))
        for span, trace in known:
            if span.name != signals.START_MARKER:
                self._note_end(span, values[span.id], nodes[span.id], trace)
        return nodes

    def _with_traces(
        self, spans: list[Span], values: dict[int, Attributes]
    ) -> list[tuple[Span, _Trace]]:
        """Leaves out the spans of traces that have shown no agent's work."""
        of_trace: dict[tuple[int, str], list[Span]] = defaultdict(list)
        for span in spans:
            of_trace[id(span.resource), span.trace_id].append(span)
        keys = {}
        for group, own in of_trace.items():
            instance = _instance(own[0])
            key = keys[group] = f"{instance} {own[0].trace_id}"
            work = [s.started_at for s in own if values[s.id].get(OPERATION) in AGENT_WORK]
            if work:
                trace = self._traces.get(key) or _Trace(key, instance, math.inf)
                trace.started_at = min(trace.started_at, *work)
                self._traces.put(key, trace)
        traces = {group: self._traces.get(key) for group, key in keys.items()}
        return [(s, found) for s in spans if (found := traces[id(s.resource), s.trace_id])]

    def _place(self, span: Span, values: Attributes, trace: _Trace) -> Node:
        is_marker = span.name == signals.START_MARKER
        key = trace.key, (is_marker and text(values.get(signals.SPAN_ID))) or span.span_id
        node = self._nodes.get(key) or Node()
        parent_key = trace.key, span.parent_span_id
        parent = (span.parent_span_id and self._nodes.get(parent_key)) or Node()
        if node.operation is None:
            operation = text(values.get(OPERATION))
            hint = None if operation == TOOL else node.run  # a tool's children may be a sub-agent's
            if operation in AGENT_WORK:
                run = self._find(span, values, parent, hint, trace)
                node.run = self._branch(span, values, run, trace) or run
            else:
                node.run = hint or parent.run
            is_agent = operation in AGENT_OPERATIONS
            node.operation = operation
            node.in_tool = operation == TOOL or (parent.in_tool and not is_agent)
            node.in_agent = is_agent or parent.in_agent
            node.is_marked = is_marker and signals.SPAN_ID in values
        node.is_rooted = span.parent_span_id is None or parent.is_rooted
        node.has_agent_above = parent.in_agent and parent.run is node.run
        self._nodes.put(key, node)
        if span.parent_span_id and node.run:
            # What is above a branch's own agent is not the branch's.
            is_top_of_branch = node.run.is_branch and node.operation in AGENT_OPERATIONS
            parent.run = parent.run or (node.run.parent if is_top_of_branch else node.run)
            self._nodes.put(parent_key, parent)
        if node.run and node.operation in AGENT_WORK:
            self._note_work(span, values, node.operation, node.run, trace)
        return node

    def _note_work(
        self, span: Span, values: Attributes, operation: str, run: Run, trace: _Trace
    ) -> None:
        if agent := text(values.get(AGENT)):
            run.agent = run.agent or agent
            self._runs.put((trace.key, "agent", agent), run)
        if operation in MODEL_OPERATIONS:
            run.answered_at, run.answered_agent = span.occurred_at, agent
        run.has_tool_spans |= operation == TOOL
        if run.is_resting and operation in CALLS:
            run.is_resting, run.rounds = False, run.rounds + (run.ended_at is None)

    def _find(
        self, span: Span, values: Attributes, parent: Node, hint: Run | None, trace: _Trace
    ) -> Run:
        operation, named = values.get(OPERATION), text(values.get(CONVERSATION))
        conversation = None if named == trace.instance else named
        if name := text(values.get(signals.RUN)):
            return self._named_run(span, name, text(values.get(signals.PARENT_RUN)), conversation)
        if operation in CALLS and span.parent_span_id is None:
            name = conversation or trace.instance or _process(span)
            run = self._named_run(span, name, None, name)
            run.is_lone = True
            return run
        above, subagent = parent.run or hint, text(values.get(SUBAGENT_ID))
        memory = subagent or conversation
        if above and memory == above.top.memory:
            memory = None
        if memory and (known := self._runs.get((trace.key, "memory", memory))):
            return known
        if above and parent.in_tool and operation in AGENT_OPERATIONS:
            return (
                hint
                if hint and hint.parent
                else self._begin_subagent(span, values, above, memory, trace)
            )
        if memory is None:
            by_agent = self._runs.get((trace.key, "agent", text(values.get(AGENT))))
            return above or by_agent or trace.latest or self._begin(span, None, trace)
        if subagent and not (above and above.parent and above.memory is None):
            caller = self._runs.get((trace.key, "memory", conversation)) or trace.latest
            caller = above if above and parent.in_agent else caller
            return self._begin_subagent(
                span, values, caller or self._begin(span, conversation, trace), memory, trace
            )
        return self._for_new_memory(span, values, parent, memory, trace)

    def _branch(self, span: Span, values: Attributes, run: Run, trace: _Trace) -> Run | None:
        """Agents that ask their models at the same time cannot see each other's work."""
        agent = text(values.get(AGENT))
        if agent is None or run.is_lone or signals.RUN in values:
            return None
        run = run.parent if run.is_branch and run.parent else run
        key = trace.key, "branch", run.id, agent
        overlaps = run.answered_agent not in (None, agent) and span.started_at < run.answered_at
        if overlaps and values.get(OPERATION) in MODEL_OPERATIONS and not self._runs.get(key):
            run.top.is_reported = True
            self._runs.put(key, Run(f"{run.id}/{agent}", run.conversation, run, is_branch=True))
        return self._runs.get(key)

    def _for_new_memory(
        self, span: Span, values: Attributes, parent: Node, memory: str, trace: _Trace
    ) -> Run:
        """A new conversation in a trace is its run's own, a sub-agent's, or a separate run's."""
        run = parent.run or trace.latest
        if run and run.memory is None and not (run.is_resting or run.is_lone):
            run.memory = memory
            if not (run.is_reported or run.parent):
                self._name(span, run, memory)
            self._runs.put((trace.key, "memory", memory), run)
            return run
        if run and values.get(NESTING) != Nesting.OUTERMOST:
            # An agent whose model has answered, and that has not ended, is running a tool.
            waits = not (parent.is_rooted or run.is_resting) and run.answered_at <= span.started_at
            if waits or parent.in_agent or values.get(NESTING) == Nesting.NESTED:
                return self._begin_subagent(span, values, run, memory, trace)
        return self._begin(span, memory, trace)

    def _begin(self, span: Span, conversation: str | None, trace: _Trace) -> Run:
        run = Run(span.trace_id, span.trace_id, memory=conversation, process=_process(span))
        if conversation:
            self._name(span, run, conversation)
            self._runs.put((trace.key, "memory", conversation), run)
        trace.latest, trace.open = run, [*trace.open[-_OPEN_RUNS_PER_TRACE:], run]
        return run

    def _name(self, span: Span, run: Run, conversation: str) -> None:
        """A request continues its conversation's run, unless another request is still in it."""
        run.conversation = conversation
        key = f"conversation {_instance(span)} {conversation}"
        other = self._runs.get(key)
        if other and _instance(span) and other.process == run.process:
            ended_at = other.ended_at or (0.0 if other.is_resting else math.inf)
            if span.started_at < ended_at:
                return
        run.id = conversation
        self._runs.put(key, run)

    def _begin_subagent(
        self, span: Span, values: Attributes, caller: Run, memory: str | None, trace: _Trace
    ) -> Run:
        caller.top.is_reported = True
        job = f"{digest(memory or span.span_id) % 2**32:08x}"
        name = "-".join(filter(None, [text(values.get(AGENT)), job]))
        run = Run(f"{caller.id}/{name}", caller.conversation, caller, memory)
        if memory:
            self._runs.put((trace.key, "memory", memory), run)
        return run

    def _named_run(
        self, span: Span, name: str, parent: str | None, conversation: str | None
    ) -> Run:
        """A run that spans of many traces may belong to."""
        key = f"named {_instance(span)} {name}"
        run = self._runs.get(key) or Run(name, conversation or _instance(span) or name)
        if parent and parent != name and run.parent is None and not run.is_reported:
            run.parent = self._named_run(span, parent, None, conversation)
            run.conversation, run.parent.is_reported = run.parent.conversation, True
        self._runs.put(key, run)
        return run

    def _note_end(self, span: Span, values: Attributes, node: Node, trace: _Trace) -> None:
        run, nesting = node.run, values.get(NESTING)
        is_agent = node.operation in AGENT_OPERATIONS
        if signals.RUN in values:  # its sender reports when the run is at rest
            node.rests = is_agent and values.get(signals.ACTIVITY) != Activity.WORKING
            return
        if node.ends:  # it was sent again
            return
        # A server's span may have a parent in another process, whose spans go elsewhere.
        is_entry = span.kind in (SPAN_KIND_SERVER, SPAN_KIND_CONSUMER) and IN_PROCESS not in values
        if span.parent_span_id is None or (is_entry and span.started_at <= trace.started_at):
            node.ends, trace.open, trace.has_ended = tuple(trace.open), [], True
        elif run and is_agent and (branch := self._branch(span, values, run, trace)):
            node.ends = (branch,)
        elif run and is_agent:
            if run.ended_at or node.has_agent_above or nesting == Nesting.INNER:
                return
            if run.parent or node.is_marked or nesting == Nesting.OUTERMOST or trace.has_ended:
                node.ends, trace.open = (run,), [one for one in trace.open if one is not run]
            elif nesting != Nesting.NESTED:
                run.is_resting, node.rests = True, not node.is_rooted
        elif run and node.operation in CALLS and run.ended_at and span.started_at > run.ended_at:
            run.ended_at = None
            trace.open += [] if run.parent else [run]
        for ended in node.ends:
            ended.is_resting, ended.ended_at = True, span.occurred_at


def _instance(span: Span) -> str | None:
    """The name in the resource, unless the sender inherited it from the agent that started it."""
    is_own = span.resource.get(CLIENT_ATTRIBUTE, span.service) == span.service
    return text(span.resource.get(INSTANCE_ATTRIBUTE)) if is_own else None


def _process(span: Span) -> str:
    resource = span.resource
    if unique := text(resource.get("service.instance.id")):
        names = [unique[:8] if len(unique) == 36 else unique]  # enough of a UUID
    else:
        names = [text(resource.get(key)) or "" for key in (HOST_ATTRIBUTE, "process.pid")]
    return "-".join(filter(None, [text(span.service) or "unknown_service", *names]))


def _depths(spans: list[Span]) -> dict[str, int]:
    """How many of the given spans are above each. It orders spans that have the same time."""
    parents = {span.span_id: span.parent_span_id for span in spans}
    depths = {}
    for span_id, parent in parents.items():
        depth = 0
        while parent in parents and depth < 100:
            depth, parent = depth + 1, parents[parent]
        depths[span_id] = depth
    return depths

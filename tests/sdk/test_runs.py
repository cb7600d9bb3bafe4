"""Which run the SDK puts each turn, call and signal in."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import Context

import pytest
from opentelemetry.sdk.trace import TracerProvider

import fleetward
from fleetward_collector.otlp.from_protobuf import decode_protobuf
from fleetward_core.vocabulary import MESSAGE_PREFIX
from fleetward_sdk.exporter import BatchExporter
from fleetward_sdk.pending_spans import encode
from tests.support.traces import incidents_in, mapped, of_kind


@pytest.fixture
def sent(home, monkeypatch):
    """Returns the events of what the SDK has queued, each span in a batch of its own."""
    queued = []
    monkeypatch.setattr(BatchExporter, "put", lambda _, span: queued.append(span))
    return lambda: mapped(
        decode_protobuf("traces", encode([span], home)).batch.spans for span in queued
    )


@pytest.fixture
def agent(sent):
    with fleetward.Instance("api") as instance:
        yield instance


@pytest.fixture
def traced():
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(fleetward.SpanProcessor())

    def span(operation):
        values = {"gen_ai.operation.name": operation} if operation else {}
        return provider.get_tracer("app").start_as_current_span("span", attributes=values)

    return span


def call(agent):
    with agent.tool("check", {}) as made:
        made.result = "no"


def stories(events):
    """For each run in turn, the kinds of its events and the phase that it is left in."""
    runs = {}
    for event in events:
        if event.run:
            runs.setdefault(event.run, []).append(event)
    return [
        (" ".join(event.kind for event in own), [event.phase for event in own if event.phase][-1])
        for own in runs.values()
    ]


def test_a_turn_that_finishes_leaves_another_waiting_for_its_own_call(agent, sent):
    with ExitStack() as hung:
        elsewhere = Context()
        for block in (agent.turn(), agent.tool("fetch")):
            elsewhere.run(hung.enter_context, block)
        with agent.turn(run="order-7") as run:
            call(agent)
            agent.checkpoint("progress")
        events = sent()
    assert run == events[-1].run == "order-7"
    assert stories(events) == [
        ("prompt tool_started", "tool"),
        ("prompt tool_started tool_call checkpoint turn_ended", "prompt"),
    ]
    first, second = of_kind(events, "tool_started")
    assert first.call_id != second.call_id == of_kind(events, "tool_call")[0].call_id


def test_lone_calls_share_one_run_that_rests_whatever_the_turns_do(agent, sent):
    for _ in range(2):
        with agent.turn():
            Context().run(call, agent)
    assert stories(sent())[1] == ("tool_started tool_call tool_started tool_call", "prompt")


def test_a_pools_threads_work_for_the_only_open_turn(agent, sent):
    with agent.turn(), ThreadPoolExecutor(1) as pool:
        pool.submit(call, agent).result()
    assert stories(sent()) == [("prompt tool_started tool_call turn_ended", "prompt")]


@pytest.mark.parametrize("end", [lambda a: a.checkpoint("completed"), lambda a: a.idle("done")])
def test_a_task_that_a_checkpoint_began_is_one_run_with_its_turns(agent, sent, end):
    agent.checkpoint("started")
    with agent.turn():
        call(agent)
    assert [phase for _, phase in stories(sent())] == ["model"]
    end(agent)
    assert [phase for _, phase in stories(sent())] == ["prompt"]


def test_our_message_continues_the_interrupted_run(agent):
    runs = []
    for prompt in ("Go", f"{MESSAGE_PREFIX} Try another way", "Next"):
        with agent.turn(prompt) as run:
            runs.append(run)
    assert runs[0] == runs[1] != runs[2]


def test_inner_turns_are_rounds_of_one_run_unless_they_overlap(agent):
    async def inner():
        with agent.turn() as run:
            await asyncio.sleep(0)
        return run

    async def outer():
        with agent.turn() as run:
            return run, [await inner(), await inner()], await asyncio.gather(inner(), inner())

    run, rounds, (first, second) = asyncio.run(outer())
    assert [*rounds, first] == 3 * [run]
    assert second.startswith(f"{run}/")


def test_a_traced_agent_in_a_tool_is_a_sub_agent_with_a_start_and_an_end(agent, sent, traced):
    with traced(None), traced("invoke_agent"), traced("invoke_agent"), traced("execute_tool"):  # noqa: SIM117
        with traced(None), traced("invoke_agent"), traced("chat"):
            pass
    events = sent()
    assert stories(events) == [
        ("prompt tool_started tool_call turn_ended", "prompt"),
        ("run_started model_started model_call turn_ended", "prompt"),
    ]
    assert of_kind(events, "run_started")[0].parent_run == events[-1].run


def test_traced_requests_with_no_agents_span_are_runs_too(agent, sent, traced):
    for _ in range(2):
        with traced(None), traced("execute_tool"):
            pass
    assert stories(sent()) == 2 * [("tool_started tool_call", "prompt")]


@pytest.mark.parametrize("run", ["", "a\nb", 7])
def test_a_run_id_that_could_not_be_stored_is_refused(agent, run):
    with pytest.raises(fleetward.FleetwardError, match="a run's id"), agent.turn(run=run):
        pass


def test_only_the_turn_that_hangs_is_stuck(agent, sent):
    with ExitStack() as stack:
        hung = Context().run(stack.enter_context, agent.turn())
        for _ in range(12):
            with agent.turn():
                call(agent)
        events = [event for event in sent() if event.kind != "heartbeat"]
    assert [(one.kind, one.run) for one in incidents_in(events)] == [("stuck", hung)]


def test_lone_calls_add_up_to_a_loop(agent, sent):
    for _ in range(12):
        call(agent)
    with agent.tool("check", {}):
        events = sent()
    assert [one.kind for one in incidents_in(events, 10)] == ["loop"]

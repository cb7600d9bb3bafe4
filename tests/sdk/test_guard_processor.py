"""The guard as a span processor."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import SpanKind, StatusCode
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import fleetward
from fleetward_core.records import Span
from tests.support.traces import recorded

CALL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "look",
    "gen_ai.tool.call.arguments": "{}",
    "gen_ai.tool.call.result": "nothing",
}


@pytest.fixture
def guard():
    return fleetward.Guard()


@pytest.fixture
def provider(guard):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(guard.span_processor())
    return provider


def checked(guard):
    """`.` for nothing, `m` for a message, `X` if stopped."""
    try:
        return "m" if guard.check() else "."
    except fleetward.LoopError:
        return "X"


def send(provider, span):
    kind = SpanKind(max(span.kind - 1, 0))
    sent = provider.get_tracer(span.scope).start_span(span.name, None, kind, span.attributes)
    for event in span.events:
        sent.add_event(event["name"], event["attributes"])
    sent.set_status(StatusCode(span.status_code), span.status_message or None)
    sent.end()


def test_a_real_agent_is_told_after_its_fifth_call_and_stopped_after_its_sixth(guard, provider):
    told = []

    def model(_messages, info):
        told.append(info.instructions)
        return ModelResponse([ToolCallPart("look", {"query": "a"})])

    def look(query: str) -> str:
        return "nothing"

    agent = Agent(FunctionModel(model), tools=[look])
    agent.instrument = InstrumentationSettings(tracer_provider=provider)
    agent.instructions(guard.check)
    with guard.run(), pytest.raises(fleetward.LoopError, match=r"`look` call .* 6 times"):
        agent.run_sync("go")
    assert [bool(each) for each in told] == [False] * 5 + [True]
    assert told[-1].startswith("[fleetward]")
    assert provider.force_flush()


@pytest.mark.parametrize(
    "name",
    [
        "adk-loop-agent",
        "agent-framework",
        "autogen-failing-tool",
        "llamaindex-openinference",
        "mcp-spans",
        "strands-default",
        "vercel-ai-spans",
    ],
)
def test_each_of_a_frameworks_twelve_calls_counts_once(name, caplog):
    guard = fleetward.Guard(loop_repeats=11, error_repeats=11)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(guard.span_processor())
    spans = [record for record in recorded(name) if isinstance(record, Span)]
    story = ""
    for span in sorted(spans, key=lambda span: span.occurred_at):
        send(provider, span)
        story += checked(guard)
    assert story.replace(".", "") == "mX"
    assert "sees no loops" not in caplog.text


def test_a_call_that_two_libraries_trace_counts_once(guard, provider):
    tracer, story = provider.get_tracer("app"), ""
    for _ in range(6):
        with tracer.start_as_current_span("outer", attributes=CALL):
            tracer.start_span("inner", attributes=CALL).end()
        story += checked(guard)
    assert story == "....mX"


def test_the_model_is_told_before_it_is_stopped(guard, provider):
    story = ""
    for calls in (8, 0, 1):
        for _ in range(calls):
            provider.get_tracer("app").start_span("call", attributes=CALL).end()
        story += checked(guard)
    assert story == "m.X"


def test_spans_with_no_content_are_no_loop_and_get_one_warning(guard, provider, caplog):
    for _ in range(20):
        values = {"gen_ai.operation.name": "execute_tool"}
        provider.get_tracer("app").start_span("execute_tool look", attributes=values).end()
    assert guard.check() is None
    assert caplog.text.count("tools such as 'look' have no arguments or result") == 1

"""What real libraries sent, in one file and one span at a time."""

import pytest

from tests.support import otlp
from tests.support.traces import as_a_file, incidents_in, mapped, of_kind, one_by_one, recorded

each_delivery = pytest.mark.parametrize("deliver", [as_a_file, one_by_one])


@each_delivery
@pytest.mark.parametrize(
    ("name", "tool_calls", "input_tokens", "task"),
    [
        ("adk-agent-tool", 12, 2500, "go"),
        ("adk-loop-agent", 12, 2400, "go"),
        ("adk-parallel", 24, 1300, "go"),
        ("agent-framework", 12, 1300, "Find order 42"),
        ("autogen-failing-tool", 12, 1300, "Find order 42"),
        ("autogen-openai", 12, 1300, "Find order 42"),
        ("autogen-team", 12, 1300, "Find order 42"),
        ("llamaindex-openinference", 12, 0, "Find order 42"),
        ("litellm-async", 0, 30, "hi"),
        ("mcp-spans", 12, 0, None),
        ("nested-llm", 1, 1900, None),
        ("openai-client-loop", 12, 1300, "Find the order. RUN:openai:loop:e1057f"),
        ("strands-default", 12, 1300, "go"),
        ("vercel-ai-spans", 12, 1300, "go"),
    ],
)
def test_a_request_is_one_instance_that_ends_once_with_each_call_counted_once(
    deliver, name, tool_calls, input_tokens, task
):
    events = deliver(recorded(name))
    assert len({event.instance for event in events}) == 1
    assert len({event.run for event in events if event.parent_run is None}) == 1
    assert [event for event in events if event.phase == "ended"] == events[-1:]
    calls = of_kind(events, "tool_call")
    assert len(calls) == tool_calls
    assert len({call.result_exact for call in calls}) <= 1
    assert all(call.call_exact and call.result_exact for call in calls)
    assert sum(event.input_tokens or 0 for event in events) == input_tokens
    assert [event.detail for event in of_kind(events, "prompt")] == [task] * bool(task)


@pytest.mark.parametrize("name", ["adk-loop-agent", "adk-agent-tool"])
def test_rounds_add_up_to_a_loop_though_the_root_never_arrives(name):
    events = one_by_one(recorded(name))[:-1]
    assert not [event for event in of_kind(events, "turn_ended") if event.parent_run is None]
    assert [incident.kind for incident in incidents_in(events, 5)] == ["loop"]


@each_delivery
def test_each_call_of_an_agent_as_a_tool_is_a_sub_agents_run_with_an_end(deliver):
    runs = {}
    for event in deliver(recorded("adk-agent-tool")):
        if event.parent_run:
            runs.setdefault(event.run, []).append((event.kind, event.subagent, event.parent_run))
    job = [("model_call", "helper", "my-session"), ("turn_ended", "helper", "my-session")]
    assert list(runs.values()) == 12 * [job]
    assert all(run.startswith("my-session/") for run in runs)


@pytest.mark.parametrize(
    ("client", "deliver"),
    [("pydantic-ai", as_a_file), ("pydantic-ai", one_by_one), ("openai-agents", as_a_file)],
)
def test_a_sub_agent_has_a_run_and_an_end(client, deliver):
    requests = [otlp.decoded(*request) for request in otlp.recorded(client)]
    events = deliver([span for request in requests for span in request.batch.spans])
    own = [event for event in events if event.parent_run]
    assert [event.kind for event in own] == ["model_call", "tool_call", "model_call", "turn_ended"]
    assert {(event.run, event.parent_run) for event in own} == {(own[0].run, events[-1].run)}


@pytest.mark.parametrize("order", [1, -1])
def test_messages_give_the_tool_calls_whether_logs_or_spans_come_first(order):
    records = recorded("openai-client-loop")
    logs = [record for record in records if not hasattr(record, "parent_span_id")]
    spans = [record for record in records if hasattr(record, "parent_span_id")]
    events = mapped(2 * [logs, spans][::order])
    assert len(of_kind(events, "tool_call")) == 12
    assert events[0].detail.startswith("Find the order.")


def test_model_calls_with_no_parent_are_their_processes_and_add_up_to_a_loop():
    records = [
        record for record in recorded("openai-client-loop") if record.name != "handle_request"
    ]
    for record in records:
        record.trace_id = record.span_id
        if hasattr(record, "parent_span_id"):
            record.parent_span_id = None
    events = one_by_one(records)
    assert {(event.instance, event.run) for event in events} == {2 * ("openai-looproot-1b26c930",)}
    assert [incident.kind for incident in incidents_in(events)] == ["loop"]


def test_an_mcp_server_alone_is_no_agent():
    assert one_by_one([span for span in recorded("mcp-spans") if span.kind == 2]) == []


@pytest.mark.parametrize(
    "value", [None, 7, "[", [1, [2]], {"a": []}, '[{"role": [], "parts": [7]}]']
)
def test_attributes_of_any_type_raise_nothing(value):
    names = ("strands-default", "vercel-ai-spans", "adk-agent-tool", "litellm-async")
    spans = [span for name in names for span in recorded(name)[:5]]
    for span in spans:
        kept = ("gen_ai.operation.name", "ai.operationId")
        span.attributes = {k: v if k in kept else value for k, v in span.attributes.items()}
    assert of_kind(as_a_file(spans), "model_call")


@each_delivery
@pytest.mark.parametrize(
    ("name", "model_calls", "tool_calls", "kind"),
    [
        ("autogen-failing-tool", 13, 12, "error_loop"),
        ("autogen-team", 13, 12, "loop"),
        ("claude-agent-sdk", 8, 8, "error_loop"),
        ("crewai-openai", 6, 5, "loop"),
        ("llamaindex-openinference", 13, 12, "loop"),
    ],
)
def test_calls_count_once_and_their_loop_is_found(deliver, name, model_calls, tool_calls, kind):
    events = deliver(recorded(name))
    counts = [len(of_kind(events, each)) for each in ("model_call", "tool_call")]
    assert counts == [model_calls, tool_calls]
    assert [incident.kind for incident in incidents_in(events, 5)] == [kind]


def test_a_tool_call_that_waits_for_the_models_messages_is_kept_if_the_run_ends_first():
    spans = sorted(recorded("autogen-openai"), key=lambda span: span.occurred_at)
    last_answer = [span for span in spans if span.name == "ChatCompletion"][-1]
    calls = of_kind(one_by_one([span for span in spans if span is not last_answer]), "tool_call")
    assert [bool(call.call_exact) for call in calls] == 11 * [True] + [False]

"""Which run a span belongs to, and what ends a run."""

import json

import pytest

from tests.support.traces import Trace, as_a_file, incidents_in, of_kind, one_by_one

SERVER = {"fleetward.instance": "api"}
REMOTE = "f" * 16  # a parent that never arrives

each_delivery = pytest.mark.parametrize("deliver", [as_a_file, one_by_one])


def request(start, ends=True, calls=1, **values):
    trace = Trace(SERVER)
    agent = trace.span("invoke_agent", start, start + 10 * calls, **values)
    for number in range(calls):
        trace.tool(start + 10 * number + 1, agent, **values)
    return trace.spans[not ends :]


def rounds(trace, times, parent):
    for start in range(1, 10 * times, 10):
        agent = trace.span("invoke_agent", start, start + 9, parent, agent__name="worker")
        trace.tool(start + 1, agent)
        trace.span("chat", start + 3, start + 8, agent)
    return trace.spans


@pytest.mark.parametrize("values", [{}, {"conversation__id": "shared"}])
def test_concurrent_requests_are_runs_of_their_own(values):
    events = one_by_one(request(0, ends=False, **values) + request(2, **values))
    hung, finished, end = events
    assert {event.instance for event in events} == {"api"}
    assert hung.run != finished.run == end.run


def test_a_later_request_continues_its_conversations_run():
    spans = request(0, conversation__id="chat") + request(20, conversation__id="chat")
    assert {event.run for event in one_by_one(spans)} == {"chat"}


@each_delivery
def test_a_nested_agent_does_not_end_its_run(deliver):
    trace = Trace()
    events = deliver(rounds(trace, 3, trace.span("invoke_agent", 0, 40)))
    assert {event.run for event in events} == {trace.id}
    assert [event for event in events if event.phase == "ended"] == events[-1:]


def test_any_frameworks_rounds_add_up_to_a_loop():
    assert "loop" in [one.kind for one in incidents_in(one_by_one(rounds(Trace(), 12, REMOTE)), 5)]


def test_a_loop_of_rounds_is_one_incident_though_each_tick_falls_between_two_rounds():
    trace = Trace()
    for start in range(1, 200, 10):
        agent = trace.span("invoke_agent", start, start + 8, REMOTE, agent__name="worker")
        trace.span("chat", start, start + 6, agent)
        trace.tool(start + 6.5, agent)
    [incident] = incidents_in(one_by_one(trace.spans), 5)
    assert (incident.kind, incident.closed_at) == ("loop", None)


@pytest.mark.parametrize("times", [2, 4])
def test_an_agent_whose_root_never_arrives_is_not_stuck(times):
    assert incidents_in(one_by_one(rounds(Trace(SERVER), times, REMOTE))) == []


def test_a_servers_span_ends_the_request_though_its_parent_is_elsewhere():
    trace = Trace()
    events = one_by_one(rounds(trace, 1, trace.span(None, 0, 20, REMOTE, kind=2)))
    assert events[-1].phase == "ended"


@each_delivery
def test_agents_side_by_side_in_one_trace_are_not_each_others_sub_agents(deliver):
    trace = Trace()
    root = trace.span(None, 0, 20)
    for start, name in ((1, "a"), (2, "b")):
        agent = trace.span("invoke_agent", start, start + 9, root, conversation__id=name)
        trace.span("chat", start, start + 5, agent, conversation__id=name)
    events = deliver(trace.spans)
    assert {(event.instance, event.parent_run) for event in events} == {("a", None), ("b", None)}
    assert sorted(event.instance for event in events if event.phase == "ended") == ["a", "b"]


@each_delivery
def test_a_span_that_ends_just_after_its_root_counts_and_reopens_nothing(deliver):
    trace = Trace()
    root = trace.span("invoke_agent", 0, 10)
    agent = trace.span("invoke_agent", 4, 10.3, root)
    trace.span("chat", 5, 10.2, agent, usage__input_tokens=7)
    events = deliver(trace.spans)
    [call], [end] = of_kind(events, "model_call"), of_kind(events, "turn_ended")
    assert (call.input_tokens, call.phase, call.occurred_at) == (7, None, end.occurred_at)
    assert incidents_in(events) == []


def test_lone_calls_share_a_run_and_their_silence_is_no_hang():
    events = one_by_one([Trace(SERVER).tool(at) for at in (0, 2, 4)])
    assert {event.run for event in events} == {"api"}
    assert incidents_in(events) == []


@each_delivery
def test_an_mcp_clients_span_counts_only_where_no_tools_span_is_around_it(deliver):
    trace = Trace()
    agent = trace.span("invoke_agent", 0, 20)
    inner = trace.span("execute_tool", 2.1, 2.9, trace.tool(2, agent), kind=3, name="tools/call")
    for span in (inner, trace.tool(5, agent, kind=3, name="tools/call")):
        span.attributes["mcp.method.name"] = "tools/call"
    assert [bool(call.call_exact) for call in of_kind(deliver(trace.spans), "tool_call")] == [1, 1]


def test_messages_give_only_the_calls_since_the_models_last_answer():
    def exchange(call_id):
        call = {"type": "tool_call", "id": call_id, "name": call_id, "arguments": {}}
        result = {"type": "tool_call_response", "id": call_id, "response": "no"}
        return [{"role": "assistant", "parts": [call]}, {"role": "tool", "parts": [result]}]

    trace, messages = Trace(), json.dumps(exchange("earlier") + exchange("latest"))
    for attempt in (0, 5):
        trace.span("chat", attempt, attempt + 1, REMOTE, input__messages=messages)
    assert [call.name for call in of_kind(one_by_one(trace.spans), "tool_call")] == ["latest"]


@each_delivery
def test_parallel_agents_of_one_conversation_work_apart_and_each_ends(deliver):
    trace = Trace()
    root = trace.span("invoke_workflow", 0, 20, conversation__id="chat")
    for name in "abc":
        own = {"agent__name": name, "conversation__id": "chat"}
        agent = trace.span("invoke_agent", 1, 10, root, **own)
        trace.span("chat", 2, 5, agent, **own)
        trace.tool(6, agent, agent__name=name)
    events = deliver(trace.spans)
    runs = ["chat", "chat/b", "chat/c"]
    assert [call.run for call in of_kind(events, "tool_call")] == runs
    assert sorted({end.run for end in of_kind(events, "turn_ended")}) == runs
    assert [event.run for event in events if event.phase == "ended"] == ["chat"]

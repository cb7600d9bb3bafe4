"""What is found in a server that works on many requests under one name."""

from dataclasses import replace
from types import SimpleNamespace

from fleetward_core.formatting.phrases import subject_of
from fleetward_supervisor.notifications.notices import Notice
from tests.support.traces import Trace, incidents_in, one_by_one, recorded

SERVER = {"fleetward.instance": "api"}


def request(start, calls=1, lasts_s=10, ends=True):
    trace = Trace(SERVER)
    agent = trace.span("invoke_agent", start, start + lasts_s)
    for number in range(calls):
        trace.tool(start + 1 + 2 * number, agent)
    return trace.spans[not ends :]


def found(spans, watched_s=900):
    return [(one.kind, one.run) for one in incidents_in(one_by_one(spans), watched_s)]


def test_requests_that_finish_do_not_hide_one_that_hangs():
    hung = request(0, ends=False)
    others = [span for start in range(5, 600, 20) for span in request(start)]
    assert found(hung + others, 1) == [("stuck", hung[0].trace_id)]


def test_concurrent_requests_calls_do_not_add_up_to_a_loop():
    assert found([span for start in range(12) for span in request(start, 2, 60)]) == []


def test_a_request_that_loops_is_found_among_others():
    looping = request(0, 12, 60)
    others = [span for start in range(1, 30, 3) for span in request(start)]
    assert found(looping + others) == [("loop", looping[0].trace_id)]


def test_lone_calls_add_up_to_a_loop_while_requests_come_and_go():
    lone = [Trace(SERVER).tool(at) for at in range(0, 60, 5)]
    others = [span for start in range(1, 60, 5) for span in request(start, lasts_s=3)]
    assert found(lone + others, 5) == [("loop", "api")]


def test_a_caller_is_not_stuck_while_its_sub_agent_works():
    trace = Trace(SERVER)
    root = trace.span("invoke_agent", 0, 1000, conversation__id="caller")
    trace.span("chat", 1, 2, root, conversation__id="caller")
    tool = trace.span("execute_tool", 3, 990, root)
    agent = trace.span("invoke_agent", 4, 989, tool, conversation__id="job")
    for at in range(5, 980, 30):
        trace.span("chat", at, at + 2, agent, conversation__id="job")
        trace.tool(at + 3, agent, tool__call__result=f"page {at}")
    assert found(trace.spans) == []


def test_repeated_calls_of_an_agent_as_a_tool_are_the_callers_loop():
    assert found(recorded("adk-agent-tool")) == [("loop", "my-session")]


def test_an_alert_names_the_service_agent_and_tool_while_the_run_goes_on():
    spans = sorted(recorded("autogen-failing-tool"), key=lambda span: span.occurred_at)
    [incident] = incidents_in(one_by_one(spans[:-4]), 5)
    alert = Notice.escalation(incident, SimpleNamespace(id=1, priority=1, rationale="")).text
    who = f"orders/support (run {incident.instance[:8]})"
    assert alert.startswith(f"#1 {who} NEEDS YOU (error_loop): `lookup_order` failed")
    assert incident.instance not in alert
    assert subject_of(replace(incident, instance="api")) == "api"
    assert subject_of(replace(incident, instance="t-1", run="t-1")) == "t-1 (orders/support)"

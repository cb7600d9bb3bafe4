"""What the daemon makes of an instance's telemetry."""

import asyncio
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider

import fleetward
from tests.support import wait_until
from tests.support.sdk import HASTY, events_of, incident_of, shared_daemon

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def daemon():
    with shared_daemon(detect=HASTY) as running:
        yield running


def test_a_hang_is_seen_while_heartbeats_go_on_and_rest_is_not_a_hang(client):
    with (
        fleetward.Instance("resting", heartbeat_s=0.2) as resting,
        fleetward.Instance("hung", heartbeat_s=0.2) as hung,
    ):
        with resting.turn(), resting.tool("read"):
            pass
        with resting.tool("outside any turn"):
            pass
        resting.idle("the queue is empty")
        with hung.turn(), hung.tool("fetch"):
            assert "waiting for the tool fetch" in incident_of(client, "hung")["evidence"]
        assert "resting" not in [each["instance"] for each in client.incidents()]
        beat = ("heartbeat", "the queue is empty")
        wait_until(lambda: beat in events_of(client, "resting", "kind, detail"))


def test_an_exception_is_recorded_and_reaches_the_caller_unchanged(client):
    error = ValueError("no such file")
    with (
        pytest.raises(ValueError) as raised,
        fleetward.Instance("failing") as agent,
        agent.turn(),
        agent.tool("read"),
    ):
        raise error
    assert raised.value is error
    incident = incident_of(client, "failing")
    assert incident["kind"] == "crashed"
    assert "ValueError: no such file" in incident["evidence"]
    assert ("tool_call", False) in events_of(client, "failing", "kind, ok")


def test_the_processor_shows_a_traced_apps_hang_and_its_cancelling_is_not_work(client):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(fleetward.SpanProcessor())

    def span(operation, **values):
        values = {"gen_ai.operation.name": operation, **values}
        return provider.get_tracer("app").start_as_current_span(operation, attributes=values)

    async def run(name):
        call = {"gen_ai.tool.name": "fetch", "gen_ai.tool.call.arguments": "{}"}
        with span("invoke_agent", **{"gen_ai.conversation.id": name}), span("execute_tool", **call):
            await asyncio.Event().wait()

    async def hang_both():
        tasks = [asyncio.create_task(run("loose"))]
        with fleetward.Instance("owned", task="Count"):
            tasks.append(asyncio.create_task(run("a-conversation")))
            for name, task in zip(("loose", "owned"), tasks, strict=True):
                assert (await asyncio.to_thread(incident_of, client, name))["kind"] == "stuck"
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task

    asyncio.run(hang_both())
    assert provider.force_flush()
    assert events_of(client, "loose", "kind, phase, origin")[-1] == (
        "turn_ended",
        "ended",
        "unbound",
    )
    assert ("prompt", "Count") in events_of(client, "owned", "kind, detail")
    assert events_of(client, "owned")[2:-1] == [
        ("prompt", None, "model"),
        ("tool_started", "fetch", "tool"),
        ("tool_call", "fetch", "model"),
        ("turn_ended", None, "prompt"),
    ]
    assert incident_of(client, "owned", lambda each: each["outcome"])["outcome"] == "finished"

import asyncio
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from decimal import Decimal
from itertools import zip_longest

import numpy
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import fleetward
from fleetward_core.home import DaemonAddress, Home
from fleetward_sdk import exporter
from fleetward_sdk.connection import Connection
from fleetward_sdk.identity import Identity
from fleetward_sdk.reporter import ProxyReporter
from tests.support import wait_until
from tests.support.daemon import rows
from tests.support.sdk import QUIET, daemon_for, events_of, shared_daemon


@pytest.fixture(scope="module")
def daemon():
    with shared_daemon(**QUIET) as running:
        yield running


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


@pytest.mark.integration
def test_all_that_an_instance_says_becomes_bound_events(client):
    with fleetward.Instance("coder", role="developer", parent="lead", task="Fix it") as agent:
        agent.queued(2)
        with agent.turn("Go"):
            with agent.model_call("a-model") as answer:
                answer.input_tokens, answer.output_tokens, answer.cost_usd = 900, 40, 0.02
            with agent.tool("bash", {"command": "ls"}) as call:
                call.result = "a.py"
            agent.message("reviewer", "Have a look")
            with agent.waiting_for("reviewer"):
                agent.status("Waiting", percent=40)
            agent.checkpoint("completed", "Fixed")
        agent.idle("no work")
    assert agent.flush(60)

    assert events_of(client, "coder", "kind, name, phase, amount, detail") == [
        ("heartbeat", "lead", "prompt", 30, None),
        ("status", None, None, None, "Fix it"),
        ("queue", "lead", None, 2, None),
        ("prompt", None, "model", None, "Go"),
        ("model_started", "a-model", "model", None, None),
        ("model_call", "a-model", "model", None, None),
        ("tool_started", "bash", "tool", None, None),
        ("tool_call", "bash", "model", None, None),
        ("message", "reviewer", None, None, "Have a look"),
        ("wait", "reviewer", None, None, None),
        ("status", None, None, 40, "Waiting"),
        ("wait", None, None, None, None),
        ("checkpoint", "completed", None, None, "Fixed"),
        ("turn_ended", None, "prompt", None, None),
        ("idle", None, "prompt", None, "no work"),
        ("heartbeat", "lead", "ended", 30, "no work"),
    ]
    assert events_of(client, "coder", "ok")[0] == (True,)  # a new life
    assert set(events_of(client, "coder", "origin, role")) == {("bound", "developer")}
    [row] = [row for row in client.status(everything=True) if row["instance"] == "coder"]
    assert (row["tool_calls"], row["input_tokens"], row["cost_usd"]) == (1, 900, 0.02)
    assert fleetward.instance_token("coder") not in str(rows(client, "FROM spans"))


@pytest.mark.integration
def test_odd_values_neither_raise_nor_cost_other_spans(client):
    class Unprintable:
        def __repr__(self):
            raise RuntimeError

    ring = []
    ring.append(ring)
    values = [
        Unprintable(),
        ring,
        "\ud800",
        b"\xff",
        10**30,
        float("nan"),
        {(1, 2): {3}},
        "x" * 10**7,
    ]
    with fleetward.Instance("odd") as agent:
        for value in values:
            with agent.tool(value, value) as call:
                call.result = value
            agent.status(value, value)
            agent.queued(value)
    assert agent.flush(60)
    kinds = [kind for (kind,) in events_of(client, "odd", "kind")]
    assert kinds.count("tool_call") == kinds.count("status") == len(values)


@pytest.mark.integration
def test_each_turn_of_an_instances_threads_and_tasks_is_a_run(client):
    agent, together = fleetward.Instance("busy"), threading.Barrier(4)

    def in_thread(number):
        with agent.turn(), agent.tool("work", number):
            together.wait()

    async def in_task(number, started):
        with agent.turn(), agent.tool("work", number):
            await started.wait()

    async def tasks():
        started = asyncio.Barrier(4)
        await asyncio.gather(*(in_task(number, started) for number in range(4)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(in_thread, range(4)))
    asyncio.run(tasks())
    agent.close()
    assert agent.flush(60)

    runs = {}
    for run, kind in events_of(client, "busy", "run, kind"):
        runs.setdefault(run, []).append(kind)
    assert runs.pop(None) == ["heartbeat", "heartbeat"]
    assert list(runs.values()) == 8 * [["prompt", "tool_started", "tool_call", "turn_ended"]]
    parents = "SELECT DISTINCT parent_span_id FROM spans WHERE name = 'execute_tool work'"
    assert len(rows(client, parents)) == 8


@pytest.mark.integration
def test_a_stream_that_is_left_early_has_not_failed_and_any_kind_of_number_counts(client):
    def stream(agent):
        with agent.turn(), agent.model_call("a-model") as call:
            call.input_tokens, call.cost_usd = numpy.int64(900), Decimal("0.25")
            yield from "abc"

    with fleetward.Instance("streaming") as agent:
        agent.status(percent=numpy.float32(40))
        with closing(stream(agent)) as words:
            next(words)
    assert agent.flush(60)
    events = events_of(client, "streaming", "kind, ok, amount, input_tokens, cost_usd")
    assert ("model_call", True, None, 900, 0.25) in events
    assert ("status", None, 40, None, None) in events
    assert not [event for event in events if event[1] is False]


@pytest.mark.integration
@pytest.mark.parametrize("is_closed_first", [False, True])
def test_the_thread_that_a_restart_left_behind_cannot_end_its_successor(client, is_closed_first):
    name = f"restarted-{is_closed_first}"
    with ExitStack() as hung:
        old = hung.enter_context(fleetward.Instance(name))
        for block in (old.turn(), old.waiting_for("lead"), old.tool("fetch")):
            hung.enter_context(block)
        if is_closed_first:
            old.close()
        new = fleetward.Instance(name)
        with new.turn("Again") as again, new.waiting_for("db"):
            hung.close()
            assert new.flush(60)
            events = events_of(client, name, f"kind, phase, run = '{again}'")
    new.close()
    assert events[-4:] == [
        ("prompt", "model", True),
        ("wait", None, None),
        ("tool_call", "prompt", False),
        ("turn_ended", "prompt", False),
    ]


@pytest.mark.integration
def test_a_stage_that_runs_a_traced_agent_does_not_end_its_instance(client):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(fleetward.SpanProcessor())

    def ask():
        values = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "chat-1"}
        provider.get_tracer("app").start_span("run", attributes=values).end()

    with fleetward.Instance("staged") as agent:
        fleetward.Pipeline("staged").run(ask)
        assert agent.flush(60)
        assert events_of(client, "chat-1") == []
        assert set(events_of(client, "staged", "origin")) == {("bound",)}
        assert events_of(client, "staged", "kind, phase")[-1] == ("turn_ended", "prompt")


@pytest.mark.integration
def test_generators_that_end_out_of_order_leave_no_instance_to_claim_later_spans(client):
    def stream(name):
        with fleetward.Instance(name) as agent, agent.turn():
            yield name

    for _ in zip_longest(stream("first"), stream("second")):
        pass
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(fleetward.SpanProcessor())
    provider.get_tracer("app").start_span("nobody's").end()
    assert provider.force_flush(60_000)
    [span] = rows(client, "SELECT resource FROM spans WHERE name = 'nobody''s'")
    assert "fleetward.instance" not in str(span)


def test_the_users_own_tracing_is_left_as_it_was():
    theirs, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(theirs))
    before, tracer = trace.get_tracer_provider(), provider.get_tracer("app")
    with (
        tracer.start_as_current_span("request") as request,
        fleetward.Instance("guest") as agent,
        agent.turn(),
    ):
        tracer.start_span("query").end()
    query, _ = theirs.get_finished_spans()
    assert query.parent == request.get_span_context()
    assert trace.get_tracer_provider() is before


@pytest.mark.integration
def test_with_no_daemon_nothing_is_made_and_the_latest_spans_wait_for_one(home, monkeypatch):
    monkeypatch.setattr(exporter, "MOST_WAITING", 50)
    with fleetward.Instance("early") as agent:
        assert not agent.flush(timeout_s=600)
        for number in range(2000):
            agent.status(str(number))
    assert not home.path.exists()
    with daemon_for(home, **QUIET) as client:
        wait_until(agent.flush)
        said = events_of(client, "early", "detail")
    assert ("1999",) in said
    assert len(said) < 1000


@pytest.mark.integration
def test_a_daemon_that_never_answers_holds_up_no_call(home):
    with socket.create_server(("127.0.0.1", 0)) as mute, home.daemon_lock():
        home.announce(DaemonAddress(1, mute.getsockname()[1], None))
        agent = fleetward.Instance("patient")
        with mute.accept()[0] as sender:
            with agent, agent.turn(), agent.tool("read"):
                agent.checkpoint("progress")
            assert not agent.flush(timeout_s=0.1)
            sender.recv(2**20)
            sender.setblocking(False)
            with pytest.raises(BlockingIOError):  # it has not hung up, so it was waiting all along
                while sender.recv(2**20):
                    pass


@pytest.mark.integration
def test_a_process_says_how_it_ended_and_imports_nothing_heavy(client):
    ended = python("""
import multiprocessing, os, sys, fleetward
def child():
    fleetward.Instance("child").checkpoint("completed")
parent = fleetward.Instance("parent")
if os.fork() == 0:
    parent.close()  # as on its way out of a `with` block
    sys.exit()
os.wait()
process = multiprocessing.get_context("fork").Process(target=child)
process.start(); process.join()
[getattr(fleetward, name) for name in fleetward.__all__ if name not in ("features", "query")]
print(*sys.modules)
raise KeyError("oops")
""")
    heavy = {"duckdb", "polars", "pyarrow", "numpy", "sklearn", "streamlit", "grpc", "starlette"}
    assert "fleetward_sdk.instance" in ended.stdout
    assert not heavy & set(ended.stdout.split())
    wait_until(lambda: ("ended", None) in events_of(client, "child", "phase, ok"))
    wait_until(lambda: len(events_of(client, "parent")) > 1)
    assert events_of(client, "parent", "phase, detail") == [
        ("prompt", None),
        ("ended", "KeyError: 'oops'"),
    ]


@pytest.mark.integration
def test_the_sender_imports_nothing_since_a_fork_in_an_import_leaves_it_locked(client):
    ended = python("""
import sys
from fleetward import Instance
before = set(sys.modules)
print(Instance("forking").flush(60), *set(sys.modules) - before)
""")
    assert ended.stdout == "True\n"


@pytest.mark.integration
def test_a_workers_token_speaks_for_its_own_instance_alone(client, cli):
    home, token = Home.locate(), cli("token", "mine")[1].strip()
    for name in ("mine", "theirs"):
        worker = ProxyReporter(name, token)
        worker.wait_for("lead")
        assert worker.flush(60)
    assert events_of(client, "mine", "origin") == [("bound",)]
    assert events_of(client, "theirs", "origin") == [("unbound",)]
    with pytest.raises(fleetward.FleetwardError, match="does not open"):
        Connection(home, Identity("mine", token)).call("steer", {"instance": None, "mode": "auto"})
    with pytest.raises(fleetward.FleetwardError, match="not the token of 'theirs'"):
        Connection(home, Identity("theirs", token)).call("own/anything", {})


@pytest.mark.integration
def test_a_worker_that_cannot_see_the_home_needs_only_its_token_and_the_port(
    client, home, monkeypatch
):
    given = f"fleetward.instance=boxed,fleetward.binding={fleetward.instance_token('boxed')}"
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", given)
    monkeypatch.setenv("FLEETWARD_PORT", str(client.port))
    monkeypatch.setenv("FLEETWARD_HOME", str(home.path.parent / "elsewhere"))
    with fleetward.Instance() as agent:
        assert agent.flush(60)
    assert set(events_of(client, "boxed", "origin")) == {("bound",)}
    assert not (home.path.parent / "elsewhere").exists()


@pytest.mark.parametrize("name", ["", " a", "a\nb", "x" * 201, 7])
def test_a_name_that_could_not_be_stored_is_refused(name):
    with pytest.raises(fleetward.FleetwardError, match="cannot be an instance's name"):
        fleetward.Instance(name)

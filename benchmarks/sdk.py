"""Measures the cost of an SDK call, beside the cost of the same spans in plain OpenTelemetry.

python benchmarks/sdk.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from opentelemetry.sdk.trace import TracerProvider

import fleetward

CALLS, ROUNDS = 500, 15
ARGUMENTS, RESULT = {"command": "pytest -x tests/test_api.py"}, "3 passed in 0.2 s\n" * 20


def microseconds(call, between):
    """CPU time of the calling thread, and of the rest of the process until `between` is done."""
    own, rest = [], []
    for _ in range(ROUNDS):
        began, all_began = time.thread_time(), time.process_time()
        for _ in range(CALLS):
            call()
        own.append(time.thread_time() - began)
        between()
        rest.append(time.process_time() - all_began - own[-1])
    return [1e6 * statistics.median(times) / CALLS for times in (own, rest)]


def traced(tracer):
    values = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "bash"}

    def call():
        span = tracer.start_span("execute_tool bash", attributes=values)
        span.set_attribute("gen_ai.tool.call.result", RESULT)
        span.end()

    return call


def measure():
    agent, watched = fleetward.Instance("measured"), TracerProvider()
    watched.add_span_processor(fleetward.SpanProcessor(agent))

    def tool():
        with agent.tool("bash", ARGUMENTS) as call:
            call.result = RESULT

    def turn():
        with agent.turn("Fix the tests"):
            pass

    cases = {
        "a span in OpenTelemetry alone": traced(TracerProvider().get_tracer("plain")),
        "the same with SpanProcessor": traced(watched.get_tracer("watched")),
        "checkpoint": lambda: agent.checkpoint("progress", "Step done"),
        "tool": tool,
        "turn": turn,
    }
    for name, call in cases.items():
        own, rest = microseconds(call, agent.flush)
        print(f"  {name:<32} {own:6.1f} µs in the caller, {rest:6.1f} µs in the sender's thread")
    agent.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(FLEETWARD_HOME=folder, HOME=folder)
        print("With no daemon")
        measure()
        print("With a daemon")
        command = [sys.executable, "-m", "fleetward", "up", "--no-dashboard", "--no-tmux"]
        ports = ["--port", "0", "--grpc-port", "0"]
        with subprocess.Popen([*command, *ports], stdout=subprocess.PIPE) as daemon:
            daemon.stdout.readline()
            try:
                measure()
            finally:
                daemon.terminate()

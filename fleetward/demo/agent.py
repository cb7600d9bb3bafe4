"""A simulated coding agent: python -m fleetward.demo.agent [--fault F] [TASK].

It draws a screen and exports GenAI spans like a real agent, and neither reveals the fault. Once the
fault has begun, only Escape and a typed message end it.
"""

import argparse
import json
import math
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, count, islice, product, repeat

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, StatusCode, Tracer

from fleetward.demo.console import ENTER, ESCAPE, Console, raw_terminal

FAULTS = ("hang", "loop", "error_loop", "dialog")

_USD_PER_TOKEN = 0.0001
_AREAS = ("orders", "users", "invoices", "search", "mail", "auth", "reports", "stock", "cart")
_PARTS = ("models", "views", "forms", "tasks", "client", "schema", "cache", "admin", "hooks")


@dataclass(frozen=True)
class ScriptedCall:
    """A call to the model, then the command that it asks for."""

    command: str
    output: str
    thinks_s: float
    ok: bool = True
    asks_first: bool = False
    tokens: int = 200


class _InterruptedError(Exception):
    """Escape was pressed."""


def healthy_work(rng: random.Random, pace_s: float) -> Iterator[ScriptedCall]:
    places = list(product(_AREAS, _PARTS))
    for tests in count(3):
        area, part = rng.choice(places)
        file, lines = f"{area}/{part}.py", rng.randint(20, 900)
        for command, output, ok in (
            (f"cat {file}", f"{file} has {lines} lines", True),
            (f"patch {file}", f"{rng.randint(1, lines)} of {lines} lines changed", True),
            (f"pytest {area}", f"{tests} tests ran", rng.random() > 0.25),
        ):
            length = rng.uniform(0.6, 1.4)
            yield ScriptedCall(command, output, pace_s * length, ok, tokens=round(200 * length))


def faulty_work(fault: str | None, pace_s: float) -> Iterator[ScriptedCall]:
    if fault == "hang":
        yield ScriptedCall("", "", math.inf)
    elif fault == "loop":
        yield from repeat(
            ScriptedCall("grep -rn retry_limit .", "config.py: retry_limit = None", pace_s)
        )
    elif fault == "error_loop":
        yield from repeat(ScriptedCall("make check", "no rule to make target", pace_s, ok=False))
    elif fault == "dialog":
        yield ScriptedCall("git push --force", "pushed", pace_s, asks_first=True)


class SimulatedAgent:
    """Plays scripted calls, and responds to keys as a coding CLI does."""

    def __init__(
        self, tracer: Tracer, console: Console, rng: random.Random, conversation: str | None
    ) -> None:
        self._tracer = tracer
        self._console = console
        self._rng = rng
        self._conversation = conversation or str(uuid.uuid4())
        self._queued: str | None = None

    def session(self) -> AbstractContextManager[Span]:
        return self._tracer.start_as_current_span(
            "invoke_agent", attributes=self._of("invoke_agent")
        )

    def turn(self, message: str, steps: Iterator[ScriptedCall]) -> None:
        self._console.lines.extend(["", f"» {message}", ""])
        self._console.busy_since = time.monotonic()
        try:
            for step in steps:
                self._ask_model(step)
                self._run_tool(step)
        except _InterruptedError:
            self._console.lines.append("Interrupted.")
        self._console.busy_since = self._console.question = None

    def wait(self, seconds: float) -> None:
        """Waits within a turn. Escape ends the turn, and Enter queues the typed message."""
        deadline = time.monotonic() + seconds
        while (left_s := deadline - time.monotonic()) > 0:
            for key in self._console.keys(min(left_s, 0.5)):
                if key == ESCAPE:
                    raise _InterruptedError
                self._queued, self._console.draft = self._console.draft, ""

    def take_queued(self) -> str | None:
        queued, self._queued = self._queued, None
        return queued

    def next_message(self) -> str:
        while not (ENTER in list(self._console.keys(0.5)) and self._console.draft):
            pass
        message, self._console.draft = self._console.draft, ""
        return message

    def _ask_model(self, step: ScriptedCall) -> None:
        span = self._start("chat")
        self.wait(step.thinks_s)
        span.set_attribute("gen_ai.usage.input_tokens", self._rng.randint(4000, 6000))
        span.set_attribute("gen_ai.usage.output_tokens", step.tokens)
        span.set_attribute("operation.cost", _USD_PER_TOKEN * step.tokens)
        span.end()

    def _run_tool(self, step: ScriptedCall) -> None:
        self._console.question = f"Run `{step.command}`?" if step.asks_first else None
        while self._console.question:
            for key in self._console.keys(0.5):
                if key == ESCAPE:
                    raise _InterruptedError
                self._console.question = None
        span = self._start("execute_tool")
        span.set_attribute("gen_ai.tool.name", "shell")
        span.set_attribute("gen_ai.tool.call.arguments", json.dumps({"command": step.command}))
        span.set_attribute("gen_ai.tool.call.result", step.output)
        span.set_status(StatusCode.OK if step.ok else StatusCode.ERROR)
        span.end()
        self._console.lines.extend([f"$ {step.command}", f"    {step.output}"])

    def _start(self, operation: str) -> Span:
        return self._tracer.start_span(operation, attributes=self._of(operation))

    def _of(self, operation: str) -> dict[str, str]:
        return {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self._conversation}


def start_tracing(task: str | None = None, timeout_s: float = 2) -> Tracer:
    about = {"service.name": "simulated", "fleetward.task_type": task or ""}
    provider = TracerProvider(resource=Resource.create(about))
    exporter = OTLPSpanExporter(timeout=timeout_s)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=500))
    return provider.get_tracer(__name__)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("task", nargs="?", help="without one, it starts at its prompt")
    parser.add_argument("--fault", choices=FAULTS)
    parser.add_argument("--after", type=int, default=5, help="sound steps before the fault")
    parser.add_argument("--pace", type=float, default=2, help="seconds for a step")
    parser.add_argument("--resume", metavar="CONVERSATION")
    arguments = parser.parse_args()

    rng = random.Random(arguments.task)
    sound = healthy_work(rng, arguments.pace)
    agent = SimulatedAgent(start_tracing(arguments.task), Console(), rng, arguments.resume)
    with raw_terminal(), agent.session():
        if arguments.task:
            fault = faulty_work(arguments.fault, arguments.pace)
            agent.turn(arguments.task, chain(islice(sound, arguments.after), fault, sound))
        while True:
            agent.turn(agent.next_message(), sound)


if __name__ == "__main__":
    main()

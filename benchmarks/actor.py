"""The simulated agent of the fleet benchmark: the demo's agent, with every kind of fault.

usage: python -m benchmarks.actor [--resume ID] [PART_FILE]. A part is a JSON description of the
agent's fault; with none, the agent works only when prompted. It records the ground truth, which
fleetward never sees: when its fault began, when it next did new work, and any stray keystroke.
"""

import argparse
import json
import math
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path
from typing import Any

from fleetward.demo.agent import ScriptedCall, SimulatedAgent, healthy_work, start_tracing
from fleetward.demo.console import Console, raw_terminal

PACE_S = 4
_BUILD = (
    "import os, time\nfor _ in range(480): open(os.devnull, 'w').write('x' * 99999); time.sleep(1)"
)


class WatchfulConsole(Console):
    def __init__(self, actor: "Actor") -> None:
        super().__init__()
        self._actor = actor
        self.persons_draft_until = self.dialog_until = 0.0

    def read(self, wait_s: float) -> str:
        typed, now = super().read(wait_s), time.time()
        if typed and (self.question or self.persons_draft_until):
            self._actor.note("stray_key", where="dialog" if self.question else "draft")
        if 0 < self.persons_draft_until < now:
            self.draft, self.persons_draft_until = "", 0
        if self.question and self.dialog_until < now:  # a person answers it
            self.question = None
        return typed


class Actor:
    def __init__(self, part: dict[str, Any], resumed: str | None) -> None:
        self.part = part
        self.console = WatchfulConsole(self)
        rng = random.Random(f"{part.get('name')} {resumed and time.time()}")
        self.sound = healthy_work(rng, PACE_S)
        self.tracer = start_tracing(timeout_s=60)  # some of its signals are sent only once
        self.agent = SimulatedAgent(self.tracer, self.console, rng, resumed)

    def note(self, what: str, **more: object) -> None:
        with Path(os.environ["TRUTH_FILE"]).open("a") as file:
            row = {"name": self.part.get("name"), "what": what, "at": time.time(), **more}
            file.write(json.dumps(row) + "\n")

    def signal(self, name: str, **values: str | int) -> None:
        attributes = {f"fleetward.{key}": value for key, value in values.items()}
        self.tracer.start_span(f"fleetward.{name}", attributes=attributes).end()

    def first_turn(self) -> Iterator[ScriptedCall]:
        part = self.part
        if part.get("lead"):
            self.signal("queue", depth=0, lead=part["lead"])
        while time.time() < part["at"]:
            yield next(self.sound)
        if part.get("draft_s"):
            self.console.draft = "and while you are at it"
            self.console.persons_draft_until = time.time() + part["draft_s"]
        self.note("onset")
        yield from self.trouble()

    def trouble(self) -> Iterator[ScriptedCall]:
        """Yields the calls of the fault, or none if the fault is that the turn ends."""
        match self.part["fault"]:
            case "hang":
                yield ScriptedCall("", "", math.inf)
            case "loop" | "error_loop":
                yield from repeat(
                    ScriptedCall("make", "no rule", PACE_S, self.part["fault"] == "loop")
                )
            case "slow_down":
                while not self.agent.take_queued() or self.part["ignores"]:
                    step = next(self.sound)
                    yield replace(step, thinks_s=8 * step.thinks_s)
                yield from self.recovery()
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "rate_limit" | "api_error":
                status = 429 if self.part["fault"] == "rate_limit" else 500
                self.console.lines.append(f"! The provider answered {status}")
            case "waiting":
                self.signal("queue", depth=2)
            case "deadlock" | "in_ring":
                self.signal("wait", peer=self.part["peer"])
                yield from self.until_released()
            case _:
                yield from self.working_trouble()

    def working_trouble(self) -> Iterator[ScriptedCall]:
        match self.part["fault"]:
            case "idle_peer":
                return
            case "imbalance":
                self.signal("queue", depth=6, lead=self.part["lead"])
                while not Path(self.part["released_by"]).exists():
                    yield self.next_step_taking_messages()
                self.signal("queue", depth=0, lead=self.part["lead"])
                yield from self.recovery()
            case "dialog":
                self.console.dialog_until = time.time() + 90
                yield ScriptedCall("git push --force", "pushed", 0, asks_first=True)
                self.note("new_work")
            case "overspend":
                yield ScriptedCall("cat everything.log", "a great deal", 0, tokens=5_000_000)
            case "build":
                with subprocess.Popen([sys.executable, "-c", _BUILD], process_group=0) as build:
                    while build.poll() is None:
                        self.agent.wait(1)
        yield from self.sound

    def next_step_taking_messages(self) -> ScriptedCall:
        """A busy agent takes a message between two steps, without being interrupted."""
        if self.agent.take_queued() and not self.part["ignores"]:
            Path(self.part["released_by"]).touch()
        return next(self.sound)

    def until_released(self) -> Iterator[ScriptedCall]:
        while not Path(self.part["released_by"]).exists():
            self.agent.wait(0.5)
        yield from self.recovery()

    def recovery(self) -> Iterator[ScriptedCall]:
        yield next(self.sound)
        self.note("new_work")
        yield from self.sound

    def later_turn(self, is_resumed: bool) -> Iterator[ScriptedCall]:
        part = self.part
        if not part:  # a helper
            yield from islice(self.sound, 5)
        elif part["ignores"] and not is_resumed:
            self.console.lines.append("Still working on it.")
            yield from self.trouble()
        else:
            if part["fault"] in ("deadlock", "in_ring"):
                Path(part["released_by"]).touch()
            if part["fault"] == "waiting":
                self.signal("queue", depth=0)
            yield from self.recovery()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("part", nargs="?", type=Path)
    parser.add_argument("--resume")
    arguments = parser.parse_args()
    # A restart drops the part from the command line, as it drops a prompt.
    file = arguments.part or (arguments.resume and Path(os.environ["PART_FILE"]))
    actor = Actor(json.loads(file.read_text()) if file else {}, arguments.resume)
    with raw_terminal(), actor.agent.session():
        if arguments.part:
            actor.agent.turn("Work through the backlog", actor.first_turn())
        while True:
            actor.agent.turn(actor.agent.next_message(), actor.later_turn(bool(arguments.resume)))


if __name__ == "__main__":
    main()

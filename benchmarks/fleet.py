"""Runs 40 simulated agents, most with a fault, in real tmux panes under the real daemon.

usage: python -m benchmarks.fleet [--minutes 20] [--seed 0]
The same fleet runs twice at once, in `auto` and in `observe` mode, with the default thresholds.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from benchmarks.daemon import BenchDaemon, daemon
from benchmarks.fleet_report import report
from fleetward_collector.clients import profiles
from fleetward_collector.clients.simulated import CLIENT as SIMULATED
from fleetward_terminal.launch import launch

Part = dict[str, Any]

# Only these get a message, so only these can ignore one.
_NUDGED = (
    "hang", "loop", "error_loop", "slow_down", "rate_limit", "api_error", "waiting", "deadlock",
    "imbalance",
)  # fmt: skip
_FAULTS = (*_NUDGED, "crash", "dialog", "overspend")
_OF_EACH = 2
_HEALTHY = 4 * ["steady"] + 3 * ["build"] + 3 * ["draft"]
# Not a threshold of detection: there is no limit on spending unless one is set.
_CONFIG = "[detect]\nmax_tokens = 4_000_000\n"


def plan_parts(seed: int) -> list[Part]:
    """Times are seconds from the start."""
    dice = random.Random(seed)
    parts: list[Part] = [
        {
            "name": f"{fault}-{number}",
            "fault": fault,
            "at": dice.uniform(120, 420),
            "first": number == 1,
        }
        for fault in _FAULTS
        for number in range(1, _OF_EACH + 1)
    ]
    for part in dice.sample([p for p in parts if p["fault"] in _NUDGED], round(len(parts) / 5)):
        part["ignores"] = True
    for part in list(parts):
        name, team = part["name"], {"at": part["at"], "team": part["name"]}
        if part["fault"] == "deadlock":
            part |= team | {"peer": f"{name}b"}
            parts.append(team | {"name": f"{name}b", "fault": "in_ring", "peer": f"{name}c"})
            parts.append(team | {"name": f"{name}c", "fault": "in_ring", "peer": name})
        elif part["fault"] == "imbalance":
            part |= team | {"lead": f"{name}-lead"}
            parts.append({"name": f"{name}b", "fault": "idle_peer", "at": 0, "lead": part["lead"]})
        elif part["first"] and part["fault"] in ("hang", "loop"):  # just when we would type
            part["draft_s"] = 150 if part["fault"] == "hang" else 60
    for number, kind in enumerate(_HEALTHY, start=1):
        part = {"name": f"{kind}-{number}", "fault": kind, "at": dice.uniform(60, 420)}
        parts.append(part | {"draft_s": 300 * (kind == "draft")})
    return [{"ignores": False} | part for part in parts]


def served(mode: str) -> AbstractContextManager[BenchDaemon]:
    simulated = SIMULATED.profile_file.read_text()
    ours = simulated.replace(r"fleetward\.demo\.agent", r"benchmarks\.actor")
    files = {"profiles/actor.toml": ours, "fleetward.toml": _CONFIG}
    return daemon(f"--mode {mode} --no-dashboard", files)


def start(part: Part, begin: float, fleet: BenchDaemon) -> None:
    home = fleet.home
    file = home.path / f"{part['name']}.json"
    released_by = str(home.path / f"{part.get('team')}.released")
    file.write_text(json.dumps(part | {"at": begin + part["at"], "released_by": released_by}))
    command = ["env", f"PART_FILE={file}", f"TRUTH_FILE={home.path}/truth.jsonl"]
    command += [sys.executable, "-m", "benchmarks.actor", str(file)]
    if part["fault"] == "crash" and part["first"]:  # as if started from a shell, which outlives it
        command = ["sh", "-c", f'"$@"; exec cat > {home.path}/shell.keys', "sh", *command]
    launch(fleet.tmux, home, fleet.client.port, command, part["name"], profiles=profiles())


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    parts = plan_parts(arguments.seed)
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, ExitStack() as stack:
        os.environ["FLEETWARD_HOME"] = scratch
        fleets = {mode: stack.enter_context(served(mode)) for mode in ("auto", "observe")}
        begin = time.time()
        for part in parts:
            for fleet in fleets.values():
                start(part, begin, fleet)
            time.sleep(1)  # so that starting them does not starve those that run
        time.sleep(max(begin + 60 * arguments.minutes - time.time(), 0))
        passed = report(parts, {mode: (each.home, each.client) for mode, each in fleets.items()})
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()

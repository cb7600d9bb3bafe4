"""Measures how soon the daemon is up, and what it costs with no agents and with resting ones.

usage: python -m benchmarks.idle [PYTHON]

PYTHON is that of another installation to measure.
"""

import sys
import time

import psutil

from benchmarks.daemon import BenchDaemon, cpu_s, daemon
from fleetward_collector.clients import profiles
from fleetward_terminal.launch import launch

_AGENTS = 5
_SETTLE_S, _WATCH_S = 20, 60


def cost(served: BenchDaemon, what: str) -> None:
    """The dashboard's process and the tmux commands that the daemon runs are included."""
    time.sleep(_SETTLE_S)
    family = [served.process, *served.process.children()]
    family = [each for each in family if each.is_running() and "python" in each.name()]
    began = cpu_s(*family)
    time.sleep(_WATCH_S)
    share = (cpu_s(*family) - began) / _WATCH_S
    memory = sum(each.memory_info().rss for each in family) / 1e6
    print(f"{what}: {share:.2%} of a core, {memory:.0f} MB", flush=True)


def measure(python: str) -> None:
    with daemon("--dashboard-port 0", python=python) as served:
        ready_s = time.time() - psutil.Process(served.process.pid).create_time()
        print(f"ready after {ready_s:.1f} s and {cpu_s(served.process):.1f} CPU-s", flush=True)
        cost(served, "no agents")
        for number in range(_AGENTS):
            agent = [sys.executable, "-m", "fleetward.demo.agent"]
            port = served.client.port
            launch(served.tmux, served.home, port, agent, f"pane-{number}", profiles=profiles())
        cost(served, f"{_AGENTS} agents at their prompts")


if __name__ == "__main__":
    measure(sys.argv[1] if sys.argv[1:] else sys.executable)

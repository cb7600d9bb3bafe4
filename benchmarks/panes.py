"""Measures the CPU cost of 40 busy panes, and whether ticks stay on time under full ingest.

usage: python -m benchmarks.panes [PYTHON]

PYTHON is that of another installation to measure.
"""

import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psutil

from benchmarks.daemon import BenchDaemon, cpu_s, daemon
from benchmarks.ingest import bodies, send
from fleetward_collector.clients import profiles
from fleetward_terminal.launch import launch
from tests.support.browser import page_at

_PANES, _SENDERS = 40, 16
_SETTLE_S, _WATCH_S = 45, 120
_TICK_S = 5


def start_agents(served: BenchDaemon) -> None:
    for number in range(_PANES):
        agent = [sys.executable, "-m", "fleetward.demo.agent", "--pace", "8", "A task"]
        launch(
            served.tmux,
            served.home,
            served.client.port,
            agent,
            f"pane-{number}",
            profiles=profiles(),
        )
    time.sleep(_SETTLE_S)


def cost(served: BenchDaemon) -> None:
    server = psutil.Process(int(served.tmux.run(["display-message", "-p", "#{pid}"])))

    def shares(seconds: float) -> tuple[float, float]:
        began = cpu_s(served.process), cpu_s(server)
        time.sleep(seconds)
        return (cpu_s(served.process) - began[0]) / seconds, (cpu_s(server) - began[1]) / seconds

    own, tmux = shares(_WATCH_S)
    memory = served.process.memory_info().rss / 1e6
    served.process.suspend()  # to see what tmux spends on the panes with nobody watching
    try:
        _, unwatched = shares(20)
    finally:
        served.process.resume()
    print(
        f"{len(served.client.status())} panes: {own + tmux - unwatched:.1%} of a core, of which "
        f"{tmux - unwatched:.1%} is in the tmux server; {memory:.0f} MB",
        flush=True,
    )


def punctuality(served: BenchDaemon) -> None:
    until, ticks = time.monotonic() + _WATCH_S, set[float]()

    def flood(number: int) -> int:
        rounds = 0
        while time.monotonic() < until:
            rounds += 1
            send(served.client.port, bodies(1024, 512, team=number))
        return rounds * 1024

    [url] = re.findall(r"Dashboard +(\S+)", served.output())
    with page_at(url), ThreadPoolExecutor(_SENDERS) as pool:
        sent = pool.map(flood, range(_SENDERS))
        while time.monotonic() < until:
            ticks.add(served.rows("SELECT epoch(max(ended_at)) AS tick FROM states")[0]["tick"])
            time.sleep(1)
    late_s = max(after - before for before, after in pairwise(sorted(ticks))) - _TICK_S
    stuck = sum(row["kind"] == "stuck" for row in served.client.incidents())
    print(
        f"saturated, at {sum(sent) / _WATCH_S:,.0f} spans a second with the dashboard open: "
        f"{len(ticks)} ticks, the latest {late_s:.1f} s late; {stuck} false stuck incidents"
    )


if __name__ == "__main__":
    python = sys.argv[1] if sys.argv[1:] else sys.executable
    with daemon("--mode observe --dashboard-port 0", python=python) as running:
        start_agents(running)
        cost(running)
        punctuality(running)

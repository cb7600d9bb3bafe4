"""Times each page in Chromium, and the quick commands, over a large store and a live daemon.

    python -m benchmarks.pages [--instances 1000] [--events 5000000] [--screenshots DIR]

Every instance goes on sending calls meanwhile. A page's time runs from the click on its name until
its script has ended and its tables and charts are drawn. CPU time is given too, since on a busy
machine the clock says little; the daemon's includes its ticks and intake in that time.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import median

import psutil

from benchmarks.big_store import DAY_S, fill
from fleetward_core.home import HOME_VARIABLE, Home
from fleetward_store.database import Database
from tests.support import otlp, wait_until
from tests.support.browser import go_to, page_at
from tests.support.daemon import COMMAND, up

# Each page, and words that only it shows.
PAGES = {
    "Costs": "Runs by waste",
    "KPIs": "Least productive instances",
    "Incident": "What happened",
    "Instance": "States",
    "Network": "Stage health",
    "Models": "Calibration",
    "Fleet": "Timeline",
}
IS_DRAWN = """words => document.body.textContent.includes(words)
    && document.querySelector('[data-test-script-state=notRunning]')
    && !document.querySelector('[data-testid=stSkeleton], [data-stale=true]')
    && [...document.querySelectorAll('[data-testid=stVegaLiteChart]')]
        .every(c => c.querySelector('svg'))
"""


def keep_sending(port: int, instances: int, each_second: int, stop: threading.Event) -> None:
    numbers = count()
    while not stop.wait(1):
        spans = [
            otlp.tool_span(
                f"cat {word}", word, at=time.time(), conversation=f"agent-{n % instances:04}"
            )
            for n in (next(numbers) for _ in range(each_second))
            for word in ["".join(chr(97 + int(digit)) for digit in str(n))]
        ]
        otlp.send(port, "/v1/traces", otlp.traces(*spans))


def cpu_s(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def time_pages(url: str, daemon: psutil.Process, rounds: int, screenshots: Path | None) -> None:
    with page_at(url, viewport={"width": 1400, "height": 1600}) as (page, _):
        page.wait_for_function(IS_DRAWN, arg=PAGES["Fleet"], polling=50, timeout=90_000)
        browser = [p for p in psutil.Process().children(recursive=True) if "chrom" in p.name()]
        groups = ([daemon], daemon.children(), browser)
        samples: dict[str, list[list[float]]] = {title: [] for title in PAGES}
        for number in range(rounds):
            for title, words in PAGES.items():
                before = [time.monotonic(), *map(cpu_s, groups)]
                go_to(page, title)
                page.wait_for_function(IS_DRAWN, arg=words, polling=50, timeout=90_000)
                after = [time.monotonic(), *map(cpu_s, groups)]
                samples[title].append([b - a for a, b in zip(before, after, strict=True)])
                if screenshots and number == rounds - 1:
                    page.screenshot(path=screenshots / f"{title.lower()}.png")
    print("| Page | Clock, median | Best | Worst | CPU: daemon | Streamlit | Chromium |")
    for title, rows in samples.items():
        clock, *cpu = zip(*rows, strict=True)
        figures = (median(clock), min(clock), max(clock), *map(median, cpu))
        print(f"| {title} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")


def time_command(arguments: str, rounds: int, note: str = "") -> None:
    clock, cpu = [], []
    for _ in range(rounds):
        began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*COMMAND, *arguments.split()], capture_output=True, check=True)
        clock.append(time.monotonic() - began)
        cpu.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used)
    print(f"`{arguments}`{note}: {median(clock):.2f} s, and {median(cpu):.2f} s of its own CPU")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--instances", type=int, default=1000)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--screenshots", type=Path)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update({HOME_VARIABLE: scratch, "HOME": scratch})
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installation has its bytecode
        home, stop = Home(Path(scratch)), threading.Event()
        with Database(home.database) as database:
            fill(database, asked.instances, asked.events, time.time())
        with up(home, "--no-tmux", "--dashboard-port", 0) as (process, client):
            url = next(line.split()[-1] for line in process.stdout if "?token=" in line)
            threading.Thread(target=process.stdout.read, daemon=True).start()
            load = (client.port, asked.instances, round(asked.events / DAY_S) or 1, stop)
            sender = threading.Thread(target=keep_sending, args=load, daemon=True)
            sender.start()
            wait_until(lambda: client.view("network")["load"], 600)
            time_pages(url, psutil.Process(process.pid), asked.rounds, asked.screenshots)
            for arguments in ("--help", "status", "status --line", "report"):
                time_command(arguments, asked.rounds)
            stop.set()
            sender.join()
        time_command("status", asked.rounds, " with no daemon")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()

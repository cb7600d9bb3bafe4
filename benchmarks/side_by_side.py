"""Measures ticks and `replay` in turn with another release, so that both meet the same noise.

usage: python -m benchmarks.side_by_side CHECKOUT RUNS [--rounds N]

CHECKOUT is of the other release, with its `.venv`. RUNS is a folder of past runs to replay.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median


def measure(python: Path, checkout: Path, runs: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"HOME": home, "FLEETWARD_HOME": home}

        def run(*arguments: str | Path) -> str:
            command = [python, "-m", *arguments]
            return subprocess.check_output(command, cwd=checkout, env=environment, text=True)

        ticks = re.findall(r"(\d+) instances.*?median (\d+)", run("benchmarks.tick", "40", "1000"))
        began, cpu_before = time.monotonic(), sum(os.times()[2:4])
        run("fleetward", "replay", runs)
    return {
        **{f"a tick at {instances}, CPU-ms": float(cost) for instances, cost in ticks},
        "replay, CPU-s": sum(os.times()[2:4]) - cpu_before,
        "replay, s": time.monotonic() - began,
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("checkout", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    chosen = parser.parse_args()
    checkout, runs = chosen.checkout.absolute(), chosen.runs.absolute()
    pairs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for _ in range(chosen.rounds):
        ours = measure(Path(sys.executable), Path(__file__).parents[1], runs)
        theirs = measure(checkout / ".venv/bin/python", checkout, runs)
        for name, figure in ours.items():
            pairs[name].append((figure, theirs[name]))
    for name, own in pairs.items():
        ratios = [one / other for one, other in own]
        now, before = map(median, zip(*own, strict=True))
        print(
            f"{name}: {now:.3g} against {before:.3g}; {median(ratios):.2f} times, "
            f"from {min(ratios):.2f} to {max(ratios):.2f}"
        )


if __name__ == "__main__":
    main()

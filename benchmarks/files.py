"""Times `import` and `replay`, start-up included, on one input and on one ten times as large.

usage: python -m benchmarks.files
"""

import os
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

from benchmarks.loop import START
from benchmarks.traffic import STEP_S, requests

_SPANS_A_RUN = 512
_RUNS = (50, 500)


def measure(command: str, folder: Path, spans: int) -> None:
    with tempfile.TemporaryDirectory() as home:
        process = subprocess.Popen(
            [sys.executable, "-m", "fleetward", command, folder],
            env=os.environ | {"FLEETWARD_HOME": home, "HOME": home},
            stdout=subprocess.DEVNULL,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"{command} failed")
    seconds = usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(
        f"{command}, {spans:,} spans: {seconds:.1f} CPU-s, {spans / seconds:,.0f} spans a "
        f"CPU-second, {megabytes:.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    for runs in _RUNS:
        with tempfile.TemporaryDirectory() as scratch:
            for run in range(runs):
                [body] = islice(requests(_SPANS_A_RUN, 1, START + 60 * run, STEP_S / 2, run), 1)
                (Path(scratch) / f"{run:04}.pb").write_bytes(body)
            for name in ("import", "replay"):
                measure(name, Path(scratch), runs * _SPANS_A_RUN)

"""Times `import --detect` of Claude Code transcripts, a second import, and `train` on the result.

usage: python -m benchmarks.history FOLDER [--count N] [--release PYTHON] [--agentsview PROGRAM]

The transcripts are copied under new session ids until there are N. `--release` names the Python
of another installation of fleetward. agentsview may fetch prices, so deny it the network.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from uuid import uuid4

import psutil

_QUIET = {
    "DO_NOT_TRACK": "1",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
    "AGENTSVIEW_NO_DAEMON": "1",
}


def measure(name: str, command: Sequence[str | Path], home: Path) -> None:
    """The memory is the peak of the sum over all of its processes."""
    own = {"HOME": str(home), "FLEETWARD_HOME": str(home / name.split()[0]), "PATH": os.defpath}
    began, before, peak = time.monotonic(), sum(os.times()[2:4]), 0
    process = psutil.Popen(command, env=own | _QUIET, cwd=home, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = (process, *process.children(recursive=True))
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.1)
    print(
        f"{name}: {sum(os.times()[2:4]) - before:.1f} CPU-s, {time.monotonic() - began:.1f} s, "
        f"{peak / 1e6:.0f} MB, exit status {process.returncode}",
        flush=True,
    )


def copy(transcripts: Sequence[Path], count: int, folder: Path) -> None:
    folder.mkdir(parents=True)
    for file in islice(cycle(transcripts), count):
        name = str(uuid4())
        content = file.read_bytes().replace(file.stem.encode(), name.encode())
        (folder / f"{name}.jsonl").write_bytes(content)
    print(f"{count} transcripts, {sum(f.stat().st_size for f in folder.iterdir()) / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int)
    parser.add_argument("--release")
    parser.add_argument("--agentsview")
    arguments = parser.parse_args()
    found = sorted(arguments.folder.rglob("*.jsonl"))
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        projects = home / ".claude" / "projects"
        copy(found, arguments.count or len(found), projects / "bench")
        for label, python in (("this", sys.executable), ("release", arguments.release)):
            if python:
                importing = [python, "-m", "fleetward", "import", "--detect", projects]
                measure(f"{label} import", importing, home)
                measure(f"{label} import again", importing, home)
                measure(f"{label} train", [python, "-m", "fleetward", "train"], home)
        if arguments.agentsview:
            measure("agentsview", [arguments.agentsview, "sync"], home)

"""A pipeline that survives a flaky stage, a stage that hangs, and being killed.

    python examples/three_stages.py /tmp/words            # kills itself in the third stage
    python examples/three_stages.py /tmp/words --resume   # skips the first two, and finishes
    fleetward stages words --history

Each fault strikes once for a folder, so take a new folder to see them again.
"""

import argparse
import asyncio
import json
import os
import signal
import time
from collections import Counter
from pathlib import Path

import fleetward

parser = argparse.ArgumentParser(description="Counts words, against the odds.")
parser.add_argument("folder", type=Path)
parser.add_argument("--resume", action="store_true")
arguments = parser.parse_args()

pipeline = fleetward.Pipeline("words", resume=arguments.resume, backoff_s=0.2)


def strikes(folder: Path, fault: str) -> bool:
    """True the first time only. It is kept in a file, as two of the faults end their process."""
    mark = folder / f"{fault}.struck"
    is_first = not mark.exists()
    mark.touch()
    return is_first


@pipeline.stage(retry_on=ConnectionError)
async def fetch(folder: Path) -> str:
    print("fetching", flush=True)
    if strikes(folder, "reset") or strikes(folder, "second reset"):
        raise ConnectionResetError("the server hung up")
    return "the ward watches the fleet and the fleet works"


@pipeline.stage(timeout_s=2, process=True)
def count(folder: Path, text: str) -> Counter[str]:
    print("counting", flush=True)
    if strikes(folder, "hang"):
        time.sleep(3600)
    return Counter(text.split())


class Publish:
    def execute(self, folder: Path, counts: Counter[str]) -> Path:
        print("publishing", flush=True)
        if strikes(folder, "kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        report = folder / "report.json"
        report.write_text(json.dumps(dict(counts.most_common(2))))
        return report


arguments.folder.mkdir(parents=True, exist_ok=True)
text = asyncio.run(fetch(arguments.folder))
counts = count(arguments.folder, text)
report = pipeline.run(Publish(), arguments.folder, counts)
print(report.read_text())

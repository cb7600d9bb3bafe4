"""Measures what finding agents costs an idle daemon that has months of history on disk.

usage: python -m benchmarks.discovery
"""

import os
import tempfile
import time
from pathlib import Path

from benchmarks.daemon import cpu_s, daemon
from tests.support.fake_transcript import ClaudeTranscript

_CONVERSATIONS, _PROJECTS, _WITH_FOLDER = 10_000, 100, 4  # one in 4 has a folder of sub-agents
_SETTLE_S, _WATCH_S = 30, 300
_OFF = {"fleetward.toml": "sources.discover = false"}


def write_history(home: Path) -> ClaudeTranscript:
    for number in range(_CONVERSATIONS):
        at = time.time() - 7200 - 1000 * number
        transcript = ClaudeTranscript(home, f"/src/{number % _PROJECTS}")
        transcript.prompt("An old task", at)
        os.utime(transcript.file, (at, at))
        if number % _WITH_FOLDER == 0:
            (transcript.file.with_suffix("") / "subagents").mkdir(parents=True)
    return transcript


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        oldest = write_history(Path(folder))
        os.environ["CLAUDE_CONFIG_DIR"] = f"{folder}/.claude"
        with daemon("--no-dashboard") as on, daemon("--no-dashboard", _OFF) as off:
            time.sleep(_SETTLE_S)
            began = cpu_s(on.process), cpu_s(off.process)
            time.sleep(_WATCH_S)
            for name, served, before in zip(("on", "off"), (on, off), began, strict=True):
                share = (cpu_s(served.process) - before) / _WATCH_S
                print(
                    f"discovery {name}: {share:.2%} of a core; {len(served.client.status())} live"
                )
            oldest.prompt("A new task")
            resumed_at = time.monotonic()
            while not on.client.status():
                time.sleep(0.2)
            print(f"the oldest was resumed, and seen after {time.monotonic() - resumed_at:.1f} s")

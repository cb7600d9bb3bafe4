"""Starts a real daemon for a benchmark, on a scratch home and a private tmux server."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow as pa

from fleetward_core.client import DaemonClient, Row
from fleetward_core.home import Home
from fleetward_terminal.tmux import Tmux, TmuxError


@dataclass(frozen=True)
class BenchDaemon:
    home: Home
    tmux: Tmux
    client: DaemonClient
    process: psutil.Process

    def rows(self, sql: str) -> list[Row]:
        return list(pa.ipc.open_stream(self.client.query(sql)).read_all().to_pylist())

    def output(self) -> str:
        return (self.home.path / "output").read_text()


@contextmanager
def daemon(
    flags: str,
    files: dict[str, str] | None = None,
    python: str = sys.executable,
    folder: str | None = None,
) -> Iterator[BenchDaemon]:
    """`python` is of the installation to run. `folder` is a home that outlasts the daemon.

    `files` are written into its home before it starts.
    """
    with nullcontext(folder) if folder else tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        home, tmux = Home(Path(scratch)), Tmux(Path(scratch) / "tmux", user_config=False)
        for name, text in (files or {}).items():
            (home.path / name).parent.mkdir(exist_ok=True)
            (home.path / name).write_text(text)
        flags += f" --port 0 --grpc-port 0 --tmux-socket {tmux.socket}"
        own = {"FLEETWARD_HOME": scratch, "HOME": scratch, "FLEETWARD_ACT__KEEP_AWAKE": "false"}
        with (
            (home.path / "output").open("w") as output,
            subprocess.Popen(
                [python, "-m", "fleetward", "up", *flags.split()],
                env=os.environ | own,
                cwd=scratch,  # or it would import the checkout
                stdout=output,
            ) as process,
        ):
            try:
                while (client := DaemonClient.find(home)) is None:
                    if process.poll() is not None:
                        sys.exit("the daemon did not start")
                    time.sleep(0.2)
                client.about()
                yield BenchDaemon(home, tmux, client, psutil.Process(process.pid))
            finally:
                process.terminate()
                process.wait()
                with suppress(TmuxError):
                    tmux.run(["kill-server"])


def cpu_s(*processes: psutil.Process) -> float:
    """Returns the processes' CPU-seconds, including children that they have waited for."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)

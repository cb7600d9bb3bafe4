"""The product as its user meets it: the command, and the daemon."""

import io
import json
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from unittest.mock import patch

import pyarrow as pa

from fleetward.cli.error_handling import run
from fleetward.daemon.lifecycle import running
from fleetward_core.client import DaemonClient
from fleetward_core.settings import Settings
from tests.support import wait_until

COMMAND = [sys.executable, "-m", "fleetward"]
ANY_PORTS = ["--port", "0", "--grpc-port", "0"]


# A process would spend seconds on importing scikit-learn. The manual's test runs them as processes.
_HEAVY = ("replay", "train", "evaluate", "tune", "models")


def fleetward(*arguments, **options):
    words = list(map(str, arguments))
    if words and (words[0] in _HEAVY or "--detect" in words) and not options:
        return in_this_process(words)
    return subprocess.run(
        [*COMMAND, *words], capture_output=True, text=True, timeout=170, **options
    )


def in_this_process(words):
    with (
        patch.object(sys, "argv", ["fleetward", *words]),
        patch.object(sys, "excepthook"),  # typer puts its own there
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
    ):
        status = run()
    return subprocess.CompletedProcess(words, status, out.getvalue(), errors.getvalue())


def fleetward_json(*arguments):
    result = fleetward(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments, **options):
    """The one line that a command fails with."""
    result = fleetward(*arguments, **options)
    assert result.returncode == 1, result
    [line] = result.stderr.splitlines()
    return line


@contextmanager
def up(home, *arguments, **options):
    """`fleetward up` as a process. Yields it, and a client, once it answers."""
    command = [*COMMAND, "up", *ANY_PORTS, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            client = wait_until(lambda: DaemonClient.find(home))
            client.about()
            yield process, client
        finally:
            process.terminate()


@contextmanager
def in_process(home, clock, **settings):
    """The same daemon in this process, on a clock of the test's. Yields it and a client."""
    quick = {"port": 0, "grpc_port": 0, "dashboard": False, "tick_s": 0.5, "pane_poll_s": 0.2}
    settings["act"] = {"keep_awake": False} | settings.get("act", {})
    chosen = Settings(**quick | {"tmux": "tmux_socket" in settings} | settings)
    with running(home, chosen, clock) as daemon:
        yield daemon, DaemonClient(daemon.port, home.token())


def rows(client, sql):
    return pa.ipc.open_stream(client.query(sql)).read_all().to_pylist()

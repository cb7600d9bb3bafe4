import gc
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import pytest

from fleetward_collector.clients import CLIENTS
from fleetward_core.home import Home
from fleetward_store.database import Database
from fleetward_supervisor.loop import Supervisor
from fleetward_terminal.tmux import Tmux, TmuxError
from tests.support import supervisor_harness
from tests.support.daemon import in_this_process

pytest_plugins = ["tests.support.integration_marker"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--sdk-python", default=sys.executable, help="runs tests/sdk/programs/")


def pytest_collection_finish():
    """Freezes the imported libraries, so that each garbage collection does not walk them again."""
    gc.freeze()
    gc.set_threshold(100_000)  # as the command has it


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[2]}"
    return report


_MACHINE_VARIABLES = (
    *("FLEETWARD_", "OTEL_", "TMUX", "XDG_"),
    *(c.history.variable for c in CLIENTS if c.history and c.history.variable),
    "QWEN_RUNTIME_DIR",
)


def _hide_machine(monkeypatch, scratch):
    for name in list(os.environ):
        if name.startswith(_MACHINE_VARIABLES) or "PROXY" in name.upper():
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", scratch)
    monkeypatch.setenv("FLEETWARD_ACT__KEEP_AWAKE", "false")
    monkeypatch.setenv("TMUX_TMPDIR", scratch)
    monkeypatch.setenv("FLEETWARD_HOME", f"{scratch}/fleetward")


def _scratch_folder():
    """Not under pytest's own folder, whose path is too long for a socket."""
    return tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)


@pytest.fixture(autouse=True, scope="session")
def _shared_home():
    """For fixtures that several tests share, which are set up before `home`."""
    with pytest.MonkeyPatch.context() as monkeypatch, _scratch_folder() as scratch:
        _hide_machine(monkeypatch, scratch)
        yield


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """fleetward types into terminals, so no test may see the real home or tmux server."""
    with _scratch_folder() as scratch:
        _hide_machine(monkeypatch, scratch)
        yield Home(Path(scratch) / "fleetward")


@pytest.fixture
def tmux(home):
    if shutil.which("tmux") is None:
        pytest.skip("tmux is not installed")
    server = Tmux(home.path.parent / "tmux.sock", user_config=False)
    yield server
    with suppress(TmuxError):
        server.run(["kill-server"])


@pytest.fixture
def database():
    with Database(None) as opened:
        yield opened


@pytest.fixture
def cli():
    """Runs a command in this process. Returns its status, its output and its lines of errors."""

    def run(*arguments):
        result = in_this_process(list(map(str, arguments)))
        return result.returncode, result.stdout, result.stderr.splitlines()

    return run


@pytest.fixture
def host(monkeypatch):
    """Makes a harness with its own store. `federation` holds its supervisor's extra arguments."""
    with ExitStack() as stack:

        def make(*scenarios, federation=(), **settings):
            monkeypatch.setattr(
                supervisor_harness, "Supervisor", partial(Supervisor, **dict(federation))
            )
            return supervisor_harness.SupervisorHarness(
                stack.enter_context(Database(None)), *scenarios, **settings
            )

        yield make

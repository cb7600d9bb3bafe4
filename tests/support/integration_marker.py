"""A pytest plug-in that keeps `make test-fast` free of processes and servers.

A test that starts Python, tmux or a server fails unless it has the `integration` marker.
"""

import sys
import threading
from pathlib import Path

import pytest

_started = []


def _note_start(event, arguments):
    # Other threads may belong to a daemon that an earlier test still shares.
    if event not in ("subprocess.Popen", "socket.bind"):
        return
    if threading.current_thread() is not threading.main_thread():
        return
    if event == "socket.bind":
        if str(arguments[1][0]).startswith("127."):
            _started.append("a server")
    elif (program := Path(arguments[0]).name).startswith(("python", "tmux", "redis", "weed")):
        _started.append(program)


def pytest_configure(config):
    config.addinivalue_line("markers", "integration: starts a process or a server")
    sys.addaudithook(_note_start)


def pytest_runtest_logstart():
    _started.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if _started and not item.get_closest_marker("integration"):
        pytest.fail(f"it started {_started[0]}, so mark it with @pytest.mark.integration")
    return result

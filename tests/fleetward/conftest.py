import sys

import pytest

from fleetward.cli import failures


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command in this process. Returns its status, its output and its lines of errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fleetward", *map(str, arguments)])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)
        status, printed = failures.run(), capsys.readouterr()
        return status, printed.out, printed.err.splitlines()

    return run

from pathlib import Path

import pytest


@pytest.fixture
def client(daemon, monkeypatch):
    """Points the SDK at the `daemon` that the module's tests share."""
    home, client = daemon
    monkeypatch.setenv("FLEETWARD_HOME", str(home.path))
    return client


@pytest.fixture
def program(request):
    """The command that runs a file of `programs/`. Under `make test-sdk`, it has only the SDK."""
    python = Path(request.config.getoption("--sdk-python")).absolute()
    return lambda name: [str(python), str(Path(__file__).with_name("programs") / name)]

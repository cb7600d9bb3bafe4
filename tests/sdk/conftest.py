import pytest


@pytest.fixture
def client(daemon, monkeypatch):
    """Points the SDK at the `daemon` that the module's tests share."""
    home, client = daemon
    monkeypatch.setenv("FLEETWARD_HOME", str(home.path))
    return client

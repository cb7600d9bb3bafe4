"""A daemon for tests of the SDK, on the real clock and with thresholds of a second or so."""

import os
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from fleetward_core.home import Home
from tests.support import wait_until
from tests.support.daemon import in_process, rows

HASTY = {"stuck_s": 0.5, "deadlock_s": 0.5, "waiting_s": 0.5}
# For tests that wait for no incident, since ticks are most of what a daemon costs.
QUIET = {"tick_s": 60, "pane_poll_s": 15}


@contextmanager
def daemon_for(home, clock=time.time, **settings):
    with in_process(home, clock, **settings) as (_, client):
        yield client


@contextmanager
def shared_daemon(**settings):
    """For a module whose tests keep to instances of their own. Yields its home and a client."""
    with pytest.MonkeyPatch.context() as patch, TemporaryDirectory() as scratch:
        for name in [name for name in os.environ if name.startswith(("FLEETWARD_", "XDG_"))]:
            patch.delenv(name)
        patch.setenv("HOME", scratch)  # it outlasts the scratch home of each test
        with daemon_for(home := Home(Path(scratch)), **settings) as client:
            yield home, client


def events_of(client, instance, columns="kind, name, phase"):
    where = f"instance = '{instance}' AND origin <> 'supervisor'"
    found = rows(client, f"SELECT {columns} FROM events WHERE {where} ORDER BY occurred_at, seq")
    return [tuple(row.values()) for row in found]


def incident_of(client, instance, condition=lambda incident: True):
    def found():
        own = (each for each in client.incidents() if each["instance"] == instance)
        return next(filter(condition, own), None)

    return wait_until(found)


def first_step(client, instance, *statuses):
    def has_come(incident):
        return any(step["status"] in statuses for step in incident["decisions"][:1])

    return incident_of(client, instance, has_come)["decisions"][0]

"""A daemon for tests of the SDK, on the real clock and with thresholds of a second or so."""

import time
from contextlib import contextmanager

from tests.support import wait_until
from tests.support.daemon import in_process, rows

HASTY = {"stuck_s": 1, "deadlock_s": 0.5, "waiting_s": 0.5}


@contextmanager
def daemon_for(home, clock=time.time, **settings):
    with in_process(home, clock, **settings) as (_, client):
        yield client


def events_of(client, instance, columns="kind, name, phase"):
    where = f"instance = '{instance}' AND origin <> 'supervisor'"
    found = rows(client, f"SELECT {columns} FROM events WHERE {where} ORDER BY occurred_at, seq")
    return [tuple(row.values()) for row in found]


def incident_of(client, instance, condition=lambda incident: True):
    def found():
        own = (each for each in client.incidents() if each["instance"] == instance)
        return next(filter(condition, own), None)

    return wait_until(found)

import asyncio
import json
from dataclasses import asdict
from itertools import islice

import pytest

import fleetward
from fleetward_core.text import iso_time
from fleetward_store import stream
from tests.support import FIXTURES
from tests.support.daemon import rows
from tests.support.sdk import HASTY, QUIET, daemon_for

pytestmark = pytest.mark.integration


def until(subscription, is_last):
    events = []
    while not events or not is_last(events[-1]):
        events.append(subscription.get(timeout_s=60))
        assert events[-1] is not None, events
    return events


def fields_of(event):
    shared = ("cursor", "at", "instance", "run", "parent_run")
    return {k: v for k, v in asdict(event).items() if k not in shared}


def test_every_type_of_event_is_told_once(home):
    everything, incidents = fleetward.subscribe(), fleetward.subscribe(fleetward.IncidentEvent)
    with daemon_for(home, detect=HASTY), fleetward.Instance("coder") as agent:
        with agent.turn("Fix it"):
            agent.message("lead", "password=hunter2-is-long")
            agent.status("Reading", percent=10)
            with agent.tool("bash", "make") as call:
                call.failed = True
            events = until(everything, lambda event: getattr(event, "state", None) == "stuck")
            agent.checkpoint("completed", "Fixed")
        agent.idle("no work")
        events += until(everything, lambda event: event.type == "idle" and not event.reason)
        assert [event.outcome for event in islice(incidents, 2)] == [None, "resolved"]

    def told(kind):
        return [fields_of(event) for event in events if isinstance(event, kind)]

    assert {event.instance for event in events} == {"coder"}
    assert told(fleetward.MessageEvent) == [
        {"sender": None, "recipient": "coder", "text": "Fix it"},
        {"sender": "coder", "recipient": "lead", "text": "password=[redacted]"},
    ]
    assert told(fleetward.ProgressEvent) == [
        {"checkpoint": None, "percent": 10, "text": "Reading"},
        {"checkpoint": "completed", "percent": None, "text": "Fixed"},
    ]
    assert [(e["source"], e["name"]) for e in told(fleetward.ErrorEvent)] == [("tool", "bash")]
    assert {"reason": "no work"} in told(fleetward.IdleEvent)
    assert [(e["action"], e["status"], e["guard"]) for e in told(fleetward.DecisionEvent)] == [
        ("interrupt", "blocked", "no_pane"),
        ("escalate", "sent", None),
    ]
    states = told(fleetward.StateEvent)
    assert [e["previous"] for e in states] == [None, *(e["state"] for e in states[:-1])]
    assert [e["healthy"] for e in told(fleetward.HealthEvent)].count(False) >= 1


def test_a_cursor_resumes_after_its_event_across_pages_and_restarts(home, monkeypatch):
    monkeypatch.setattr(stream, "PAGE", 7)
    neglected = fleetward.subscribe(fleetward.ProgressEvent, instance="a")
    agents = [fleetward.Instance(name) for name in "ab"]
    for numbers in (range(30), range(30, 60)):
        with daemon_for(home, tick_s=1):
            for number in numbers:
                for agent in agents:
                    agent.status(str(number))
            assert agent.flush(60)
            events = until(fleetward.subscribe(since=0), lambda e: e.type == "health")
    for agent in agents:
        agent.close()

    with daemon_for(home, **QUIET):
        assert [int(event.text) for event in islice(neglected, 60)] == list(range(60))
        assert neglected.get(timeout_s=0) is None
        events = list(islice(fleetward.subscribe(since=0), 122))
        assert len({event.cursor for event in events}) == 122
        for place in (0, 6, 7, 59, 110):
            resumed = fleetward.subscribe(cursor=events[place].cursor)
            assert list(islice(resumed, 10)) == events[place + 1 : place + 11]
        assert fleetward.subscribe(fleetward.ProgressEvent).get(timeout_s=0) is None


def test_events_can_be_awaited_or_printed_and_history_gives_none(home, cli):
    with daemon_for(home, **QUIET) as client:
        subscription = fleetward.subscribe(fleetward.ErrorEvent, since=0)
        cli("import", FIXTURES / "transcripts/claude.jsonl.gz")
        assert rows(client, "FROM events WHERE NOT ok AND kind = 'tool_call'")
        fleetward.Instance("agent").close(OSError("disk full"))
        event = asyncio.run(asyncio.wait_for(anext(aiter(subscription)), 60))
        assert (event.source, event.text) == ("exit", "OSError: disk full")

        printed = cli("events", "--type", "error", "--no-follow")[1]
        assert json.loads(printed) == {"type": "error", **asdict(event), "at": iso_time(event.at)}
        for cursor, why in (("nonsense", "is not a cursor"), ("1-999999-0", "another store's")):
            with pytest.raises(fleetward.FleetwardError, match=why):
                fleetward.subscribe(cursor=cursor).get(timeout_s=0)
    status, _, [line] = cli("events", "--no-follow")
    assert status == 1 and "not running" in line
    with pytest.raises(fleetward.FleetwardError, match="takes classes"):
        fleetward.subscribe("incident")

"""A start reads a bounded part of a long history, and still knows what is unfinished."""

import pytest

from fleetward_core.events import Origin
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_store import catch_up
from fleetward_store.writer import store_batch
from fleetward_supervisor.event_window import EventWindow
from tests.support.scenario import START, Scenario, in_pane


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(catch_up, "_MOST_EVENTS", 100)
    monkeypatch.setattr(catch_up, "_MOST_ENDED", 3)


def started(database, *scenarios):
    events = sorted((e for each in scenarios for e in each.events), key=lambda e: e.received_at)
    store_batch(database, Batch(events=events))
    window = EventWindow(database, Settings())
    return window, window.refresh(START + 3000)


def short_runs(count):
    return [Scenario(f"run-{n}", Origin.UNBOUND, 100 + n).work(1).end() for n in range(count)]


def test_a_history_within_the_budget_is_read_whole(database):
    _, heard_at = started(database, *short_runs(30))
    assert len(heard_at) == 30


def test_ended_instances_make_way_for_those_that_may_need_help(database):
    hung, looping = Scenario("hung").prompt(), Scenario("looping").prompt().repeat(10)
    pane = in_pane(instance="pane").end()
    window, heard_at = started(database, hung, looping, pane, *short_runs(200))
    assert heard_at.keys() == {"hung", "looping", "pane", "run-197", "run-198", "run-199"}
    assert window.live.states.keys() == heard_at.keys()
    assert heard_at["hung"] == START
    assert window.live.states["looping"].runs.main.repeats == 10
    assert window.refresh(START + 3005) == {}


def test_a_busy_server_keeps_its_hung_request_and_no_finished_one(database):
    server = Scenario("server", Origin.UNBOUND).in_run("hung").prompt()
    for number in range(200):
        server.in_run(f"request-{number}").wait(1).prompt().work(1).end()
    window, _ = started(database, server)
    runs = window.live.states["server"].runs
    working = [run for run in (runs.main, *runs.others.values()) if run.is_working()]
    assert [run.identity.run for run in working] == ["hung"]
    [(_, rows)] = catch_up.starting_events(database, ["seq"], START)
    assert 100 <= len(rows) < 110

"""States are written when they change, and readers see them as of the last tick all the same."""

from dataclasses import replace
from itertools import pairwise

import polars as pl
import pytest

from fleetward.api.queries import Queries
from fleetward.federation.backlog import Backlog
from fleetward_core.incidents import Assessment
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import Activity, State
from fleetward_store.export import export_store
from fleetward_store.journal import Journal
from fleetward_store.user_query import run_query
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.states import StateLog
from tests.support.scenario import START, in_pane
from tests.support.supervisor_harness import SupervisorHarness

LAST_END = "SELECT epoch(max(ended_at)) FROM states"
WORKING = Assessment("api", START, Activity.WORKING, START, State.ACTIVE, None, None, ())


class Ticks:
    def __init__(self, database):
        self.ledger, self.log = Ledger(Journal(database), Settings().act, START), StateLog()
        self.now = START

    def tick(self, count=1, **changes):
        for _ in range(count):
            self.now += 5
            interval = self.log.observe(replace(WORKING, at=self.now, **changes), [])
            self.ledger.save(self.now, [interval])


def in_file(database, sql=LAST_END):
    with database.cursor() as cursor:
        return cursor.sql(sql).fetchall()[0][0]


def test_only_a_change_of_state_or_the_end_of_a_minute_is_written(database, monkeypatch):
    ticks, writes, transaction = Ticks(database), [], database.transaction
    monkeypatch.setattr(
        database, "transaction", lambda: writes.append(ticks.now - START) or transaction()
    )
    ticks.tick(3)
    ticks.tick(2, activity=Activity.COMPACTING, waiting_for="the model")
    ticks.tick(9)
    ticks.tick(2, state=State.HEALTHY)
    assert writes == [5, 60, 75]
    assert in_file(database) == START + 75
    rows = database.select("states", "ORDER BY started_at").to_pylist()
    assert [row["ended_at"] - START for row in rows] == [15, 25, 70, 80]
    assert all(one["ended_at"] == other["started_at"] for one, other in pairwise(rows))


def test_states_that_could_not_be_written_are_tried_at_each_tick(database, monkeypatch):
    ticks = Ticks(database)
    ticks.tick(11)

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "save", full_disk)
        for _ in range(2):
            with pytest.raises(OSError, match="No space"):
                ticks.tick()
    ticks.tick()
    assert in_file(database) == ticks.now


def test_requests_and_waits_begin_no_interval_but_a_new_conversation_does(database):
    ticks = Ticks(database)
    for number in range(30):
        ticks.tick(run=f"request-{number}", waiting_for=f"the tool t{number}")
    ticks.tick(20, run="first")
    ticks.tick(2, run="second", waiting_for="the model")
    rows = database.select("states", "ORDER BY started_at").to_pylist()
    assert [(r["run"], r["waiting_for"]) for r in rows] == [
        ("first", None),
        ("second", "the model"),
    ]


def test_every_reader_sees_the_last_tick_and_a_shutdown_stores_it(database, tmp_path):
    run = SupervisorHarness(database, in_pane().work(8, after=5), tick_s=5).play()
    now = run.clock.now
    assert in_file(database) < now
    [record] = Queries(database, Settings(), run.clock).instance_records()
    export_store(database, tmp_path / "export")
    exported = pl.read_parquet(tmp_path / "export" / "states.parquet")
    page = Backlog(database, tmp_path / "position", "link").next_page(now)
    assert [
        record.assessed_at,
        run_query(database, LAST_END)[0][0].as_py(),
        exported["ended_at"].max().timestamp(),
        page.position.states_to,
    ] == [now] * 4
    run.supervisor.save_states()
    assert in_file(database) == now
    assert in_file(database, "SELECT count(*) FROM states") == len(exported) == len(page.states)


def test_an_incident_that_only_lasts_is_shown_but_not_written(database):
    run = SupervisorHarness(database, in_pane().work().wait(200), mode="observe", tick_s=5).play()
    [incident] = run.journal.incidents()
    last_held = "SELECT epoch(held_at) FROM incidents"
    [current] = run.supervisor._ledger.open_incidents()
    assert incident == current
    assert run.clock.now - 60 < in_file(database, last_held) < incident.held_at == run.clock.now
    run.supervisor.save_states()
    assert in_file(database, last_held) == run.clock.now

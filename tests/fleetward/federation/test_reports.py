"""From a child's store, over the wire, to its parent's."""

import gzip
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from fleetward.api.queries import Queries
from fleetward.federation import backlog
from fleetward.federation.backlog import Backlog
from fleetward.federation.mirror import Mirror
from fleetward.federation.protocol import HostReport, RemoteCommand, as_otlp, reports_in
from fleetward.federation.uplink import Uplink
from fleetward_collector.otlp.from_protobuf import decode_protobuf
from fleetward_core.errors import FleetwardError
from fleetward_core.settings import Settings
from fleetward_core.settings.hosts import HostsSettings
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from tests.fleetward.federation.test_cross_host import snapshot
from tests.support.scenario import in_pane
from tests.support.supervisor_harness import SupervisorHarness

CHILD_SETTINGS = {"parent": "http://127.0.0.1:1", "name": "east", "token": "0" * 64}


@pytest.fixture(scope="module")
def played():
    """One loop that was mended, and one dialog that waits for a person."""
    mended = in_pane(instance="mended").work().repeat(9, after=8).work(8, after=8)
    asks = in_pane(instance="asks").work(10, after=9).pane("dialog").wait(60)
    with Database(None) as database:
        harness = SupervisorHarness(database, mended, asks, tick_s=20).play()
        yield database, harness.clock()


@pytest.fixture
def child(played):
    """A copy of its journal, which a test may change."""
    original, now = played
    with Database(None) as database:
        with database.cursor() as cursor:
            for table in ("incidents", "decisions", "states"):
                cursor.from_arrow(original.read(f"FROM {table}")).insert_into(table)
        yield SimpleNamespace(database=database, journal=Journal(database), now=now)


class Link:
    def __init__(self, child, database, tmp_path):
        self.child, self.notices, self._file = child, [], tmp_path / "parent.json"
        self.mirror = Mirror(Journal(database), count(100), count(100), self.notices.append)
        self.restart()

    def restart(self, link="one"):
        self.backlog = Backlog(self.child.database, self._file, link)

    def send(self, is_answered=True, later_s=0):
        page = self.backlog.next_page(self.child.now + later_s)
        sent = as_otlp(
            "east", HostReport(snapshot=snapshot(1), cases=page.cases, states=page.states)
        )
        for report in reports_in(sent, is_gzipped=True):
            self.mirror.store("east", report)
        if is_answered:
            self.backlog.acknowledge(page)
        return page


@pytest.fixture
def link(child, database, tmp_path):
    return Link(child, database, tmp_path)


def kpis(database):
    return Queries(database, Settings(), float).kpis()


def test_pages_and_lost_answers_leave_the_parent_with_the_childs_kpis(link, database, monkeypatch):
    monkeypatch.setattr(backlog, "_MAX_INCIDENTS", 1)
    link.send(is_answered=False)
    assert link.send().is_full
    link.restart()
    assert [len(link.send().cases) for _ in range(3)] == [1, 1, 0]
    assert link.send().states == []
    assert kpis(database) == kpis(link.child.database)
    assert [(n.type, n.instance) for n in link.notices] == [("escalation", "asks@east")]


def test_a_late_review_goes_up_and_another_parent_gets_everything(link, database):
    for _ in range(2):
        link.send(later_s=10 * 86_400)
    link.restart()
    assert [case.incident.instance for case in link.send().cases] == ["asks"]
    [closed] = link.child.journal.incidents("WHERE closed_at IS NOT NULL")
    link.child.journal.save([replace(closed, verdict="wrong")])
    link.send()
    assert len(Journal(database).incidents("WHERE verdict = 'wrong'")) == 1
    link.restart("another")
    assert len(link.send().cases) == 2


def test_a_child_with_a_new_store_overwrites_nothing(link, database):
    page = link.send()
    for case in page.cases:
        case.incident = replace(case.incident, detected_at=case.incident.detected_at + 999)
    link.mirror.store("east", HostReport(snapshot=snapshot(1), cases=page.cases, states=[]))
    assert len(Journal(database).incidents()) == 4


def test_a_parent_neither_acts_on_nor_closes_a_childs_incident(link, database):
    link.send()
    before = Journal(database).incidents()
    parent = SupervisorHarness(database, in_pane().work().wait(40), tick_s=20).play()
    assert (
        Journal(database).incidents(),
        parent.messages,
        parent.journal.remedy_history().decisions,
    ) == (
        before,
        [],
        [],
    )


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"decisions": 0}, "overtaken"),
        ({"detected_at": 1}, "hosts forget east"),
        ({"id": 99}, "hosts forget east"),
    ],
)
def test_an_approval_of_another_step_or_another_stores_incident_is_refused(child, changed, words):
    [incident] = child.journal.open_incidents()
    version = {"id": incident.id, "detected_at": incident.detected_at, "decisions": 1} | changed
    command = RemoteCommand(id="1", kind="answer", incident=version, content={"word": "approve"})
    settings = Settings(hosts=CHILD_SETTINGS)
    answer = Uplink(settings, None, None, child.journal, None, None, float)._run_command(command)
    assert (answer.ok, words in answer.result) == (False, True)


def test_a_report_is_otlp_and_one_of_another_format_is_refused():
    body = gzip.decompress(as_otlp("east", HostReport(snapshot=snapshot(1), cases=[], states=[])))
    [record] = decode_protobuf("logs", body, 2**20).batch.logs
    assert record.resource["host.name"] == "east"
    for old, new in ((b".v1", b".v2"), (b'"cases"', b'"files"')):
        with pytest.raises(FleetwardError, match="upgrade it first"):
            list(reports_in(body.replace(old, new), is_gzipped=False))


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"token": None}, "given together"),
        ({"token": "secret"}, "fleetward hosts token"),
        ({"name": "a@b"}, "letters"),
        ({"parent": "hub:4318"}, "base URL"),
        ({"redis": "hub:6379"}, "redis://"),
    ],
)
def test_settings_that_cannot_work_are_refused(changed, cause):
    with pytest.raises(ValidationError, match=cause):
        HostsSettings(**CHILD_SETTINGS | changed)

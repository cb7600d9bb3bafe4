"""Totals, filters and incidents go by each run, and by that run's own project."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest

from fleetward.api.queries import Queries
from fleetward.api.routes.views import make_view
from fleetward.api.views.context import Scope, ViewContext
from fleetward.api.views.runs import runs
from fleetward_collector.conversation_index import ConversationIndex
from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.formatting import cells
from fleetward_core.incidents import Assessment, Incident, StateInterval
from fleetward_core.records import Batch
from fleetward_core.settings import Settings
from fleetward_core.views import parse
from fleetward_core.views.status import IncidentRow
from fleetward_models.forests.shipped import shipped_model
from fleetward_store.instance_summary import InstanceSummary
from fleetward_store.journal import Journal
from fleetward_store.stream import Stream
from fleetward_store.writer import store_batch
from fleetward_supervisor.ledger import Ledger
from fleetward_supervisor.notifications.notices import Notice
from tests.support.scenario import START

# The first release sends none of these.
ADDED_KEYS = (
    "run",
    "waiting_for",
    "projects",
    "periods",
    "context_tokens",
    "context_share",
    "cost_per_hour",
)
HELPER = {"run": "first/a1", "parent_run": "first", "subagent": "a1", "conversation": "first"}


class Store:
    """The instance `api`, whose events are a second apart."""

    def __init__(self, home, database):
        self.database, self.now, self._ids = database, START, count(1)
        self._index = ConversationIndex()
        self.queries = Queries(database, Settings(), lambda: self.now)
        self.context = ViewContext(home, self.queries, shipped_model)

    def add(self, kind, origin=Origin.BOUND, **fields):
        self.now += 1
        fields = {"conversation": fields.get("run"), "occurred_at": self.now} | fields
        shared = {"id": next(self._ids), "instance": "api", "received_at": self.now}
        event = TelemetryEvent(kind=kind, origin=origin, **shared, **fields)
        store_batch(self.database, Batch(events=list(self._index.assign(event))))

    def pane(self, folder, activity="working"):
        self.add(EventKind.ACTIVITY, Origin.PANE, name=activity, project=folder)

    def turn(self, usd, prompt=None, **fields):
        self.add(EventKind.PROMPT, phase=Phase.MODEL, detail=prompt, **fields)
        self.add(EventKind.MODEL_CALL, phase=Phase.TOOL, cost_usd=usd, **fields)
        self.add(EventKind.TOOL_CALL, phase=Phase.MODEL, ok=False, **fields)

    def incident(self, **fields):
        times = dict.fromkeys(("onset_at", "detected_at", "held_at"), self.now)
        found = {"kind": "loop", "detectors": ["loop"], "evidence": "again", "confidence": 1}
        incident = Incident(id=next(self._ids), instance="api", **times, **found, **fields)
        Journal(self.database).save([incident])
        return incident

    def state(self, state, length_s, **fields):
        rest = {
            "activity": "working",
            "progressing": state == "active",
            "score": 0,
            "busy_ratio": 1,
        }
        times = {"started_at": self.now - length_s, "ended_at": self.now}
        interval = StateInterval(instance="api", state=state, **times, **rest, **fields)
        Journal(self.database).save(states=[interval])
        return interval

    def row(self, project=None):
        assert self.queries.instance_summary.take(self.database) == InstanceSummary().take(
            self.database
        )
        [row] = self.queries.status(True, project)
        return tuple(row[key] for key in ("run", "project", "task", "tool_calls", "cost_usd"))

    def view(self, name, **choices):
        return make_view(self.context, name, choices)


@pytest.fixture
def store(home, database):
    return Store(home, database)


@pytest.mark.parametrize("is_told", [True, False])
def test_an_earlier_conversation_stays_with_its_project(store, is_told):
    shop, blog = ({"project": name} if is_told else {} for name in ("shop", "blog"))
    store.pane("its-folder" if is_told else "shop")
    store.turn(1, "Fix the shop", run="first", **shop)
    store.turn(2, "Search", **HELPER)
    store.add(EventKind.MODEL_CALL, conversation="for-a-title", cost_usd=0.5)
    early = [store.incident(run="first").id, store.incident().id]
    store.state("looping", 5, run="first")
    assert store.row() == ("first", "shop", "Fix the shop", 2, 3.5)

    store.pane("its-folder" if is_told else "blog")
    store.add(EventKind.RUN_STARTED, run="second", **blog)
    assert store.row() == ("second", "blog", None, 0, None)
    store.turn(4, "Fix the blog", run="second", **blog)
    early.append(store.incident(run="first/a1", parent_run="first").id)
    late = [store.incident().id]
    store.state("active", 4, run="second")
    assert store.row() == store.row("blog") == ("second", "blog", "Fix the blog", 1, 4)
    assert store.row("shop") == ("first", "shop", "Fix the shop", 2, 3.5)
    assert store.queries.status(project="shop") == store.queries.status(True, "none") == []

    def seen(project):
        report, fleet = store.view("report", project=project), store.view("fleet", project=project)
        ids = [row["id"] for row in store.queries.incidents(project=project)]
        assert sorted(row.id for row in fleet.incidents) == ids
        assert fleet.spending.cost_usd == report.spending.cost_usd == report.costliest[0].cost_usd
        assert store.view("models", project=project).detectors[0].incidents == len(ids)
        productive = {kpi["name"]: kpi["value"] for kpi in store.queries.kpis(project)}
        assert productive["productive_time"] == report.kpis[-1].value
        return ids, report.spending.cost_usd, report.states, report.kpis[-1].value

    assert seen("shop") == (early, 3.5, {"finished": 1}, 0)
    assert seen("blog") == (late, 4, {"active": 1}, 1)
    assert store.view("report").spending.cost_usd == 7.5
    assert store.queries.instance_summary.catch_up(store.database).live_counts["cost_usd"] == 7.5
    assert store.queries.outline()["project"] == ["blog", "shop"]


def test_a_new_process_starts_from_zero_unless_it_resumes(store):
    store.pane("shop")
    store.turn(1, "Fix the shop", run="first")
    store.add(EventKind.STATUS, detail="halfway")
    store.pane("shop", "exited")
    assert store.row() == ("first", "shop", "Fix the shop", 1, 1)
    store.pane("shop", "at_prompt")
    assert store.row() == (None, "shop", None, 0, None)
    store.turn(2, "Carry on", run="first")
    assert store.row() == ("first", "shop", "Carry on", 2, 3)


def test_a_servers_row_counts_all_its_requests(store):
    for number, project in enumerate(["shop", "blog", "shop"]):
        store.turn(2**number, f"Order {number}", run=f"{number:032x}", project=project)
    hung = store.incident(run=f"{1:032x}")
    assert store.row() == (None, "shop", "Order 2", 3, 7)
    assert [store.row(project)[-2:] for project in ("shop", "blog")] == [(2, 5), (1, 2)]
    assert [row["id"] for row in store.queries.incidents(project="blog")] == [hung.id]
    assert store.queries.incidents(project="shop") == []
    listed = store.view("instance").runs
    assert [(row.cost_usd, row.state) for row in listed] == [
        (4, "finished"),
        (2, "looping"),
        (1, "finished"),
    ]


def test_a_servers_spending_rate_is_of_all_its_requests_of_the_last_five_minutes(store):
    store.turn(8, run=f"{0:032x}")
    store.now += 300
    for number in (1, 2):
        store.turn(number, run=f"{number:032x}")
    store.state("active", 5, run=f"{2:032x}", cost_per_hour=24)
    assert store.queries.statuses()[0].cost_per_hour == 36


def test_an_instance_is_open_in_each_project_in_which_it_is_at_work(store):
    def open_in():
        return [name for name in ("shop", "blog") if store.queries.status(project=name)]

    for name in ("shop", "blog", "shop"):
        store.turn(1, run=name, project=name)
    store.turn(2, run="blog", project="blog")
    assert open_in() == ["shop", "blog"]
    assert [store.row(name)[1::3] for name in ("shop", "blog")] == [("shop", 2), ("blog", 3)]
    store.add(EventKind.TURN_ENDED, phase=Phase.ENDED, run="shop", project="shop")
    store.turn(1, run="blog", project="blog")
    assert open_in() == ["blog"]


def test_a_programs_requests_stay_with_the_folder_of_its_pane(store):
    for number, folder in enumerate(["shop", "blog"], start=1):
        store.pane(folder)
        store.add(EventKind.HEARTBEAT)
        store.turn(number, f"Mend the {folder}", run=f"{number:032x}")
        assert store.row() == (None, folder, f"Mend the {folder}", 1, number)
        store.state("active", 2)
        assert store.queries.statuses()[0].cost_per_hour == 12 * number
        store.pane(folder, "exited")
    assert store.queries.status(project="shop") == []
    assert store.row("shop") == (None, "shop", "Mend the shop", 1, 1)
    shares = store.view("costs").by_project
    assert {each.name: each.cost_usd for each in shares} == {"shop": 1, "blog": 2}


def test_conversations_that_overlap_outside_a_pane_count_together(store):
    store.turn(1, run="ann")
    store.turn(2, run="bob")
    assert store.row()[-1] == 2
    store.turn(4, run="ann")
    assert store.row()[-1] == 7


def test_the_instance_page_lists_sub_agents_under_their_parents(store):
    store.pane("shop")
    store.turn(8, run="zeroth")
    store.turn(1, "Fix the shop", run="first")
    store.add(EventKind.RUN_STARTED, detail="Search", **HELPER)
    store.turn(2, **HELPER)
    store.turn(4, run="first/a2", parent_run="first/a1", conversation="first", project="docs")
    store.state("active", 5, run="first", waiting_for="a sub-agent")
    store.incident(run="first/a2", parent_run="first/a1")
    main = Assessment("api", 0, "working", 0, "active", None, None, (), "first")
    helper = replace(main, run="first/a1", state="healthy", waiting_for="the model")
    main.others, main.waiting_for = (helper,), "a sub-agent"
    context = replace(store.context, live=SimpleNamespace(assessments=lambda: [main]))
    listed = runs(context, Scope(store.now), store.queries.statuses()[0])
    shown = ("Run", "State", "Waits for", "Task", "Project", "Calls", "Cost")
    assert [[cells.of_run(row)[column] for column in shown] for row in listed] == [
        ["first", "active", "a sub-agent", "Fix the shop", "shop", "3", "$7.00"],
        ["└ a1", "healthy", "the model", "Search", "shop", "2", "$6.00"],
        ["│ └ first/a2", "looping", "-", "-", "docs", "1", "$4.00"],
        ["zeroth", "finished", "-", "-", "shop", "1", "$8.00"],
    ]


def test_tables_notices_and_the_stream_name_the_sub_agent(store):
    store.turn(1, **HELPER)
    incident = store.incident(run="first/a1", parent_run="first")
    [row] = parse(list[IncidentRow], store.queries.incidents())
    assert cells.of_incident(row)["Instance"] == "api (sub-agent a1)"
    notice = Notice.ended(incident)
    assert (notice.run, notice.parent_run) == (row.run, row.parent_run) == ("first/a1", "first")
    assert "api (sub-agent a1)" in notice.text

    ledger = Ledger(Journal(store.database), Settings().act, store.now)
    ledger.note_incident(replace(incident, kind="error_loop"))
    ledger.save(store.now, [store.state("error_loop", 1, run="first", waiting_for="a sub-agent")])
    events = Stream(store.database).page("1-0-0", ["error", "incident", "state"], None)["events"]
    assert [(each["type"], each["run"], each["parent_run"]) for each in events] == [
        ("error", "first/a1", "first"),
        ("incident", "first/a1", "first"),
        ("state", "first", None),
    ]
    assert cells.of_status(store.queries.statuses()[0])["Waits for"] == events[-1]["waiting_for"]


def test_a_dead_instance_is_not_busy_and_waits_for_nothing(store):
    store.turn(1, run="first")
    store.state("dead", 1, waiting_for="the model")
    [row] = store.queries.statuses()
    assert (row.state, row.busy_ratio, row.waiting_for) == ("dead", None, None)


@pytest.mark.parametrize(("lacks", "project"), [((), "shop"), (ADDED_KEYS, "blog")])
def test_a_childs_incidents_go_by_the_projects_that_it_reports(store, lacks, project):
    store.turn(1, run="first", project="shop")
    copy = replace(store.incident(), id=99, instance="api@east", host="east")
    store.turn(2, run="second", project="blog")
    Journal(store.database).save([copy])
    [row] = store.queries.instances()
    sent = {key: value for key, value in row.items() if key not in lacks} | {"instance": "api@east"}
    parent = replace(store.queries, elsewhere=lambda: [sent])
    assert [each["run"] for each in parent.status()] == ["second", sent.get("run")]
    for name in ("shop", "blog"):
        assert (99 in [each["id"] for each in parent.incidents(project=name)]) == (name == project)

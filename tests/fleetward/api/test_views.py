"""The views that the pages receive, built from a store that is filled by hand."""

import json
from types import SimpleNamespace

import orjson
import pytest

from fleetward.api.queries import Queries
from fleetward.api.routes.views import make_view
from fleetward.api.views.context import ViewContext
from fleetward_collector.mapper import Mapper
from fleetward_collector.otlp.from_json import decode_json
from fleetward_core.errors import FleetwardError
from fleetward_core.events import Origin
from fleetward_core.incidents import Decision, Incident, StateInterval
from fleetward_core.settings import Settings
from fleetward_core.settings.intake import StoreSettings
from fleetward_core.views import parse
from fleetward_models.forests.shipped import shipped_model
from fleetward_store.journal import Journal
from fleetward_store.screens import ScreenStore
from fleetward_store.writer import store_batch
from tests.support import otlp
from tests.support.scenario import START

NOW = START + 7200


@pytest.fixture
def view(home, database):
    def make(name, live=None, **choices):
        context = ViewContext(home, Queries(database, Settings(), lambda: NOW), shipped_model, live)
        built = make_view(context, name, {key: str(value) for key, value in choices.items()})
        return parse(type(built), orjson.loads(orjson.dumps(built)))  # as a page receives it

    return make


def store(database, *spans, origin=Origin.IMPORT, **resource):
    batch = decode_json(json.loads(json.dumps(otlp.traces(*spans, resource=resource)))).batch
    Mapper().map(batch, None, lambda _: origin)
    store_batch(database, batch)


def chat(at, instance, usd):
    return otlp.span("chat", at, instance, **{"operation.cost": usd})


def incident(number, instance, at, took_s, kind="loop"):
    times = {"onset_at": at - took_s, "detected_at": at, "held_at": at, "closed_at": at + 10}
    fields = {"detectors": [kind], "evidence": "", "confidence": 1, "outcome": "resolved"}
    return Incident(id=number, instance=instance, kind=kind, **times, **fields)


def states(instance, *intervals):
    at = START
    for state, length_s in intervals:
        rest = {"activity": "working", "progressing": state == "active", "busy_ratio": 1}
        times = {"started_at": at, "ended_at": (at := at + length_s)}
        yield StateInterval(instance=instance, state=state, score=0, **times, **rest)


def test_a_long_list_has_the_open_and_the_latest_and_counts_the_rest(database, view, monkeypatch):
    monkeypatch.setattr("fleetward.api.views.fleet._INSTANCES_SHOWN", 3)
    store(database, chat(NOW - 900, "open", 1), origin=Origin.BOUND)
    store(database, *(chat(NOW - 100 * age, f"past-{age}", 1) for age in range(1, 7)))
    fleet = view("fleet", last_s=450)
    assert [row.instance for row in fleet.instances] == ["open", "past-1", "past-2"]
    assert (fleet.matching, fleet.known) == (5, 7)


def test_period_project_and_host_narrow_instances_incidents_cost_and_kpis(database, view):
    store(database, chat(START, "a", 1), chat(NOW - 60, "a", 2), **{"fleetward.project": "shop"})
    store(database, chat(START, "b", 4), **{"host.name": "far"})
    Journal(database).save([incident(1, "a", NOW - 50, 10), incident(2, "b", START, 30)])

    def seen(**choices):
        fleet = view("fleet", **choices)
        return (
            [row.instance for row in fleet.instances],
            [row.id for row in fleet.incidents],
            fleet.spending.cost_usd,
            view("kpis", **choices).kpis[0].value,
        )

    assert seen() == (["a", "b"], [1, 2], 7, 20)
    assert seen(last_s=3600) == (["a"], [1], 2, 10)
    assert seen(project="shop") == (["a"], [1], 3, 10)
    assert seen(host="far") == (["b"], [2], 4, 30)
    assert seen(host="far", project="shop") == seen(host="' OR 1=1 --") == ([], [], None, None)


def test_kpis_have_a_median_a_p90_a_trend_and_a_split(database, view):
    loops = [incident(n, "a", START + n, took_s=n) for n in range(1, 12)]
    intervals = states("a", ("active", 3600), ("looping", 3600))
    Journal(database).save([*loops, incident(12, "a", NOW, 600, "stuck")], states=list(intervals))
    shown = view("kpis")
    mttd = shown.by_kind["loop"][0]
    assert (mttd.value, mttd.median, mttd.p90, mttd.samples) == (6, 6, 10, 11)
    trend = [point.value for point in shown.trend if point.name == "mttd"]
    assert (trend[0], set(trend[1:-1]), trend[-1]) == (6, {None}, 600)
    assert shown.by_instance["a"][-1].value == 0.5
    assert view("kpis", last_s=4800).kpis[-1].value == 0.25


def test_a_kind_has_its_own_target_and_the_credit_for_what_was_requested(database, view):
    slow, request = (
        incident(1, "a", START, 900, "degraded"),
        incident(2, "a", START + 1, 0, "request"),
    )
    fields = dict.fromkeys(("client", "ladder", "trigger", "rationale"), "")
    done = {"action": "intervene", "status": "confirmed", "priority": 3, "confidence": 1}
    step = Decision(id=1, incident_id=2, instance="a", created_at=START, **fields, **done)
    Journal(database).save([slow, request], [step])
    [kpis] = view("kpis").by_kind.values()
    by_name = {kpi.name: kpi for kpi in kpis}
    assert (by_name["mttd"].target, by_name["autonomous_resolution"].value) == (None, 1)


def test_a_timeline_has_few_bars_and_keeps_a_moment_of_trouble(database, view):
    store(database, chat(START, "a", 1), origin=Origin.BOUND)
    flicker = [("active", 2), ("healthy", 1)] * 600
    intervals = states("a", *flicker, ("stuck", 1), ("idle", 5000))
    Journal(database).save(states=list(intervals))
    bars = view("fleet").timeline
    assert [bar.state for bar in bars] == ["active", "stuck", "idle"]
    assert (bars[-1].start, bars[-1].end) == (START + 1801, START + 6801)


def test_a_waterfall_nests_its_own_spans_even_if_their_parents_form_a_cycle(database, view):
    run = otlp.span("invoke_agent", START + 9, "a", parent="")
    one, two = chat(START + 5, "a", 1), chat(START + 6, "a", 1)
    one["parentSpanId"], two["parentSpanId"] = two["spanId"], one["spanId"]
    call = otlp.tool_span(at=START + 8, conversation="a", parent=run["spanId"])
    store(database, run, one, two, call, chat(START + 7, "ab", 1))
    spans = view("instance", subject="a").spans
    assert [(span.name, span.depth) for span in spans] == [
        ("invoke_agent", 0),
        ("execute_tool", 1),
        ("chat", 0),
        ("chat", 1),
    ]


def test_only_those_in_a_cycle_are_marked(database, view):
    waits = {"a": "b", "b": "a", "c": "a", "d": "ghost", "e": "e"}
    store(database, *(chat(START, name, 1) for name in waits))
    shown = view("network", SimpleNamespace(waits=lambda: waits, features=lambda _: [])).waits
    assert {wait.waiter for wait in shown if wait.in_ring} == {"a", "b", "e"}


def test_the_screen_at_detection_is_kept_once_and_without_its_secrets(database, view):
    screens = ScreenStore(database, StoreSettings())
    Journal(database).save([incident(1, "a", START, 5)])
    screens.keep_for_new_incidents(lambda _: "export API_KEY=hunter2")
    screens.keep_for_new_incidents(lambda _: "a later screen")
    assert view("incident").screen == "export API_KEY=[redacted]"


@pytest.mark.parametrize(("ticked_at", "stale_s"), [(NOW - 5, None), (NOW - 90, 90)])
def test_a_late_decision_loop_is_called_stale(view, ticked_at, stale_s):
    live = SimpleNamespace(ticked_at=ticked_at, about=lambda: {"port": 1}, host_modes=dict)
    assert view("pulse", live).stale_s == stale_s


@pytest.mark.parametrize(
    ("name", "choices", "words"),
    [
        ("conversation", {"start": "-1"}, "a whole number"),
        ("fleet", {"last_s": "nan"}, "number of seconds"),
    ],
)
def test_a_link_that_leads_nowhere_says_so(view, name, choices, words):
    with pytest.raises(FleetwardError, match=words):
        view(name, **choices)


def test_an_unknown_subject_is_no_error_so_that_the_page_can_offer_others(view):
    assert view("instance", subject="ghost").status is None
    assert [view("incident", subject=given).incident for given in ("7", "9" * 30, "x")] == [
        None
    ] * 3

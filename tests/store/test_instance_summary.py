from threading import Thread

from fleetward_core.events import EventKind, Origin, Phase, TelemetryEvent
from fleetward_core.incidents import Incident, StateInterval
from fleetward_core.records import Batch
from fleetward_store import instance_index, instance_summary
from fleetward_store.instance_summary import InstanceSummary
from fleetward_store.journal import Journal
from fleetward_store.writer import store_batch


def event(at, kind=EventKind.TOOL_CALL, instance="api", origin=Origin.BOUND, **fields):
    times = {"occurred_at": at, "received_at": at}
    return TelemetryEvent(id=at, instance=instance, kind=kind, origin=origin, **times, **fields)


def test_totals_that_are_kept_between_calls_equal_those_counted_afresh(database, monkeypatch):
    monkeypatch.setattr(instance_summary, "_INSTANCES_AT_ONCE", 1)
    kept = InstanceSummary()
    assert kept.take(database).to_pylist() == []
    for added in (
        event(1, EventKind.PROMPT, detail="Add paging", project="shop", host="one"),
        event(2, ok=False),
        event(3, EventKind.MODEL_CALL, instance="other", cost_usd=0.5, input_tokens=7),
        event(4, EventKind.ACTIVITY, origin=Origin.PANE, project="its-folder"),
        event(5, ok=True),
    ):
        store_batch(database, Batch(events=[added]))
        assert kept.take(database) == InstanceSummary().take(database)
    api, other = kept.take(database).to_pylist()
    assert (api["task"], api["project"], api["host"]) == ("Add paging", "shop", "one")
    assert (api["tool_calls"], api["tool_failures"], api["cost_usd"]) == (2, 1, None)
    assert (other["cost_usd"], other["input_tokens"]) == (0.5, 7)


def test_instances_asked_for_in_any_order_have_the_totals_of_a_full_count(database, monkeypatch):
    monkeypatch.setattr(instance_index, "_EVENTS_AT_ONCE", 2)
    kept, names = InstanceSummary(), ["a", "b", "c"]
    for at, asked in enumerate(["a", "", "b", "ab", "", "", "c", "", "a", "abc"]):
        calls = [event(10 * at + n, instance=name, cost_usd=1.0) for n, name in enumerate(names)]
        store_batch(database, Batch(events=calls[: at % 3 + 1]))
        whole = InstanceSummary().take(database).to_pylist()
        expected = [row for row in whole if row["instance"] in set(asked)]
        assert kept.take(database, names=list(asked)).to_pylist() == expected
    assert [row["tool_calls"] for row in expected] == [10, 6, 3]
    assert kept.catch_up(database).live_counts["cost_usd"] == 19


def test_only_the_instances_that_may_be_open_are_added_up(database, monkeypatch):
    ends = {"kind": EventKind.TURN_ENDED, "phase": Phase.ENDED}
    events = [
        event(1, instance="long-gone"),
        event(11, instance="working"),
        event(12, instance="imported", origin=Origin.IMPORT),
        event(13, instance="exited"),
        *(event(14 + n, instance=x, **ends) for n, x in enumerate(["ended", "alive", "troubled"])),
    ]
    store_batch(database, Batch(events=events))
    rest = {"state": "idle", "progressing": False, "score": 0, "busy_ratio": None}
    times = dict.fromkeys(("onset_at", "detected_at", "held_at"), 16)
    found = {"kind": "loop", "detectors": ["loop"], "evidence": "again", "confidence": 1}
    Journal(database).save(
        [Incident(id=1, instance="troubled", **times, **found)],
        states=[
            StateInterval(instance=name, activity=activity, started_at=17, ended_at=18, **rest)
            for name, activity in (("exited", "exited"), ("alive", "at_prompt"))
        ],
    )
    monkeypatch.delattr(instance_summary, "add_up")
    summary = InstanceSummary()
    index = summary.catch_up(database)
    assert sorted(index.open_names(database, 10)) == ["alive", "troubled", "working"]
    assert (len(index.names_seen(10)), summary.outline()["known"]) == (6, 7)


def test_the_outline_has_only_the_projects_that_hold_a_run(database):
    events = [
        event(1, EventKind.ACTIVITY, origin=Origin.PANE, project="its-folder"),
        event(2, project="shop", run="one", phase=Phase.MODEL, host="here"),
        event(3, EventKind.ACTIVITY, "silent", Origin.PANE, project="blog"),
    ]
    store_batch(database, Batch(events=events))
    summary = InstanceSummary()
    summary.catch_up(database)
    assert summary.outline() == {"known": 2, "project": ["blog", "shop"], "host": ["here"]}


def test_time_in_a_state_runs_on_through_changes_of_activity(database):
    store_batch(database, Batch(events=[event(1)]))
    steps = [("stuck", "working"), ("active", "working"), ("stuck", "working"), ("stuck", "dialog")]
    rest = {"instance": "api", "progressing": False, "score": 0, "busy_ratio": None}
    Journal(database).save(
        states=[
            StateInterval(state=state, activity=activity, started_at=at, ended_at=at + 1, **rest)
            for at, (state, activity) in enumerate(steps)
        ]
    )
    [row] = InstanceSummary().take(database).to_pylist()
    assert (row["activity"], row["state_since"], row["assessed_at"]) == ("dialog", 2, 4)


def test_refreshing_the_outline_does_not_wait_for_another_reader(database, monkeypatch):
    summary, add_up, known = InstanceSummary(), instance_summary.add_up, []
    store_batch(database, Batch(events=[event(1)]))

    def add_up_during_a_tick(*arguments):
        store_batch(database, Batch(events=[event(2, instance="new")]))
        tick = Thread(target=summary.refresh_outline, args=[database])
        tick.start()
        tick.join(60)
        known.append(None if tick.is_alive() else summary.outline()["known"])
        return add_up(*arguments)

    monkeypatch.setattr(instance_summary, "add_up", add_up_during_a_tick)
    summary.totals(database)
    summary.refresh_outline(database)
    assert (set(known), summary.outline()["known"]) == ({1}, 2)

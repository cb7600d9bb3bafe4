from fleetward_core.events import EventKind, Origin, TelemetryEvent
from fleetward_core.incidents import StateInterval
from fleetward_core.records import Batch
from fleetward_store import instance_summary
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

"""The labelled counters of `/metrics`."""

import pytest

from fleetward.api import usage
from fleetward.api.usage import Usage
from fleetward_core.events import EventKind, Origin
from tests.fleetward.api.test_runs import Store


@pytest.fixture
def store(home, database):
    return Store(home, database)


def call(store, model, usd=1.0, **fields):
    store.add(EventKind.MODEL_CALL, name=model, client="cli", cost_usd=usd, phase="tool", **fields)


def test_each_call_and_incident_since_the_start_counts_once_under_its_runs_labels(store):
    call(store, "before", run="old")
    store.incident(run="old")
    counted = Usage(store.queries)
    store.pane("shop")
    call(store, "large", run="first", input_tokens=7)
    counted.catch_up()
    call(store, "large", 2.0, run="first")
    call(store, "small", run="second", project="blog")
    call(store, "past", run="third", origin=Origin.IMPORT)
    store.incident(run="first")
    store.incident(run="third", imported=True)
    counted.catch_up()
    counted.catch_up()
    large, small = ("shop", "cli", "large"), ("blog", "cli", "small")
    assert counted.amounts["cost_usd"] == {large: 3, small: 1}
    assert counted.amounts["input_tokens"] == {large: 7}
    assert counted.incidents == {(*large, "loop"): 1}


def test_label_sets_beyond_the_limit_share_one_and_the_first_keep_theirs(store, monkeypatch):
    monkeypatch.setattr(usage, "MAX_LABEL_SETS", 2)
    counted = Usage(store.queries)
    for models in ("abcd", "ea"):
        for model in models:
            call(store, model)
        counted.catch_up()
    by_model = {key[2]: calls for key, calls in counted.amounts["model_calls"].items()}
    assert by_model == {"a": 2, "b": 1, "(other)": 3}

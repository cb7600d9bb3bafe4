"""What `doctor` says can be seen of a service, from what real frameworks sent."""

import pytest

from fleetward.cli.checks import services
from fleetward_collector.mapper import Mapper
from fleetward_core.events import EventKind, Origin, Phase
from fleetward_core.records import Batch, Log, Span
from fleetward_store.writer import store_batch
from tests.fleetward.api.test_runs import Store
from tests.support.traces import Trace, recorded


def verdict(store):
    view = store.view("coverage")
    [service], [line] = view.services, services.check(view, [])
    return ", ".join(each.seen for each in service.abilities().values()), line.remedy or ""


@pytest.mark.parametrize(
    ("name", "hangs_loops_cost", "switch"),
    [
        ("agent-framework-default", "partly, no, yes", "ENABLE_SENSITIVE_DATA=true"),
        ("agent-framework", "partly, yes, yes", "fleetward.SpanProcessor()"),
        ("autogen-default", "partly, no, no", "AutogenAgentChatInstrumentor().instrument()"),
        ("llamaindex-default", "no, no, no", "Hangs, loops, cost: its spans follow no"),
        ("llamaindex-openinference", "partly, yes, no", 'additional_kwargs={"stream_options"'),
    ],
)
def test_a_gap_comes_with_its_frameworks_switch(home, database, name, hangs_loops_cost, switch):
    store, records = Store(home, database), recorded(name)
    spans, logs = ([each for each in records if isinstance(each, kind)] for kind in (Span, Log))
    batch = Batch(spans=spans, logs=logs)
    Mapper().map(batch, store.now, lambda _: Origin.UNBOUND)
    store_batch(database, batch)
    seen, remedy = verdict(store)
    assert seen == hangs_loops_cost
    assert switch in remedy
    store.now += 3601
    assert store.view("coverage").services == []


def test_a_client_gets_its_own_switch_and_an_unpriced_model_is_named(home, database):
    store, who = Store(home, database), {"client": "claude", "phase": Phase.TOOL}
    store.add(EventKind.PROMPT, **who)
    assert verdict(store) == ("yes, not yet, not yet", "")
    store.add(EventKind.TOOL_CALL, ok=True, **who)
    store.add(EventKind.MODEL_CALL, name="local-7b", input_tokens=9, output_tokens=1, **who)
    seen, remedy = verdict(store)
    assert seen == "yes, no, no"
    assert "OTEL_LOG_TOOL_DETAILS=1" in remedy
    assert "local-7b has no known price" in remedy


def test_a_hang_is_fully_seen_only_once_a_turns_start_is_announced(home, database):
    store, trace = Store(home, database), Trace()
    for operation, hangs in (("execute_tool", "partly"), ("invoke_agent", "yes")):
        batch = Batch(spans=[trace.span(operation, 0, 0, "f" * 16, name="fleetward.start")])
        Mapper().map(batch, store.now, lambda _: Origin.UNBOUND)
        store_batch(database, batch)
        assert verdict(store)[0] == f"{hangs}, not yet, not yet"

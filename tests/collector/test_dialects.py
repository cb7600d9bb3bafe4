import pytest

from fleetward_collector.ingest import Ingest
from fleetward_collector.mapper import Mapper
from fleetward_collector.otlp.from_json import decode_json
from fleetward_core.binding import Binder
from fleetward_core.errors import FleetwardError
from fleetward_store.instance_summary import InstanceSummary
from fleetward_store.writer import Writer
from tests.support import Clock, otlp
from tests.support.scenario import START

BINDER = Binder("secret")


@pytest.fixture
def ingest(database):
    with Writer(database) as writer:
        receiver = Ingest(writer, BINDER, Clock(START))
        yield lambda request: receiver.submit(request.batch).result()


def events(database, columns):
    return database.read(f"SELECT DISTINCT {columns} FROM events ORDER BY ALL").to_pylist()


@pytest.mark.parametrize(
    ("client", "calls", "input_tokens", "tells_cost"),
    [
        ("claude", 4, 10_300, True),
        ("codex", 4, 8_200, False),
        ("gemini", 4, 8_200, False),
        ("pydantic-ai", 6, 11_200, True),
        ("openai-agents", 6, 13_000, False),
        ("langgraph-openinference", 4, 5_000, False),
        ("langgraph-openllmetry", 4, 5_000, False),
    ],
)
@pytest.mark.parametrize("times_sent", [1, 2])
def test_a_real_turn_is_counted_once(
    database, ingest, client, calls, input_tokens, tells_cost, times_sent
):
    for request in times_sent * list(otlp.recorded(client)):
        ingest(otlp.decoded(*request))
    [totals] = InstanceSummary().take(database).to_pylist()
    assert (totals["tool_calls"], totals["tool_failures"]) == (calls, 3)
    assert totals["input_tokens"] == input_tokens
    costs = database.read("SELECT DISTINCT cost_estimated FROM events WHERE cost_usd > 0")
    priced = client != "langgraph-openllmetry"  # which calls the scripted model "unknown"
    assert costs["cost_estimated"].to_pylist() == [not tells_cost] * priced
    failures = database.read("SELECT DISTINCT call_exact, result_shape FROM events WHERE NOT ok")
    assert failures.num_rows == 1, "the three failures are of one call, and must look alike"


def test_traffic_that_is_not_an_agents_is_stored_and_not_supervised(database, ingest):
    ingest(decode_json(otlp.traces(otlp.span("chat") | {"attributes": [], "name": "GET /"})))
    assert (database.select("spans").num_rows, events(database, "instance")) == (1, [])


@pytest.mark.parametrize(
    ("binding", "origin"),
    [(BINDER.value_for("api"), "bound"), (BINDER.value_for("other"), "unbound"), ("", "unbound")],
)
def test_only_the_value_given_at_launch_binds_and_it_is_not_stored(
    database, ingest, binding, origin
):
    resource = {"fleetward.instance": "api", "fleetward.binding": binding}
    ingest(decode_json(otlp.traces(otlp.tool_span(), resource=resource)))
    assert events(database, "instance, origin") == [{"instance": "api", "origin": origin}]
    assert "binding" not in database.select("spans")["resource"][0].as_py()


def test_a_program_that_an_agent_starts_does_not_speak_for_it(database, ingest):
    inherited = {
        "fleetward.instance": "api",
        "fleetward.binding": BINDER.value_for("api"),
        "fleetward.client": "claude",
    }
    ingest(decode_json(otlp.traces(otlp.tool_span(), resource=inherited)))
    assert events(database, "instance, origin") == [{"instance": "run-1", "origin": "unbound"}]


def test_a_span_from_the_network_cannot_pass_for_a_pane_reading(database, ingest):
    forged = {"fleetward.instance": "api", "fleetward.pane.activity": "working"}
    reading = otlp.span("x") | {"name": "fleetward.pane.reading"}
    ingest(decode_json(otlp.traces(reading | {"attributes": otlp.attributes(forged)})))
    assert events(database, "kind") == []


def feed(ingest, *clients):
    for client in clients:
        for request in otlp.recorded(client):
            ingest(otlp.decoded(*request))


@pytest.mark.parametrize("convention", ["openinference", "openllmetry"])
def test_a_langgraph_interrupt_waits_for_a_person_and_is_no_failure(database, ingest, convention):
    def told():
        columns = "instance, kind, ok, detail, phase"
        rows = events(database, columns)
        return [tuple(row.values()) for row in rows if row["kind"] not in ("model_call", "prompt")]

    feed(ingest, f"langgraph-{convention}-interrupt")
    assert told() == [("thread-2", "question", None, "May I refund order 42?", "prompt")]
    feed(ingest, f"langgraph-{convention}-resumed")
    assert [row[1:3] for row in told()[1:]] == [("tool_call", True), ("turn_ended", True)]


@pytest.mark.parametrize("client", ["pydantic-ai", "openai-agents"])
def test_a_sub_agents_work_is_its_parents(database, ingest, client):
    feed(ingest, client)
    helpers = [row for row in events(database, "subagent, role") if row["subagent"]]
    assert helpers == [{"subagent": "researcher", "role": "support"}]
    ends = database.read("SELECT ok, started_at < occurred_at FROM events WHERE phase = 'ended'")
    assert [list(row.values()) for row in ends.to_pylist()] == [[True, True]]


def test_a_run_fails_with_its_agent_though_its_own_span_is_ok(database, ingest):
    feed(ingest, "openai-agents-429")
    assert [tuple(row.values()) for row in events(database, "kind, ok, status_code")] == [
        ("model_call", False, 429),
        ("turn_ended", False, None),
    ]


def test_the_resource_names_a_role_and_a_task_type(database, ingest):
    resource = {"fleetward.role": "reviewer", "fleetward.task_type": "audit"}
    ingest(decode_json(otlp.traces(otlp.tool_span(result="12345"), resource=resource)))
    assert events(database, "role, task_type, output_size") == [
        {"role": "reviewer", "task_type": "audit", "output_size": 5}
    ]


def test_hidden_arguments_are_not_one_call_repeated(database, ingest):
    hidden = {"openinference.span.kind": "TOOL", "input.value": "__REDACTED__"}
    ingest(decode_json(otlp.traces(otlp.span("x") | {"attributes": otlp.attributes(hidden)})))
    assert events(database, "kind, call_exact") == [{"kind": "tool_call", "call_exact": None}]


def test_geminis_own_loop_detector_is_a_signal(database, ingest):
    told = otlp.attributes({"event.name": "loop_detected", "session.id": "s"})
    scope = {"scope": {"name": "gemini-cli"}, "logRecords": [{"attributes": told}]}
    ingest(decode_json({"resourceLogs": [{"scopeLogs": [scope]}]}))
    assert events(database, "instance, kind") == [{"instance": "s", "kind": "loop_reported"}]


@pytest.mark.parametrize(
    ("model", "cost"), [("ours", 0.0024), ("vendor/OURS-2026-01-31", 0.0024), ("ours-mini", None)]
)
def test_a_missing_cost_is_estimated_from_the_users_prices_and_marked(home, model, cost):
    home.create()
    (home.path / "prices.toml").write_text("ours = { input = 2, cached = 1, output = 8 }")
    usage = {"input_tokens": 1000, "cache_read.input_tokens": 400, "output_tokens": 100}
    values = {f"gen_ai.usage.{key}": value for key, value in usage.items()}
    call = otlp.span("chat", **values, **{"gen_ai.request.model": model})
    batch = decode_json(otlp.traces(call)).batch
    Mapper().map_history(batch)
    assert [(e.cost_usd, e.cost_estimated) for e in batch.events] == [(cost, cost is not None)]


def test_a_faulty_price_is_refused_by_name(home):
    home.create()
    (home.path / "prices.toml").write_text("ours = { input = 2 }")
    with pytest.raises(FleetwardError, match=r"prices\.toml: ours\.output"):
        Mapper()


def test_waits_queues_and_checkpoints_are_read_from_spans_of_their_names(database, ingest):
    def signal(name, **values):
        told = otlp.attributes({f"fleetward.{key}": value for key, value in values.items()})
        return otlp.span("") | {"name": f"fleetward.{name}", "attributes": told}

    spans = [
        signal("wait", peer="db"),
        signal("queue", depth=3, lead="boss"),
        signal("checkpoint", status="blocked", text="Which key?"),
    ]
    ingest(decode_json(otlp.traces(*spans, resource={"fleetward.instance": "api"})))
    assert [
        tuple(row.values()) for row in events(database, "instance, kind, name, amount, detail")
    ] == [
        ("api", "checkpoint", "blocked", None, "Which key?"),
        ("api", "queue", "boss", 3, None),
        ("api", "wait", "db", None, None),
    ]

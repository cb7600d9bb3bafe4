import pytest

from fleetward_collector.binding import Binder
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.from_json import decode_json
from fleetward_store import queries
from fleetward_store.writer import Writer
from tests.support import Clock, otlp
from tests.support.story import START

BINDER = Binder("secret")


@pytest.fixture
def ingest(database):
    with Writer(database) as writer:
        receiver = Ingest(writer, BINDER, Clock(START))
        yield lambda request: receiver.submit(request.batch).result()


def events(database, columns):
    return database.read(f"SELECT DISTINCT {columns} FROM events ORDER BY ALL").to_pylist()


@pytest.mark.parametrize(
    ("client", "calls", "input_tokens", "has_cost"),
    [
        ("claude", 4, 10_300, True),
        ("codex", 4, 8_200, False),
        ("gemini", 4, 8_200, False),
        ("pydantic-ai", 6, 11_200, True),
    ],
)
@pytest.mark.parametrize("times_sent", [1, 2])
def test_a_real_turn_is_counted_once(
    database, ingest, client, calls, input_tokens, has_cost, times_sent
):
    for request in times_sent * list(otlp.recorded(client)):
        ingest(otlp.decoded(*request))
    [totals] = queries.instances(database).to_pylist()
    assert (totals["tool_calls"], totals["tool_failures"]) == (calls, 3)
    assert totals["input_tokens"] == input_tokens
    assert (totals["cost_usd"] is not None) == has_cost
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

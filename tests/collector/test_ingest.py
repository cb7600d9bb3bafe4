"""The way from a decoded request to the store."""

import pytest

from fleetward_collector import excerpts
from fleetward_collector.dialects.base import text
from fleetward_collector.frameworks import genai
from fleetward_collector.frameworks.genai import GenAiDialect
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.from_json import decode_json
from fleetward_core.binding import Binder
from fleetward_core.content import sketches
from fleetward_store.writer import Writer
from tests.support import Clock, otlp
from tests.support.scenario import START


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (GenAiDialect, "events"),
        (genai, "call_content"),
        (sketches, "call_sketch"),
        (excerpts, "excerpt"),
    ],
    ids=["dialect", "content", "fingerprints", "excerpts"],
)
def test_a_bug_in_mapping_costs_one_record_its_events_and_is_reported(
    database, monkeypatch, owner, name
):
    real, boom = getattr(owner, name), f"boom_in_{name}"  # a call is remembered between tests

    def faulty(*arguments, **options):
        if boom in str(arguments):
            raise KeyError("a bug")
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, faulty)
    clock = Clock(START)
    request = otlp.traces(*map(otlp.tool_span, ("ls", boom, "pwd")))
    with Writer(database) as writer:
        ingest = Ingest(writer, Binder("token"), clock)
        ingest.submit(decode_json(request).batch).result()

    with database.cursor() as cursor:
        assert cursor.execute("SELECT count(*) FROM spans").fetchone() == (3,)
        calls = cursor.execute("SELECT count(*) FROM events WHERE kind = 'tool_call'").fetchone()
    assert calls == (2,)
    assert "KeyError" in ingest.mapping_problems()[0]
    clock.now += 100
    assert ingest.mapping_problems() == []


def test_a_secret_is_redacted_before_a_long_text_is_cut():
    password = "hunter" + "2" * 20
    shown = text(f"{'x ' * 85}postgres://app:{password}@db/prod")
    assert "postgres://app:" in shown
    assert "hunter" not in shown

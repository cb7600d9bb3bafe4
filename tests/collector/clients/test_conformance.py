"""One real turn of each CLI, told by its telemetry, its hooks and its transcript."""

import gzip
import json
from itertools import permutations

import pytest

from fleetward_collector.hooks import parse_hook
from fleetward_collector.importing.files import read_batches
from fleetward_collector.mapper import Mapper
from fleetward_collector.steps import HOOK_SCOPE, as_batch
from fleetward_core.events import Origin
from fleetward_core.records import Batch
from fleetward_store.instance_summary import InstanceSummary
from fleetward_store.writer import store_batch
from tests.support import FIXTURES, otlp

CLIENTS = ["claude", "codex", "gemini"]
# The transcripts leave out the side calls that write a title or choose a model.
INPUT_TOKENS = {"claude": (10_300, 8_750), "codex": (8_200, 7_000), "gemini": (8_200, 7_000)}


def telemetry(client):
    return [otlp.decoded(*request).batch for request in otlp.recorded(client)]


def transcript(client):
    read = read_batches([FIXTURES / f"transcripts/{client}.jsonl.gz"], [])
    return [Batch(logs=batch.logs) for _, batch in read]


def hooks(client, late_s=0):
    calls = map(
        json.loads,
        gzip.decompress((FIXTURES / f"hooks/{client}.jsonl.gz").read_bytes()).splitlines(),
    )
    told = (
        parse_hook(b"[]\n" + json.dumps(c["payload"]).encode(), c["at"] + late_s) for c in calls
    )
    return [as_batch([hook.step(has_transcript=False)], HOOK_SCOPE) for hook in told]


def totals(database, batches, mapper=None):
    mapper = mapper or Mapper()
    for batch in batches:
        mapper.map(batch, None, lambda _: Origin.UNBOUND)
        store_batch(database, Batch(events=batch.events))
    [row] = InstanceSummary().take(database).to_pylist()
    return row


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    "sources",
    [(transcript,), (hooks, telemetry), *permutations((telemetry, hooks, transcript))],
    ids=lambda sources: "+".join(source.__name__ for source in sources),
)
def test_a_turn_counts_once_however_it_arrives(database, client, sources):
    row = totals(database, [batch for source in sources for batch in source(client)])
    assert (row["tool_calls"], row["tool_failures"]) == (4, 3)
    assert row["input_tokens"] == INPUT_TOKENS[client][telemetry not in sources]
    turn = database.read(
        "SELECT kind FROM events WHERE kind IN ('prompt', 'turn_ended', 'question')"
    )
    assert sorted(turn["kind"].to_pylist()) == ["prompt", "turn_ended"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_transcript_read_after_a_restart_adds_no_call_to_the_telemetry(database, client):
    before = totals(database, telemetry(client))
    after = totals(database, transcript(client))
    figures = ("tool_calls", "tool_failures", "input_tokens", "cost_usd")
    assert [after[key] for key in figures] == [before[key] for key in figures]


@pytest.mark.parametrize("client", CLIENTS)
def test_hooks_that_come_long_after_add_no_call(database, client):
    row = totals(database, telemetry(client) + hooks(client, late_s=3600))
    assert (row["tool_calls"], row["tool_failures"]) == (4, 3)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_transcript_shows_three_failures_of_one_call_as_alike(database, client):
    totals(database, transcript(client))
    [failure] = database.read(
        "SELECT DISTINCT call_exact, result_exact, output_size FROM events WHERE NOT ok"
    ).to_pylist()
    assert failure["output_size"] >= len("cat: missing.txt: No such file or directory")


def test_a_hook_from_a_pane_ends_the_instance_that_its_telemetry_began():
    mapper, [prompt, *_] = Mapper(), hooks("gemini")
    for batch in telemetry("gemini")[:1]:
        mapper.map(batch, None, lambda _: Origin.UNBOUND)
    prompt.logs[0].resource["fleetward.instance"] = "pane"
    mapper.map(prompt, None, lambda _: Origin.BOUND)
    told = [(event.instance, event.phase) for event in prompt.events]
    assert told == [(prompt.events[1].conversation, "ended"), ("pane", "model")]

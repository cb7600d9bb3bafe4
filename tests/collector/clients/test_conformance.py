"""What every registered client must pass, on recordings of the real client.

Its telemetry, hooks and transcript all record one turn, and its screens are labelled.
"""

import csv
import gzip
import json
import tomllib
from itertools import permutations

import pytest

from fleetward_collector.clients import CLIENTS, profile_named, profiles
from fleetward_collector.clients.base import Client
from fleetward_collector.hooks import parse_hook
from fleetward_collector.importing.files import read_batches
from fleetward_collector.mapper import Mapper
from fleetward_collector.steps import HOOK_SCOPE, as_batch
from fleetward_core.events import Origin
from fleetward_core.records import Batch
from fleetward_store.instance_summary import InstanceSummary
from fleetward_store.writer import store_batch
from fleetward_terminal.capture import Capture
from fleetward_terminal.input_box import find_box
from fleetward_terminal.profile import load_profile
from fleetward_terminal.screen import read_saved_screen
from fleetward_terminal.scrolling import last_prompt
from tests.support import FIXTURES, otlp

EXPECTED = tomllib.loads((FIXTURES / "clients.toml").read_text())
SCREENS = list(csv.DictReader((FIXTURES / "screens/index.csv").read_text().splitlines()))
ACTIVITY_OF_LABEL = {
    **dict.fromkeys(("idle", "idle_question", "idle_interrupted"), "at_prompt"),
    **dict.fromkeys(("idle_background_tool", "api_error_idle"), "at_prompt"),
    **dict.fromkeys(("permission", "question_dialog", "dialog", "startup_dialog"), "dialog"),
    **dict.fromkeys(("waiting_model", "running_tool"), "working"),
    "api_retrying": "retrying",
    "idle_typing": "drafting",
    "exited": "exited",
}
REQUIRED_LABELS = ("idle", "idle_typing", "waiting_model", "permission")


def screens(name, *labels):
    return [row for row in SCREENS if row["file"].startswith(f"{name}/") and row["label"] in labels]


def part_of(client, part):
    """A transcript that is no JSON has no results of calls, and has tests of its own."""
    is_text = (FIXTURES / f"transcripts/{client.name}.md.gz").exists()
    return None if part == "transcript_reader" and is_text else getattr(client, part)


def missing_fixtures(client):
    name = client.name
    recordings = {
        f"otlp/{name}": client.dialect,
        f"transcripts/{name}.jsonl.gz": part_of(client, "transcript_reader"),
        f"hooks/{name}.jsonl.gz": client.hook_reader,
    }
    missing = [path for path, part in recordings.items() if part and not (FIXTURES / path).exists()]
    if (client.dialect or part_of(client, "transcript_reader")) and name not in EXPECTED:
        missing.append(f"a [{name}] table in clients.toml")
    return missing + [
        f"a screen in screens/{name}/ that screens/index.csv labels {label}"
        for label in REQUIRED_LABELS
        if not screens(name, label, *["dialog"] * (label == "permission"))  # some never ask
    ]


def each_client(*parts):
    """The clients that have these parts. One that lacks a fixture fails a test of its own."""
    having = [c for c in CLIENTS if all(part_of(c, part) for part in parts)]
    return pytest.mark.parametrize("client", [c.name for c in having if not missing_fixtures(c)])


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_a_client_has_its_fixtures(client):
    if missing := missing_fixtures(client):
        pytest.fail(f"{client.name} needs these in tests/fixtures: {'; '.join(missing)}", False)


def test_a_new_client_is_told_which_fixtures_it_needs():
    new = Client(name="acme", profile_file=FIXTURES, dialect=CLIENTS[0].dialect)
    with pytest.raises(pytest.fail.Exception, match=r"otlp/acme; a \[acme\] table.*labels idle;"):
        test_a_client_has_its_fixtures(new)


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_a_clients_parts_agree_on_its_name(client):
    assert load_profile(client.profile_file).name == client.profile_file.parent.name == client.name
    assert client.transcript_reader is None or client.transcript_reader.client == client.name


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_a_client_whose_transcripts_are_found_can_read_them(client):
    assert client.transcript_reader or not client.transcript_locator


def test_every_client_folder_is_registered_once():
    folders = CLIENTS[0].profile_file.parents[1].glob("*/profile.toml")
    assert sorted(file.parent.name for file in folders) == sorted(c.name for c in CLIENTS)


@pytest.mark.parametrize(
    ("callers", "client"),
    [([], "unknown"), ([[7, ["claude"]]], "claude"), ([[7, None]], "unknown")],
)
def test_a_hook_that_no_client_recognises_is_its_callers_or_unknown(callers, client):
    file = "/home/a/.acme/projects/shop/chats/talk.jsonl"
    payload = {"hook_event_name": "Stop", "session_id": "talk", "transcript_path": file}
    hook = parse_hook(f"{json.dumps(callers)}\n{json.dumps(payload)}".encode(), 1)
    assert (hook.client, hook.step(has_transcript=False).kind) == (client, "turn_ended")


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
    parsed = (
        parse_hook(b"[]\n" + json.dumps(c["payload"]).encode(), c["at"] + late_s) for c in calls
    )
    return [as_batch([hook.step(has_transcript=False)], HOOK_SCOPE) for hook in parsed]


def totals(database, batches, mapper=None):
    mapper = mapper or Mapper()
    for batch in batches:
        mapper.map(batch, None, lambda _: Origin.UNBOUND)
        store_batch(database, Batch(events=batch.events))
    [row] = InstanceSummary().take(database).to_pylist()
    return row


def sources_of(client):
    parts = {
        telemetry: client.dialect,
        hooks: client.hook_reader,
        transcript: part_of(client, "transcript_reader"),
    }
    return [] if missing_fixtures(client) else [source for source, part in parts.items() if part]


def arrival_orders(client):
    """Hooks never come alone, as they carry no tokens."""
    sources = sources_of(client)
    orders = [(telemetry,), (transcript,), (hooks, telemetry), *permutations(sources)]
    return [
        pytest.param(client.name, order, id="+".join([client.name, *(s.__name__ for s in order)]))
        for order in dict.fromkeys(orders)
        if set(order) <= set(sources) and set(order) - {hooks}
    ]


@pytest.mark.parametrize(
    ("client", "source"), [(c.name, source) for c in CLIENTS for source in sources_of(c)]
)
def test_each_source_is_attributed_to_its_client(client, source):
    mapper, batches = Mapper(), source(client)
    for batch in batches:
        mapper.map(batch, None, lambda _: Origin.UNBOUND)
    assert {event.client for batch in batches for event in batch.events} == {client}


@pytest.mark.parametrize(("client", "sources"), [one for c in CLIENTS for one in arrival_orders(c)])
def test_a_turn_counts_once_however_it_arrives(database, client, sources):
    row = totals(database, [batch for source in sources for batch in source(client)])
    assert (row["tool_calls"], row["tool_failures"]) == (4, 3)
    fullest = "telemetry" if telemetry in sources else "transcript"
    assert row["input_tokens"] == EXPECTED[client]["input_tokens"][fullest]
    turn = database.read(
        "SELECT kind FROM events WHERE kind IN ('prompt', 'turn_ended', 'question')"
    )
    kinds = sorted(turn["kind"].to_pylist())
    if transcript not in sources and not EXPECTED[client].get("exports_prompt", True):
        kinds.insert(0, "prompt")
    may_lack_the_end = sources == (telemetry,)  # not every client exports it
    assert kinds == ["prompt", "turn_ended"] or (may_lack_the_end and kinds == ["prompt"])


@each_client("dialect", "transcript_reader")
def test_a_transcript_read_after_a_restart_adds_no_call_to_the_telemetry(database, client):
    before = totals(database, telemetry(client))
    after = totals(database, transcript(client))
    figures = ("tool_calls", "tool_failures", "input_tokens", "cost_usd")
    assert [after[key] for key in figures] == [before[key] for key in figures]


@each_client("dialect", "hook_reader")
def test_hooks_that_come_long_after_add_no_call(database, client):
    row = totals(database, telemetry(client) + hooks(client, late_s=3600))
    assert (row["tool_calls"], row["tool_failures"]) == (4, 3)


@each_client("transcript_reader")
def test_a_transcript_shows_three_failures_of_one_call_as_alike(database, client):
    totals(database, transcript(client))
    [failure] = database.read(
        "SELECT DISTINCT call_exact, result_exact, output_size FROM events WHERE NOT ok"
    ).to_pylist()
    assert failure["output_size"] >= len("cat: missing.txt: No such file or directory")


@each_client("dialect", "hook_reader")
def test_a_hook_from_a_pane_ends_the_instance_that_its_telemetry_began(client):
    mapper, prompt = Mapper(), next(h for h in hooks(client) if h.logs[0].name.endswith("prompt"))
    for batch in telemetry(client):
        mapper.map(batch, None, lambda _: Origin.UNBOUND)
    prompt.logs[0].resource["fleetward.instance"] = "pane"
    mapper.map(prompt, None, lambda _: Origin.BOUND)
    events = [(event.instance, event.phase) for event in prompt.events]
    assert events == [(prompt.events[1].conversation, "ended"), ("pane", "model")]


def text_of(row):
    return (FIXTURES / "screens" / row["file"]).read_text()


def read_as(row, text, *title_and_cursor):
    """Reads a text as the screen of the pane that a row of the index describes."""
    return read_saved_screen(Capture(text, *title_and_cursor), row["command"], profiles())


@pytest.mark.parametrize("with_extras", [True, False], ids=["title and cursor", "text alone"])
@pytest.mark.parametrize("row", SCREENS, ids=lambda row: row["file"])
def test_a_real_screen_is_read_as_labelled(row, with_extras):
    extras = (row["title"], tuple(map(int, row["cursor"].split(",")))) if with_extras else ()
    reading, activity = read_as(row, text_of(row), *extras), ACTIVITY_OF_LABEL[row["label"]]
    assert reading.activity == activity
    assert reading.safe_to_type == (activity == "at_prompt")
    assert reading.safe_to_interrupt == (activity in ("working", "retrying"))
    assert reading.agent == (None if activity == "exited" else row["file"].split("/")[0])


@each_client()
def test_prose_that_quotes_a_dialog_or_a_spinner_changes_nothing(client):
    prose = (
        "  Do you want to proceed? Allow execution of [Shell]?\n"
        "  ❯ 1. Yes\n  › 1. Yes, proceed\n  Esc to cancel\n"
        "  Working (7s • esc to interrupt), API Error: 429 rate limit, blocked\n"
    )
    row = screens(client, "idle")[0]
    lines = text_of(row).split("\n")
    shape = profile_named(client).box
    at = min(3, (last_prompt if shape.scrolls else find_box)(Capture(text_of(row)), shape).top)
    reading = read_as(row, "\n".join([*lines[:at], prose, *lines[at:]]))
    assert (reading.activity, reading.detail) == ("at_prompt", None)


@each_client()
def test_a_shell_prompt_under_an_old_screen_is_not_a_live_prompt(client):
    below = "".join(f"demo@host:~$ ls {number}\nREADME.md\n" for number in range(6))
    for row in screens(client, "idle"):
        assert not read_as(row, text_of(row).rstrip() + "\n" + below).safe_to_type, row["file"]


@each_client()
def test_a_screen_cut_off_in_mid_draw_is_never_safe_to_type_into(client):
    for row in screens(client, "waiting_model", "permission"):
        lines = text_of(row).rstrip().split("\n")
        for length in range(len(lines)):
            assert not read_as(row, "\n".join(lines[:length])).safe_to_type, (row["file"], length)


@each_client()
def test_a_screen_that_fits_no_profile_is_unknown(client):
    reading = read_as(screens(client, "idle")[0], "Welcome to version 9\n\n>>> \n")
    assert reading.activity == "unknown"
    assert (reading.safe_to_type, reading.safe_to_interrupt) == (False, False)

"""What reaches the disk. Every secret here is fake, and put together as the test runs."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetward_collector.mapper import Mapper
from fleetward_collector.otlp.from_json import decode_json
from fleetward_core.records import Batch, Log
from fleetward_core.settings.intake import StoreSettings
from fleetward_store.database import Database
from fleetward_store.redaction import MAX_TEXT
from fleetward_store.writer import Writer
from tests.support import EXAMPLE_RUN, otlp, wait_until
from tests.support.daemon import fleetward, in_process, rows
from tests.support.intake import column
from tests.support.scenario import START

MARK = "FAKE" * 2
FAKE = MARK * 5
SECRETS = [
    *(prefix + FAKE for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "xoxb-", "AIza")),
    "AKIA" + MARK * 2,
    ".".join(["eyJ" + MARK] * 3),
    f"Authorization: Bearer {FAKE}",
    f"authorization: Basic {MARK}==",
    f"Cookie: theme=dark; session={MARK}",
    f"export OPENAI_API_KEY={MARK}",
    f"AWS_SECRET_ACCESS_KEY = '{MARK} {MARK}'",
    f'PGPASSWORD="{MARK} {MARK}" psql',
    f"password: {MARK}",
    f'{{"apiKey": "{MARK}"}}',
    f"{{'client_secret': '{MARK}'}}",
    f"login --password {MARK}",
    f"https://example.test/?access_token={MARK}",
    f"postgres://user:{MARK}@{MARK}@db.example.test/app",
    f"fleetward.instance=api,fleetward.binding={MARK}",
    f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{FAKE}\n{FAKE}\n-----END RSA PRIVATE KEY-----",
    f"-----BEGIN {'PRIVATE'} KEY-----\n{FAKE}",
]
INNOCENT = [
    "task-" + "abcdefgh" * 4,
    '{"input_tokens": 12, "max_tokens": "4096", "eos_token": null, "token": ""}',
    "The password is wrong; the token has expired.",
    "https://example.test:8080/people/@someone",
    "git commit 0123456789abcdef0123456789abcdef01234567",
    "if token == other: pass",
]


def stored_body(database, body):
    log = Log(
        id=column(database, "SELECT count(*) FROM logs")[0],
        occurred_at=START,
        service=None,
        scope="",
        name="",
        attributes={},
        resource={},
        trace_id=None,
        span_id=None,
        severity=0,
        body=body,
    )
    Writer(database).write(Batch(logs=[log]))
    return json.loads(column(database, f"SELECT body FROM logs WHERE id = {log.id}")[0] or "null")


def on_disk(home):
    return b"".join(file.read_bytes() for file in home.path.glob("fleetward.duckdb*"))


def test_each_kind_of_secret_goes_and_the_text_around_it_stays(database):
    for secret in SECRETS:
        text = stored_body(database, f"before\n{secret}")
        assert MARK not in text
        assert text.startswith("before\n")
        assert "[redacted]" in text
        assert stored_body(database, text) == text


def test_text_that_only_looks_like_a_secret_stays(database):
    assert stored_body(database, INNOCENT) == INNOCENT


def test_a_key_or_a_flag_says_that_its_value_is_secret(database):
    body = {
        "db.password": f'a "{MARK}',
        "http.request.header.authorization": [MARK],
        "args": ["--api-key", MARK, "file"],
        "time_to_first_token": 0.3,
    }
    assert stored_body(database, body) == body | {
        "db.password": "[redacted]",
        "http.request.header.authorization": ["[redacted]"],
        "args": ["--api-key", "[redacted]", "file"],
    }


def test_no_wrapping_hides_a_secret(database):
    wrappings = [lambda v: [1, v], lambda v: {"a": v}, lambda v: json.dumps({"command": v})]

    @settings(max_examples=120, derandomize=True, deadline=None, database=None)
    @given(
        st.sampled_from(SECRETS),
        st.text(),
        st.text(),
        st.lists(st.sampled_from(wrappings), max_size=3),
    )
    def check(secret, before, after, wraps):
        body = f"{before}\n{secret}\n{after}"
        for wrap in wraps:
            body = wrap(body)
        assert MARK not in json.dumps(stored_body(database, body))

    check()


def test_json_inside_a_string_is_still_json(database):
    for secret in SECRETS:
        call = stored_body(database, json.dumps({"command": secret, "next": 1}))
        assert json.loads(call)["next"] == 1


def test_long_text_is_cut_after_it_is_redacted(database):
    text = stored_body(database, "é" * (MAX_TEXT - 50) + f" sk-{FAKE} " + "x" * 10**6)
    assert len(text) == MAX_TEXT
    assert text.endswith("characters]")
    assert "[redacted]" in text


def test_no_column_takes_a_secret_to_the_disk(home):
    key = f"sk-{FAKE}"
    span = otlp.tool_span(command=key, result=key, tool=key) | {
        "name": key,
        "status": {"code": 2, "message": key},
        "events": [{"name": key, "attributes": otlp.attributes({key: key})}],
        "links": [{"attributes": otlp.attributes({"why": key, "plain": "visible-text"})}],
    }
    batch = decode_json(otlp.traces(span, resource={"service.name": key})).batch
    Mapper().map_history(batch)
    batch.events[0].detail = key
    home.create()
    with Database(home.database) as database:
        Writer(database).write(batch)
        assert b"visible-text" in on_disk(home)  # the log is not compressed yet
        assert MARK.encode() not in on_disk(home)


@pytest.mark.integration
def test_an_import_is_redacted_too(home, tmp_path):
    file = tmp_path / "run.jsonl"
    file.write_text(json.dumps(otlp.traces(otlp.tool_span(command=f"TOKEN={MARK} make"))))
    assert fleetward("import", file, EXAMPLE_RUN).returncode == 0
    with Database(home.database) as database:
        assert "TOKEN=[redacted] make" in "".join(column(database, "SELECT attributes FROM spans"))


@pytest.mark.parametrize("client", ["claude", "codex", "gemini", "pydantic-ai"])
def test_hashes_leave_nothing_of_a_real_turns_content(database, client):
    with Database(None) as plain:
        for store, content in ((plain, "redacted"), (database, "hashes")):
            mapper = Mapper()
            for request in otlp.recorded(client):
                batch = otlp.decoded(*request).batch
                mapper.map_history(batch)
                Writer(store, StoreSettings(content=content)).write(batch)
        kept, hashed = (
            str([store.select(table).to_pylist() for table in store.tables])
            for store in (plain, database)
        )
        prints = "SELECT call_exact, result_shape, result_sketch, name, ok FROM events ORDER BY id"
        assert database.read(prints) == plain.read(prints)
    for words in (
        ["Refunds", "Order 42"]
        if client == "pydantic-ai"
        else ["Run the sc", "cat missing", "missing.txt"]
    ):
        assert words in kept
        assert words not in hashed


@pytest.mark.integration
def test_a_loop_is_detected_from_hashes_alone(home):
    def now():
        return START

    with in_process(home, now, store={"content": "hashes"}) as (daemon, client):
        calls = [otlp.tool_span("cat diary", "dear diary", at=START - 20 + n) for n in range(20)]
        assert otlp.send(daemon.port, "/v1/traces", otlp.traces(*calls)).status == 200
        assert wait_until(client.incidents)[0]["kind"] == "loop"
        tool = """SELECT DISTINCT attributes ->> '$."gen_ai.tool.name"' AS tool FROM spans"""
        assert rows(client, f"{tool} WHERE name NOT LIKE 'fleetward.%'") == [{"tool": "bash"}]
        assert b"gen_ai.tool.call.result" in on_disk(home)
        assert b"diary" not in on_disk(home)

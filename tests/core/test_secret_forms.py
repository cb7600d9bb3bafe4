import json
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetward_core.redaction import redacted
from fleetward_core.text import inert
from fleetward_store.redaction import redact
from tests.support.secret_forms import FORMS, ORDINARY, SECRET


def in_json(text):
    return json.dumps({"command": text, "next": 1})


def coloured(text):
    return re.sub(r"(?<![\\\w])\w+", "\x1b[1;31m\\g<0>\x1b[0m", text)


WRAPPINGS = {
    "plain": str,
    "among lines": lambda text: f"before\n{text}\nafter",
    "JSON": in_json,
    "JSON twice": lambda text: in_json(in_json(text)),
    "JSON twice in a log line": lambda text: f"sent {in_json(in_json(text))}",
    "coloured": coloured,
    "coloured JSON in a log line": lambda text: f"sent {in_json(coloured(text))}",
}


def stored(texts):
    """As plain text and as JSON, which must agree."""
    cells = {"text": texts, "json": [json.dumps(text) for text in texts]}
    table = pa.table({name: pa.array(cell, pa.large_string()) for name, cell in cells.items()})
    safe = redact(table, {"text": "VARCHAR", "json": "JSON"}).to_pydict()
    assert [json.loads(cell) for cell in safe["json"]] == safe["text"]
    return safe["text"]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_every_form_of_secret_goes(wrapping):
    texts = [WRAPPINGS[wrapping](form.replace("§", SECRET)) for form in FORMS]
    safe = stored(texts)
    assert [text for text in safe if "fake" in text] == []
    assert stored(safe) == safe
    if "JSON" in wrapping:
        assert all(json.loads(text.removeprefix("sent "))["next"] == 1 for text in safe)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_ordinary_text_stays(wrapping):
    texts = [WRAPPINGS[wrapping](text) for text in ORDINARY]
    assert stored(texts) == texts


@pytest.mark.parametrize(
    "form",
    [
        "DB_PASS=§ make test",
        "password: |\n  §\nhost: db",
        "Server=db;Pwd=§;Encrypt=true",
        "postgres://app:§@db/app?user=me@example.test",
        "curl -u me:§ https://example.test",
        "é \x1b[1mDB_\x1b[31mPASS\x1b[0m=\x1b[32m§\x1b[0m é",
        "<password>§</password><user>me</user>",
    ],
)
def test_only_the_secret_goes(form):
    assert redacted(form.replace("§", "hunter")) == form.replace("§", "[redacted]")


def test_a_secret_goes_from_text_that_was_made_one_inert_line():
    forms = ["DB_PASS=§", "password: |\n  §", "- name: API_KEY\n  value: §", "curl -u me:§"]
    texts = [inert(coloured(form.replace("§", SECRET))) for form in forms]
    assert [text for text in stored(texts) if "fake" in text] == []


PIECES = st.lists(
    st.sampled_from([*FORMS, "password", "token=", *"\"'\\:=, \n{}[]é", "\ud83d"]), max_size=6
).map(lambda pieces: "".join(pieces).replace("§", SECRET))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(PIECES, PIECES, PIECES | st.integers())
def test_json_stays_json(first, key, last):
    text = json.dumps([first, {key: last}, in_json(first)])
    *_, inner = json.loads(redacted(text).encode())
    assert json.loads(inner)["next"] == 1


def test_a_secret_goes_each_time_that_its_text_comes():
    texts = [f"DB_PASS={SECRET}", "DB_PASS=$OTHER"] * 2
    assert list(map(redacted, texts)) == ["DB_PASS=[redacted]", "DB_PASS=$OTHER"] * 2

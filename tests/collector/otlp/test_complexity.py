"""A body with too many parts is refused by a count that parses nothing."""

import json

import pytest

from fleetward_collector.otlp import complexity
from fleetward_collector.otlp.from_json import decode_json
from fleetward_collector.otlp.from_protobuf import REQUESTS, decode_protobuf
from fleetward_collector.otlp.request import TooLargeError, UndecodableError
from tests.support import otlp

MANY = [{}] * 1000


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(complexity, "MAX_MESSAGES", 500)
    monkeypatch.setattr(complexity, "MAX_JSON_TOKENS", 500)


def traces(*spans):
    message = REQUESTS["traces"](resource_spans=[{"scope_spans": [{"spans": spans}]}])
    return message.SerializeToString()


def check(body, signal="traces"):
    complexity.check_protobuf(body, REQUESTS[signal])


@pytest.mark.parametrize(
    "spans",
    [
        MANY,
        [{"attributes": MANY}],
        [{"kind": 1, "flags": 1, "end_time_unix_nano": 1, "events": [{}] * 20}] * 50,
        [{"attributes": [{"value": {"array_value": {"values": MANY}}}]}],
    ],
)
def test_empty_messages_are_counted_at_any_depth(spans):
    with pytest.raises(TooLargeError, match="send smaller batches"):
        check(traces(*spans))


def test_a_packed_list_is_counted():
    metric = {
        "exponential_histogram": {"data_points": [{"positive": {"bucket_counts": [0] * 5000}}]}
    }
    message = REQUESTS["metrics"](resource_metrics=[{"scope_metrics": [{"metrics": [metric]}]}])
    with pytest.raises(TooLargeError):
        check(message.SerializeToString(), "metrics")


@pytest.mark.parametrize("start", [b"\x7b\x7c", b"\x0a\x01\x80"])
def test_what_cannot_be_counted_is_not_passed_on_to_the_parser(start):
    with pytest.raises(UndecodableError):
        check(start + traces(*MANY))


def test_text_is_not_counted_whatever_it_holds():
    check(traces({"name": "\x12\x00" * 1000}))
    text = json.dumps({"text": json.dumps([{"a": "\\"}] * 1000)})
    complexity.check_json(text.encode())
    with pytest.raises(TooLargeError):
        complexity.check_json(f"[{text}, {json.dumps(MANY)}]".encode())


def test_a_spans_events_and_links_weigh_as_much_as_records():
    with pytest.raises(TooLargeError):
        decode_protobuf("traces", traces({"links": MANY}), max_weight=100_000)
    with pytest.raises(TooLargeError):
        decode_json(otlp.traces({"events": MANY}), max_weight=100_000)

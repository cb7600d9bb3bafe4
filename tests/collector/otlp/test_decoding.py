import json
from contextlib import suppress

from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList

from fleetward_collector.mapper import Mapper
from fleetward_collector.otlp.from_json import decode_json, parse
from fleetward_collector.otlp.from_protobuf import decode_protobuf
from fleetward_collector.otlp.outgoing import for_forwarding
from fleetward_collector.otlp.request import Body, UndecodableError
from fleetward_store.database import Database
from fleetward_store.writer import store_batch
from tests.support import otlp

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)

_scalars = st.one_of(
    st.builds(AnyValue, string_value=st.text()),
    st.builds(AnyValue, int_value=st.integers(-(2**63), 2**63 - 1)),
    st.builds(AnyValue, double_value=st.floats(allow_nan=False)),
    st.builds(AnyValue, bool_value=st.booleans()),
    st.builds(AnyValue, bytes_value=st.binary()),
    st.builds(AnyValue),
)


def _pairs(values):
    return st.lists(st.builds(KeyValue, key=st.text(), value=values), max_size=3)


_values = st.recursive(
    _scalars,
    lambda inner: (
        st.builds(AnyValue, array_value=st.builds(ArrayValue, values=st.lists(inner, max_size=3)))
        | st.builds(AnyValue, kvlist_value=st.builds(KeyValueList, values=_pairs(inner)))
    ),
    max_leaves=6,
)
_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@quick
@given(_pairs(_values), st.text(), st.integers(1, 2**63))
def test_protobuf_and_json_give_the_same_span(attributes, name, time):
    message = ExportTraceServiceRequest()
    spans = message.resource_spans.add().scope_spans.add().spans
    ids = {"trace_id": b"t" * 16, "span_id": b"s" * 8}
    span = spans.add(**ids, name=name, end_time_unix_nano=time, attributes=attributes)
    span.events.add(name=name, attributes=attributes)
    document = MessageToDict(message, use_integers_for_enums=True)
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][0] |= {
        "traceId": ids["trace_id"].hex().upper(),
        "spanId": ids["span_id"].hex(),
    }
    from_protobuf = decode_protobuf("traces", message.SerializeToString()).batch
    assert len(from_protobuf.spans) == 1
    assert decode_json(parse(json.dumps(document).encode())).batch == from_protobuf


def test_protobuf_json_and_the_forwarded_form_of_a_log_store_one_row():
    with Database(None) as database:

        @settings(quick, max_examples=60)
        @given(_pairs(_values), _values, st.integers(0, 24), st.integers(1, 2**64 - 1))
        def check(attributes, body, severity, time):
            message = ExportLogsServiceRequest()
            group = message.resource_logs.add(resource={"attributes": attributes})
            fields = {"severity_number": severity, "time_unix_nano": time, "span_id": b"s" * 8}
            group.scope_logs.add().log_records.add(body=body, attributes=attributes, **fields)
            document = MessageToDict(message, use_integers_for_enums=True)
            document["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]["spanId"] = "73" * 8
            text = json.dumps(document).encode()
            forwarded = for_forwarding(Body("logs", text, is_json=True))
            batch = decode_json(parse(text)).batch
            assert len(batch.logs) == 1
            store_batch(database, batch)
            for binary in (message.SerializeToString(), forwarded):
                assert decode_protobuf("logs", binary).batch == batch
            assert store_batch(database, batch) == 0

        check()


def test_protobuf_with_any_bytes_changed_is_refused_or_stored_whole():
    requests = list(otlp.recorded("claude"))
    outcomes = set()

    with Database(None) as database:

        @settings(quick, max_examples=80)
        @given(st.integers(0, len(requests) - 1), st.integers(0, 10**6), st.binary(max_size=8))
        def check(which, position, patch):
            signal, _, body = requests[which]
            start = position % len(body)
            try:
                request = decode_protobuf(signal, body[:start] + patch + body[start + len(patch) :])
            except UndecodableError:
                outcomes.add("refused")
            else:
                Mapper().map_history(request.batch)
                assert store_batch(database, request.batch) <= len(request.batch.records)
                outcomes.add("stored")

        check()
    assert outcomes == {"refused", "stored"}


def _places(node):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield node, key
        if isinstance(child, dict | list):
            yield from _places(child)


def test_a_request_with_any_field_replaced_is_refused_or_stored_whole():
    body = min((body for signal, _, body in otlp.recorded("gemini") if signal == "logs"), key=len)

    with Database(None) as database:

        @quick
        @given(st.booleans(), st.integers(0, 10**6), _json)
        def check(is_log, position, value):
            document = json.loads(body) if is_log else otlp.traces(otlp.tool_span())
            places = list(_places(document))
            owner, key = places[position % len(places)]
            owner[key] = value
            with suppress(UndecodableError):
                batch = decode_json(parse(json.dumps(document).encode())).batch
                Mapper().map_history(batch)
                assert store_batch(database, batch) <= len(batch.records)

        check()
        assert database.select("events").num_rows > 10

"""OTLP against the running daemon, with the real exporters."""

import gzip
import json
import time

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter as GrpcLogs
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter as GrpcMetrics
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpans
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter as HttpLogs
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter as HttpMetrics
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpSpans
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from fleetward_collector.otlp.request import MAX_BODY_BYTES
from fleetward_store.writer import Writer
from tests.support import otlp
from tests.support.daemon import in_process, rows

pytestmark = pytest.mark.integration


@pytest.fixture
def served(home):
    with in_process(home, time.time) as daemon_and_client:
        yield daemon_and_client


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_what_the_sdk_exports_can_be_queried_at_once(served, monkeypatch, transport, compression):
    daemon, client = served
    port = daemon.port if transport == "http" else daemon.grpc_port
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
    if compression == "gzip":
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    spans, logs, metrics = {
        "http": (HttpSpans, HttpLogs, HttpMetrics),
        "grpc": (GrpcSpans, GrpcLogs, GrpcMetrics),
    }[transport]

    tracing, logging = TracerProvider(), LoggerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(spans()))
    logging.add_log_record_processor(SimpleLogRecordProcessor(logs()))
    metering = MeterProvider([PeriodicExportingMetricReader(metrics())])
    call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "grep"}
    tracing.get_tracer("t").start_span("execute_tool grep", attributes=call).end()
    logging.get_logger("t").emit(body={"nested": [1, "two"]})
    metering.get_meter("t").create_counter("counted").add(3)
    metering.get_meter("t").create_histogram("timed").record(0.25)
    for provider in (tracing, logging, metering):
        provider.shutdown()

    assert rows(client, "SELECT name FROM events WHERE kind = 'tool_call'") == [{"name": "grep"}]
    assert rows(client, "SELECT body FROM logs") == [{"body": '{"nested":[1,"two"]}'}]
    assert rows(client, "SELECT type, value FROM metrics ORDER BY name") == [
        {"type": "sum", "value": 3},
        {"type": "histogram", "value": 0.25},
    ]


def test_chunked_json_that_is_sent_twice_is_stored_once(served):
    daemon, client = served
    body = json.dumps(otlp.traces(otlp.tool_span(), otlp.tool_span())).encode()
    for _ in range(2):
        response = otlp.send(daemon.port, "/v1/traces", iter([body[:50], body[50:]]))
        assert (response.status, response.content) == (200, b"{}")
    assert rows(client, "SELECT count(*) AS n FROM spans") == [{"n": 2}]


def test_a_bad_span_is_reported_and_its_neighbour_kept(served):
    daemon, client = served
    request = otlp.traces(otlp.tool_span() | {"traceId": "nonsense"}, otlp.tool_span())
    reply = json.loads(otlp.send(daemon.port, "/v1/traces", request).content)
    assert reply["partialSuccess"]["rejectedSpans"] == "1"
    assert rows(client, "SELECT count(*) AS n FROM spans") == [{"n": 1}]


def test_each_refusal_has_the_status_that_the_specification_gives(served):
    def status(body, **options):
        return otlp.send(served[0].port, "/v1/traces", body, **options).status

    assert status(b"") == status(b"", Content_Type=otlp.PROTOBUF) == 200
    assert status(b"{") == status(b"[]") == status(b'{"resourceSpans": 3}') == 400
    assert status(b"\xff\xff", Content_Type=otlp.PROTOBUF) == 400
    assert status(b"plain", Content_Encoding="gzip") == 400
    assert status(b"{}", Content_Type="text/plain") == status(b"{}", Content_Encoding="br") == 415
    assert status(None, method="GET") == 405
    assert status(gzip.compress(b" " * (MAX_BODY_BYTES + 1)), Content_Encoding="gzip") == 413


def test_grpc_refuses_what_it_cannot_decode_or_hold(served):
    with grpc.insecure_channel(f"127.0.0.1:{served[0].grpc_port}") as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")
        for body, code in (
            (b"\xff\xff", grpc.StatusCode.INVALID_ARGUMENT),
            (b" " * (MAX_BODY_BYTES + 1), grpc.StatusCode.RESOURCE_EXHAUSTED),
        ):
            with pytest.raises(grpc.RpcError) as failure:
                export(body, timeout=30)
            assert failure.value.code() == code


def test_what_could_not_be_committed_is_not_acknowledged(served, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    request = otlp.traces(otlp.tool_span())
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "write", full_disk)
        response = otlp.send(served[0].port, "/v1/traces", request)
    assert (response.status, response.getheader("Retry-After")) == (503, "1")
    assert otlp.send(served[0].port, "/v1/traces", request).status == 200

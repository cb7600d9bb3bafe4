"""Real exporters send to the receiver, which forwards to another endpoint."""

import pytest
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from fleetward_collector.otlp.from_protobuf import decode_protobuf
from tests.collector.otlp.test_forwarding import started, tool  # noqa: F401
from tests.support import otlp
from tests.support.intake import receiving
from tests.support.secret_forms import SECRET

TEXT = f"DB_PASS={SECRET} make"
ATTRIBUTES = {"db.password": SECRET, "args": ["curl", "-u", f"me:{SECRET}"], "max_tokens": 4096}
SAFE = {"db.password": "[redacted]", "args": ["curl", "-u", "me:[redacted]"], "max_tokens": 4096}


def export_each_signal(url):
    resource = Resource({"service.name": "api", "process.command_line": TEXT})
    traces = TracerProvider(resource=resource)
    traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    with traces.get_tracer("test").start_as_current_span(TEXT, attributes=ATTRIBUTES) as span:
        span.add_event(TEXT, ATTRIBUTES)
        span.set_status(StatusCode.ERROR, TEXT)
    logs = LoggerProvider(resource=resource)
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{url}/v1/logs")))
    body = {"config": {"token": SECRET, TEXT: 1}, "raw": TEXT.encode()}
    logs.get_logger("test").emit(body=body, attributes=ATTRIBUTES)
    reader = PeriodicExportingMetricReader(OTLPMetricExporter(f"{url}/v1/metrics"))
    metrics = MeterProvider([reader], resource)
    metrics.get_meter("test").create_counter("calls", description=TEXT).add(1, ATTRIBUTES)
    for provider in (traces, logs, metrics):
        provider.shutdown()


@pytest.mark.integration
@pytest.mark.parametrize("redact", [True, False])
def test_the_setting_decides_whether_secrets_are_forwarded(home, tool, redact):  # noqa: F811
    receive = {"forward_to": f"http://127.0.0.1:{tool.server_port}", "forward_redacted": redact}
    with started(tool), receiving(home, receive=receive) as served:
        export_each_signal(f"http://127.0.0.1:{served.port}")
        for path, body in otlp_json().items():
            assert otlp.send(served.port, path, body).status == 200
    assert [path for path, _, _ in tool.taken] == ["/v1/traces", "/v1/logs", "/v1/metrics"] * 2
    for path, _, body in tool.taken:
        assert (SECRET.encode() in body) is not redact
        [record] = decode_protobuf(path.removeprefix("/v1/"), body).batch.records
        assert record.attributes == (SAFE if redact else ATTRIBUTES)


def otlp_json():
    attributes = [
        {"key": "db.password", "value": {"stringValue": SECRET}},
        {"key": "max_tokens", "value": {"intValue": "4096"}},
        {
            "key": "args",
            "value": {"arrayValue": {"values": [{"stringValue": v} for v in ATTRIBUTES["args"]]}},
        },
    ]
    record = {"attributes": attributes, "timeUnixNano": "1700000000000000000"}
    metric = {"name": "calls", "gauge": {"dataPoints": [record | {"asInt": "1"}]}}
    log = record | {"body": {"stringValue": TEXT}}
    return {
        "/v1/traces": otlp.traces(otlp.span("x") | {"attributes": attributes}),
        "/v1/logs": {"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]},
        "/v1/metrics": {"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]},
    }

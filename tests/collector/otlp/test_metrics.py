"""Every type of metric point, and records that an exporter sends again."""

import json

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter as Grpc
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter as Http
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View

from tests.support import Clock, otlp
from tests.support.intake import column, receiving
from tests.support.scenario import START

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("exporter", [Http, Grpc])
@pytest.mark.parametrize(("form", "code", "second"), [("delta", 1, 3), ("cumulative", 2, 5)])
def test_the_sdks_points_keep_their_type_and_temporality(
    home, monkeypatch, exporter, form, code, second
):
    with receiving(home) as served:
        port = served.port if exporter is Http else served.grpc_port
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", form)
        view = View(instrument_name="e", aggregation=ExponentialBucketHistogramAggregation())
        provider = MeterProvider([PeriodicExportingMetricReader(exporter())], views=[view])
        meter = provider.get_meter("t")
        recorders = [meter.create_histogram(name).record for name in "eh"]
        recorders += [meter.create_gauge("g").set, meter.create_counter("s").add]
        for amount, export in ((2, provider.force_flush), (3, provider.shutdown)):
            for record in recorders:
                record(amount)
            export()
        found = served.database.read(
            "SELECT type, temporality, monotonic, list(value ORDER BY occurred_at) "
            "FROM metrics GROUP BY ALL ORDER BY type"
        )
    assert [tuple(row.values()) for row in found.to_pylist()] == [
        ("exponential_histogram", code, None, [2, second]),
        ("gauge", None, None, [2, 3]),
        ("histogram", code, None, [2, second]),
        ("sum", code, True, [2, second]),
    ]


def test_distributions_are_kept_and_stored_once_in_whichever_form_they_come_again(home):
    def metric(kind, **point):
        point |= {"timeUnixNano": "1000000000", "count": "3", "sum": 6}
        return {"name": kind, kind: {"dataPoints": [point]}}

    metrics = [
        metric(
            "exponentialHistogram",
            scale=-1,
            zeroCount=1,
            negative={"offset": 2, "bucketCounts": [2]},
        ),
        metric("histogram", explicitBounds=[1], bucketCounts=["1", "2"], min=0),
        metric("summary", quantileValues=[{"value": 1}, {"quantile": 0.5, "value": 2}]),
    ]
    document = {"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}
    binary = ParseDict(document, ExportMetricsServiceRequest()).SerializeToString()
    with receiving(home) as served:
        assert otlp.send(served.port, "/v1/metrics", document).status == 200
        assert (
            otlp.send(served.port, "/v1/metrics", binary, Content_Type=otlp.PROTOBUF).status == 200
        )
        stored = column(
            served.database, "SELECT distribution FROM metrics WHERE count = 3 ORDER BY name"
        )
    assert list(map(json.loads, stored)) == [
        {"scale": -1, "zero_count": 1, "negative_offset": 2, "negative_counts": [2]},
        {"bounds": [1], "counts": [1, 2], "min": 0},
        {"quantiles": [[0, 1], [0.5, 2]]},
    ]


def test_a_log_with_no_time_is_stored_once_and_logs_that_differ_at_all_are_each_stored(home):
    logs = [{}, {"severityNumber": 17}, {"traceId": "1" * 32}]
    groups = [{"logRecords": logs}, {"scope": {"name": "other"}, "logRecords": [{}]}]
    clock = Clock(START)
    with receiving(home, clock=clock) as served:
        for _ in range(2):
            otlp.send(served.port, "/v1/logs", {"resourceLogs": [{"scopeLogs": groups}]})
            clock.now += 60
        assert column(served.database, "SELECT epoch(occurred_at) FROM logs") == [START] * 4

"""Past each stated limit the refusal is clear, and the next request is served."""

import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from fleetward_collector.otlp import over_http
from fleetward_collector.otlp.request import MAX_BODY_BYTES, MAX_NESTING
from fleetward_core.records import Batch
from fleetward_store.writer import OverloadedError
from tests.support import Clock, otlp, wait_until
from tests.support.intake import LOGS_EXPORT, column, receiving
from tests.support.scenario import START

pytestmark = pytest.mark.integration


@pytest.fixture
def served(home):
    with receiving(home) as intake:
        yield intake


def grpc_code(port, body, **options):
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        call = channel.unary_unary(LOGS_EXPORT).future(body, timeout=60, **options)
        return call.code().name


def begin_upload(port, declared, sent):
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    head = f"POST /v1/logs HTTP/1.1\r\nHost: localhost\r\nContent-Type: {otlp.JSON}\r\n"
    connection.sendall(f"{head}Content-Length: {declared}\r\n\r\n".encode() + b" " * sent)
    return connection


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(served):
    with begin_upload(served.port, MAX_BODY_BYTES + 1, 0) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert otlp.send(served.port, "/v1/logs", iter([b" " * 2**20] * 17)).status == 413
    assert otlp.send(served.port, "/v1/logs", b"{}".ljust(MAX_BODY_BYTES)).status == 200
    squeezed = {"compression": grpc.Compression.Gzip}
    assert (
        grpc_code(served.grpc_port, bytes(MAX_BODY_BYTES + 1), **squeezed) == "RESOURCE_EXHAUSTED"
    )


def test_gzip_may_have_several_members_but_not_stop_short(served):
    body = gzip.compress(b"{") + gzip.compress(b"}")
    assert otlp.send(served.port, "/v1/logs", body, Content_Encoding="gzip").status == 200
    assert otlp.send(served.port, "/v1/logs", body[:-4], Content_Encoding="gzip").status == 400


def test_a_small_body_that_unfolds_into_too_much_is_refused(served):
    logs, metrics = ExportLogsServiceRequest(), ExportMetricsServiceRequest()
    group = logs.resource_logs.add()
    group.resource.attributes.add(key="large", value={"string_value": "x" * 2**20})
    group.scope_logs.add(log_records=[{}] * 100)
    gauge = {"data_points": [{}] * 110_000}
    metrics.resource_metrics.add().scope_metrics.add().metrics.add(gauge=gauge)
    for path, message in (("/v1/logs", logs), ("/v1/metrics", metrics)):
        body = message.SerializeToString()
        assert otlp.send(served.port, path, body, Content_Type=otlp.PROTOBUF).status == 413
    assert grpc_code(served.grpc_port, logs.SerializeToString()) == "RESOURCE_EXHAUSTED"


@pytest.mark.parametrize(
    ("depth", "status"), [(MAX_NESTING, 200), (MAX_NESTING + 1, 400), (9999, 400)]
)
def test_nesting_has_a_limit(served, depth, status):
    value = '{"arrayValue":{"values":[' * depth + "]}}" * depth
    body = '{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":' + value + "}]}]}]}"
    assert otlp.send(served.port, "/v1/logs", body.encode()).status == status


def test_large_requests_share_one_bound_and_leave_room_for_ordinary_ones(served):
    large, memory_limiter = b"{}".ljust(4 * 2**20), served.receiver.memory_limiter
    uploads = [begin_upload(served.port, MAX_BODY_BYTES, 1000) for _ in range(3)]
    wait_until(lambda: memory_limiter.reserved_bytes == 3 * MAX_BODY_BYTES)
    assert otlp.send(served.port, "/v1/logs", large).status == 503
    assert otlp.send(served.port, "/v1/logs", iter([large])).status == 503
    squeezed = gzip.compress(large)
    assert otlp.send(served.port, "/v1/logs", squeezed, Content_Encoding="gzip").status == 503
    assert grpc_code(served.grpc_port, large) == "UNAVAILABLE"
    assert otlp.send(served.port, "/v1/traces", otlp.traces(otlp.tool_span())).status == 200
    for upload in uploads:
        upload.close()
    wait_until(lambda: memory_limiter.reserved_bytes == 0)
    assert otlp.send(served.port, "/v1/logs", large).status == 200


def test_a_sender_that_stalls_gives_up_its_room(served, monkeypatch):
    monkeypatch.setattr(over_http, "_UPLOAD_S", 0.1)
    with begin_upload(served.port, 1000, 500) as connection:
        assert connection.recv(12) == b"HTTP/1.1 503"
    assert served.receiver.memory_limiter.reserved_bytes == 0


def test_a_full_queue_gives_503_until_the_store_catches_up(served):
    def request():
        return otlp.send(served.port, "/v1/traces", otlp.traces(otlp.tool_span()))

    with ThreadPoolExecutor() as pool:
        with served.writer._write_lock:  # as during a long import
            waiting = pool.submit(request)
            wait_until(
                lambda: served.writer._waiting.unfinished_tasks > served.writer._waiting.qsize()
            )
            with pytest.raises(OverloadedError):
                for _ in range(10_000):
                    served.writer.submit(Batch())
            response = request()
            assert (response.status, response.getheader("Retry-After")) == (503, "1")
            assert grpc_code(served.grpc_port, b"") == "UNAVAILABLE"
            assert not waiting.done()
        assert waiting.result().status == 200
    wait_until(lambda: request().status == 200)
    assert column(served.database, "SELECT count(*) FROM spans") == [2]


def test_past_the_instance_limit_records_are_kept_and_a_finished_instance_makes_room(home):
    clock = Clock(START)
    with receiving(home, clock=clock, receive={"max_instances": 2}) as served:

        def supervised(name, span=None, resource=None):
            request = otlp.traces(span or otlp.tool_span(conversation=name), resource=resource)
            before = served.database.select("events").num_rows
            response = otlp.send(served.port, "/v1/traces", request)
            reserved_bytes = served.database.select("events").num_rows > before
            assert response.status == 200
            assert reserved_bytes != ("receive.max_instances" in str(json.loads(response.content)))
            return reserved_bytes

        assert [supervised(name) for name in "abca"] == [True, True, False, True]
        assert served.database.select("spans").num_rows == 4
        assert supervised("a", otlp.span("invoke_agent", START + 1, "a", parent=""))
        assert supervised("a")  # late, from before its end
        assert [supervised(name) for name in "cd"] == [True, False]
        binding = served.ingest._binder.value_for("ours")
        assert supervised(
            "ours", resource={"fleetward.instance": "ours", "fleetward.binding": binding}
        )
        clock.now += 3601
        assert [supervised(name) for name in "def"] == [True, True, False]


def test_millions_of_empty_records_are_refused_before_they_are_parsed(served):
    records = b'{"resourceLogs":[{"scopeLogs":[{"logRecords":[' + b"{}," * 2_000_000 + b"{}]}]}]}"
    for media_type, body in ((otlp.JSON, records), (otlp.PROTOBUF, b"\x0a\x00" * 1_100_000)):
        headers = {"Content_Type": media_type, "Content_Encoding": "gzip"}
        response = otlp.send(served.port, "/v1/logs", gzip.compress(body, 1), **headers)
        assert response.status == 413
        assert b"too many records or values" in response.content

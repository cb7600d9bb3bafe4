"""`--host`, with another loopback address standing in for the network."""

import socket
import ssl
from http.client import HTTPConnection, HTTPSConnection

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpSpans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from fleetward.config import load_settings
from fleetward.daemon.lifecycle import running
from fleetward_core.errors import FleetwardError
from tests.support import otlp
from tests.support.daemon import up
from tests.support.intake import LOGS_EXPORT, column, receiving
from tests.support.servers import certificate

pytestmark = pytest.mark.integration

HOST = "127.0.0.2"


@pytest.fixture(autouse=True)
def _second_address():
    try:
        socket.create_server((HOST, 0)).close()
    except OSError:
        pytest.skip(f"{HOST} is not an address of this machine")


@pytest.fixture
def tls(tmp_path):
    return certificate(tmp_path, HOST)


def status(connection, token, path="/v1/logs", method="POST"):
    headers = {"Content-Type": otlp.JSON, "Host": "localhost", "Authorization": f"Bearer {token}"}
    try:
        connection.request(method, path, b"{}", headers)
        return connection.getresponse().status
    finally:
        connection.close()


def code(channel, token):
    with channel:
        metadata = [("authorization", f"Bearer {token}")] if token else None
        return channel.unary_unary(LOGS_EXPORT).future(b"", 30, metadata).code().name


def test_the_host_serves_only_otlp_and_loopback_is_as_before(home):
    with up(home, "--host", HOST, "--no-tmux", "--no-dashboard") as (process, client):
        remote = HTTPConnection(HOST, client.port, timeout=30)
        assert status(remote, home.otlp_token()) == 200
        assert status(remote, "wrong") == status(remote, home.token()) == 401
        assert status(remote, home.token(), "/api/v1/status", "GET") == 401
        assert status(remote, home.otlp_token(), "/api/v1/status", "GET") == 404
        local = HTTPConnection("127.0.0.1", client.port, timeout=30)
        scraper = home.metrics_token()
        for token, answer in ((scraper, 200), (home.otlp_token(), 401), (home.token(), 401)):
            assert status(remote, token, "/metrics", "GET") == answer
        assert status(remote, scraper) == status(local, scraper, "/api/v1/status", "GET") == 401
        assert status(local, "none", "/metrics", "GET") == 200
        assert status(local, home.otlp_token(), "/api/v1/status", "GET") == 401
        assert otlp.send(client.port, "/v1/traces", otlp.traces(otlp.tool_span())).status == 200
        assert client.status()[0]["tool_calls"] == 1
        process.terminate()
        assert "NOT encrypted" in process.stdout.read()


def test_the_sdk_exports_over_tls_with_the_token(home, tls, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # these win over the SDK's own setting
        monkeypatch.delenv(name, raising=False)
    with receiving(home, receive={"host": HOST, **tls}) as served:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tls["tls_cert"]))
        monkeypatch.setenv(
            "OTEL_EXPORTER_OTLP_HEADERS", f"authorization=Bearer%20{home.otlp_token()}"
        )
        for exporter, port in ((HttpSpans, served.port), (GrpcSpans, served.grpc_port)):
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"https://{HOST}:{port}")
            tracing = TracerProvider()
            tracing.add_span_processor(SimpleSpanProcessor(exporter()))
            tracing.get_tracer("t").start_span("remote").end()
            tracing.shutdown()
        assert column(served.database, "SELECT name FROM spans") == ["remote", "remote"]

        trust = ssl.create_default_context(cafile=tls["tls_cert"])
        assert status(HTTPSConnection(HOST, served.port, context=trust), "wrong") == 401
        with pytest.raises(ConnectionError):
            status(HTTPConnection(HOST, served.port, timeout=30), home.otlp_token())
        address = f"{HOST}:{served.grpc_port}"
        credentials = grpc.ssl_channel_credentials(tls["tls_cert"].read_bytes())
        for token in (None, home.token()):
            assert code(grpc.secure_channel(address, credentials), token) == "UNAUTHENTICATED"
        assert code(grpc.insecure_channel(address), home.otlp_token()) == "UNAVAILABLE"
        assert code(grpc.insecure_channel(f"127.0.0.1:{served.grpc_port}"), None) == "OK"


def refused(home, cause, **receive):
    flags = {f"receive__{name}": value for name, value in receive.items()}
    with pytest.raises(FleetwardError, match=cause) as refusal:
        settings = load_settings(home, port=0, grpc_port=0, dashboard=False, tmux=False, **flags)
        with running(home, settings):
            pass
    return str(refusal.value)


def test_what_cannot_work_is_refused_at_start(home, tls, tmp_path):
    refused(home, "should be an IP address", host="my machine")
    refused(home, "given together", host=HOST, tls_cert=tls["tls_cert"])
    refused(home, "needs a host", **tls)
    refused(home, "cannot read receive.tls_key", host=HOST, **tls | {"tls_key": tmp_path / "gone"})
    refused(home, "its own key", host=HOST, **tls | {"tls_key": tls["tls_cert"]})
    home.metrics_token_file.write_text(home.otlp_token())
    refused(home, "not another of the tokens", host=HOST)
    home.otlp_token_file.write_text(home.token())
    refused(home, "not the API's token", host=HOST)


def test_bad_forwarding_is_refused_without_showing_a_secret(home):
    refused(home, "base URL", forward_to="localhost:6006")
    refused(home, "base URL", forward_to="http://localhost:6006/v1/traces")
    refused(home, "needs forward_to", forward_headers="a=b")
    assert "fake" not in refused(home, "base URL", forward_to="http://me:fake@localhost")
    assert "fake" not in refused(home, "name=value", forward_headers="Bearer fake")
    settings = load_settings(home, receive__forward_to="http://localhost:4318")
    with pytest.raises(FleetwardError, match="daemon itself"), running(home, settings):
        pass

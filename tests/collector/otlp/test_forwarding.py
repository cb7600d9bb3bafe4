import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fleetward_collector.otlp import forward
from fleetward_collector.otlp.from_protobuf import decode_protobuf
from fleetward_core.binding import Binder
from fleetward_store.writer import Writer
from tests.support import otlp, wait_until
from tests.support.intake import column, receiving

pytestmark = pytest.mark.integration


class Endpoint(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.answering.wait(60)
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.taken.append((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def tool():
    """The user's other tracing tool."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint, bind_and_activate=False) as server:
        server.taken, server.statuses, server.answering = [], [], threading.Event()
        server.answering.set()
        server.server_bind()
        yield server


@contextmanager
def started(tool):
    tool.server_activate()
    threading.Thread(target=tool.serve_forever, args=(0.02,)).start()
    try:
        yield
    finally:
        tool.answering.set()
        tool.shutdown()


def forwarding(home, tool):
    url = f"http://127.0.0.1:{tool.server_port}/otel/"
    return receiving(home, receive={"forward_to": url, "forward_headers": "x-team=a%20b"})


def send_named(served, name, **values):
    request = otlp.traces(otlp.span("x", **values) | {"name": name})
    return otlp.send(served.port, "/v1/traces", request).status


def names(tool):
    return [decode_protobuf("traces", body).batch.spans[0].name for _, _, body in tool.taken]


def test_real_clients_requests_arrive_as_protobuf_with_the_same_records(home, tool):
    requests = [*otlp.recorded("claude"), *otlp.recorded("gemini")]
    with started(tool), forwarding(home, tool) as served:
        for signal, media_type, body in requests:
            otlp.send(served.port, f"/v1/{signal}", body, Content_Type=media_type)
    for request, (path, headers, body) in zip(requests, tool.taken, strict=True):
        assert (path, headers["x-team"]) == (f"/otel/v1/{request[0]}", "a b")
        assert decode_protobuf(request[0], body).batch == otlp.decoded(*request).batch


def test_the_binding_binds_here_and_goes_no_further(home, tool):
    value, other = (Binder(home.token()).value_for(name) for name in ("api", "docs"))
    resource = {"fleetward.instance": "api", "fleetward.binding": value}
    printed = f"{value} OTEL_RESOURCE_ATTRIBUTES=fleetward.binding={other},a=b"
    span = otlp.tool_span(result=printed)
    span["attributes"] += otlp.attributes(resource)
    with started(tool), forwarding(home, tool) as served:
        otlp.send(served.port, "/v1/traces", otlp.traces(span, resource=resource))
        assert column(served.database, "SELECT origin FROM events") == ["bound"]
    [(_, _, body)] = tool.taken
    assert value.encode() not in body
    assert other.encode() not in body
    [arrived] = decode_protobuf("traces", body).batch.spans
    assert arrived.resource == {"service.name": "test", "fleetward.instance": "api"}
    assert "fleetward.binding" not in arrived.attributes


def test_an_endpoint_that_is_down_or_busy_gets_it_later(home, tool, caplog):
    tool.statuses = [503, 200, 400]
    with forwarding(home, tool) as served:
        assert [send_named(served, name) for name in "abc"] == [200] * 3
        wait_until(lambda: "tried again" in caplog.text)
        with started(tool):
            wait_until(lambda: names(tool) == ["a", "c"])
    assert "answers 400 to traces, which are dropped" in caplog.text


def test_an_endpoint_that_hangs_delays_nobody_and_loses_the_oldest(home, tool, monkeypatch, caplog):
    monkeypatch.setattr(forward, "MAX_WAITING_BYTES", 250_000)
    tool.answering.clear()
    with started(tool), forwarding(home, tool) as served:
        assert [send_named(served, name, pad="x" * 100_000) for name in "abcdef"] == [200] * 6
        wait_until(lambda: "oldest requests are dropped" in caplog.text)
        assert tool.taken == []
        tool.answering.set()
    assert names(tool)[-2:] == ["e", "f"]
    assert len(tool.taken) < 6


def test_what_was_not_stored_is_not_forwarded(home, tool, monkeypatch):
    def failing(*_):
        raise OSError("No space left on device")

    with started(tool), forwarding(home, tool) as served:
        with monkeypatch.context() as patch:
            patch.setattr(Writer, "write", failing)
            assert send_named(served, "refused") == 503
        assert send_named(served, "stored") == 200
    assert names(tool) == ["stored"]

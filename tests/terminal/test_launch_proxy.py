"""An agent's telemetry never goes to the user's proxy."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.collector.panes.test_watcher import started_with
from tests.support import wait_until
from tests.support.intake import column, receiving
from tests.support.launch import launch

pytestmark = pytest.mark.integration

AGENT = """
import urllib.request
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
provider.get_tracer("agent").start_span("work").end()
urllib.request.urlopen("http://model.invalid/")
"""


def test_telemetry_bypasses_the_proxy_and_other_requests_do_not(tmux, home, monkeypatch):
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy, receiving(home) as daemon:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        launch(tmux, home, daemon.port, [sys.executable, "-c", AGENT])
        assert wait_until(lambda: asked) == ["http://model.invalid/"]
        assert column(daemon.database, "SELECT name FROM spans") == ["work"]


@pytest.mark.parametrize(
    ("given", "lower", "upper"),
    [
        ({"NO_PROXY": ".corp, localhost"}, *2 * [".corp,localhost,127.0.0.1"]),
        ({"no_proxy": "*", "NO_PROXY": "a"}, "*", "a,127.0.0.1,localhost"),
    ],
)
def test_the_users_own_exceptions_are_kept(tmux, home, monkeypatch, given, lower, upper):
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    environment = started_with(tmux, home, "claude")[2]
    assert (environment["no_proxy"], environment["NO_PROXY"]) == (lower, upper)

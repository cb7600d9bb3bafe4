"""With `http_proxy` set, what is for this machine goes there directly."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fleetward_core.settings import NotifySettings
from fleetward_supervisor.notifications.channels import channels
from fleetward_supervisor.notifications.notices import Notice

pytestmark = pytest.mark.integration

NOTICE = Notice("escalation-1", "escalation", 1, "api", "stuck", 2, "it hangs")


@contextmanager
def recorder():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.paths.append(self.path)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def proxy(monkeypatch):
    with recorder() as server:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "intranet.invalid")
        yield server


def notify(*addresses):
    urls = [f"json://{address}/apprise" for address in addresses]
    for channel in channels(NotifySettings(urls=urls, webhook=f"http://{addresses[-1]}/webhook")):
        channel.send([NOTICE])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "LocalHost"])
def test_notices_to_loopback_bypass_the_proxy(proxy, host):
    with recorder() as inbox:
        notify(f"{host}:{inbox.server_port}")
    assert (inbox.paths, proxy.paths) == (["/apprise", "/webhook"], [])


def test_notices_to_another_machine_still_use_the_proxy(proxy):
    with recorder() as inbox:
        notify(f"127.0.0.1:{inbox.server_port}", "chat.invalid")
    assert inbox.paths == ["/apprise"]
    assert proxy.paths == ["http://chat.invalid/apprise", "http://chat.invalid/webhook"]

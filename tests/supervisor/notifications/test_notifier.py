"""Notices, over real HTTP to a server of the test's own."""

import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fleetward.daemon.sleep_inhibitor import SleepInhibitor
from fleetward_core.errors import FleetwardError
from fleetward_core.settings import NotifySettings, Settings
from fleetward_supervisor.notifications.channels import channels
from fleetward_supervisor.notifications.notices import Notice
from fleetward_supervisor.notifications.notifier import Notifier
from tests.support import otlp, wait_until
from tests.support.daemon import fleetward, in_process


@pytest.fixture
def inbox():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.login = self.headers["Authorization"]
            status = server.refusals.pop(0) if server.refusals else 200
            if status == 200:
                server.received.append(body)
            self.send_response(status)
            self.send_header("Location", "/moved")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.refusals = [], []
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def notice(number, text="it hangs"):
    return Notice(f"escalation-{number}", "escalation", number, "api", "stuck", 2, text)


@pytest.mark.integration
def test_notices_that_come_together_go_as_one_message_that_calls_nobody(inbox):
    with Notifier(
        channels(NotifySettings(urls=[f"json://{inbox.address}"])), gather_s=60
    ) as notifier:
        notifier.notify(notice(1))
        notifier.notify(notice(2, "it asks: @everyone?"))
    [message] = inbox.received
    assert message["title"] == "fleetward: 2 incidents for you"
    assert message["message"].splitlines() == ["it hangs", "it asks: @\u200beveryone?"]


@pytest.mark.integration
def test_a_notice_links_to_its_incident(inbox):
    both = NotifySettings(urls=[f"json://{inbox.address}"], webhook=f"http://{inbox.address}/")
    public = Settings(dashboard_url="https://fleet.example.org/").dashboard_url
    with Notifier(channels(both), dashboard_url=public) as notifier:
        notifier.notify(notice(7))
    chat, webhook = sorted(inbox.received, key=lambda body: "notices" in body)
    assert webhook["notices"][0]["url"] == "https://fleet.example.org/incident?id=7"
    assert chat["message"] == "it hangs https://fleet.example.org/incident?id=7"


@pytest.mark.parametrize("url", ["example.org", "https://a.example/fleet", "https://*.example"])
def test_the_dashboards_address_must_be_an_origin(url):
    with pytest.raises(ValueError, match="an address with no path"):
        Settings(dashboard_url=url)


@pytest.mark.integration
def test_a_failed_delivery_is_tried_again_and_arrives_once(inbox, caplog):
    inbox.refusals += [503, 302]
    with Notifier(
        channels(NotifySettings(webhook=f"http://{inbox.address}/secret")), 0.05
    ) as notifier:
        notifier.notify(notice(1))
        wait_until(lambda: inbox.received and not notifier.problems())
    assert [[each["id"] for each in body["notices"]] for body in inbox.received] == [
        ["escalation-1"]
    ]
    assert ("cannot reach the webhook" in caplog.text, "secret" in caplog.text) == (True, False)


@pytest.mark.integration
def test_a_login_in_the_webhooks_address_is_sent_as_basic_authentication(inbox):
    [webhook] = channels(NotifySettings(webhook=f"http://me:p%40ss@{inbox.address}"))
    webhook.send([notice(1)])
    assert inbox.login == "Basic bWU6cEBzcw=="


def test_an_unknown_address_is_refused_without_being_shown():
    with pytest.raises(FleetwardError, match=r"^entry 1 of notify.urls is not an address"):
        channels(NotifySettings(urls=["nosuchservice://secret"]))


@pytest.mark.integration
def test_the_daemon_says_whom_it_tells_and_tells_of_the_incident_and_its_end(home, inbox):
    with in_process(home, time.time, notify={"webhook": f"http://{inbox.address}"}) as (
        daemon,
        client,
    ):
        assert "this terminal, the webhook" in daemon.banner()
        otlp.send(daemon.port, "/v1/traces", otlp.traces(*(otlp.tool_span() for _ in range(6))))
        wait_until(client.incidents)
        otlp.send(daemon.port, "/v1/traces", otlp.traces(otlp.tool_span("make", "built")))
        wait_until(lambda: client.incidents()[0]["resolved_at"])
    told = [(each["type"], each["kind"]) for body in inbox.received for each in body["notices"]]
    assert told == [("escalation", "loop"), ("ended", "loop")]


@pytest.mark.integration
def test_doctor_sends_a_test_and_says_which_channel_failed(inbox, monkeypatch):
    assert "nobody is told" in fleetward("doctor", "--notify").stdout
    monkeypatch.setenv("FLEETWARD_NOTIFY__URLS", f"json://{inbox.address}")
    monkeypatch.setenv("FLEETWARD_NOTIFY__WEBHOOK", f"http://{inbox.address}")
    inbox.refusals.append(500)
    result = fleetward("doctor", "--notify")
    assert (result.returncode, inbox.received[0]["notices"][0]["type"]) == (1, "test")
    assert "PROBLEM JSON did not take the test" in result.stdout


@pytest.mark.integration
def test_the_machine_is_held_awake_only_while_agents_work(tmp_path, monkeypatch):
    held, holder = tmp_path / "held", tmp_path / "caffeinate"
    holder.write_text(
        f"#!/bin/sh\nexec 3<&0\ntrap 'rm {held}' TERM\ntouch {held}\nshift\n\"$@\" <&3 &\nwait\n"
    )
    holder.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    sleep_inhibitor = SleepInhibitor(wanted=True)
    sleep_inhibitor.hold(True)
    wait_until(held.exists)
    sleep_inhibitor.hold(False)
    assert not held.exists()

"""The dashboard in a real browser, over the real daemon."""

import sys
import time

from playwright.sync_api import expect

from fleetward_collector.terminal.launch import launch
from tests.support import otlp, wait_until
from tests.support.browser import page_at
from tests.support.daemon import in_process


def served(home, **settings):
    return in_process(home, time.time, dashboard=True, dashboard_port=0, **settings)


def test_nothing_is_shown_without_the_token(home):
    with served(home) as (daemon, _), page_at(daemon.dashboard_url + "x") as (page, _):
        expect(page.get_by_text("That is not the token.")).to_be_visible()
        expect(page.get_by_text("MTTD")).to_have_count(0)
        page.get_by_role("textbox").fill(home.token())
        page.keyboard.press("Enter")
        expect(page.get_by_text("No agents yet.")).to_be_visible()
        expect(page.get_by_text("no data")).to_have_count(7)


def test_it_follows_the_fleet_live_and_shows_agents_text_as_text(home):
    hostile = "![x](http://127.0.0.1:9/a.png) **bold** <img src=//127.0.0.1:9/b.png>"
    with served(home) as (daemon, client), page_at(daemon.dashboard_url) as (page, asked):
        expect(page.get_by_text("Nothing needs you.")).to_be_visible()
        calls = [otlp.tool_span(conversation="=1+1", tool=hostile) for _ in range(6)]
        otlp.send(daemon.port, "/v1/traces", otlp.traces(*calls))

        expect(page.get_by_test_id("stText")).to_contain_text(hostile)
        expect(page.get_by_text("1 instance: 1 looping")).to_be_visible()
        expect(page.get_by_role("gridcell", name="'=1+1", include_hidden=True)).to_have_count(2)
        page.get_by_role("button", name="False alarm").click()
        expect(page.get_by_text("1 reviewed")).to_be_visible()
        assert client.incidents()[0]["verdict"] == "wrong"
        own = daemon.dashboard_url.partition("?")[0]
        assert [url for url in asked if not url.startswith(own)] == []


def test_approving_on_the_page_mends_the_agent(home, tmux):
    agent = [
        sys.executable,
        "-m",
        "fleetward.demo.agent",
        "Task",
        "--fault",
        "loop",
        "--pace",
        "0.5",
    ]
    with served(home, tmux_socket=tmux.socket) as (daemon, client):
        launch(tmux, home, daemon.port, agent, "search")
        with page_at(daemon.dashboard_url) as (page, _):
            expect(page.get_by_text("Proposed: interrupt")).to_be_visible()
            page.get_by_role("button", name="Pause acting").click()
            expect(page.get_by_text("Acting is paused.")).to_be_visible()
            page.get_by_role("button", name="Resume acting").click()
            page.get_by_role("button", name="Approve").click()
            wait_until(lambda: client.incidents()[0]["resolved_at"])
            expect(page.get_by_text("1 resolved, 0 open")).to_be_visible()

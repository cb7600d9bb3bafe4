"""The dashboard in a real browser, over the real daemon."""

import csv
import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support import otlp, wait_until
from tests.support.browser import cell, go_to, origin_of, page_at, press, sees
from tests.support.daemon import COMMAND, fleetward, in_process
from tests.support.launch import launch
from tests.support.scenario import START

pytestmark = pytest.mark.integration

HOSTILE = "![x](http://127.0.0.1:9/a.png) **bold** <img src=//127.0.0.1:9/b.png>"
FORMULA = '=1+1 "\\'
LOOPER = [
    sys.executable,
    "-m",
    "fleetward.demo.agent",
    "Mend it",
    "--fault",
    "loop",
    "--pace",
    "0.5",
]
A_MINUTE_LATER = """() => {
    const now = performance.now.bind(performance);
    performance.now = () => now() + 60_000;
}"""
TALL = {"viewport": {"width": 1400, "height": 1800}}


def view_the_first_row(page):
    """Its button is drawn on a canvas, which does not tell when it is ready for a click."""

    def has_left():
        page.mouse.click(box["x"] + 28, box["y"] + 50, delay=100)
        page.wait_for_timeout(500)
        return "/instance" in page.url

    box = page.locator("canvas").first.bounding_box()
    wait_until(has_left)


def test_a_person_finds_a_loop_approves_its_remedy_and_sees_the_agent_recover(home, tmux, tmp_path):
    (tmp_path / "tasks.md").write_text(f"### task-001\nStatus: completed\n- Title: {HOSTILE}\n")
    settings = {"dashboard": True, "dashboard_port": 0, "tmux_socket": tmux.socket, "tick_s": 1}
    settings["board"] = {"project": tmp_path}
    with (
        in_process(home, time.time, **settings) as (daemon, client),
        page_at(daemon.dashboard_url + "x", **TALL) as (page, asked),
    ):
        give_the_token(page, home)
        tour_the_empty_pages(page, daemon)
        launch(tmux, home, daemon.port, LOOPER, "search")
        approve_the_remedy(page, client)
        tour_the_full_pages(page, client)
        send_hostile_text(daemon)
        find_it_inert(page)
        assert [url for url in asked if not url.startswith((origin_of(page.url), "blob:"))] == []


def give_the_token(page, home):
    sees(page, "That is not the token.")
    expect(page.get_by_text("Pause acting")).to_have_count(0)
    page.get_by_role("textbox").fill(home.token())
    page.keyboard.press("Enter")


def tour_the_empty_pages(page, daemon):
    sees(page, "fleetward run -- codex")
    sees(page, f"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{daemon.port}")
    go_to(page, "KPIs")
    expect(page.get_by_text("no data")).to_have_count(7)
    for title, text in (
        ("Incident", "its story is told here"),
        ("Instance", "No agents yet"),
        ("Network", "No supervised pipeline has run."),
        ("Models", "No agent has been seen at work yet."),
        ("Fleet", "No agents yet"),
    ):
        go_to(page, title)
        sees(page, text)


def approve_the_remedy(page, client):
    sees(page, "Proposed: interrupt")
    press(page, "Pause acting")
    sees(page, "Acting is paused")
    assert client.about()["paused"] == ["(fleet)"]
    sees(page, "Nothing waits for your answer. Still open: 1 incident.")
    press(page, "Resume acting")
    press(page, "Approve")
    sees(page, "1 resolved")
    page.evaluate(A_MINUTE_LATER)  # the card stays until the mouse has rested on it for that long
    sees(page, "Nothing needs you.")
    expect(cell(page, "● active")).to_be_attached()
    expect(cell(page, "Mend it")).to_be_attached()


def tour_the_full_pages(page, client):
    go_to(page, "KPIs")
    sees(page, re.compile(r"1 resolved, 0 open · median \d+ s · p90"))
    go_to(page, "Incident")
    sees(page, "Resolved by new work")
    expect(page.get_by_test_id("stCode").last).to_contain_text("grep -rn retry_limit")
    expect(cell(page, "▲ yes")).to_be_attached()
    press(page, "Real")
    sees(page, "A person marked it right.")
    assert client.incidents()[0]["verdict"] == "right"
    page.get_by_text("Its instance").click()
    expect(page.get_by_test_id("stCode")).to_contain_text(re.compile("pytest|patch"))
    sees(page, "execute_tool")
    go_to(page, "Network")
    sees(page, "Busy in the last 5 minutes")
    sees(page, "1 of 1 task done")
    expect(cell(page, HOSTILE)).to_be_attached()
    go_to(page, "Models")
    sees(page, "Too early to judge")
    expect(cell(page, "interrupt")).to_be_attached()


def send_hostile_text(daemon):
    def waits(name, peer):
        wait = otlp.span("", time.time(), name, **{"fleetward.peer": peer})
        return wait | {"name": "fleetward.wait"}

    now = time.time()
    calls = [otlp.tool_span(conversation=FORMULA, tool=HOSTILE, at=now - n) for n in range(6)]
    status = {"fleetward.text": "Half way", "fleetward.percent": 50}
    calls.append(otlp.span("", now - 9, FORMULA, **status) | {"name": "fleetward.status"})
    place = {"fleetward.project": HOSTILE, "host.name": "far"}
    otlp.send(daemon.port, "/v1/traces", otlp.traces(*calls, resource=place))
    otlp.send(daemon.port, "/v1/traces", otlp.traces(waits(HOSTILE, "b"), waits("b", HOSTILE)))


def find_it_inert(page):
    go_to(page, "Network")
    sees(page, "In a cycle, which cannot end by itself: 2 instances.")
    expect(page.get_by_test_id("stGraphVizChart")).to_contain_text(
        f"{HOSTILE[:12]}…{HOSTILE[-17:]}"
    )

    page.goto(origin_of(page.url) + "?host=far")  # a shared link, with no token in it
    expect(page.get_by_test_id("stText").filter(has_text=HOSTILE)).to_be_visible()
    expect(cell(page, "↻ looping")).to_be_attached()
    page.evaluate("delete window.showSaveFilePicker; delete Window.prototype.showSaveFilePicker")
    fleet = page.get_by_test_id("stDataFrame").first
    fleet.hover()
    with page.expect_download() as download:
        fleet.get_by_role("button", name="Download as CSV").click()
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["Instance"], row["Task"]) == (f"'{FORMULA}", "Half way")

    go_to(page, "Instance")
    expect(page.locator(".entry .repeats")).to_contain_text(HOSTILE)
    expect(cell(page, re.compile("^50%$"))).to_be_attached()
    go_to(page, "Incident")
    press(page, "Acknowledge")
    sees(page, "A person took it over.")


def read_the_timeline(page):
    chart = page.get_by_test_id("stVegaLiteChart")
    expect(chart).to_contain_text(f"{datetime.fromtimestamp(START, UTC):%Y-%m-%d %H:%M}, for 55 s")
    bars = chart.locator("[aria-roledescription=bar]").all()
    assert sum(bar.bounding_box()["width"] > 500 for bar in bars) >= 4  # each run's own


def sort_the_kpis(page):
    """By the column of agent time, whose heading is drawn on a canvas."""
    go_to(page, "KPIs")
    table = page.locator(".st-key-table-least-productive")
    heading = table.locator("[role=columnheader]").last
    expect(heading).to_have_text("Agent time")

    def is_sorted():
        box = table.locator("canvas").first.bounding_box()
        page.mouse.click(box["x"] + box["width"] - 100, box["y"] + 17, delay=100)
        with suppress(AssertionError):
            expect(heading).to_contain_text(re.compile("[↑↓]"), timeout=5000)
            return True

    wait_until(is_sorted)
    names = table.locator("[role=gridcell][aria-colindex='2']").all_text_contents()
    assert ["quick", "run-1", "middling", "slow"] in (names, names[::-1])


def test_imported_history_is_shown_with_no_daemon(home, tmp_path):
    # The lengths, 55 s, 33 s, 3.7 min and 14.7 min, would sort in another order as text.
    for year, (name, gap_s) in enumerate(
        {"run-1": 5, "quick": 3, "middling": 20, "slow": 80}.items()
    ):
        times = [START - year * 365 * 86_400 + gap_s * n for n in range(12)]
        calls = [otlp.tool_span(conversation=name, at=at) for at in times]
        run = otlp.traces(*calls, resource={"host.name": "far"})
        (tmp_path / f"{name}.json").write_text(json.dumps(run))
    assert fleetward("import", "--detect", *tmp_path.glob("*.json")).returncode == 0
    with subprocess.Popen([*COMMAND, "dashboard"], stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            with page_at(f"{address}&host=far", timezone_id="UTC", **TALL) as (page, _):
                sees(page, "The daemon is not running, so this is stored history.")
                expect(cell(page, "↻ looping")).to_be_attached()
                assert home.token() not in page.url
                read_the_timeline(page)
                view_the_first_row(page)
                sees(page, "in its worst stretch")
                expect(page).to_have_url(re.compile(r"/instance\?(?=.*host=far)(?=.*name=run-1)"))
                go_to(page, "Costs")
                sees(page, "of 4 runs checked")
                sort_the_kpis(page)
                go_to(page, "Incident")
                expect(page).to_have_url(re.compile(r"/incident\?(?=.*host=far)(?=.*id=\d)"))
                press(page, "False alarm")
                sees(page, "A person marked it wrong: a false alarm")
                with in_process(home, time.time) as (_, client):  # the file was not kept from it
                    sees(page, "Pause acting")
                    assert "wrong" in [row["verdict"] for row in wait_until(client.incidents)]
                sees(page, "Not watching")
                page.add_style_tag(content=".lost-touch { animation: none !important }")
                process.kill()
                sees(page, "This page has lost touch")
                expect(page.get_by_text("Not watching")).to_be_hidden()
        finally:
            process.terminate()

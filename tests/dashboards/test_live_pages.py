"""What must hold while the pages refresh. The tests share a daemon, its dashboard and a browser."""

import csv
import re
import socket
import tarfile
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import Page, expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import fleetward
from fleetward.api.routes import views
from fleetward_core.client import DaemonClient
from fleetward_core.errors import UnknownResultError
from fleetward_core.home import Home
from fleetward_models.forests.registry import ModelRegistry
from fleetward_supervisor.loop import Supervisor
from tests.support import FIXTURES, otlp, wait_until
from tests.support.browser import cell, go_to, origin_of, page_at, press, refreshes, sees
from tests.support.sdk import first_step, incident_of, shared_daemon
from tests.support.servers import free_ports

pytestmark = pytest.mark.integration

DESKTOP, PHONE = {"width": 1400, "height": 2400}, {"width": 390, "height": 1600}
ZONE = "Pacific/Chatham"  # no test machine is likely to be there
LONG = "hung-worker-of-the-nightly-migration-in-the-billing-service-"


@dataclass
class Fleet:
    home: Home
    client: DaemonClient
    page: Page
    tasks: Path

    def open(self, address="", size=DESKTOP):
        self.page.set_viewport_size(size)
        self.page.goto(origin_of(self.page.url) + address)
        sees(self.page, "Times in")
        return self.page

    def send(self, *spans, **resource):
        otlp.send(self.client.port, "/v1/traces", otlp.traces(*spans, resource=resource))

    def loop(self, name, **resource):
        """Returns the incident."""
        now = time.time()
        self.send(*[otlp.tool_span(conversation=name, at=now - n) for n in range(6)], **resource)
        return incident_of(self.client, name)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    tasks = tmp_path_factory.mktemp("project") / "tasks.md"
    tasks.write_text("### task-1\nStatus: completed\n")
    [port] = free_ports(1)
    rules = [{"match": "hung-*", "detect": {"stuck_s": 0.5}}]
    settings = {"dashboard_port": port, "instances": rules, "board": {"project": tasks.parent}}
    with (
        shared_daemon(dashboard=True, **settings) as (home, client),
        page_at(f"http://127.0.0.1:{port}/?token={home.token()}", timezone_id=ZONE) as (
            page,
            _,
        ),
    ):
        sees(page, "Pause acting")
        yield Fleet(home, client, page, tasks)


@pytest.fixture
def fleet(shared, monkeypatch):
    monkeypatch.setenv("FLEETWARD_HOME", str(shared.home.path))
    return shared


@contextmanager
def proposals(fleet, *names):
    """Agents that hang, each with a remedy that waits for approval."""
    with ExitStack() as stack:
        stack.enter_context(fleetward.Handlers("hung-*", interrupt=lambda _: None))
        wait_until((fleet.home.path / "handlers.json").exists)
        for name in names:
            agent = stack.enter_context(fleetward.Instance(name))
            stack.enter_context(agent.turn())
            first_step(fleet.client, name, "proposed")
        yield


def middle_of(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def places_of_buttons(page):
    buttons = page.locator(".st-key-cards button").all()
    return [(button.inner_text(), middle_of(button)) for button in buttons]


def test_a_second_click_reaches_no_other_agent_or_button(fleet):
    names = [f"{LONG}{end}" for end in "abc"]
    with proposals(fleet, *names):
        for name, size in zip(names, (DESKTOP, PHONE), strict=False):
            page = fleet.open(size=size)
            card = page.locator("[class*=st-key-card-]").filter(has_text=name)
            approve = card.get_by_role("button", name="Approve")
            expect(page.get_by_role("button", name="Approve").last).to_be_enabled()
            expect(card.get_by_text(name, exact=True)).to_be_in_viewport(ratio=1)
            first_column = page.locator(".st-key-table-instances [aria-colindex='2']").first
            expect(first_column).to_have_text("State")
            refreshes(page)
            before, pointer = places_of_buttons(page), middle_of(approve)
            page.mouse.click(*pointer)
            expect(page.get_by_test_id("stToast")).to_contain_text(f"{name}: Approved")
            expect(approve).to_be_disabled()
            assert places_of_buttons(page) == before
            page.mouse.click(*pointer)
        refreshes(page)
        steps = [incident_of(fleet.client, name)["decisions"][0] for name in names]
        assert [bool(step["answered_at"]) for step in steps] == [True, True, False]
        assert "rejected" not in [step["status"] for step in steps]


def test_a_click_on_a_button_that_just_took_anothers_place_does_nothing(fleet):
    first, second = (fleet.loop(name)["id"] for name in ("shifted-1", "shifted-2"))
    page = fleet.open()
    buttons = [page.locator(f".st-key-card-{number} button").last for number in (first, second)]
    expect(buttons[1]).to_be_enabled()
    refreshes(page)
    pointer = middle_of(buttons[0])
    # The click comes in the same moment as the move, however slow this machine is.
    page.evaluate(
        """([card, [x, y]]) => {
            document.querySelector(card).parentElement.style.display = "none";
            const click = {bubbles: true, detail: 1, clientX: x, clientY: y};
            document.elementFromPoint(x, y).dispatchEvent(new MouseEvent("click", click));
        }""",
        [f".st-key-card-{first}", pointer],
    )
    sees(page, "The buttons moved, so that did nothing.")
    assert not incident_of(fleet.client, "shifted-2")["acknowledged_at"]


def test_a_second_click_keeps_the_pause_and_resuming_keeps_an_instances_own(fleet):
    fleet.loop("set-aside")
    fleet.client.steer("set-aside", paused=True)
    page = fleet.open(size=PHONE)
    pause = page.get_by_role("button", name="Pause acting")
    sees(page, "Acting is paused for 1 instance")
    pointer = middle_of(pause)
    page.mouse.click(*pointer)
    expect(pause).to_be_disabled()
    assert middle_of(pause) == pointer
    page.mouse.click(*pointer)
    refreshes(page)
    assert fleet.client.about()["paused"] == ["(fleet)", "set-aside"]
    press(page, "Resume acting")
    expect(pause).to_be_enabled()
    assert fleet.client.about()["paused"] == ["set-aside"]
    expect(cell(page, "set-aside")).to_be_attached()
    assert {row["Instance"]: row["Note"] for row in downloaded(page)}[
        "set-aside"
    ] == "acting paused"
    fleet.client.steer("set-aside", paused=False)


def test_a_page_of_another_site_cannot_open_a_session(shared):
    port = urlsplit(shared.page.url).port

    def opens(host, origin):
        with socket.create_connection(("127.0.0.1", port)) as own:
            try:
                with connect(f"ws://{host}/_stcore/stream", sock=own, origin=f"http://{origin}"):
                    return True
            except InvalidStatus:
                return False

    own, other = f"localhost:{port}", f"rebound.example:{port}"
    assert [opens(own, own), opens(other, own), opens(own, other)] == [True, False, False]


def downloaded(page, table="instances"):
    page.evaluate("delete window.showSaveFilePicker; delete Window.prototype.showSaveFilePicker")
    frame = page.locator(f".st-key-table-{table}")
    with page.expect_download() as download:
        frame.get_by_label("Download as CSV").dispatch_event("click")
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def test_a_command_with_no_answer_has_an_unknown_result(fleet, monkeypatch):
    def unanswered(*_):
        raise UnknownResultError("the host east did not answer")

    number = fleet.loop("`[far](http://127.0.0.1:9)", **{"host.name": "east"})["id"]
    monkeypatch.setattr(Supervisor, "acknowledge", unanswered)
    page = fleet.open(f"incident?id={number}")
    press(page, "Acknowledge")
    toast = page.get_by_test_id("stToast")
    expect(toast).to_contain_text("`[far](http://127.0.0.1:9): The result is unknown")
    expect(toast.get_by_role("link")).to_have_count(0)


def test_a_choice_made_during_a_refresh_stays_and_links_keep_the_period(fleet, monkeypatch):
    first, second = (fleet.loop(name)["id"] for name in ("picked-1", "picked-2"))
    page = fleet.open(f"incident?id={first}")
    picker = page.get_by_role("combobox", name="Incident")
    expect(picker).to_have_value(re.compile("picked-1"))
    expect(page).to_have_url(re.compile("period=24h"))
    asked, released, build = threading.Event(), threading.Event(), views._BUILDERS["incident"]

    def slowly(*arguments):
        asked.set()
        released.wait(60)
        return build(*arguments)

    monkeypatch.setitem(views._BUILDERS, "incident", slowly)
    wait_until(lambda: page.evaluate("0") or asked.is_set())
    picker.fill("picked-2")
    page.get_by_role("option", name="picked-2").click()
    page.get_by_role("radio", name="7d").click()
    released.set()
    chosen = re.compile(rf"(?=.*id={second}\b)(?=.*period=7d)")
    expect(page).to_have_url(chosen)
    refreshes(page)
    refreshes(page)
    assert chosen.search(page.url) and "picked-2" in picker.input_value()
    expect(page.get_by_role("radio", name="7d")).to_be_checked()
    go_to(page, "KPIs")
    expect(page).to_have_url(re.compile(r"/kpis\?period=7d$"))


def test_an_unknown_id_and_an_empty_filter_offer_a_next_step(fleet):
    fleet.loop("somebody")
    page = fleet.open("incident?id=987654")
    page.get_by_text("Go to incident #").click()
    sees(page, "What happened")
    page = fleet.open("?project=nowhere")
    press(page, "Show all on record")
    expect(page).to_have_url(re.compile(r"/\?period=All$"))
    sees(page, "Incidents on record")


def test_fleet_names_a_frameworks_agent_and_shows_its_review_times_and_coverage(fleet):
    agent = {"gen_ai.agent.name": "triage"}
    calls = [otlp.tool_span(conversation="", at=time.time() - n, **agent) for n in range(6)]
    fleet.send(*calls, **{"service.name": "helpdesk", "fleetward.project": "support"})
    incident = incident_of(fleet.client, calls[0]["traceId"])
    page = fleet.open("?project=support")
    sees(page, f"Times in {ZONE}")
    for word in ("acknowledge", "right"):
        fleet.client.answer(incident["id"], word)
    onset = datetime.fromisoformat(incident["onset_at"]).astimezone(ZoneInfo(ZONE))
    name, marks = "helpdesk/triage (run 11111111)", "acknowledged, real"
    for table in ("instances", "incidents"):
        for text in (name, marks):
            expect(cell(page.locator(f".st-key-table-{table}"), text)).to_be_attached()
    expect(page.get_by_test_id("stVegaLiteChart")).to_contain_text(name)
    [row] = downloaded(page, "incidents")
    assert f"since {onset:%H:%M:%S};" in row["Evidence"]
    seen = {row.pop("Service"): row for row in downloaded(page, "coverage")}
    assert seen["helpdesk"] == {"Hangs": "partly", "Loops": "yes", "Cost": "no"}
    sees(page, "Cost: it reports no model calls.")
    page = fleet.open(f"incident?id={incident['id']}")
    sees(page, re.compile(f"{onset:%H:%M}"))


def test_a_filter_keeps_a_cycle_whole_and_long_names_apart(fleet):
    names = [f"worker-of-the-nightly-migration-{n}" for n in range(4)]
    for name, peer in zip(names, names[1:] + names[:1], strict=True):
        wait = otlp.span("", time.time(), name, **{"fleetward.peer": peer})
        fleet.send(wait | {"name": "fleetward.wait"}, **{"fleetward.project": name[-1]})
    page = fleet.open("network?project=0")
    sees(page, "In a cycle, which cannot end by itself: 4 instances.")
    for name in names:
        expect(page.get_by_test_id("stGraphVizChart").last).to_contain_text(name[-11:])


def test_a_refresh_keeps_the_load_chart_in_order(fleet):
    def lanes():
        labels = page.locator(".role-axis-label text").filter(has_text="queue-")
        places = "all => all.map(each => [each.getBoundingClientRect().y, each.textContent])"
        return [name for _, name in sorted(labels.evaluate_all(places))]

    with ExitStack() as stack:
        a, b, c = (stack.enter_context(fleetward.Instance(f"queue-{n}")) for n in "abc")
        for agent, depth in ((a, 1), (b, 5), (c, 3)):
            agent.queued(depth)
        page = fleet.open("network")
        wait_until(lambda: lanes() == ["queue-b", "queue-c", "queue-a"], every_s=0.3)
        a.queued(9)
        wait_until(lambda: lanes() == ["queue-a", "queue-b", "queue-c"], every_s=0.3)


def test_the_board_counts_what_is_verified_and_says_when_it_is_unreadable(fleet):
    page = fleet.open("network")
    sees(page, "1 of 1 task done")
    fleet.tasks.write_text("### task-1\nStatus: completed\n- [ ] 1.1 Added afterwards\n")
    sees(page, "0 of 1 task done · ! 1 unverified")
    expect(cell(page, "task_false_completion")).to_be_attached()
    fleet.tasks.unlink()
    fleet.tasks.mkdir()
    sees(page, "The tasks are not being supervised.")
    fleet.tasks.rmdir()
    fleet.tasks.write_text("### task-1\nStatus: completed\n")


def test_models_follows_a_switch_and_compares_two_on_the_same_runs(fleet):
    fleet.loop("compared", **{"fleetward.project": "trial"})
    page = fleet.open("models?project=trial")
    sees(page, "It was fitted on public runs")
    registry = ModelRegistry.of(fleet.home)
    registry.folder.mkdir()
    with tarfile.open(FIXTURES / "release" / "b151e82" / "data.tar.xz") as archive:
        trained = next(each for each in archive if each.name.endswith("model-1.skops"))
        (registry.folder / "model-1.skops").write_bytes(archive.extractfile(trained).read())
    registry.use("model-1")
    sees(page, "Model in use: model-1")
    press(page, "Compare")
    sees(page, "On the same 1 instance")
    [row] = downloaded(page, "compared")
    assert 0 < float(row["Peak score, shipped"]) != float(row["Peak score, model-1"])
    registry.use("shipped")

"""What must hold while the pages refresh. The tests share a daemon, its dashboard and a browser."""

import socket
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Page, expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import fleetward
from fleetward_core.client import DaemonClient
from fleetward_core.home import Home
from tests.support import otlp, wait_until
from tests.support.browser import origin_of, page_at, press, refreshes, sees
from tests.support.sdk import first_step, incident_of, shared_daemon
from tests.support.servers import free_ports

pytestmark = pytest.mark.integration

DESKTOP, PHONE = {"width": 1400, "height": 2400}, {"width": 390, "height": 1600}
LONG = "hung-worker-of-the-nightly-migration-in-the-billing-service-"


@dataclass
class Fleet:
    home: Home
    client: DaemonClient
    page: Page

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
def shared():
    [port] = free_ports(1)
    rules = [{"match": "hung-*", "detect": {"stuck_s": 0.5}}]
    with (
        shared_daemon(dashboard=True, dashboard_port=port, instances=rules) as (home, client),
        page_at(f"http://127.0.0.1:{port}/?token={home.token()}", timezone_id="Asia/Kathmandu") as (
            page,
            _,
        ),
    ):
        sees(page, "Pause acting")
        yield Fleet(home, client, page)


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
    fleet.client.steer("set-aside", paused=False)


def test_a_page_of_another_site_cannot_open_a_session(shared):
    port = urlsplit(shared.page.url).port

    def opens(host):
        with socket.create_connection(("127.0.0.1", port)) as own:
            try:
                with connect(f"ws://{host}/_stcore/stream", sock=own, origin=f"http://{host}"):
                    return True
            except InvalidStatus:
                return False

    assert [opens(f"{name}:{port}") for name in ("localhost", "rebound.example")] == [True, False]

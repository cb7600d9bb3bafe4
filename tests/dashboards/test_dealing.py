"""Reading and answering an agent in a real browser, under the name of a proxy."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support import otlp, wait_until
from tests.support.browser import go_to, page_at, press, refreshes, sees
from tests.support.daemon import in_process
from tests.support.fake_client import FakeClient
from tests.support.servers import free_ports

pytestmark = pytest.mark.integration

HOSTILE = "<img src=//127.0.0.1:9/b.png> **bold**"


def test_a_person_follows_a_notice_answers_and_reads_on(home, tmux, caplog):
    [port] = free_ports(1)
    public = f"http://fleet.localhost:{port}"
    agent = FakeClient(tmux, "idle", f"asks=rm {HOSTILE}", "asks=git push", "asks=make deploy")
    settings = {"dashboard": True, "dashboard_port": port, "dashboard_url": public}
    settings |= {"tmux_socket": tmux.socket, "detect": {"dialog_s": 0.5}}
    with (
        in_process(home, time.time, **settings) as (daemon, _),
        page_at(
            f"http://127.0.0.1:{port}/_stcore/health",
            public,
            viewport={"width": 1400, "height": 2400},
        ) as (
            page,
            asked,
        ),
    ):
        page.goto(wait_until(lambda: re.search(rf"{public}/incident\?id=\d+", caplog.text))[0])
        page.get_by_role("textbox").fill(home.token())
        expect(page.get_by_text("Proceed?")).to_have_count(0)
        page.keyboard.press("Enter")
        answer_only_what_was_read(page, agent)
        read_a_conversation(page, daemon)
        assert [url for url in asked if "127.0.0.1:9/" in url] == []


def navigate(page, address):
    """As the browser's Back button does, which spares loading the application again."""
    script = "to => { history.pushState({}, '', to); dispatchEvent(new PopStateEvent('popstate')) }"
    page.evaluate(script, address)


def choice(page, label):
    return page.get_by_role("button", name=label, exact=True)


def answer_only_what_was_read(page, agent):
    expect(page.get_by_test_id("stCode").first).to_contain_text(f"rm {HOSTILE}")
    choice(page, "No").click()
    sees(page, "Answered No")
    assert "**bold**: No" in agent.screen()
    expect(choice(page, "Yes")).to_be_disabled()

    go_to(page, "Instance")
    expect(page.get_by_test_id("stCode").first).to_contain_text("git push")
    agent.tmux.run(["send-keys", "-t", agent.id, "Enter"])  # someone answers in the pane
    expect(choice(page, "Yes")).to_be_disabled()
    expect(page.get_by_test_id("stCode").first).to_contain_text("git push")

    go_to(page, "Fleet")
    card = page.locator("[class*=st-key-card-]").filter(has_text="make deploy")
    expect(choice(card, "Yes, always")).to_be_enabled()
    refreshes(page)  # a button that has only just appeared takes no click
    choice(card, "Yes, always").click()
    wait_until(lambda: "make deploy: Yes, always" in agent.screen())

    go_to(page, "Instance")
    page.get_by_placeholder("Message").fill("Now run the tests")
    press(page, "Send")
    sees(page, "It took the message.")
    assert "❯ Now run the tests" in agent.screen()


def read_a_conversation(page, daemon):
    def call(word, at):
        return otlp.tool_span(
            f"cat {word}", f"{word} {HOSTILE}", tool=word, conversation="reader", at=at
        )

    now, words = time.time() - 100, [a + b for a in "abcdef" for b in "uvwxyz"]
    spans = [call(word, now + number) for number, word in enumerate(words)]
    for span, word in zip(spans, words, strict=True):
        span["name"] = f"span {word}"
    otlp.send(daemon.port, "/v1/traces", otlp.traces(*spans[:-3]))
    navigate(page, "/instance?name=reade")
    sees(page, "There is no instance")
    page.get_by_role("link", name="reader").click()
    expect(page.locator(".entry").last).to_contain_text(f"fw {HOSTILE}")
    press(page, "Earlier")
    expect(page.locator(".entry").first).to_contain_text("cat au")

    otlp.send(daemon.port, "/v1/traces", otlp.traces(*spans[-3:]))
    labels = page.locator("svg text").filter(has_text="span ")
    expect(labels.filter(has_text="fz")).to_be_attached()
    top_down = labels.evaluate_all(
        "all => all.sort((a, b) => a.getBoundingClientRect().y - b.getBoundingClientRect().y)"
        ".map(each => each.textContent)"
    )
    assert top_down == [f"span {word}" for word in words[-30:]]
    expect(page.locator(".entry").first).to_contain_text("cat au")  # the refresh kept the page

    navigate(page, "/incident?id=999")
    sees(page, "There is no incident")
    page.get_by_text("Go to incident").click()
    page.get_by_role("combobox", name="Incident").click()
    page.get_by_role("option", name="#1 ").click()
    refreshes(page)
    sees(page, "a dialog asks: rm")
    expect(page).to_have_url(re.compile(r"id=1\b"))

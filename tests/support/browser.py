import shutil
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import wait_until

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def _answers(url):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=5)
    try:
        connection.request("GET", "/_stcore/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def origin_of(url):
    return f"http://{urlsplit(url).netloc}/"


def go_to(page, title):
    page.get_by_test_id("stTopNavLink").filter(has_text=title, visible=True).click()


def sees(page, text):
    expect(page.get_by_text(text).first).to_be_visible()
    expect(page.get_by_test_id("stException")).to_have_count(0)


def press(page, label):
    page.get_by_role("button", name=label).click()


def refreshes(page):
    """Waits for the status bar's next refresh, which follows all that the page has sent."""
    beat = page.locator(".lost-touch")
    expect(beat).not_to_have_class(beat.get_attribute("class"))


def cell(page, text):
    """A table is drawn on a canvas, and keeps its cells for screen readers too."""
    return page.locator("[role=gridcell]").filter(has_text=text).first


@contextmanager
def page_at(url, public_url=None, **options):
    """Yields the page and the addresses that it asked for. Only its own server is let through.

    `public_url` is another name for that server.
    """
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        pytest.skip("chromium is not installed")
    wait_until(lambda: _answers(url))
    expect.set_options(timeout=60_000)
    asked = []
    # These rules cover IP addresses too. `page.route` would turn off the cache, and so double the
    # time that each page takes to load.
    own = urlsplit(url).netloc
    rules = [f"MAP {urlsplit(each).netloc} {own}" for each in (url, public_url) if each]
    only_own = f"--host-resolver-rules={', '.join(rules)}, MAP * ~NOTFOUND"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*_OFFLINE, only_own])
        page = browser.new_page(**options)
        page.set_default_timeout(60_000)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url)
        yield page, asked
        browser.close()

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


@contextmanager
def page_at(url, **options):
    """Yields the page and the addresses that it asked for. Only its own server is let through."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        pytest.skip("chromium is not installed")
    wait_until(lambda: _answers(url))
    expect.set_options(timeout=60_000)
    asked = []

    def screen(route):
        asked.append(route.request.url)
        is_own = urlsplit(route.request.url).netloc == urlsplit(url).netloc
        route.continue_() if is_own else route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        page = browser.new_page(**options)
        page.route("**/*", screen)
        page.goto(url)
        yield page, asked
        browser.close()

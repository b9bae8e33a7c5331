"""A real browser: the Chromium on PATH, driven by Playwright. Mark its tests ``browser`` and ``transaction=True``.

    with serve() as site:
        page.goto(site.url + "/admin/")

Playwright runs an event loop in the test's thread, so Django's guard against queries there is lifted meanwhile.
"""

import os
import shutil
from pathlib import Path

import httpx2
import pytest
from django.db import connections

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = ["--disable-gpu", "--disable-quic"]


@pytest.fixture
def browser(monkeypatch):
    """For one test only: while Playwright's loop runs, no other test could start one of its own."""
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, NAMES)), None)
    assert executable, "This test needs Chromium on PATH. On Debian: apt-get install chromium"
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=FLAGS)
        connections.close_all()  # Django opened others for the loop


@pytest.fixture
def page(browser):
    """A tab. An uncaught exception in any of its scripts fails the test."""
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    page.set_default_timeout(20_000)
    errors = []
    page.on("pageerror", errors.append)
    yield page
    assert not errors


def log_in(page, url, username):
    """Sign in to the admin of the site at ``url`` as a user whose password is their name."""
    page.goto(f"{url}/admin/login/")
    page.fill("[name=username]", username)
    page.fill("[name=password]", username)
    page.click("[type=submit]")
    page.wait_for_selector("#user-tools")


def screenshot(target, name):
    """Keep a picture of a page or an element, if HANDRAIL_SCREENSHOTS names a folder."""
    if folder := os.environ.get("HANDRAIL_SCREENSHOTS"):
        target.screenshot(path=Path(folder) / f"{name}.png", animations="disabled")


def look_at(page, name):
    """Take a page's picture at a phone's width, in the dark and in the light. It must not scroll sideways."""
    page.wait_for_load_state()
    for label, scheme, width in (("narrow", "light", 390), ("dark", "dark", 1200), ("light", "light", 1200)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        screenshot(page, f"{name}-{label}")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), label


def click_twice(page, button):
    """Send a form twice, as a double click does on a slow line: the site serves both, and the first answer is lost."""

    def lose_answer(route):
        headers = {name: value for name, value in route.request.all_headers().items() if name != "content-length"}
        sent = httpx2.post(
            page.url, content=route.request.post_data_buffer, headers=headers, trust_env=False, timeout=60
        )
        assert not sent.is_error
        route.fulfill(status=204)

    page.route(page.url, lose_answer, times=1)
    with page.expect_response(lambda response: response.status == 204):
        button.click(no_wait_after=True)
    with page.expect_event("load"):
        button.click()

"""One browser with one page, which all tests of the web pages share."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@pytest.fixture(scope="module")
def _shared_page():
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])
        yield browser.new_page()


@pytest.fixture
def page(_shared_page):
    """The page, 1,280 pixels wide. No script on it may raise an error."""
    errors = []

    def keep_error(error):
        errors.append(error)

    _shared_page.set_viewport_size({"width": 1280, "height": 800})
    _shared_page.on("pageerror", keep_error)
    yield _shared_page
    _shared_page.remove_listener("pageerror", keep_error)
    assert errors == []

import os
import shutil
from dataclasses import replace
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

import onert_backend as ob
from onert_backend.fitting.limits import Limits
from tests.report.verdicts import VERDICTS

# Only a failing test waits this long, and a busy machine must not fail one.
expect.set_options(timeout=3_000)

MEDIA = {
    "laptop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
    "print": {"viewport": {"width": 703, "height": 1031}},  # A4 inside the page's margins
}


# Playwright runs an event loop in this thread while it is open, so close it before other modules.
@pytest.fixture(scope="module")
def window():
    """Return a medium's page. A module's tests share it, since a new one is slow to open."""
    chromium = shutil.which("chromium")
    if chromium is None:
        give_up = pytest.fail if "CI" in os.environ else pytest.skip
        give_up("chromium is not on PATH: install Debian's chromium package")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield cache(lambda medium: browser.new_context(**MEDIA[medium]).new_page())
        browser.close()


@pytest.fixture
def medium():
    """Where a report is read. A test parametrizes this to try others."""
    return "laptop"


@pytest.fixture(scope="session")
def verdict(tmp_path_factory):
    """Return one of `VERDICTS` by its name."""
    return cache(lambda name: VERDICTS[name](tmp_path_factory.mktemp("verdict")))


@pytest.fixture
def report(tmp_path):
    """Write the report of a verdict or of a bare plan, and return its path."""

    def write(fit, capacity=None, origins=(), **fields):
        if not isinstance(fit, ob.Fit):
            limits = Limits(capacity=capacity)
            fit = ob.Fit(parts={"tensors": fit.size}, plan=fit, limits=limits, name="step.csv")
        ob.write_report(replace(fit, **fields), tmp_path / "report.html", origins=origins)
        return tmp_path / "report.html"

    return write


@pytest.fixture
def show(window, medium, report):
    """Open a report. The test fails if the page logs anything or asks for another file."""
    page, complaints, requests, opened = window(medium), [], [], []
    listeners = {
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error.message),
        "request": lambda request: requests.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def open_report(fit, **options):
        opened.append(report(fit, **options).as_uri())
        page.emulate_media(media="print" if medium == "print" else "null", color_scheme="light")
        page.goto(opened[-1])
        page.wait_for_function("() => !document.querySelector('[aria-busy=true]')")
        return page

    yield open_report
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert complaints == []
    assert requests == opened

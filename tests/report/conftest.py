import os
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

import onert_backend as ob
from onert_backend.fitting.limits import Limits

# Only a failing test waits this long, and a busy machine must not fail one.
expect.set_options(timeout=30_000)


# Playwright runs an event loop in this thread while it is open, so close it before other modules.
@pytest.fixture(scope="module")
def window():
    """One browser window for a module's tests, since a new one is slow to open."""
    chromium = shutil.which("chromium")
    if chromium is None:
        give_up = pytest.fail if "CI" in os.environ else pytest.skip
        give_up("chromium is not on PATH: install Debian's chromium package")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_context(viewport={"width": 1200, "height": 1000})
        browser.close()


@pytest.fixture
def report(tmp_path):
    """Write a plan's report, and return its path."""

    def write(plan, capacity=None, **fields):
        path, fits = tmp_path / "report.html", None if capacity is None else plan.size <= capacity
        parts, limits = {"tensors": plan.size}, Limits(capacity=capacity)
        fit = ob.Fit(fits=fits, parts=parts, plan=plan, limits=limits, name="step.csv")
        ob.write_report(replace(fit, **fields), path)
        return path

    return write


@pytest.fixture
def show(window, report):
    """Open a plan's report. The test fails if the page logs anything or asks for another file."""
    page = window.new_page()
    complaints, requests, opened = [], [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(plan, **options):
        opened.append(report(plan, **options).as_uri())
        page.goto(opened[-1])
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        return page

    yield open_report
    page.close()
    assert complaints == []
    assert requests == opened

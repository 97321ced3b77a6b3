"""Draw report.png, the top of the report on the example model: `make picture`."""

import contextlib
import runpy
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import onert_backend as ob

DOCS = Path(__file__).resolve().parent
WIDTH = 1280


def write_report() -> Path:
    """Optimize the example model in the current folder, and return the report on it."""
    examples = runpy.run_path(str(DOCS.parent / "examples" / "make_model.py"))
    Path("gestures.tflite").write_bytes(examples["classifier"]())
    fit = ob.optimize(
        "gestures.tflite",
        "gestures.h",
        target="cortex-m4",
        capacity="24KiB",
        tile=True,
        advice=True,
    )
    ob.write_report(fit, "report.html")
    return Path("report.html").resolve()


def photograph(report: Path, picture: Path) -> None:
    """Save a report down to the end of its picture of before and after."""
    chromium = shutil.which("chromium")
    if chromium is None:
        raise SystemExit("chromium is not on PATH: install Debian's chromium package.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": WIDTH, "height": 720}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        page.wait_for_selector("#charts[aria-busy=false]")
        bottom = page.evaluate("document.querySelector('#changes dl').getBoundingClientRect().top")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom}
        page.screenshot(path=picture, clip=clip, full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        photograph(write_report(), DOCS / "report.png")

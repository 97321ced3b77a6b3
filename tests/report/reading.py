"""Reading and handling a page as a person would."""

import io
import re

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

on_screens = pytest.mark.parametrize("medium", ["laptop", "phone"])
in_all_media = pytest.mark.parametrize("medium", ["laptop", "phone", "print"])


def number(text):
    """The first number in a text."""
    return int(re.search(r"\d[\d,]*", text)[0].replace(",", ""))


def in_sight(page, selector):
    """The text of an element, all of which must be on the screen without scrolling."""
    expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    return page.locator(selector).inner_text()


def fact(page, key):
    """The label, the value and the remark of one of the facts under the headline."""
    return in_sight(page, f"#fact-{key}").split("\n")


def told(page, selector="#card"):
    """A card's or a list's values, by their labels."""
    labels, values = (page.locator(f"{selector} {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(labels, values, strict=True))


def column(page, key):
    keys = page.locator("[data-column]").evaluate_all("all => all.map((th) => th.dataset.column)")
    return page.locator(f"#tensors td:nth-child({keys.index(key) + 1})").all_text_contents()


def visit(page, query):
    """Go to the first match, and return the heading of its card."""
    page.fill("#search", query)
    page.press("#search", "Enter")
    return page.locator("#card b")


def place(page, across, down, canvas="#map"):
    """A point, from fractions of a canvas."""
    box = page.locator(canvas).bounding_box()
    return {"x": across * box["width"], "y": down * box["height"]}


def pixel(page, across, down, canvas="#map"):
    """A canvas's red, green, blue and opacity at a place, once it is drawn."""
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    read = """(canvas, [x, y]) => {
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, -Math.round(x * canvas.width), -Math.round(y * canvas.height));
        return [...copy.getImageData(0, 0, 1, 1).data];
    }"""
    return page.locator(canvas).evaluate(read, [across, down])


def sheets(page):
    """The text of each sheet as Chromium prints it, with no white space."""
    printed = PdfReader(io.BytesIO(page.pdf(format="A4")))
    return ["".join(sheet.extract_text().split()) for sheet in printed.pages]


def cut_off(page):
    """The text of whatever lies past the right edge of the page or of a box that holds it."""
    find = """(width) => [...document.querySelectorAll("body, main, main *")]
        .filter((node) => node.checkVisibility() && !node.matches("input, select"))
        .filter((node) => node.getBoundingClientRect().right > width + 1
            || (node.clientWidth > 0 && node.scrollWidth > node.clientWidth + 1))
        .map((node) => `${node.tagName} ${node.textContent.trim().slice(0, 40)}`)"""
    return page.evaluate(find, page.viewport_size["width"])

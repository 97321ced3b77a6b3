"""The map in Chromium. The `show` fixture also checks the console and the network."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

import onert_backend as ob
from tests.report.reading import column, pixel, place, told, visit
from tests.report.verdicts import chain
from tests.support import problem_of

HOSTILE = "</script><b>"

# "stem" fills the bottom half of the map, and the branches share the top half.
PLAN = ob.Plan(
    problem_of(
        (0, 16, 4096), (0, 8, 4096), (8, 16, 2048), ids=["stem", "left branch", "right branch"]
    ),
    [0, 4096, 4096],
)


def hover(page, across, down, canvas="#map"):
    """Point at a place, given as fractions of the canvas, and return the tooltip."""
    page.locator(canvas).hover(position=place(page, across, down, canvas))
    return page.locator("#tooltip")


def expect_times(page, first, last):
    expect(page.locator("#range")).to_have_text(f"Times {first} to {last}.")


def test_hover_names_the_buffer_under_the_pointer(show):
    page = show(PLAN)
    expect(hover(page, 0.75, 0.4).locator("b, dd")).to_have_text(
        ["right branch", "Long-lived", "2,048 bytes (2 KiB)", "4,096", "[8, 16)"]
    )
    expect(hover(page, 0.75, 0.15)).to_be_hidden()
    expect(hover(page, 0.75, 0.5, "#live")).to_contain_text("6,144 bytes")


def test_buttons_zoom_and_reset(show):
    page = show(PLAN)
    assert pixel(page, 0.75, 0.17)[3] == 0
    page.click("#zoom-in")
    expect_times(page, 4, 12)
    assert pixel(page, 0.75, 0.17)[3] > 0
    page.click("#reset")
    expect_times(page, 0, 16)


def test_keys_zoom_pan_and_reset(show):
    page = show(PLAN)
    for key, first, last in [("+", 4, 12), ("ArrowRight", 5, 14), ("0", 0, 16), ("-", 0, 16)]:
        page.press("#map", key)
        expect_times(page, first, last)
    page.press("#map", "/")
    expect(page.locator("#search")).to_be_focused()


def test_wheel_zooms_at_the_pointer_and_dragging_pans(show):
    page = show(PLAN)
    hover(page, 0.99, 0.5)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -240)
    page.keyboard.up("Control")
    expect_times(page, 7, 16)
    hover(page, 0.25, 0.5)
    page.mouse.down()
    hover(page, 0.75, 0.5)
    page.mouse.up()
    expect_times(page, 3, 12)
    expect(page.locator("#card")).to_be_hidden()


def test_search_dims_the_rest_and_visits_each_match(show):
    page = show(PLAN)
    page.fill("#search", "BRANCH")
    expect(page.locator("#matches")).to_have_text("2 matches")
    assert pixel(page, 0.4, 0.8)[3] < pixel(page, 0.4, 0.2)[3] / 2
    for name in ("left branch", "right branch", "left branch"):
        page.press("#search", "Enter")
        expect(page.locator("#card b")).to_have_text(name)
    expect(visit(page, ".*")).to_be_hidden()
    expect(page.locator("#matches")).to_have_text("No matches")


def test_name_in_the_peak_table_leads_to_the_map(show):
    page = show(PLAN)
    page.locator("#peak").get_by_role("button", name="left branch").click()
    expect(page.locator("#card b")).to_have_text("left branch")
    expect(page.locator("#outline")).to_be_in_viewport()


@pytest.mark.parametrize("text", [HOSTILE, "<!--<script>\"'&amp;{{ 1 }}"])
def test_markup_in_users_text_stays_text(show, text):
    graph = chain(1)
    operands = tuple(replace(operand, name=text) for operand in graph.operands)
    page = show(ob.fit(replace(graph, operands=operands)), name=text, notes=[text])
    shown = "#title, #notes li, #fact-largest-at-the-peak .value, #peak .name, #tensors .name"
    expect(page.locator(shown)).to_have_text([text] * 7)
    expect(page).to_have_title(f"{text}: memory report")
    expect(visit(page, text)).to_have_text(text)


@pytest.mark.tflm
def test_markup_in_a_hosts_words_or_an_outputs_name_stays_text(show, verdict):
    fit = verdict("recorded")
    labels = [label._replace(kind=HOSTILE, operator=HOSTILE) for label in fit.details.labels]
    details = replace(fit.details, place=HOSTILE, labels=labels, steps={0: HOSTILE})
    page = show(fit, details=details, parts={HOSTILE: fit.size}, obstacle=HOSTILE)
    for selector in ("h1", ".warning span", "#parts .part th", "#fact-peak .value", "#legend b"):
        assert HOSTILE in page.inner_text(selector)
    assert column(page, "operator") == [HOSTILE] * 2
    fit = verdict("overlapped")
    page = show(fit, output=HOSTILE)
    assert page.inner_text("#fact-written-to .value") == HOSTILE


def test_plan_that_does_not_fit_is_drawn_past_its_capacity(show):
    page = show(PLAN, capacity=5000)
    expect(page.locator("header.bad h1")).to_contain_text("does not fit")
    expect(page.locator("#room")).to_contain_text("5,000 bytes")
    expect(hover(page, 0.3, 0.15)).to_contain_text("left branch")


def test_vast_capacity_does_not_squeeze_the_map(show):
    page = show(PLAN, capacity=2**40)
    expect(page.locator("#off-scale")).to_be_visible()
    expect(hover(page, 0.3, 0.15)).to_contain_text("left branch")


def test_pools_are_stacked_and_each_can_fill_the_map(show):
    page = show(ob.Plan(PLAN.problem, [0, 0, 0], pools=[0, 2, 2], capacities=[4096, 0, None]))
    expect(hover(page, 0.3, 0.2)).to_contain_text("0 in pool 2")
    expect(page.get_by_role("button", name="Pool 1")).to_be_disabled()
    page.get_by_role("button", name="Pool 0").click()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    expect(hover(page, 0.3, 0.2)).to_contain_text("0 in pool 0")


def test_numbers_past_the_precision_of_a_float_are_exact(show):
    first, last, size = -(2**63), 2**63 - 1, 2**60 + 1
    problem = problem_of((first, last, size), (-5, last, 3), ids=["vast", "speck"])
    page = show(ob.Plan(problem, [0, size]))
    expect_times(page, first, last)
    visit(page, "speck")
    assert list(told(page).values())[1:] == ["3 bytes", f"{size:,}", f"[-5, {last})"]
    expect(hover(page, 0.9, 0.5, "#live")).to_contain_text(f"{size + 3:,} bytes")


@pytest.mark.parametrize("problem", [ob.Problem([], [], []), problem_of((0, 1, 0))], ids=repr)
def test_problem_that_takes_no_room_says_so(show, problem):
    expect(show(ob.plan(problem), capacity=0).locator("#undrawn")).to_contain_text(
        "nothing to draw"
    )


@pytest.mark.parametrize("medium", ["phone"])
def test_pinching_zooms_the_map_and_not_the_page(show):
    page = show(PLAN)
    expect(page.locator("#help .for-touch")).to_be_visible()
    page.locator("#map").scroll_into_view_if_needed()
    box, touch = page.locator("#map").bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + 0.6 * box["width"], box["y"] + box["height"] / 2

    def pinch(*spreads):
        for kind, spread in zip(["touchStart", "touchMove", "touchMove"], spreads, strict=True):
            fingers = [{"x": x + side * spread, "y": y - side * spread} for side in (-1, 1)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    pinch(20, 50, 80)
    expect_times(page, 6, 11)
    expect(page.locator("#card")).to_be_hidden()
    assert page.evaluate("() => visualViewport.scale") == 1
    pinch(90, 50, 10)
    expect_times(page, 0, 16)


def test_dark_page_is_drawn_again_for_white_paper(show):
    page = show(PLAN, capacity=PLAN.size)
    has_dark_line = """(canvas) => {
        const copy = new OffscreenCanvas(1, canvas.height).getContext("2d");
        copy.drawImage(canvas, -Math.round(0.9 * canvas.width), 0);
        const { data } = copy.getImageData(0, 0, 1, canvas.height / 5);
        return data.some((red, i) => i % 4 === 0 && red < 40 && data[i + 3] === 255);
    }"""
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"() => !({has_dark_line})(document.querySelector('#map'))")
    page.emulate_media(media="print")
    page.wait_for_function(f"() => ({has_dark_line})(document.querySelector('#map'))")
    assert pixel(page, 0.4, 0.8)[3] > 0


def test_largest_reference_trace_opens_and_can_be_searched(show, shared):
    problem = ob.read_trace(shared / "traces" / "large" / "Y_1.csv")
    page = show(ob.plan(problem, planner="greedy"))
    expect(page.locator("#peak p")).to_contain_text("These are the largest 8")
    visit(page, problem.ids[-1])
    assert told(page)["Size"].startswith(f"{problem.size[-1]:,} bytes")

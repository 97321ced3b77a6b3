"""The report in Chromium. The `show` fixture also checks the console and the network."""

import pytest
from playwright.sync_api import expect

import onert_backend as ob
from onert_backend.ir.graph import Operand, Operation, Role, Subgraph
from tests.support import problem_of

HOSTILE = "</script><b>"

# "stem" fills the bottom half of the map, and the branches share the top half.
PLAN = ob.Plan(
    problem_of(
        (0, 16, 4096), (0, 8, 4096), (8, 16, 2048), ids=["stem", "left branch", "right branch"]
    ),
    [0, 4096, 4096],
)


def dense_layer(output="logits"):
    def operand(name, rows, columns, role=Role.ACTIVATION):
        size = 4 * rows * columns
        return Operand(name=name, shape=(rows, columns), data_type="float32", size=size, role=role)

    operands = (
        operand("features", 1, 64),
        operand("weight", 16, 64, Role.CONSTANT),
        operand(output, 1, 16),
        operand("rectified", 1, 16),
    )
    operations = (
        Operation(type="FULLY_CONNECTED", inputs=(0, 1), outputs=(2,)),
        Operation(type="RELU", inputs=(2,), outputs=(3,)),
    )
    main = Subgraph(operations=operations, inputs=(0,), outputs=(3,))
    return ob.Graph(operands=operands, subgraphs=(main,))


def hover(page, across, down, canvas="#map"):
    """Point at a place, given as fractions of the canvas, and return the tooltip."""
    box = page.locator(canvas).bounding_box()
    page.locator(canvas).hover(position={"x": across * box["width"], "y": down * box["height"]})
    return page.locator("#tooltip")


def visit(page, query):
    """Go to the first match, and return the tooltip."""
    page.fill("#search", query)
    page.press("#search", "Enter")
    return page.locator("#tooltip")


def pixel(page, across, down):
    """The map's red, green, blue and opacity at a place, once it is drawn."""
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    read = """(canvas, [x, y]) => {
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, -Math.round(x * canvas.width), -Math.round(y * canvas.height));
        return [...copy.getImageData(0, 0, 1, 1).data];
    }"""
    return page.locator("#map").evaluate(read, [across, down])


def expect_times(page, first, last):
    expect(page.locator("#range")).to_have_text(f"Times {first} to {last}.")


def test_verdict_totals_and_notes_are_shown(show):
    page = show(PLAN, capacity=PLAN.size, notes=["No I/O."])
    expect(page.locator("header.fits h1")).to_contain_text("which fits")
    expect(page.locator("#totals")).to_contain_text("0 bytes to spare")
    expect(page.locator("#notes li")).to_have_text(["No I/O."])
    expect(page.locator("#peak .name")).to_have_text(["stem", "left branch"])


def test_hover_names_the_buffer_under_the_pointer(show):
    page = show(PLAN)
    expect(hover(page, 0.75, 0.4).locator("b, dd")).to_have_text(
        ["right branch", "2,048 bytes (2 KiB)", "4,096", "[8, 16)"]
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


def test_search_dims_the_rest_and_visits_each_match(show):
    page = show(PLAN)
    page.fill("#search", "BRANCH")
    expect(page.locator("#matches")).to_have_text("2 matches")
    assert pixel(page, 0.4, 0.8)[3] < pixel(page, 0.4, 0.2)[3] / 2
    for name in ("left branch", "right branch", "left branch"):
        page.press("#search", "Enter")
        expect(page.locator("#tooltip b")).to_have_text(name)
    expect(visit(page, ".*")).to_be_hidden()
    expect(page.locator("#matches")).to_have_text("No matches")


def test_name_in_the_peak_table_leads_to_the_map(show):
    page = show(PLAN)
    page.get_by_role("button", name="left branch").click()
    expect(page.locator("#tooltip b")).to_have_text("left branch")
    expect(page.locator("#outline")).to_be_in_viewport()


@pytest.mark.parametrize("text", [HOSTILE, "<!--<script>\"'&amp;{{ 1 }}"])
def test_markup_in_users_text_stays_text(show, text):
    plan = ob.plan_model(dense_layer(output=text))
    page = show(plan, name=text, notes=[text])
    expect(page.locator("#title, #notes li")).to_have_text([text] * 2)
    expect(page).to_have_title(f"{text}: memory plan")
    expect(page.locator("#peak .name").last).to_have_text(text)
    expect(visit(page, text).locator("b")).to_have_text(text)


def test_plan_that_does_not_fit_is_drawn_past_its_capacity(show):
    page = show(PLAN, capacity=5000)
    expect(page.locator("header.over h1")).to_contain_text("does not fit")
    expect(page.locator(".capacity")).to_contain_text("5,000 bytes")
    expect(hover(page, 0.3, 0.15)).to_contain_text("left branch")


def test_vast_capacity_does_not_squeeze_the_map(show):
    page = show(PLAN, capacity=2**40)
    expect(page.locator("#off-scale")).to_be_visible()
    expect(hover(page, 0.3, 0.15)).to_contain_text("left branch")


def test_pools_are_stacked_and_each_can_fill_the_map(show):
    page = show(ob.PooledPlan(PLAN.problem, [0, 2, 2], [0, 0, 0], capacities=[4096, 0, None]))
    expect(hover(page, 0.3, 0.2)).to_contain_text("0 in pool 2")
    expect(page.get_by_role("button", name="Pool 1")).to_be_disabled()
    page.get_by_role("button", name="Pool 0").click()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    expect(hover(page, 0.3, 0.2)).to_contain_text("0 in pool 0")


def test_training_plan_has_totals_by_kind(show):
    page = show(ob.plan_model(dense_layer(), optimizer=ob.Adam(), batch=8))
    for kind, size in [("Weights", 4), ("Optimizer variables", 8), ("Gradients", 4)]:
        expect(page.locator("#legend li", has_text=kind)).to_contain_text(f"{size} KiB in all")
    expect(visit(page, "logits").locator("dd")).to_contain_text(
        ["Activations", "512 bytes", "float32 [8, 16]", "FULLY_CONNECTED, operator 0"]
    )


def test_search_by_operator_finds_a_tensor_that_shares_a_buffer(show):
    page = show(ob.plan_model(dense_layer(), in_place=True))
    expect(visit(page, "relu").locator("b, dd")).to_contain_text(["logits", "rectified"])


def test_numbers_past_the_precision_of_a_float_are_exact(show):
    first, last, size = -(2**63), 2**63 - 1, 2**60 + 1
    problem = problem_of((first, last, size), (-5, last, 3), ids=["vast", "speck"])
    page = show(ob.Plan(problem, [0, size]))
    expect_times(page, first, last)
    expect(visit(page, "speck").locator("dd")).to_have_text(
        ["3 bytes", f"{size:,}", f"[-5, {last})"]
    )
    expect(hover(page, 0.9, 0.5, "#live")).to_contain_text(f"{size + 3:,} bytes")


@pytest.mark.parametrize("problem", [ob.Problem([], [], []), problem_of((0, 1, 0))], ids=repr)
def test_problem_that_takes_no_room_says_so(show, problem):
    expect(show(ob.plan(problem), capacity=0).locator("section")).to_contain_text("nothing to draw")


def test_narrow_dark_page_does_not_scroll_sideways(show):
    name = "long_name/" * 40
    page = show(ob.plan_model(dense_layer(output=name)), name=name)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 360, "height": 700})
    expect(visit(page, name)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_largest_reference_trace_opens_and_can_be_searched(show, shared):
    problem = ob.read_trace(shared / "traces" / "large" / "Y_1.csv")
    page = show(ob.plan(problem, planner="greedy"))
    expect(page.locator("#peak tbody tr")).to_have_count(100)
    expect(page.locator("#peak p")).to_contain_text("Only the largest 100")
    expect(visit(page, problem.ids[-1])).to_contain_text(f"{problem.size[-1]:,} bytes")

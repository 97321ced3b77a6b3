"""Searching, pinned cards and the table of all tensors, on screens and on paper."""

import re

import pytest
from playwright.sync_api import expect

import onert_backend as ob
from tests.program.graphs import graph_of
from tests.report.reading import (
    column,
    cut_off,
    in_all_media,
    in_sight,
    number,
    on_screens,
    place,
    sheets,
    told,
    visit,
)
from tests.report.verdicts import chain
from tests.support import problem_of, random_problem

LONG = "functional_1/" * 5 + "block_7/Relu;functional_1/batch_normalization/FusedBatchNormV3_"


@on_screens
def test_tensor_that_shares_a_buffer_has_its_own_shape_operator_and_lifetime(show):
    graph = graph_of("a", "d", "b = EXP a", "c = TANH b", "d = SOFTMAX c")
    page = show(ob.fit(graph, in_place=True))
    expect(visit(page, "c")).to_have_text("c")
    card = told(page)
    assert (card["Shape"], card["Written by"]) == ("float32 1x16", "TANH, operator 1")
    assert card["Lifetime"] == "[2, 4)"
    page.locator("#card").get_by_role("button", name="b", exact=True).click()
    assert told(page)["Lifetime"] == "[1, 3)"


@on_screens
@pytest.mark.tflm
def test_overlapped_tensor_has_its_whole_size(show, verdict):
    page = show(verdict("overlapped"))
    visit(page, "conv1")
    card = told(page)
    assert (number(card["Size"]), card["Lifetime"]) == (48 * 48 * 8, "[1, 3)")
    assert "conv2" in card["Shares bytes with"]


@pytest.mark.tflm
def test_tensor_that_is_read_in_strips_says_that_it_is_freed_in_parts(show, verdict):
    page = show(verdict("tiled"))
    visit(page, "t5")  # The input of the tiled operators.
    assert told(page)["Lifetime"].endswith("freed a part at a time")


@on_screens
def test_operator_1_is_not_operator_18_and_comes_into_view(show):
    page = show(ob.fit(chain(20)))
    expect(visit(page, "operator 1")).to_have_text("Step 2: TANH, operator 1")
    expect(page.locator("#matches")).to_have_text("1 of 2")
    in_sight(page, "#card")
    in_sight(page, "#outline")
    page.click("#next")
    expect(page.locator("#card b")).to_have_text("x2")


@on_screens
def test_steps_that_write_nothing_new_can_be_found(show, verdict):
    fit = verdict("training miss")
    updates = [time for time, step in enumerate(fit.plan.steps) if step.phase == "update"]
    page = show(fit)
    expect(visit(page, "update")).to_contain_text(f"Step {updates[0]}: update")
    expect(page.locator("#matches")).to_have_text(f"1 of {len(updates)}")
    expect(visit(page, "step 3")).to_have_text("Step 3: FULLY_CONNECTED, operator 2")


def test_hosts_steps_and_tensors_can_be_found(show, verdict):
    page = show(verdict("recorded"))
    expect(visit(page, "update")).to_have_text("Step 7: update")
    visit(page, "grad")
    assert told(page).items() >= {("Shape", "float32 128x128"), ("Kind", "Gradients")}


@on_screens
def test_click_pins_a_card_whose_whole_name_can_be_selected(show, medium):
    page = show(ob.fit(graph_of(f"{LONG}1", f"{LONG}2", f"{LONG}2 = EXP {LONG}1")))
    canvas = page.locator("#map")
    (canvas.tap if medium == "phone" else canvas.click)(position=place(page, 0.55, 0.7))
    in_sight(page, "#card")
    page.locator("#card b").click(click_count=3)
    assert page.evaluate("() => getSelection().toString().trim()") in (f"{LONG}1", f"{LONG}2")
    assert cut_off(page) == []
    page.click("#unpin")
    expect(page.locator("#card")).to_be_hidden()


@on_screens
@pytest.mark.parametrize("button", ["Show it", "Zoom to the peak"])
def test_peak_can_be_zoomed_to(show, button):
    page = show(ob.fit(chain(20)))
    page.get_by_role("button", name=button).click()
    expect(page.locator("#card b")).to_have_text("Step 20: TANH, operator 19")
    expect(page.locator("#range")).to_have_text("Steps 16 to 22.")
    in_sight(page, "#card")
    in_sight(page, "#outline")


@in_all_media
def test_long_names_are_short_can_be_told_apart_and_have_their_shapes(show):
    page = show(ob.fit(chain(6, prefix=LONG)))
    names = column(page, "name")
    assert len(set(names)) == 7
    assert all(len(name) < 80 and "block_7/Relu" in name for name in names)
    assert re.search(r"Relu\S+\s+float32 1x6\d", page.locator("#peak li").first.inner_text())
    assert cut_off(page) == []


def test_name_that_is_cut_to_its_box_on_the_map_keeps_the_layers_number(show):
    names = [f"model/batch_normalization_{k}/FusedBatchNormV3" for k in range(9)]
    page = show(ob.plan(problem_of(*((k, k + 1, 64) for k in range(9)), ids=names)))
    page.evaluate("""() => {
        window.written = [];
        document.querySelector("#map").getContext("2d").fillText = (text) => written.push(text);
    }""")
    page.click("#reset")
    page.wait_for_selector("#charts[aria-busy=false]")
    labels = [text for text in page.evaluate("written") if text.startswith("…")]
    assert sorted(label[-3:] for label in labels) == [f"n_{k}" for k in range(9)]


def test_print_shows_the_step_that_was_found(show):
    page = show(ob.fit(chain(20)))
    visit(page, "operator 1")
    assert "Step2:TANH,operator1Live" in "".join(sheets(page))


@on_screens
def test_table_sorts_by_any_column_either_way(show, verdict):
    page = show(verdict("pools"))
    assert column(page, "name") == ["a", "c", "b", "d"]
    for heading, names in [("Bytes", "dbca"), ("Name", "abcd"), ("Name", "dcba")]:
        page.locator("#tensors").get_by_role("button", name=heading).click()
        assert column(page, "name") == list(names)
    page.get_by_role("button", name="Lifetime").click()
    assert column(page, "lifetime") == ["[0, 2)", "[0, 2)", "[1, 2)", "[2, 4)"]


@on_screens
def test_table_filters_by_pool_kind_name_and_peak(show):
    fit = ob.fit(chain(6), optimizer=ob.Adam(), batch=2, pools=[1200, None])
    plan, page = fit.plan, show(fit)
    page.get_by_role("combobox", name="Pool").select_option("Pool 1")
    in_pool = [tensor for tensor in plan.tensors if plan.pools[tensor.buffer] == 1]
    assert sorted(column(page, "name")) == sorted(tensor.name for tensor in in_pool)
    page.get_by_role("combobox", name="Pool").select_option("All pools")
    page.get_by_role("combobox", name="Kind").select_option("Gradients")
    assert sorted(column(page, "name")) == ["w0 [gradient]", "w2 [gradient]", "w4 [gradient]"]
    page.get_by_role("searchbox", name="Filter").fill("W2")
    caption = f'1 of {len(plan.tensors)} tensors: "W2", Gradients.'
    expect(page.locator("#listed")).to_have_text(caption)
    page.locator("#tensors .name").click()
    assert "w2 [gradient]" in in_sight(page, "#card")


def test_tensors_that_are_live_at_the_peak_can_be_listed(show, verdict):
    page = show(verdict("pools"))
    page.get_by_label("Live at the peak").check()
    assert column(page, "name") == ["a", "b", "d"]


def test_long_table_says_how_much_of_it_is_listed(show):
    page = show(ob.plan(random_problem(1100), planner="greedy"))
    caption = page.inner_text("#tensors > p")
    assert caption == "1,100 buffers. Only the first 1,000 are listed. List more"
    page.click("#more")
    assert len(set(column(page, "name"))) == 1100
    expect(page.locator("#more")).to_be_hidden()


def test_print_of_a_long_table_stops_after_a_few_sheets_and_says_so(show):
    page = show(ob.plan(random_problem(1100), planner="greedy"))
    rows = ["".join(row.split()) for row in page.locator("#tensors tbody tr").all_text_contents()]
    printed = sheets(page)
    text = "".join(printed)
    assert len(printed) <= 5
    assert "1,100buffers.Onlythefirst100areprinted.Name" in text
    assert (rows[99] in text, rows[100] in text) == (True, False)


def test_filters_that_the_browser_restores_after_back_are_applied(window, report, verdict):
    page = window("laptop")
    page.goto(report(verdict("pools")).as_uri())
    page.get_by_role("combobox", name="Pool").select_option("Pool 1")
    page.get_by_label("Live at the peak").check()
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_label("Live at the peak")).to_be_checked()
    expect(page.locator("#listed")).to_have_text("2 of 4 buffers: Pool 1, live at the peak.")


@pytest.mark.parametrize("name", ["recorded", "pools"])
def test_what_the_table_says_of_a_tensor_finds_it(show, verdict, name):
    page = show(verdict(name))
    keys = ["kind", "size", *(["shape", "operator"] if name == "recorded" else [])]
    cells = {key: column(page, key) for key in keys}
    names = column(page, "name")
    for key in keys:
        page.get_by_role("searchbox", name="Filter").fill(cells[key][-1].lower())
        alike = [
            each for each, cell in zip(names, cells[key], strict=True) if cell == cells[key][-1]
        ]
        assert column(page, "name") == alike
        assert visit(page, cells[key][-1]).inner_text() in (*alike, "Step 0: addmm in encoder.0")


@pytest.mark.parametrize(
    ("name", "headings"),
    [
        ("pools", {"Buffer c": "c", "pool 0": "b", "Time 2": "Time 2", "peak": "Time 1"}),
        (
            "recorded",
            {
                "float32 gradients": "encoder.0.weight.grad",
                "encoder.0  float32 8x128": "encoder.0",
                "…weight.grad": "encoder.0.weight.grad",
                "Step 7: update": "Step 7: update",
                "encoder addmm": "Step 0: addmm in encoder.0",
            },
        ),
    ],
)
def test_search_takes_the_pages_words_in_any_order(show, verdict, name, headings):
    page = show(verdict(name))
    for query, heading in headings.items():
        expect(visit(page, query)).to_have_text(heading)
    page.fill("#search", "x12")  # in "8x128", but no word of it
    expect(page.locator("#matches")).to_have_text("No matches")


def test_print_of_a_short_table_has_every_row_and_every_column(show):
    page = show(ob.fit(chain(20), optimizer=ob.Adam(), batch=2, pools=[4000, None]))
    rows = page.locator("#tensors tbody tr").all_text_contents()
    assert len(rows) > 70
    assert page.locator("#tensors th").count() == 8
    text = "".join(sheets(page))
    assert [row for row in rows if "".join(row.split()) not in text] == []


def test_print_keeps_the_pinned_card_and_names_the_filters(show, verdict):
    page = show(verdict("pools"))
    page.get_by_role("combobox", name="Pool").select_option("Pool 1")
    visit(page, "d")
    text = "".join(sheets(page))
    assert "3of4buffers:Pool1." in text
    assert "Size2,000bytes" in text
    assert "Reset" not in text


@pytest.mark.parametrize("medium", ["phone"])
def test_phone_shows_every_column_in_text_of_a_size_to_read(show, verdict):
    page = show(verdict("training miss"))
    cells = page.locator("#tensors tbody tr", has_text="TANH").first.locator("td").all()
    assert len(cells) == 7
    cells[0].evaluate("(cell) => cell.scrollIntoView({ block: 'center' })")
    for cell in cells:
        expect(cell).to_be_in_viewport(ratio=0.99)
        expect(cell).to_have_css("font-size", "13px")
    assert page.evaluate("() => visualViewport.scale") == 1

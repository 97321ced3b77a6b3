"""What a report answers before any scrolling: on a laptop, on a phone and on its first sheet."""

import re

import pytest
from playwright.sync_api import expect

import onert_backend as ob
from onert_backend.fitting.limits import Limits
from tests.report.reading import cut_off, fact, in_all_media, in_sight, number, pixel, sheets, told
from tests.report.verdicts import TILED_CAPACITY, VERDICTS, chain, optimized
from tests.support import problem_of
from tests.tflite_builder import dense_model

pytestmark = pytest.mark.tflm


@in_all_media
@pytest.mark.parametrize("name", VERDICTS)
def test_every_kind_of_report_has_one_verdict_one_capacity_and_parts_that_add_up(
    show, verdict, name, medium
):
    fit = verdict(name)
    page = show(fit)
    headline, text = in_sight(page, "h1"), page.inner_text("body")
    verdicts = re.findall(r"(?:It|step) (?:fits|does not fit)", text)
    assert [words.endswith("fits") for words in verdicts] == [fit.fits] * (fit.fits is not None)
    assert all(words in headline for words in verdicts)
    capacities = {number(words) for words in re.findall(r"[Cc]apacity(?::| is) [\d,]+", text)}
    assert capacities == {fit.limits.capacity} - {None}

    sizes = [number(size) for size in page.locator("#parts .part .number").all_inner_texts()]
    assert sizes == list(fit.parts.values())
    assert all(page.locator("#parts tbody .aside").all_inner_texts())
    assert cut_off(page) == []
    if medium != "phone":
        in_sight(page, ".panels")


@pytest.mark.parametrize("name", ["target", "tiled", "training", "pools"])
def test_first_sheet_of_a_pdf_holds_the_whole_answer(show, verdict, name):
    page = show(verdict(name))
    answer = "h1, .facts .value, #parts .number, #advice code, #advice b, .pool strong"
    texts, first = page.locator(answer).all_inner_texts(), sheets(page)[0]
    assert [text for text in texts if "".join(text.split()) not in first] == []


@in_all_media
def test_fit_says_by_how_much_and_draws_its_parts_to_scale(show, verdict):
    page = show(verdict("trace"))
    assert in_sight(page, "header.good h1") == "It fits, with 950 bytes to spare"
    assert fact(page, "peak")[1] == "Time 1"
    assert number(in_sight(page, "#parts tfoot")) == 1050
    whole = page.locator("#parts .bar").bounding_box()["width"]
    widths = [span.bounding_box()["width"] for span in page.locator("#parts .bar span").all()]
    assert widths == pytest.approx([whole * 900 / 2000, whole * 150 / 2000], abs=1)
    assert "Room for buffers: 1,850 bytes" in page.inner_text("#room")


@in_all_media
def test_miss_says_on_what_by_how_much_where_and_what_to_try(show, verdict):
    fit = verdict("target")
    page = show(fit)
    over = fit.firmware.arena + 500 - 20_000
    assert in_sight(page, "header.bad h1").startswith(f"It does not fit on cortex-m4: {over:,} ")
    assert fact(page, "peak")[1] == "CONV_2D, operator 1"  # 18,432 bytes in and 9,216 out
    in_sight(page, "#advice")
    assert len(fit.advice) > 1
    for advice, row in zip(fit.advice, page.locator("#advice li").all(), strict=True):
        assert row.locator("code").inner_text() == advice.option
        assert number(row.locator("b").inner_text()) == advice.size
        assert (row.locator(".tag").inner_text() == "enough") == (advice.size <= 20_000)
        assert advice.price in row.inner_text()
    expect(page.locator("#fact-whole-arena")).to_have_count(0)


@in_all_media
def test_tensors_that_take_more_than_their_peak_show_the_gaps(show):
    page = show(ob.Plan(problem_of((0, 2, 600), (1, 3, 300), ids=["7", "8"]), [0, 700]))
    in_sight(page, "#parts")
    assert page.locator("#parts .inner :is(th, .number)").all_inner_texts() == [
        *("In use", "900"),
        *("Gaps", "100"),
    ]
    assert fact(page, "largest-at-the-peak")[1] == "Buffer 7"


@in_all_media
def test_warning_stands_out_from_the_notes(show, verdict):
    page = show(verdict("unknown"), notes=("Something was assumed.",))
    assert re.match("Warning .*Mystery", in_sight(page, "header .warning"))
    assert "Mystery" not in page.inner_text("#notes")
    background = "(node) => getComputedStyle(node).backgroundColor"
    warning, note = (page.locator(s).first.evaluate(background) for s in (".warning", "#notes li"))
    assert warning != note


@pytest.mark.parametrize(
    ("name", "headline", "warning"),
    [
        ("unknown", "Whether there is room for it on cortex-m4 is unknown", "Mystery"),
        ("unsafe", "It does not fit: it cannot run on cortex-m4 as it is", "unsafe"),
    ],
)
def test_obstacle_is_not_told_as_bytes_to_spare(show, verdict, name, headline, warning):
    page = show(verdict(name))
    assert page.inner_text("h1") == headline
    assert warning in page.locator(".warning").first.inner_text()
    expect(page.locator("#room, #fact-whole-arena")).to_have_count(0)


def test_layout_that_only_stands_in_for_the_models_own_is_not_drawn(show, verdict):
    expect(show(verdict("unsafe")).locator("#undrawn")).to_contain_text("could not be verified")


@in_all_media
def test_optimize_gives_all_that_the_firmware_needs(show, verdict):
    fit = verdict("tiled")
    before = ob.fit(fit.name, target="cortex-m4").firmware
    after = ob.fit(fit.output, target="cortex-m4").firmware
    assert after.arena <= TILED_CAPACITY < before.arena
    page = show(fit)
    assert fact(page, "whole-arena")[2].endswith(f"give it {after.arena:,} bytes.")
    assert f"from {before.arena:,} to {after.arena:,} bytes" in in_sight(page, "#need")
    added = set(after.operators) - set(before.operators)
    assert set(fact(page, "to-register")[1].split(", ")) == added != set()
    assert fact(page, "safe-with")[1] == "any kernels"
    assert fact(page, "written-to")[1] == str(fit.output)
    for stage in fit.change.tiling.stages:
        expect(page.locator("#changes dl")).to_contain_text(stage)


@in_all_media
def test_before_and_after_are_drawn_on_one_scale(show, verdict):
    fit = verdict("overlapped")
    page = show(fit)
    before, after = (
        sum(span.bounding_box()["width"] for span in page.locator(f"{side} .bar span").all())
        for side in ("#before", "#after")
    )
    assert after / before == pytest.approx(fit.firmware.arena / fit.change.before.arena, abs=0.01)
    # Operator 1 takes 27,648 bytes before, and hardly more than its input's 18,432 after.
    assert pixel(page, 0.55, 0.16, "#before canvas")[3] > 150
    assert pixel(page, 0.55, 0.16, "#after canvas")[3] == 0
    assert "the output lies on an input" in told(page, "#changes")["Shared"]


def test_arena_of_the_python_package_is_not_offered_to_a_firmware(show, verdict):
    fit = verdict("portable")
    page = show(fit)
    assert number(page.inner_text("h1")) == fit.firmware.arena > fit.firmware.head
    assert fact(page, "whole-arena")[2].endswith("give --target.")
    assert fact(page, "safe-with")[1] == "any kernels"


@in_all_media
def test_optimize_that_misses_says_that_no_file_was_written(show, verdict):
    fit = verdict("not written")
    page = show(fit)
    assert not fit.output.exists()
    expect(page.locator("#fact-whole-arena")).to_have_count(0)
    assert fact(page, "written-to")[1] == "no file"
    expect(page.locator("#changes h2")).to_have_text("What would be changed")


def test_model_that_was_left_alone_has_no_before_and_after(show, tmp_path):
    once = optimized(tmp_path, dense_model(), target="cortex-m4").output
    page = show(ob.optimize(once, tmp_path / "again.tflite", target="cortex-m4"))
    assert "The model is unchanged" in page.inner_text("#notes")
    expect(page.locator("#changes figure")).to_have_count(0)


@in_all_media
def test_training_says_the_optimizer_the_largest_batch_and_what_is_recomputed(show, verdict):
    fit = verdict("training")
    page = show(fit)
    assert in_sight(page, "h1").startswith("The training step fits")
    assert fact(page, "optimizer")[1] == "Adam"
    assert fact(page, "batch")[1] == f"{fit.plan.batch}, the largest that was found to fit"
    replays = [step for step in fit.plan.steps if step.phase == "recompute"]
    assert replays[0].label in fact(page, "recomputed")[1]
    inner = page.locator("#parts .inner .number").all_inner_texts()
    assert sum(map(number, inner)) == fit.size


def test_batch_that_was_given_is_not_called_the_largest(show):
    fit = ob.fit(chain(4), optimizer=ob.SGD(momentum=0.9), batch=2, accumulate=4, capacity="1MB")
    page = show(fit)
    assert "largest" not in page.inner_text("#fact-batch")
    assert fact(page, "optimizer")[1] == "SGD with momentum, on the mean gradient of 4 runs"
    assert fact(page, "recomputed")[1] == "nothing"


@in_all_media
def test_hosts_step_is_told_in_its_own_terms(show, verdict):
    page = show(verdict("recorded"))
    assert in_sight(page, "h1").startswith("The training step fits in PyTorch, with 33,760 bytes")
    assert fact(page, "peak")[1] == "mm in encoder.0"
    assert fact(page, "recomputed")[1] == "encoder.0, for 25.0% more work"
    expect(page.locator("#parts tr", has_text="Arena")).to_contain_text("what a step allocates")
    expect(page.locator("#legend")).to_contain_text("all that backward makes")


def test_hosts_step_that_misses_has_advice_and_no_second_capacity(show, verdict):
    page = show(verdict("recorded"), limits=Limits(capacity=260_000))
    assert in_sight(page, "h1").startswith("The training step does not fit in PyTorch: 6,240 bytes")
    assert "smaller batch" in in_sight(page, "#advice")
    expect(page.locator("#room")).to_have_count(0)


@in_all_media
def test_each_pool_has_its_capacity_how_full_it_is_and_its_overflow(show, verdict):
    page = show(verdict("pools"))
    assert in_sight(page, "h1") == "It does not fit in the 2 pools: 1,000 bytes over"
    in_sight(page, "#pools")
    assert [" ".join(text.split()) for text in page.locator(".pool").all_inner_texts()] == [
        "Pool 0 holds 6,500 of 7,000 bytes (6.84 KiB) 92% full",
        "Pool 1 holds 9,000 of 8,000 bytes (7.81 KiB) overflows by 1,000 bytes",
    ]

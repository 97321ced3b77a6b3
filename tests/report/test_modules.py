"""Totals by module, and recomputed values counted once."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import onert_backend as ob
from onert_backend.fitting.verdict import Details, Label
from onert_backend.report.inventory import Origin
from onert_backend.report.memory_map import memory_map_of
from tests.report.reading import column, cut_off, fact, in_all_media, number, told, visit
from tests.report.verdicts import chain
from tests.support import problem_of

# Each has its lifetime, size, kind and origin. The peak is at time 2, with 10,000 bytes.
TENSORS = [
    (0, 9, 1000, "weights", Origin("layers.1.mlp")),
    (0, 1, 3000, "activations", Origin("layers.1.mlp")),
    (2, 3, 3000, "activations", Origin("layers.1.mlp", remakes=1)),
    (5, 6, 3000, "activations", Origin("layers.1.mlp", remakes=1)),
    (2, 4, 500, "gradients", Origin("layers.1")),
    (1, 3, 2500, "activations", Origin("layers.10")),
    (0, 9, 2000, "weights", Origin("head")),
    (0, 9, 1000, "inputs", Origin()),
    (7, 8, 6000, "activations", Origin("late")),
]


def step_of(tensors):
    """Return a verdict as a host makes one, and its buffers' origins."""
    plan = ob.plan(problem_of(*(row[:3] for row in tensors)), planner="greedy")
    labels = [Label(f"t{k}", row[3], operator=f"op{k}") for k, row in enumerate(tensors)]
    details = Details(place="in PyTorch", is_training=True, labels=labels)
    return ob.Fit(parts={"tensors": plan.size}, plan=plan, details=details), [r[4] for r in tensors]


@pytest.fixture
def show_step(show):
    def open_step(tensors=TENSORS):
        fit, origins = step_of(tensors)
        return show(fit, origins=origins)

    return open_step


def rows(page):
    """The name, bytes, share and recomputed tensors of each row in sight."""
    cells = ".module-name, .size, .share, .recomputed"
    visible = page.locator(".module:not(.headings):visible").all()
    return [tuple(row.locator(cells).all_text_contents()) for row in visible]


@in_all_media
def test_first_screen_has_the_largest_module_its_share_and_what_it_recomputes(show_step):
    page = show_step()
    assert fact(page, "largest-module")[1:] == [
        "layers.1.mlp: 40.0% of the peak",
        "Its own tensors take 3.91 KiB, chiefly recomputed. The largest is from op2. "
        "It recomputes 1 tensor, of 2.93 KiB.",
    ]
    assert cut_off(page) == []


def test_modules_are_nested_and_a_value_that_is_made_twice_more_counts_once(show_step):
    page = show_step()
    once = "1 tensor, 2.93 KiB"
    assert rows(page) == [
        ("layers", "7,000", "70.0%", once),
        ("layers.1", "4,500", "45.0%", once),
        ("layers.1.mlp", "4,000", "40.0%", once),
        ("layers.1 itself", "500", "5.0%", ""),
        ("layers.10", "2,500", "25.0%", ""),
        ("head", "2,000", "20.0%", ""),
        ("(no module)", "1,000", "10.0%", ""),
        ("All", "10,000", "100.0%", once),
    ]
    expect(page.locator("#legend")).to_contain_text("Recomputed × 1, made 2 times in all")  # noqa: RUF001


def test_models_recomputed_tensors_count_once_too():
    fit = ob.fit(chain(20), optimizer=ob.Adam(), batch=32, recompute=True)
    copies = [tensor.operand for tensor in fit.plan.tensors if tensor.part.startswith("remade")]
    [total] = [each for each in memory_map_of(fit).totals if each.term.label == "Recomputed"]
    assert (total.values, total.tensors) == (len(set(copies)), len(copies))
    assert total.values < total.tensors


def test_modules_tensors_can_be_listed_and_found(show_step):
    page = show_step()
    page.get_by_label("List the tensors of layers.1", exact=True).click()
    assert sorted(column(page, "name")) == ["t0", "t1", "t2", "t3", "t4"]
    expect(page.locator("#listed")).to_be_in_viewport()
    visit(page, "head")
    assert told(page)["Module"] == "head"


def test_bytes_of_no_module_are_not_passed_over(show_step):
    page = show_step([(0, 1, 100, "weights", Origin("head")), (0, 1, 900, "inputs", Origin())])
    assert fact(page, "largest-module")[2].endswith("More, 90.0%, is of no module.")


def test_step_with_no_modules_has_no_totals_of_them(show_step):
    page = show_step([(0, 1, 900, "inputs", Origin())])
    expect(page.locator("#modules, #fact-largest-module, [name=module]")).to_have_count(0)


def test_modules_name_stays_text(show_step):
    name = '<img src=x>"</script>'
    page = show_step([(0, 1, 100, "weights", Origin(name))])
    assert rows(page)[0][0] == name
    page.locator("[data-module]").click()
    assert column(page, "name") == ["t0"]


def test_many_modules_are_folded_into_one_row(show_step):
    page = show_step([(0, 1, 1000 + k, "weights", Origin(f"h.{k // 3}.{k}")) for k in range(60)])
    *listed, rest, _ = rows(page)
    assert [row[0] for row in listed] == ["h", *(f"h.{k}" for k in range(19, 11, -1))]
    assert (rest[0], number(rest[1])) == ("12 more", sum(range(1000, 1036)))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.lists(st.sampled_from("ab1"), max_size=3), st.integers(1, 99))))
def test_each_total_is_that_of_the_tensors_inside_its_module(parts):
    parts = [*parts, (["a"], 1)]
    fit, origins = step_of([(0, 1, size, "other", Origin(".".join(path))) for path, size in parts])
    totals = [memory_map_of(fit, origins=origins).modules.whole]
    assert totals[0].size == sum(size for _, size in parts)
    for total in totals:
        totals += total.inner
        assert not total.inner or total.size == sum(row.size for row in total.inner)
        if total.module not in ("", "(no module)"):
            path = total.module.split(".")
            assert total.size == sum(size for own, size in parts if own[: len(path)] == path)

"""Small files that each hold one trap. The right shapes are those that onnxruntime produces."""

import pytest

import onert_backend as ob


@pytest.fixture
def case(shared):
    return lambda name: shared / "cases" / f"{name}.onnx"


def output_of(path, **dims):
    graph = ob.load_model(path, dims=dims)
    return graph.operands[graph.subgraphs[0].outputs[-1]]


def test_resize_rounds_as_its_kernel_does(case):
    assert output_of(case("resize_rounding")).shape[-2:] == (130, 130)


def test_stale_stored_shape_is_not_trusted(case):
    assert ob.fit(case("stale_shape"), dims={"batch": 64}).size == 524_288


def test_result_of_an_if_has_room_for_the_larger_branch(case):
    assert output_of(case("uneven_branches")).size == 2048 * 4


def test_largest_batch_follows_a_tensor_that_grows_as_its_square(case):
    assert ob.fit(case("batch_squared"), optimizer=ob.Adam(), capacity="1MiB").plan.batch == 290


def test_axes_named_with_a_question_mark_are_set_apart_or_together(case):
    assert output_of(case("question_dims"), **{"x:2": 48, "x:3": 192}).size == 110_592
    assert output_of(case("question_dims"), **{"?": 48}).shape[2:] == (48, 48)


@pytest.mark.parametrize(
    ("name", "dims"), [("block_qoperator", {"n": 1}), ("mlp_ort_optimized", {})]
)
def test_onnxruntimes_own_operators_plan_with_nothing_assumed(case, name, dims):
    fit = ob.fit(case(name), dims=dims)
    assert fit.ok
    assert not any("assumed" in note for note in fit.notes)


def test_nonzero_has_room_for_every_value(case):
    assert ob.fit(case("nonzero")).size == 1808


def test_suppression_has_room_for_its_constant_limit(case):
    graph = ob.load_model(case("nms"))
    (suppression,) = (op for op in graph.subgraphs[0].operations if op.type == "NonMaxSuppression")
    assert graph.operands[suppression.outputs[0]].shape == (10, 3)


def test_loop_stacks_a_result_for_each_turn(case):
    assert output_of(case("loop_scan")).shape == (5, 4)


def test_training_says_where_the_weights_are(case):
    with pytest.raises(ob.InvalidInputError, match="inside the bodies of its If"):
        ob.fit(case("weights_in_if"), optimizer=ob.Adam())


def test_a_miss_that_reordering_mends_says_so(case):
    fit = ob.fit(case("sliced_attention"), capacity="800KiB")
    (advice,) = (each for each in fit.advice if each.option == "--reorder")
    assert fit.fits is False
    assert advice.size <= 655_360

"""The largest batch and the advice, for models whose shapes are inferred."""

import pytest

import onert_backend as ob
from tests.formats.onnx.text import parse

# Every sample is compared with every other, so the output grows as the square of the batch.
PAIRS = f"""g (float[BATCH, 16] x) => (logits) <float[16, 8] w = {{{", ".join("1" * 128)}}}> {{
    e = MatMul(x, w)
    turned = Transpose(e)
    logits = MatMul(e, turned)
}}"""
TRAINING = {"optimizer": ob.Adam(), "capacity": "1MiB"}


@pytest.mark.parametrize("stored", ["batch", "1"])
def test_largest_batch_is_that_of_a_model_exported_at_it(save, stored):
    assert ob.fit(save(PAIRS.replace("BATCH", stored)), **TRAINING).plan.batch == 290
    for batch, fits in ((290, True), (291, False)):
        assert (
            ob.fit(save(PAIRS.replace("BATCH", str(batch))), batch=batch, **TRAINING).fits is fits
        )


def test_miss_is_advised_of_a_batch_below_the_one_given(save):
    fit = ob.fit(save(PAIRS), batch=1000, **TRAINING)
    assert "--batch 290" in [advice.option for advice in fit.advice if advice.fits]


def test_search_stops_at_the_deadline_and_says_so(save):
    fit = ob.fit(save(PAIRS), time_limit=0, **TRAINING)
    assert (fit.fits, fit.plan.batch) == (True, 1)
    assert any("A larger one may fit" in note for note in fit.notes)


def test_search_stops_when_asked_with_the_best_so_far(save):
    fit = ob.fit(save(PAIRS), progress=lambda progress: progress.size > 50_000, **TRAINING)
    assert fit.fits
    assert 1 < fit.plan.batch < 290


def test_search_ends_where_the_model_takes_no_more_samples(save):
    text = """g (float[n, 1] x) => (y) <float[5, 1] w = {1, 2, 3, 4, 5}, int64[1] zero = {0}> {
        count = Shape<end = 1>(x)
        rows = Slice(w, zero, count)
        y = Add(x, rows)
    }"""
    fit = ob.fit(save(text), **TRAINING)
    assert fit.plan.batch == 5
    assert any(note.startswith("At a batch of 6") for note in fit.notes)


def test_model_that_is_held_to_its_batch_is_scaled_and_says_so(save):
    text = "g (float[1, 2, 2] x) => (y) <int64[2] s = {1, 4}> { y = Reshape(x, s) }"
    plan = ob.plan_model(ob.load_model(save(text)), batch=8)
    assert [tensor.size for tensor in plan.tensors] == [128, 128]
    assert any("in proportion" in note for note in plan.notes)


def test_training_says_that_the_weights_are_inside_an_if(load):
    branch = "b () => (o) <float[2] w = {1, 2}> { o = Mul(x, w) }"
    call = f"If(c) <then_branch = {branch}, else_branch = {branch}>"
    graph = load(f"g (float[2] x, bool c) => (y) {{ y = {call} }}")
    with pytest.raises(ob.InvalidInputError, match="inside the bodies of its If"):
        ob.plan_model(graph, optimizer=ob.SGD())


def test_attention_in_slices_is_advised_to_reorder(save):
    inputs = ", ".join(f"float[256, 16] q{k}, float[16, 256] k{k}" for k in range(4))
    layers = "s# = MatMul(q#, k#)", "p# = Softmax(s#)", "o# = MatMul(p#, q#)"
    nodes = "  ".join(layer.replace("#", str(k)) for layer in layers for k in range(4))
    model = parse(f"g ({inputs}) => (y) {{ {nodes}  y = Concat<axis = 0>(o0, o1, o2, o3) }}")
    fit = ob.fit(save(model), capacity="800KiB")
    advice = {each.option: (each.size, each.fits) for each in fit.advice}
    scores, other_inputs = 256 * 256 * 4, 7 * 256 * 16 * 4  # all that the first Softmax needs live
    assert (fit.fits, advice["--reorder"]) == (False, (2 * scores + other_inputs, True))

"""Sizes that the data decides: their bounds, and what is asked for where they have none."""

import contextlib
import random
import re

import numpy as np
import onnx
import pytest

import onert_backend as ob
from tests.formats.onnx import oracle
from tests.formats.onnx.text import named, parse

NON_ZERO = "g (float[10, 10] x) => (int64[2, found] y) { y = NonZero(x) }"
TWO_RANGES = """g (float[n] x, int64 a, int64 b) => (y, z) <int64 zero = {0}, int64 one = {1}> {
    r = Range(zero, a, one)
    y = Concat<axis = 0>(r, r)
    z = Range(zero, b, one)
}"""
GROWING = """g (float[4] x, int64 n) => (y) <int64 five = {5}> {
    y = Loop(TURNS, "", x) <body = b (int64 i, bool c, float[?] v) => (bool c, w) {
        w = Concat<axis = 0>(v, x)
    }>
}"""


def requested(load, model, **dims):
    """Return the dimensions that the error for a model asks for."""
    with pytest.raises(ob.InvalidInputError) as refusal:
        load(model, dims=dims)
    return re.findall(r"--dim (\S+)=N", str(refusal.value))


class TestBounds:
    def test_non_zero_may_find_every_value(self, load):
        graph = load(NON_ZERO)
        assert named(graph)["y"].shape == (2, 100)
        assert ob.plan_model(graph).size == 400 + 1600
        assert '"y" can vary' in graph.notes[0]

    @pytest.mark.parametrize("name", ["found", "y:1"])
    def test_user_may_give_a_tighter_bound(self, load, name):
        graph = load(NON_ZERO, dims={name: 7})
        assert named(graph)["y"].shape == (2, 7)
        assert 'only within the --dim given for "y"' in graph.notes[0]

    def test_shape_from_the_export_does_not_lower_a_bound(self, load):
        assert named(load(NON_ZERO.replace("found", "3")))["y"].shape == (2, 100)

    @pytest.mark.parametrize(
        ("classes", "limit", "most"), [(1, 10, 10), (3, 10, 30), (1, 999, 100)]
    )
    def test_suppression_keeps_at_most_its_limit_for_each_class(self, load, classes, limit, most):
        inputs = f"float[1, 100, 4] boxes, float[1, {classes}, 100] scores"
        text = f"""g ({inputs}) => (y) <int64[1] limit = {{{limit}}}, int64 last = {{2}}> {{
            kept = NonMaxSuppression(boxes, scores, limit)
            index = Gather<axis = 1>(kept, last)
            y = Gather<axis = 1>(boxes, index)
        }}"""
        assert named(load(text))["y"].shape == (1, most, 4)

    def test_size_that_may_be_zero_may_copy_an_axis(self, load):
        text = """g (float[4, 9] x, bool[2] c) => (y) {
            sizes = Cast<to = 7>(c)
            y = Reshape(x, sizes)
        }"""
        assert named(load(text))["y"].shape == (4, 9)

    def test_if_has_the_larger_of_its_branches(self, load):
        text = """g (float[256] x, bool c) => (float[256] y) <float[256] r> {
            r = If(c) <
                then_branch = a () => (o) { o = Relu(x) },
                else_branch = b () => (o) { o = Concat<axis = 0>(x, x, x, x, x, x, x, x) }>
            y = Relu(r)
        }"""
        assert [named(load(text))[name].shape for name in "ry"] == [(2048,)] * 2

    def test_if_of_two_ranks_has_room_for_either(self, load):
        text = """g (float[3, 4] x, float[20] z, bool c) => (y) {
            y = If(c) <
                then_branch = a () => (o) { o = Relu(x) },
                else_branch = b () => (o) { o = Relu(z) }>
        }"""
        assert named(load(text))["y"].size == 80

    def test_loop_with_a_constant_count_stacks_its_results(self, load):
        text = """g (float[4] x) => (y) <int64 five = {5}> {
            last, y = Loop(five, "", x) <body = b (int64 i, bool c, float[4] v) => (d, w, each) {
                d = Identity(c)
                w = Relu(v)
                each = Neg(v)
            }>
        }"""
        graph = load(text)
        assert (named(graph)["y"].shape, graph.notes) == ((5, 4), ())

    def test_tensor_that_grows_in_a_loop_has_its_last_size(self, load):
        assert named(load(GROWING.replace("TURNS", "five")))["y"].shape == (24,)

    def test_loop_that_may_end_early_has_results_that_vary(self, load):
        text = """g (float[4] x, bool go) => (y) <int64 five = {5}> {
            y = Loop(five, go) <body = b (int64 i, bool c) => (bool c, each) { each = Neg(x) }>
        }"""
        assert '"y" can vary' in load(text).notes[0]


# The data decides `n`, a list of one number from 0 to 3, and `v`, which is that many values of `x`.
VARYING = """g (float[3] x, bool[3] c) => (y) <int64[1] k0 = {0}, int64[1] k1 = {1},
        int64[1] k2 = {2}, int64[1] k3 = {3}, int64[1] k9 = {9}, float[1] f1 = {1}> {
    ones = Cast<to = 7>(c)  n = ReduceSum(ones)  v = Compress(x, c)  NODES
}"""


def largest_run(model):
    """Return the most bytes that onnxruntime gives `y` for any data, if it takes any."""
    sizes = []
    for count in range(4):
        feeds = {"x": np.ones(3, np.float32), "c": np.arange(3) < count}
        with contextlib.suppress(*oracle.REFUSALS):
            sizes.append(oracle.run(model, feeds)["y"].size)
    return max(sizes)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Tile(x, n)",
        "p = Concat<axis = 0>(n, n)  y = Pad(x, p)",
        "y = CenterCropPad(x, n)",
        "m = Sub(k3, n)  s = Concat<axis = 0>(n, m)  y, z = Split(x, s)",
        "y, z = Split<num_outputs = 2>(v)",
        "u = Unsqueeze(x, k0)  y = Squeeze(u, n)",
        "a = Slice(v, k0, k2)  b = Unsqueeze(a, k0)  u = Unsqueeze(v, k0)  "
        "y = Concat<axis = 0>(u, b)",
        "m = Squeeze(n)  w = Squeeze(k9)  f = Squeeze(f1)  y = MelWeightMatrix(m, w, w, f, f)",
    ],
)
def test_bound_is_the_size_of_the_largest_run(load, nodes):
    model = parse(VARYING.replace("NODES", nodes))
    assert named(load(model))["y"].size == largest_run(model)


@pytest.mark.parametrize(
    "nodes",
    [
        pytest.param("m = Sub(n, k1)  b = Cast<to = 2>(m)  s = Cast<to = 7>(b)", id="wraps"),
        pytest.param("m = Sub(n, k2)  d = Add(m, n)  e = Add(d, k1)  s = Div(k9, e)", id="divisor"),
        pytest.param("m = Sub(n, k3)  b = Cast<to = 9>(m)  s = Cast<to = 7>(b)", id="truth"),
        pytest.param(
            "a = Sub(n, k3)  b = Concat<axis = 0>(a, a)  s = ReduceProd(b)", id="negative factors"
        ),
        pytest.param("d = Sub(n, k9)  m = Mod(k1, d)  s = Neg(m)", id="negative modulus"),
    ],
)
def test_interval_that_does_not_hold_is_not_used(load, nodes):
    model = parse(VARYING.replace("NODES", f"{nodes}  y = ConstantOfShape(s)"))
    try:
        assert named(load(model))["y"].size >= largest_run(model) > 0
    except ob.InvalidInputError:
        assert requested(load, model) == ["y:0"]


def test_axes_with_two_bounds_broadcast_to_the_larger(load):
    model = parse(VARYING.replace("NODES", "a = Slice(x, n, k2)  y = Add(a, v)"))
    assert named(load(model))["y"].size == 12 >= largest_run(model)


def test_range_whose_step_may_be_near_zero_is_asked_for(load):
    nodes = "f = Cast<to = 1>(n)  d = Sub(f, f1)  a = Sub(f1, f1)  y = Range(a, f1, d)"
    assert requested(load, VARYING.replace("NODES", nodes)) == ["y:0"]


def test_large_number_beside_a_varying_one_is_not_rounded(load):
    nodes = f"""a = Constant<value_ints = [{2**53 + 1}]>()  b = Constant<value_ints = [{2**53}]>()
        both = Concat<axis = 0>(a, n)  back = Gather(both, k0)  s = Sub(back, b)
        y = ConstantOfShape(s)"""
    assert requested(load, VARYING.replace("NODES", nodes)) == ["y:0"]


class TestRequests:
    def test_one_message_lists_all_that_is_missing_with_its_operator(self, load):
        assert requested(load, TWO_RANGES) == ["n", "r:0", "z:0"]
        with pytest.raises(ob.InvalidInputError, match='axis 0 of "r", an output of Range'):
            load(TWO_RANGES)

    def test_what_was_given_is_not_asked_for_again(self, load):
        assert requested(load, TWO_RANGES, **{"n": 1, "z:0": 9}) == ["r:0"]

    def test_given_bound_is_carried_on(self, load):
        graph = load(TWO_RANGES, dims={"n": 1, "r:0": 6, "z:0": 9})
        assert [named(graph)[name].shape for name in "ryz"] == [(6,), (12,), (9,)]

    def test_tensor_that_grows_without_end_is_asked_for(self, load):
        text = GROWING.replace("TURNS", "n")
        graph = load(text, dims=dict.fromkeys(requested(load, text), 40))
        assert named(graph)["y"].size >= 4 * 40

    def test_tensor_of_unknown_rank_can_be_given(self, load):
        model = parse("g (float[4] x) => (y) { y = own.Magic(x) }")
        model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        assert requested(load, model) == ["y:0"]
        assert named(load(model, dims={"y:0": 3, "y:1": 5}))["y"].shape == (3, 5)

    def test_obstacle_is_told_together_with_what_is_missing(self, load):
        with pytest.raises(ob.InvalidInputError, match=r"Magic, has no fixed shape.*--dim n=N"):
            load("g (float[n] x) => (y) { y = own.Magic(x) }")


# In these steps N, M and O are lists of one integer, T and U are matrices, and Y is the result.
NUMBER_STEPS = [
    *(f"Y = {name}(N, M)" for name in ("Add", "Sub", "Mul", "Min", "Max")),
    *(f"Y = {name}(N, POSITIVE)" for name in ("Div", "Mod")),
    *(f"Y = {name}(N)" for name in ("Abs", "Neg")),
    *(f"Yc = {name}(N, M)  Y = Where(Yc, O, N)" for name in ("Less", "Equal", "GreaterOrEqual")),
    "Yf = Cast<to = 1>(N)  Yh = Mul(Yf, third)  Yc = Ceil(Yh)  Y = Cast<to = 7>(Yc)",
    "Ys = Shape(T)  Y = Gather(Ys, AXIS)",
    "Ys = Shape(T)  Y = ReduceProd(Ys)",
    "Yc = Greater(T, none)  Yi = Cast<to = 7>(Yc)  Ys = ReduceSum(Yi)  Y = Reshape(Ys, k1)",
    "Yf = Reshape(T, kn1)  Y = ArgMax(Yf)",
]
MATRIX_STEPS = [
    "Y = Slice(T, N, M, AXIS)",
    "Y = Slice(T, N, M, AXIS, STRIDE)",
    "Yp = Concat<axis = 0>(N, M)  Y = Pad(T, Yp, none, AXIS)",
    "Yr = Concat<axis = 0>(N, POSITIVE)  Y = Tile(T, Yr)",
    "Y, Yi = TopK(T, N)",
    "Y = Concat<axis = 0>(T, U)",
    "Y = Add(T, U)",
    "Y = Transpose(T)",
    "Yt = Transpose(T)  Y = MatMul(Yt, T)",
    "Y = ReduceSum(T, AXIS)",
    "Y, Yb = Split<num_outputs = 2>(T)",
    "Yi = NonZero(T)  Y = Cast<to = 1>(Yi)",
    "Y = Unique<axis = 1>(T)",
    "Ys = ReduceSum<keepdims = 0>(T, k1)  Yc = Less(Ys, none)  Y = Compress<axis = 0>(T, Yc)",
    "Ys = Concat<axis = 0>(N, kn1)  Y = Reshape(T, Ys)",
    "Ys = Concat<axis = 0>(N, M)  Y = Reshape(T, Ys)",
    "Ys = Concat<axis = 0>(N, M)  Y = ConstantOfShape(Ys)",
    "Ys = Concat<axis = 0>(N, k1)  Y = Expand(T, Ys)",
    'Y = Resize(T, "", scales)',
    "Ya = Squeeze(N)  Yb = Squeeze(M)  Yd = Squeeze(STRIDE)  Yr = Range(Ya, Yb, Yd)  "
    "Yf = Cast<to = 1>(Yr)  Y = Unsqueeze(Yf, k0)",
]
INTEGERS = {f"k{value}".replace("-", "n"): value for value in (-3, -2, -1, 0, 1, 2, 3, 5)}


def random_model(rng):
    """Return a chain of steps, whose sizes are computed from the data and from each other."""
    numbers, matrices, steps = [], ["x"], []
    for position in range(rng.randint(3, 7)):
        choices = {
            "AXIS": ["k0", "k1"],
            "POSITIVE": ["k1", "k2", "k3"],
            "STRIDE": ["k1", "k2", "kn1", "kn2"],
            "Y": [f"v{position}"],
            **dict.fromkeys("NMO", numbers[-2:] * 4 + list(INTEGERS)),
            **dict.fromkeys("TU", matrices[-2:]),
        }
        chosen = {word: rng.choice(names) for word, names in choices.items()}
        step = rng.choice(NUMBER_STEPS + MATRIX_STEPS if position else NUMBER_STEPS[-2:])
        (numbers if step in NUMBER_STEPS else matrices).append(chosen["Y"])
        steps.append(re.sub(r"\b(Y|[A-Z]+\b)", lambda word, to=chosen: to[word[0]], step))
    constants = [f"int64[1] {name} = {{{value}}}" for name, value in INTEGERS.items()]
    constants += ["float none = {0}", "float third = {0.33}", "float[2] scales = {1.3, 0.7}"]
    return parse(f"g (float[3, 4] x) => (v0) <{', '.join(constants)}> {{ {'  '.join(steps)} }}")


def test_no_data_makes_a_tensor_outgrow_its_bound(load):
    rng, data, compared = random.Random(0), np.random.default_rng(0), 0
    for _ in range(250):
        model = random_model(rng)
        runs = []
        for share in (0, 0.3, 0.7, 1):
            x = (data.random((3, 4)) * np.where(data.random((3, 4)) < share, 1, -1)).astype("f4")
            try:
                runs.append(oracle.run(model, {"x": x * (data.random((3, 4)) < 0.8)}))
            except oracle.REFUSALS:
                continue
        if not runs:
            continue
        try:
            graph = load(model)
        except ob.InvalidInputError:  # onnxruntime also concatenates empty tensors of any shape.
            continue
        if not any("assumed" in note for note in graph.notes):
            compared += 1
            for made in runs:
                assert oracle.smaller(graph, made) == {}, onnx.printer.to_text(model)
    assert compared > 160

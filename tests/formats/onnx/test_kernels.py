"""Single operators, against the shapes that onnxruntime's kernels give them."""

import random

import numpy as np
import pytest
from onnx import helper, printer

from tests.formats.onnx import oracle
from tests.formats.onnx.text import parse

# A scale and its zero point, for uint8 and for int8.
U, S = "scale, uzero", "scale, szero"
CONSTANTS = "float scale = {0.5}, uint8 uzero = {0}, int8 szero = {0}"
QKV = "float[2, 5, 16] x, float[16, 48] w, float[48] b"
GROUPED = "float[1, 3, 32] q, float[1, 3, 16] k, float[1, 3, 16] v"
EMBEDDING = "int32[2, 5] ids, float[9, 8] words, float[7, 8] places, float[8] g"

# Inputs, constants, a node, and perhaps an old operator set. "ms" stands for com.microsoft.
CASES = [
    ("float[1, 64] x", "int64 s = {4}, int64 n = {16}", 'y = STFT(x, s, "", n)'),
    ("float[1, 64] x, float[16] w", "int64 s = {4}", "y = STFT(x, s, w)"),
    ("float[1, 64, 1] x, float[16] w", "int64 s = {4}", "y = STFT<onesided = 0>(x, s, w)"),
    ("float[1] x", "int64[1] k = {2}, int64[1] n = {9}",
     "a = Abs(k)  b = Abs(n)  y = Range(a, b, a)"),
    ("float[3, 4] x", "int64[2] p = {1, 2}, int32[1] k = {1}", 'a = Neg(k)  y = Pad(x, p, "", a)'),
    ("float[1, 1, 2, 2] x, int64[1, 1, 2, 2] i", "int64[4] s = {1, 1, 5, 5}",
     "y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(x, i, s)"),
    ("float[2, 3] x", "int64[0] none = {}", "y = ReduceSum(x, none)"),
    ("float[2, 3] x, int64[0] none", "", "y = ReduceSum(x, none)"),
    ("float[2, 3] x", "int64[1] k = {0}", "y, i = TopK(x, k)"),
    ("float[2, 3] x", "", "y, mask = Dropout(x)"),
    ("float[2, 3] x", "", "y, mask = Dropout(x)", 9),
    ("float[2, 3] x, float[3] p", "", "y, m, v, a, b = BatchNormalization(x, p, p, p, p)", 9),
    ("float[2, 5, 8] x, float[8] g", "", "y, d = SimplifiedLayerNormalization(x, g)"),
    # What the optimizer writes
    ("float x", "", "y = ms.Gelu(x)"),
    ("float[2, 8] x", "", "y = ms.QuickGelu(x)"),
    ("float[2, 8] x, float[8] b", "", "y = ms.FastGelu(x, b)"),
    ("float[2, 8] x, float[8] b", "", "y = ms.BiasGelu(x, b)"),
    ("float[2, 8] x, float[4, 8] w", "", 'y = ms.FusedGemm<activation = "Relu", transB = 1>(x, w)'),
    ("float[3, 8, 2] x, float[8, 4] w", "", "y = ms.FusedMatMul<transA = 1>(x, w)"),
    ("float[5, 3, 8] x, float[3, 8, 4] w", "", "y = ms.FusedMatMul<transBatchA = 1>(x, w)"),
    ("float[1, 3, 9, 9] x, float[4, 3, 3, 3] w", "",
     'y = ms.FusedConv<activation = "Relu", strides = [2, 2]>(x, w)'),
    ("float[2, 5, 8] x, float[8] g", "", 'y, "", "", s = ms.SkipLayerNormalization(x, x, g)'),
    ("float[2, 5, 8] x, float[8] g", "", "y, m, d = ms.SkipLayerNormalization(x, x, g)"),
    ("float[2, 5, 8] x, float[8] g", "",
     'y, "", "", s = ms.SkipSimplifiedLayerNormalization(x, x, g)'),
    (EMBEDDING, "", 'y, m, s = ms.EmbedLayerNormalization(ids, "", words, places, "", g, g)'),
    (QKV, "", "y = ms.Attention<num_heads = 2>(x, w, b)"),
    (QKV, "", "y = ms.Attention<num_heads = 2, qkv_hidden_sizes = [12, 12, 24]>(x, w, b)"),
    (f"{QKV}, float[2, 2, 2, 7, 8] past", "",
     'y, now = ms.Attention<num_heads = 2>(x, w, b, "", past)'),
    (QKV, "", "y, now = ms.Attention<num_heads = 2>(x, w, b)"),
    ("float[2, 5, 16] q, float[2, 7, 16] k, float[2, 7, 24] v", "",
     "y = ms.MultiHeadAttention<num_heads = 2>(q, k, v)"),
    ("float[2, 5, 16] q, float[2, 7, 16] k", "",
     "y, keys, values = ms.MultiHeadAttention<num_heads = 2>(q, k, k)"),
    ("float[2, 5, 16] q, float[2, 2, 7, 8] k", "",
     "y = ms.MultiHeadAttention<num_heads = 2>(q, k, k)"),
    ("float[2, 5, 16] q, float[2, 2, 7, 8] past", "float[?, ?, ?, ?] qk",
     'y, keys, values, qk = ms.MultiHeadAttention<num_heads = 2>(q, q, q, "", "", "", past, past)'),
    (f"{GROUPED}, float[1, 2, 4, 8] past", "int32[1] last = {6}, int32 total = {7}",
     "y, keys, values = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>"
     "(q, k, v, past, past, last, total)"),
    (f"{GROUPED}, float[1, 2, 20, 8] past", "int32[1] last = {6}, int32 total = {7}",
     "y, keys, values = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>"
     "(q, k, v, past, past, last, total)"),
    (GROUPED, "int32[1] last = {2}, int32 total = {3}",
     "y, keys, values = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>"
     '(q, k, v, "", "", last, total)'),
    ("float[1, 3, 64] q, float[1, 2, 4, 8] past", "int32[1] last = {6}, int32 total = {7}",
     "y, keys, values = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>"
     '(q, "", "", past, past, last, total)'),
    ("float[2, 5, 16] x, int64[2, 5] p, float[9, 4] c", "", "y = ms.RotaryEmbedding(x, p, c, c)"),
    # What the quantizer writes
    ("float x", "", f"y = ms.QuantizeLinear(x, {U})"),
    ("uint8[2, 3] x", "", f"y = ms.DequantizeLinear(x, {U})"),
    ("uint8[2, 1] a, uint8[3] b", "", f"y = ms.QLinearAdd(a, {U}, b, {U}, {U})"),
    ("uint8[2, 1] a, uint8[3] b", "", f"y = ms.QLinearMul(a, {U}, b, {U}, {U})"),
    ("uint8[2, 3] x", "", f"y = ms.QLinearSigmoid(x, {U}, {U})"),
    ("uint8[2, 3] x", "", f"y = ms.QLinearLeakyRelu(x, {U}, {U})"),
    ("uint8[2, 3] x", "", f"y = ms.QLinearSoftmax<opset = 13>(x, {U}, {U})"),
    ("uint8[2, 3] x", "", f"y = ms.QLinearConcat<axis = -1>({U}, x, {U}, x, {U})"),
    ("bool[4, 1, 1] c, uint8[2, 3] x", "", f"y = ms.QLinearWhere(c, x, {U}, x, {U}, {U})"),
    ("uint8[1, 4, 6, 5] x", "", f"y = ms.QLinearGlobalAveragePool(x, {U}, {U})"),
    ("uint8[1, 4, 6, 5] x", "", f"y = ms.QLinearGlobalAveragePool<channels_last = 1>(x, {U}, {U})"),
    ("uint8[1, 9, 9, 3] x, int8[4, 3, 3, 3] w", "",
     f"y = ms.QLinearConv<channels_last = 1>(x, {U}, w, {S}, {U})"),
    ("uint8[2, 8] x, int8[4, 8] w", "", f'y = ms.QGemm<transB = 1>(x, {U}, w, {S}, "", {U})'),
    ("uint8[2, 8] x, int8[8, 4] w", "", f"y = ms.QGemm(x, {U}, w, {S})"),
    ("float[3, 2, 8] x, int8[8, 4] w", "", f"y = ms.DynamicQuantizeMatMul(x, w, {S})"),
    ("uint8[3, 2, 8] x, int8[8, 4] w", "", "y = ms.MatMulIntegerToFloat(x, w, scale, scale)"),
    ("uint8[2, 5, 16] x, int8[16, 48] w, float[48] b", "",
     "y = ms.QAttention<num_heads = 2>(x, w, b, scale, scale)"),
    ("uint8[2, 5, 16] x, int8[16, 48] w, float[48] b, float[2, 2, 2, 7, 8] past", "",
     'y, now = ms.QAttention<num_heads = 2>(x, w, b, scale, scale, "", "", "", past)'),
    (EMBEDDING.replace("float", "uint8"), "",
     'y, m = ms.QEmbedLayerNormalization(ids, "", words, places, "", g, g, "", '
     'scale, scale, "", scale, scale, uzero, uzero, "", uzero, uzero)'),
    ("float[5, 2, 3] x, int8[2, 3, 16] w, int8[2, 4, 16] r, float[2] s", "int8[2] z = {0, 0}",
     'y, h, c = ms.DynamicQuantizeLSTM<hidden_size = 4, direction = "bidirectional">'
     '(x, w, r, "", "", "", "", "", s, z, s, z)'),
    ("float[2, 3, 32] x, uint8[6, 2, 8] w, float[12] s", "",
     "y = ms.MatMulNBits<K = 32, N = 6, bits = 4, block_size = 16>(x, w, s)"),
    ("float[2, 3, 32] x, uint8[96] w, float[12] s", "",
     "y = ms.MatMulBnb4<K = 32, N = 6, quant_type = 1, block_size = 16>(x, w, s)"),
    ("uint8[9, 16] w, int64[2, 5] i, float[9, 2] s", "",
     "y = ms.GatherBlockQuantized<block_size = 16, bits = 4>(w, i, s)"),
]  # fmt: skip


def one_node(inputs, constants, node, opset=21):
    constants = ", ".join(filter(None, (CONSTANTS, constants)))
    node = node.replace("ms.", "com.microsoft.")
    return parse(f"g ({inputs}) => (y) <{constants}> {{ {node} }}", opset)


def operator_of(case):
    return case[2].split("  ")[-1].split(" = ")[1].split("(")[0].split("<")[0]


@pytest.mark.parametrize("case", CASES, ids=operator_of)
def test_operator_has_its_kernels_shapes(load, case):
    model = one_node(*case)
    graph = load(model)
    assert oracle.different(graph, oracle.run(model, oracle.ones(graph))) == {}
    assert not any("assumed" in note for note in graph.notes)


def test_cache_has_room_for_the_new_tokens_if_their_total_is_unknown(load):
    node = "y, keys, values = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>"
    inputs = f"{GROUPED}, float[1, 2, 4, 8] past, int32[1] last, int32 total"
    model = one_node(inputs, "", f"{node}(q, k, v, past, past, last, total)")
    graph = load(model)
    feeds = oracle.ones(graph) | {"last": np.int32([6]), "total": np.array(7, np.int32)}
    assert oracle.different(graph, oracle.run(model, feeds)) == {}


def sliding(rng, *, dilates=True):
    """Return the attributes of a window that slides over two axes."""
    kernel = [rng.randint(1, 4) for _ in range(2)]
    attributes = {"kernel_shape": kernel, "strides": [rng.randint(1, 4) for _ in kernel]}
    if dilates and rng.random() < 0.4:
        attributes["dilations"] = [rng.randint(1, 2) for _ in kernel]
    if rng.random() < 0.5:
        return attributes | {"auto_pad": rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])}
    return attributes | {"pads": [rng.randrange(size) for size in kernel * 2]}


def with_attributes(model, attributes):
    model.graph.node[0].attribute.extend(helper.make_attribute(*a) for a in attributes.items())
    return model


def random_pool(rng):
    kind, node = rng.choice(
        [
            ("float", "y, i = MaxPool(x)"),
            ("float", "y = AveragePool(x)"),
            ("float", "y = LpPool(x)"),
            ("uint8", "y = ms.NhwcMaxPool(x)"),
            ("uint8", f"y = ms.QLinearAveragePool(x, {U}, {U})"),
            ("uint8", f"y = ms.QLinearAveragePool<channels_last = 1>(x, {U}, {U})"),
        ]
    )
    shape = [1, *(rng.randint(7, 14) for _ in range(3))]
    attributes = sliding(rng, dilates="QLinear" not in node) | {"ceil_mode": rng.randint(0, 1)}
    return with_attributes(one_node(f"{kind}{shape} x", "", node, rng.choice([19, 22])), attributes)


def random_convolution(rng):
    operator, attributes = rng.choice(["Conv", "ConvTranspose"]), sliding(rng)
    if operator == "ConvTranspose" and rng.random() < 0.5:
        attributes["output_padding"] = [rng.randrange(size) for size in attributes["strides"]]
    shape, kernel = [1, 2, rng.randint(7, 14), rng.randint(7, 14)], attributes["kernel_shape"]
    inputs = f"float{shape} x, float{[2, 2, *kernel]} w"
    return with_attributes(one_node(inputs, "", f"y = {operator}(x, w)"), attributes)


def random_resize(rng):
    image = f"float[1, 1, {10 * rng.randint(1, 12)}, {rng.randint(5, 99)}] x"
    scales = f"float[4] s = {{1, 1, {rng.randint(10, 29) / 10}, {rng.randint(3, 7) / 3}}}"
    sizes = f"int64[2] s = {{{rng.randint(9, 99)}, {rng.randint(9, 99)}}}"
    policy = f'keep_aspect_ratio_policy = "{rng.choice(["not_larger", "not_smaller"])}"'
    constants, node, opset = rng.choice(
        [
            (scales, "y = Upsample(x, s)", 9),
            (scales, "y = Resize(x, s)", 10),
            (scales, 'y = Resize(x, "", s)', 19),
            (sizes, f'y = Resize<axes = [2, 3], {policy}>(x, "", "", s)', 19),
        ]
    )
    return one_node(image, constants, node, opset)


def random_range(rng):
    start, step = rng.randint(-9, 9) / 10, rng.choice([0.1, 0.3, -0.7, 0.01])
    end = np.round(start + step * rng.randint(0, 40), 2)
    numbers = f"float a = {{{start}}}, float b = {{{end}}}, float c = {{{step}}}"
    return one_node("", numbers, "y = Range(a, b, c)")


def random_slice(rng):
    start, end = (rng.choice([rng.randint(-9, 9), 2**63 - 1, -(2**63) + 1]) for _ in range(2))
    lists = {"a": start, "b": end, "axis": 0, "step": rng.choice([1, 2, -1, -3])}
    constants = ", ".join(f"int64[1] {name} = {{{value}}}" for name, value in lists.items())
    return one_node(f"float[{rng.randint(0, 7)}] x", constants, "y = Slice(x, a, b, axis, step)")


@pytest.mark.parametrize(
    "make", [random_pool, random_convolution, random_resize, random_range, random_slice]
)
def test_rounding_is_the_kernels(load, make):
    rng, compared = random.Random(0), 0
    for _ in range(200):
        model = make(rng)
        graph = load(model)
        try:
            made = oracle.run(model, oracle.ones(graph))
        except oracle.REFUSALS:
            continue
        wrong = oracle.smaller if oracle.departs_from_onnx(model) else oracle.different
        assert wrong(graph, made) == {}, printer.to_text(model)
        compared += 1
    assert compared > 100

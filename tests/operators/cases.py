"""Random cases of every operator, each with what PyTorch computes for it."""

import math
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from tests.operators.case import Case

FUSED = {
    "NONE": lambda x: x,
    "RELU": torch.relu,
    "RELU6": functional.relu6,
    "RELU_N1_TO_1": functional.hardtanh,
}


def floats(rng, *shape):
    return np.asarray(rng.normal(0, 2, shape), np.float32)


def positive(rng, *shape):
    return np.asarray(rng.uniform(0.5, 3, shape), np.float32)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def some_shape(rng, least_rank=1):
    rank = rng.integers(least_rank, 5)
    return tuple(pick(rng, 1, 2, 3, 5, 8, 9, 19) for _ in range(rank))


def ints(values, data_type=np.int64):
    return np.array(values, data_type)


class Window:
    def __init__(self, rng, *, dilates=True, rank=2):
        def each(*choices):
            return [pick(rng, *choices) for _ in range(rank)]

        self.taps = each(1, 1, 2, 3, 3, 5)
        self.strides = each(1, 1, 2, 2, 3)
        if rng.random() < 0.2:
            self.taps = self.strides = [1] * rank
        self.dilations = each(1, 1, 2) if dilates else [1] * rank
        self.reach = [(t - 1) * d + 1 for t, d in zip(self.taps, self.dilations, strict=True)]
        self.sizes = [r + extra for r, extra in zip(self.reach, each(0, 2, 7, 12, 33), strict=True)]

    def same(self, lower=False):
        """Return each axis's padding, as TensorFlow and ONNX define it."""
        pads = []
        for size, stride, reach in zip(self.sizes, self.strides, self.reach, strict=True):
            total = max((math.ceil(size / stride) - 1) * stride + reach - size, 0)
            pads.append((total // 2, total - total // 2)[:: -1 if lower else 1])
        return pads

    def tflite(self, rng):
        padding, fused = pick(rng, "SAME", "VALID"), pick(rng, *FUSED)
        options = {"padding": padding, "activation": fused}
        options["stride_h"], options["stride_w"] = self.strides
        return options, self.same() if padding == "SAME" else [(0, 0)] * 2, FUSED[fused]

    def onnx(self, rng):
        options = {"strides": tuple(self.strides), "dilations": tuple(self.dilations)}
        mode = pick(rng, "NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        if mode != "NOTSET":
            pads = [(0, 0)] * len(self.taps) if mode == "VALID" else self.same(mode == "SAME_LOWER")
            return options | {"auto_pad": mode}, pads
        pads = [tuple(rng.integers(taps, size=2).tolist()) for taps in self.taps]
        return options | {"pads": tuple(np.transpose(pads).ravel().tolist())}, pads


def padded(x, pads, value=0.0):
    return functional.pad(x, [margin for pair in pads[::-1] for margin in pair], value=value)


def channels_last(function):
    return lambda x, *rest: function(x.movedim(-1, 1), *rest).movedim(1, -1)


def _groups(rng):
    """Return the groups, and the channels and the filters of each."""
    if rng.random() < 0.3:
        return pick(rng, 1, 3, 8, 19), 1, pick(rng, 1, 1, 1, 2)
    return pick(rng, 1, 1, 2, 3), pick(rng, 1, 3, 8, 20, 130), pick(rng, 1, 5, 16)


def onnx_convolution(rng):
    window = Window(rng, rank=pick(rng, 1, 2, 2, 2))
    options, pads = window.onnx(rng)
    groups, channels, filters = _groups(rng)
    convolve = functional.conv2d if len(pads) == 2 else functional.conv1d
    inputs = [
        floats(rng, pick(rng, 1, 2, 5), groups * channels, *window.sizes),
        floats(rng, groups * filters, channels, *window.taps),
        *[floats(rng, groups * filters)] * rng.integers(2),
    ]

    def reference(x, w, bias=None):
        return convolve(padded(x, pads), w, bias, window.strides, 0, window.dilations, groups)

    return Case("Conv", inputs, reference, options | {"group": groups})


def tflite_convolution(rng):
    window = Window(rng)
    options, pads, fused = window.tflite(rng)
    options["dilation_h"], options["dilation_w"] = window.dilations
    groups, channels, filters = _groups(rng)
    is_depthwise = channels == 1 and rng.random() < 0.8
    ends = (1, groups * filters) if is_depthwise else (groups * filters, channels)
    inputs = [
        floats(rng, pick(rng, 1, 2, 5), *window.sizes, groups * channels),
        floats(rng, ends[0], *window.taps, ends[1]) / channels,
        pick(rng, None, floats(rng, groups * filters)),
    ]

    @channels_last
    def reference(x, w, bias):
        w = w.movedim(-1, 0 if is_depthwise else 1)
        settings = window.strides, 0, window.dilations, groups
        return fused(functional.conv2d(padded(x, pads), w, bias, *settings))

    return Case("DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D", inputs, reference, options)


def _pooled(x, window, pads, is_largest, counts_padding=False):
    if is_largest:
        x = padded(x, pads, -math.inf)
        return functional.max_pool2d(x, window.taps, window.strides, 0, window.dilations)
    ones = torch.ones(x.shape[1], 1, *window.taps, dtype=x.dtype)
    settings = None, window.strides, 0, window.dilations, x.shape[1]
    counts = functional.conv2d(padded(torch.ones_like(x), pads, counts_padding), ones, *settings)
    return functional.conv2d(padded(x, pads), ones, *settings) / counts


def tflite_pool(rng):
    window, is_largest = Window(rng, dilates=False), pick(rng, True, False)
    options, pads, fused = window.tflite(rng)
    options["filter_h"], options["filter_w"] = window.taps
    x = floats(rng, pick(rng, 1, 3), *window.sizes, pick(rng, 1, 8, 13))
    x = x.round() if is_largest else x  # Ties go to the first.
    reference = channels_last(lambda x: fused(_pooled(x, window, pads, is_largest)))
    return Case("MAX_POOL_2D" if is_largest else "AVERAGE_POOL_2D", [x + 0.01], reference, options)


def onnx_pool(rng):
    window, is_largest, counts = Window(rng), pick(rng, True, False), pick(rng, 0, 1)
    options, pads = window.onnx(rng)
    options |= {"kernel_shape": tuple(window.taps), "count_include_pad": counts}
    x = floats(rng, pick(rng, 1, 3), pick(rng, 1, 8, 13), *window.sizes)
    x = x.round() if is_largest else x  # Ties go to the first.
    reference = partial(
        _pooled, window=window, pads=pads, is_largest=is_largest, counts_padding=counts
    )
    return Case("MaxPool" if is_largest else "AveragePool", [x], reference, options)


def pool_that_rounds_up(rng):
    window, is_largest, counts = Window(rng, dilates=False), pick(rng, True, False), pick(rng, 0, 1)
    pads = [int(rng.integers(taps // 2 + 1)) for taps in window.taps]
    options = {"kernel_shape": tuple(window.taps), "strides": tuple(window.strides)}
    options |= {"pads": (*pads, *pads), "ceil_mode": 1, "count_include_pad": counts}
    pool = partial(functional.avg_pool2d, count_include_pad=bool(counts))
    pool = functional.max_pool2d if is_largest else pool
    return Case(
        "MaxPool" if is_largest else "AveragePool",
        [floats(rng, 2, 9, *window.sizes)],
        lambda x: pool(x, window.taps, window.strides, pads, ceil_mode=True),
        options,
    )


def _sides(rng):
    return [pick(rng, 1, 2, 7, 16, 40) for _ in range(3)]


def _thinned(rng, shape):
    """Return a shape that broadcasts to this one."""
    shape = tuple(pick(rng, 1, size, size) for size in shape)
    return shape[rng.integers(len(shape) + 1) :] if rng.random() < 0.3 else shape


def fully_connected(rng):
    (rows, depth, columns), fused = _sides(rng), pick(rng, *FUSED)
    bias = pick(rng, None, floats(rng, columns))
    return Case(
        "FULLY_CONNECTED",
        [floats(rng, pick(rng, 1, 3), rows, depth), floats(rng, columns, depth), bias],
        lambda x, w, b: FUSED[fused](functional.linear(x.flatten(0, 1), w, b)),
        {"activation": fused},
    )


def gemm(rng):
    rows, depth, columns = _sides(rng)
    first, second = rng.integers(2, size=2).tolist()
    left, right = (rows, depth)[:: 1 - 2 * first], (depth, columns)[:: 1 - 2 * second]
    return Case(
        "Gemm",
        [floats(rng, *left), floats(rng, *right), floats(rng, *_thinned(rng, (rows, columns)))],
        lambda a, b, c: 0.5 * (a.T if first else a) @ (b.T if second else b) + 3 * c,
        {"transA": first, "transB": second, "alpha": 0.5, "beta": 3.0},
    )


def matmul(rng):
    rows, depth, columns = _sides(rng)
    left = pick(rng, (depth,), *[(*_thinned(rng, (2, 3)), rows, depth)] * 5)
    right = pick(rng, (depth,), *[(*_thinned(rng, (2, 3)), depth, columns)] * 5)
    return Case("MatMul", [floats(rng, *left), floats(rng, *right)], torch.matmul)


def batch_matmul(rng):
    rows, depth, columns = _sides(rng)
    first, second = rng.integers(2, size=2).tolist()
    left, right = (rows, depth)[:: 1 - 2 * first], (depth, columns)[:: 1 - 2 * second]
    return Case(
        "BATCH_MATMUL",
        [floats(rng, *_thinned(rng, (2, 3)), *side) for side in (left, right)],
        lambda a, b: (a.mT if first else a) @ (b.mT if second else b),
        {"adj_x": bool(first), "adj_y": bool(second)},
    )


_TANH_GELU = partial(functional.gelu, approximate="tanh")
CURVES = [
    ("ABS Abs", torch.abs, {}),
    ("ELU Elu", functional.elu, {}),
    ("Elu", partial(functional.elu, alpha=0.3), {"alpha": 0.3}),
    ("EXP Exp", torch.exp, {}),
    ("Erf", torch.erf, {}),
    ("GELU Gelu", functional.gelu, {}),
    ("GELU", _TANH_GELU, {"approximate": True}),
    ("Gelu", _TANH_GELU, {"approximate": "tanh"}),
    ("HARD_SWISH HardSwish", functional.hardswish, {}),
    ("HardSigmoid", functional.hardsigmoid, {"alpha": 1 / 6}),
    ("LEAKY_RELU LeakyRelu", partial(functional.leaky_relu, negative_slope=-0.3), {"alpha": -0.3}),
    ("LOGISTIC Sigmoid", torch.sigmoid, {}),
    ("NEG Neg", torch.neg, {}),
    ("RELU Relu", torch.relu, {}),
    ("RELU6", functional.relu6, {}),
    ("RELU_0_TO_1", lambda x: x.clamp(0, 1), {}),
    ("RELU_N1_TO_1", functional.hardtanh, {}),
    ("Clip", lambda x: x.clamp(min=-1), {"min": -1.0}),
    ("SQUARE", torch.square, {}),
    ("TANH Tanh", torch.tanh, {}),
    ("CAST Cast Dropout Identity", torch.clone, {}),
    ("LOG Log", torch.log, {}),
    ("RSQRT", torch.rsqrt, {}),
    ("Reciprocal", torch.reciprocal, {}),
    ("SQRT Sqrt", torch.sqrt, {}),
]
_OF_POSITIVES = (torch.log, torch.rsqrt, torch.reciprocal, torch.sqrt, torch.pow, torch.div)
BINARIES = [
    ("ADD Add Sum", torch.add),
    ("DIV Div", torch.div),
    ("MAXIMUM Max", torch.maximum),
    ("MINIMUM Min", torch.minimum),
    ("MUL Mul", torch.mul),
    ("POW Pow", torch.pow),
    ("PRELU PRelu", lambda x, slope: torch.where(x > 0, x, x * slope)),
    ("SQUARED_DIFFERENCE", lambda a, b: (a - b) ** 2),
    ("SUB Sub", torch.sub),
]


def curve(name, function, options, rng):
    draw = positive if function in _OF_POSITIVES else floats
    return Case(name, [draw(rng, *some_shape(rng, 0))], function, options)


def binary(name, function, rng):
    shape = some_shape(rng, 0)
    draw = positive if function in _OF_POSITIVES else floats
    fused = pick(rng, *FUSED) if name in ("ADD", "DIV", "MUL", "SUB") else "NONE"
    inputs = [draw(rng, *pick(rng, shape, _thinned(rng, shape))) for _ in range(2)]
    if function in (torch.maximum, torch.minimum):
        inputs = [np.asarray(side.round()) for side in inputs]
    return Case(name, inputs, lambda a, b: FUSED[fused](function(a, b)), {"activation": fused})


def clip(rng):
    bounds = pick(rng, [-1, 2], [None, 2], [-1])
    settings = [None if bound is None else np.array(bound, np.float32) for bound in bounds]
    return Case("Clip", [floats(rng, *some_shape(rng)), *settings], torch.clamp, fixed=(1, 2))


def reduction(rng):
    x, keeps = floats(rng, *some_shape(rng)), pick(rng, False, True)
    axes = rng.choice(x.ndim, rng.integers(1, x.ndim + 1), replace=False) - pick(rng, 0, x.ndim)
    name = pick(rng, "MEAN", "SUM", "ReduceMean", "ReduceSum", "REDUCE_MAX", "ReduceMax")
    function = {"ME": torch.mean, "SU": torch.sum, "MA": torch.amax}[
        name.upper().removeprefix("REDUCE").strip("_")[:2]
    ]
    if function is torch.amax:
        axes = np.arange(axes.min(), axes.max() + 1)
    return Case(name, [x, axes], lambda x, axes: function(x, axes.tolist(), keeps))


def global_pool(rng):
    x = floats(rng, *some_shape(rng, 3))
    name, function = pick(rng, ("GlobalAveragePool", torch.mean), ("GlobalMaxPool", torch.amax))
    return Case(name, [x], lambda x: function(x, list(range(2, x.ndim)), True))


def batch_norm(rng):
    shape, is_training = (4, *some_shape(rng)), pick(rng, 0, 1)
    vectors = [*(floats(rng, shape[1]) for _ in range(3)), positive(rng, shape[1])]

    def reference(x, scale, shift, mean, variance):
        statistics = (None, None) if is_training else (mean, variance)
        y = functional.batch_norm(x, *statistics, scale, shift, bool(is_training), eps=0.01)
        spread, centre = torch.var_mean(x.detach().movedim(1, 0).flatten(1), 1, correction=0)
        running = 0.8 * mean + 0.2 * centre, 0.8 * variance + 0.2 * spread
        return (y, *running) if is_training else y

    options = {"epsilon": 0.01, "momentum": 0.8, "training_mode": is_training}
    return Case(
        "BatchNormalization", [floats(rng, *shape) + 5, *vectors], reference, options, (3, 4)
    )


def layer_norm(rng):
    shape = (*some_shape(rng), 7)
    axis = int(rng.integers(len(shape)))
    affine = [floats(rng, *shape[axis:]) for _ in range(pick(rng, 1, 2))]

    def reference(x, *affine):
        return functional.layer_norm(x, shape[axis:], *affine)

    return Case("LayerNormalization", [floats(rng, *shape), *affine], reference, {"axis": axis})


def softmax(rng):
    x = floats(rng, *some_shape(rng))
    axis = int(rng.integers(-x.ndim, x.ndim))
    return pick(
        rng,
        Case("SOFTMAX", [x], lambda x: (0.7 * x).softmax(-1), {"beta": 0.7}),
        Case("LOG_SOFTMAX", [100 * x], lambda x: x.log_softmax(-1)),
        Case("Softmax", [x], lambda x: x.softmax(axis), {"axis": axis}),
        Case("LogSoftmax", [x], lambda x: x.log_softmax(axis), {"axis": axis}),
        Case(
            "Softmax",
            [x],
            lambda x: x.flatten(axis).softmax(-1).view(x.shape),
            {"axis": axis},
            (),
            11,
        ),
    )


def reshape(rng):
    x = floats(rng, *some_shape(rng))
    name = pick(
        rng, "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "Reshape", "Squeeze", "Unsqueeze", "Flatten"
    )
    return Case(name, [x], lambda x: x.reshape(1, -1))


def transpose(rng):
    x = floats(rng, *some_shape(rng))
    order = rng.permutation(x.ndim).tolist()
    return pick(
        rng,
        Case("TRANSPOSE", [x, ints(order, np.int32)], lambda x, _: x.permute(order)),
        Case("Transpose", [x], lambda x: x.permute(order), {"perm": tuple(order)}),
    )


def broadcast(rng):
    shape = some_shape(rng)
    inputs = [floats(rng, *_thinned(rng, shape)), ints(shape)]
    return Case(pick(rng, "BROADCAST_TO", "Expand"), inputs, lambda x, _: x.expand(shape))


def pad(rng):
    x = floats(rng, *some_shape(rng))
    pads, value = rng.integers(3, size=(x.ndim, 2)), np.array(1.5, np.float32)

    def reference(x, _=None, value=0.0, *axes):
        return padded(x, pads.tolist(), float(value))

    backwards = [pads[::-1].T.ravel(), value, -1 - np.arange(x.ndim)]
    return pick(
        rng,
        Case("PAD", [x, pads], reference),
        Case("PADV2", [x, pads, value], reference, fixed=(2,)),
        Case("Pad", [x], reference, {"pads": tuple(pads.T.ravel().tolist())}),
        Case("Pad", [x, *backwards], reference, fixed=(2,)),
    )


def join(rng):
    shape = some_shape(rng)
    axis = int(rng.integers(-len(shape), len(shape)))
    parts = [floats(rng, *shape).repeat(pick(rng, 1, 2), axis) for _ in range(pick(rng, 1, 2, 3))]
    name = pick(rng, "CONCATENATION", "Concat", "PACK")
    if name == "PACK":
        parts = [floats(rng, *shape) for _ in parts]
    function = torch.stack if name == "PACK" else torch.cat
    return Case(name, parts, lambda *parts: function(parts, axis), {"axis": axis})


def split(rng):
    x = floats(rng, *some_shape(rng))
    axis = int(rng.integers(-x.ndim, x.ndim))
    x = np.concatenate([x, -x], axis)
    sizes = [1, x.shape[axis] - 1]
    return pick(
        rng,
        Case("SPLIT", [ints(axis), x], lambda _, x: x.chunk(2, axis)),
        Case("SPLIT_V", [x, ints(sizes), ints(axis)], lambda x, *_: x.split(sizes, axis)),
        Case("Split", [x, ints(sizes)], lambda x, _: x.split(sizes, axis), {"axis": axis}),
        Case("UNPACK", [x], lambda x: x.unbind(axis), {"axis": axis}),
    )


def some_slice(rng):
    x = floats(rng, *some_shape(rng))
    starts = [int(rng.integers(size)) for size in x.shape]
    stops = [
        int(rng.integers(start, size)) + 1 for start, size in zip(starts, x.shape, strict=True)
    ]
    steps = [pick(rng, 1, 1, 2, 3) for _ in x.shape]
    from_the_end = np.subtract(starts, x.shape)
    box, stepped = tuple(map(slice, starts, stops)), tuple(map(slice, starts, stops, steps))
    bounds = [from_the_end, ints(stops), ints(steps)]
    masks = {"shrink_axis_mask": 1, "begin_mask": 2, "end_mask": 2}
    masked = (starts[0], slice(None, None, steps[1:2] and steps[1]), *stepped[2:])[: x.ndim]
    return pick(
        rng,
        Case("SLICE", [x, ints(starts), np.subtract(stops, starts)], lambda x, *_: x[box]),
        Case("STRIDED_SLICE", [x, *bounds], lambda x, *_: x[stepped]),
        Case("STRIDED_SLICE", [x, *bounds], lambda x, *_: x[masked], masks),
        Case("Slice", [x, *bounds[:2], np.arange(x.ndim), bounds[2]], lambda x, *_: x[stepped]),
        Case("Gather", [x, ints(from_the_end[-1])], lambda x, _: x[..., starts[-1]], {"axis": -1}),
    )


# Each kind of case, with how many of it to try
KINDS = {
    **dict.fromkeys((onnx_convolution, tflite_convolution), 80),
    **dict.fromkeys((tflite_pool, onnx_pool, pool_that_rounds_up, reduction, some_slice), 30),
    **dict.fromkeys((fully_connected, gemm, matmul, batch_matmul, softmax, reshape), 20),
    **dict.fromkeys((clip, global_pool, batch_norm, transpose, broadcast, pad, join, split), 12),
}
DRAWS = {kind.__name__: (kind, count) for kind, count in KINDS.items()}
for names, function, options in CURVES:
    for name in names.split():
        DRAWS[" ".join((name, *options))] = partial(curve, name, function, options), 3
for names, function in BINARIES:
    for name in names.split():
        DRAWS[name] = partial(binary, name, function), 8

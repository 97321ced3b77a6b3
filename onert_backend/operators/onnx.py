"""The layer of each operator of ONNX. Newer versions take as inputs what were once attributes."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from onert_backend.ir.operand import Shape
from onert_backend.operators import common, moves
from onert_backend.operators.common import activation
from onert_backend.operators.layers import (
    Around,
    BatchNorm,
    Binary,
    Clip,
    Convolution,
    Curve,
    Layer,
    LayerNorm,
    Literal,
    Pooling,
    Product,
    Reduction,
    Sliding,
    Softmax,
)
from onert_backend.operators.reading import Reading, axes_of, axis_of, require

_FIRST_WITH_ONE_SOFTMAX_AXIS = 13  # Before this opset, it ran over all the axes from that one on.


def _listed(node: Reading, name: str, place: int) -> Sequence[int]:
    """Return integers that are an input or an attribute. There are none if it is left out."""
    return node.integers(place) if node.has(place) else node.options.get(name, ())


def _axes(node: Reading, taps: Shape) -> tuple[Sliding, Sliding]:
    """Return the rows and the columns. A sequence is taken for an image of one row."""
    rank = len(taps)
    require(rank in (1, 2), f"it has {rank} dimensions")
    image = node.shape(0)
    require(len(image) == len(node.output) == rank + 2 and image[0] == node.output[0])
    options = node.options
    mode = options.get("auto_pad", "NOTSET")
    pads = options.get("pads", (0,) * 2 * rank)
    strides = options.get("strides", (1,) * rank)
    dilations = options.get("dilations", (1,) * rank)
    require(len(pads) == 2 * rank and len(strides) == len(dilations) == rank)

    def sliding(k: int) -> Sliding:
        axis = Sliding(image[2 + k], node.output[2 + k], taps[k], strides[k], dilations[k])
        if mode == "NOTSET":
            axis = axis._replace(before=pads[k], after=pads[rank + k])
        elif mode != "VALID":
            axis = common.same_padded(axis, more_before=mode == "SAME_LOWER")
        return common.checked(axis, may_round_up=bool(options.get("ceil_mode")))

    return sliding(0) if rank == 2 else Sliding(1, 1), sliding(rank - 1)


def _convolution(node: Reading) -> Convolution:
    weights = node.shape(1)
    rows, columns = _axes(node, weights[2:])
    batch, channels = node.shape(0)[:2]
    filters, group_channels = weights[:2]
    groups = node.options.get("group", 1)
    require(channels == groups * group_channels and filters % groups == 0)
    require(filters == node.output[1] and (not node.has(2) or node.shape(2) == (filters,)))
    return Convolution(batch, channels, filters, groups, rows, columns, channels_last=False)


def _pool(node: Reading, *, is_largest: bool) -> Pooling:
    rows, columns = _axes(node, node.options["kernel_shape"])
    batch, channels = node.shape(0)[:2]
    require(channels == node.output[1])
    counts_padding = bool(node.options.get("count_include_pad"))
    return Pooling(batch, channels, rows, columns, False, is_largest, counts_padding)


def _spatial_axes(node: Reading) -> range:
    return range(2, len(node.shape(0)))


def _reduced_axes(node: Reading) -> Sequence[int]:
    is_none_all = not node.options.get("noop_with_empty_axes")
    return _listed(node, "axes", 1) or range(len(node.shape(0)) * is_none_all)


def _reduction(node: Reading, *, is_mean: bool) -> Reduction:
    return common.reduction(node, _reduced_axes(node), is_mean=is_mean)


def _gemm(node: Reading) -> Product:
    options = node.options
    require(len(node.shape(0)) == len(node.shape(1)) == 2)
    stated = Product(
        left=node.shape(0),
        right=node.shape(1),
        output=(),
        transposes_left=bool(options.get("transA")),
        transposes_right=bool(options.get("transB")),
        scale=options.get("alpha", 1.0),
        bias_scale=options.get("beta", 1.0),
    )
    return common.product(node, stated)


def _matmul(node: Reading) -> Product:
    left = node.shape(0)
    right = node.shape(1)
    require(left and right)
    left = (1, *left) if len(left) == 1 else left
    right = (*right, 1) if len(right) == 1 else right
    return common.product(node, Product(left, right, ()))


def _arithmetic(function: Binary, node: Reading) -> Layer:
    require("axis" not in node.options, "it broadcasts as before opset 7")
    return common.arithmetic(function, node)


def _clip(node: Reading) -> Layer:
    if "min" in node.options or "max" in node.options:
        bounds = node.options.get("min", -math.inf), node.options.get("max", math.inf)
        return activation(Curve.CLAMP, node, *bounds)
    node.require_setting(1)
    node.require_setting(2)
    return Clip(node.count)


def _hard_sigmoid(node: Reading) -> Layer:
    line = node.options.get("alpha", 0.2), node.options.get("beta", 0.5)
    return activation(Curve.HARD_SIGMOID, node, *line)


def _gelu(node: Reading) -> Layer:
    is_approximate = node.options.get("approximate") == "tanh"
    return activation(Curve.TANH_GELU if is_approximate else Curve.GELU, node)


def _batch_norm(node: Reading) -> BatchNorm:
    shape = node.shape(0)
    output, *running = node.outputs
    require(len(shape) >= 2 and shape == output)
    vectors = (*map(node.shape, range(1, 5)), *running)
    require(all(vector == shape[1:2] for vector in vectors))
    is_training = bool(node.options.get("training_mode"))
    require(is_training or not running, "it is in training mode, as before opset 14")
    require(len(running) in (0, 2), "it gives only one running statistic")
    momentum = node.options.get("momentum", 0.9) if is_training else None
    return BatchNorm(Around.axis(shape, 1), node.options.get("epsilon", 1e-5), momentum)


def _layer_norm(node: Reading) -> LayerNorm:
    shape = node.shape(0)
    normalised = shape[axis_of(node.options.get("axis", -1), len(shape)) :]
    require(all(node.shape(place) == normalised for place in (1, 2) if node.has(place)))
    length = math.prod(normalised)
    return LayerNorm(node.count // length, length, node.options.get("epsilon", 1e-5))


def _softmax(node: Reading, *, is_log: bool) -> Softmax:
    shape = node.shape(0)
    require(shape == node.output)
    is_flattened = (node.graph.opset or _FIRST_WITH_ONE_SOFTMAX_AXIS) < _FIRST_WITH_ONE_SOFTMAX_AXIS
    axis = axis_of(node.options.get("axis", 1 if is_flattened else -1), len(shape))
    if is_flattened:
        shape = (*shape[:axis], math.prod(shape[axis:]))
    return Softmax(Around.axis(shape, axis), is_log)


def _dropout(node: Reading) -> Layer:
    is_training = node.has(2) and any(node.integers(2))
    require(not is_training, "it is in training mode: export the model after calling eval()")
    return moves.reshape(node)


def _pad(node: Reading) -> Layer:
    is_plain = node.options.get("mode", "constant") == "constant" and not node.options.get("value")
    require(is_plain, "it pads with other than zeros or a constant input")
    rank = len(node.shape(0))
    margins = _listed(node, "pads", 1)
    axes = axes_of(_listed(node, "axes", 3) or range(rank), rank)
    require(len(margins) == 2 * len(axes))
    sides = np.zeros((2, rank), np.int64)
    sides[:, axes] = np.reshape(margins, (2, -1))
    return moves.pad(node, sides[0].tolist(), sides[1].tolist(), 2)


def _slice(node: Reading) -> Layer:
    ranges = [range(size) for size in node.shape(0)]
    starts = _listed(node, "starts", 1)
    stops = _listed(node, "ends", 2)
    axes = axes_of(_listed(node, "axes", 3) or range(len(starts)), len(ranges))
    steps = _listed(node, "steps", 4) or [1] * len(starts)
    require(len(starts) == len(stops) == len(axes) == len(steps) and all(steps))
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        ranges[axis] = ranges[axis][start:stop:step]
    return moves.sliced(node, ranges)


def _gather(node: Reading) -> Layer:
    ranges = [range(size) for size in node.shape(0)]
    axis = axis_of(node.options.get("axis", 0), len(ranges))
    index, *others = node.integers(1)
    require(not others, "it gathers at more than one index")
    ranges[axis] = ranges[axis][index:][:1]
    return moves.sliced(node, ranges)


def _constant_of_shape(node: Reading) -> Literal:
    require(node.outputs)
    return Literal(np.array(node.options.get("value", 0.0)))


_PLAIN_CURVES = {
    "Abs": Curve.ABS,
    "Erf": Curve.ERF,
    "Exp": Curve.EXP,
    "HardSwish": Curve.HARD_SWISH,
    "Log": Curve.LOG,
    "Neg": Curve.NEGATE,
    "Reciprocal": Curve.RECIPROCAL,
    "Sigmoid": Curve.SIGMOID,
    "Sqrt": Curve.SQRT,
    "Tanh": Curve.TANH,
}
_BINARIES = {
    "Add": Binary.ADD,
    "Div": Binary.DIVIDE,
    "Max": Binary.MAXIMUM,
    "Min": Binary.MINIMUM,
    "Mul": Binary.MULTIPLY,
    "PRelu": Binary.PRELU,
    "Pow": Binary.POWER,
    "Sub": Binary.SUBTRACT,
    "Sum": Binary.ADD,
}

LAYERS: dict[str, Callable[[Reading], Layer]] = {
    **{name: partial(activation, curve) for name, curve in _PLAIN_CURVES.items()},
    **{name: partial(_arithmetic, function) for name, function in _BINARIES.items()},
    **dict.fromkeys(("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), moves.reshape),
    **dict.fromkeys(("Cast", "CastLike"), common.cast),
    "AveragePool": partial(_pool, is_largest=False),
    "BatchNormalization": _batch_norm,
    "Clip": _clip,
    "Concat": lambda node: moves.concatenation(node, node.options.get("axis", 1)),
    "ConstantOfShape": _constant_of_shape,
    "Conv": _convolution,
    "Dropout": _dropout,
    "Elu": lambda node: activation(Curve.ELU, node, node.options.get("alpha", 1)),
    "Expand": moves.broadcast,
    "Gather": _gather,
    "Gelu": _gelu,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda node: common.reduction(node, _spatial_axes(node), is_mean=True),
    "GlobalMaxPool": lambda node: common.largest(node, _spatial_axes(node)),
    "HardSigmoid": _hard_sigmoid,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda node: activation(Curve.LEAKY_RELU, node, node.options.get("alpha", 0.01)),
    "LogSoftmax": partial(_softmax, is_log=True),
    "MatMul": _matmul,
    "MaxPool": partial(_pool, is_largest=True),
    "Pad": _pad,
    "ReduceMax": lambda node: common.largest(node, _reduced_axes(node)),
    "ReduceMean": partial(_reduction, is_mean=True),
    "ReduceSum": partial(_reduction, is_mean=False),
    "Relu": partial(activation, Curve.CLAMP, b=math.inf),
    "Slice": _slice,
    "Softmax": partial(_softmax, is_log=False),
    "Split": lambda node: moves.split(node, 0, node.options.get("axis", 0)),
    "Transpose": moves.transpose,
}

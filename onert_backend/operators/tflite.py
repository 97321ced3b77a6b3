"""The layer of each operator of TFLite and circle."""

import math
from collections.abc import Callable
from functools import partial

from onert_backend.operators import common, moves
from onert_backend.operators.common import activation
from onert_backend.operators.layers import (
    UNCLAMPED,
    Around,
    Binary,
    Clamp,
    Convolution,
    Curve,
    Layer,
    Pooling,
    Product,
    Sliding,
    Softmax,
)
from onert_backend.operators.reading import Reading, require

_CLAMPS = {
    "NONE": UNCLAMPED,
    "RELU": Clamp(0.0),
    "RELU6": Clamp(0.0, 6.0),
    "RELU_N1_TO_1": Clamp(-1.0, 1.0),
}


def _fused(node: Reading) -> Clamp:
    name = node.options.get("activation", "NONE")
    require(name in _CLAMPS, f"its fused activation is {name}")
    return _CLAMPS[name]


def _axes(node: Reading, taps: tuple[int, ...]) -> tuple[Sliding, Sliding]:
    image = node.shape(0)
    require(len(image) == len(node.output) == 4 and image[0] == node.output[0])

    def sliding(axis: int, letter: str) -> Sliding:
        stride = node.options.get(f"stride_{letter}", 0)
        dilation = node.options.get(f"dilation_{letter}", 1)
        bare = Sliding(image[axis], node.output[axis], taps[axis - 1], stride, dilation)
        is_padded = node.options.get("padding") == "SAME"
        require(not is_padded or (stride > 0 and bare.out_size == -(-bare.size // stride)))
        return common.checked(common.same_padded(bare) if is_padded else bare)

    return sliding(1, "h"), sliding(2, "w")


def _convolution(node: Reading, *, is_depthwise: bool) -> Convolution:
    weights = node.shape(1)
    require(len(weights) == 4)
    rows, columns = _axes(node, weights[1:3])
    batch, _, _, channels = node.shape(0)
    group_channels, filters = weights[::3] if is_depthwise else weights[::-3]
    groups, left_over = divmod(channels, group_channels)
    require(not left_over and filters % groups == 0 and filters == node.output[3])
    require(not is_depthwise or group_channels == 1)
    require(not node.has(2) or math.prod(node.shape(2)) == filters)
    return Convolution(
        batch=batch,
        channels=channels,
        filters=filters,
        groups=groups,
        rows=rows,
        columns=columns,
        channels_last=True,
        filters_last=is_depthwise,
        clamp=_fused(node),
    )


def _pool(node: Reading, *, is_largest: bool) -> Pooling:
    rows, columns = _axes(node, (node.options.get("filter_h", 0), node.options.get("filter_w", 0)))
    batch, _, _, channels = node.shape(0)
    require(channels == node.output[3])
    return Pooling(batch, channels, rows, columns, True, is_largest, clamp=_fused(node))


def _fully_connected(node: Reading) -> Product:
    require(not node.options.get("weights_format"), "its weights are shuffled")
    weights = node.shape(1)
    require(len(weights) == 2)
    rows, left_over = divmod(math.prod(node.shape(0)), weights[1])
    require(not left_over)
    left = rows, weights[1]
    return common.product(
        node, Product(left, weights, (), transposes_right=True, clamp=_fused(node))
    )


def _batch_matmul(node: Reading) -> Product:
    require(min(len(node.shape(0)), len(node.shape(1))) >= 2)
    transposes = bool(node.options.get("adj_x")), bool(node.options.get("adj_y"))
    return common.product(node, Product(node.shape(0), node.shape(1), (), *transposes))


def _arithmetic(function: Binary, node: Reading) -> Layer:
    return common.arithmetic(function, node, _fused(node))


def _softmax(node: Reading, *, is_log: bool) -> Softmax:
    length = (1, *node.shape(0))[-1]
    beta = 1.0 if is_log else node.options.get("beta", 0.0)
    return Softmax(Around(node.count // length, length, 1), is_log, beta)


def _gelu(node: Reading) -> Layer:
    return activation(Curve.TANH_GELU if node.options.get("approximate") else Curve.GELU, node)


def _concatenation(node: Reading) -> Layer:
    require(_fused(node) == UNCLAMPED, "it has a fused activation")
    return moves.concatenation(node, node.options.get("axis", 0))


def _pad(node: Reading) -> Layer:
    margins = node.integers(1)
    return moves.pad(node, margins[::2], margins[1::2], 2)


def _slice(node: Reading) -> Layer:
    starts = node.integers(1)
    require(len(starts) == len(node.output))
    pairs = zip(starts, node.output, strict=True)
    return moves.sliced(node, [range(start, start + size) for start, size in pairs])


def _strided_slice(node: Reading) -> Layer:
    options = node.options
    is_plain = not any(map(options.get, ("ellipsis_mask", "new_axis_mask", "offset")))
    require(is_plain, "it has an ellipsis, a new axis or an offset")
    shape = node.shape(0)
    starts, stops, steps = (node.integers(place) for place in (1, 2, 3))
    require(len(starts) == len(stops) == len(steps) <= len(shape) and all(steps))
    ranges = [range(size) for size in shape]
    for axis, step in enumerate(steps):
        start = None if options.get("begin_mask", 0) >> axis & 1 else starts[axis]
        stop = None if options.get("end_mask", 0) >> axis & 1 else stops[axis]
        is_dropped = options.get("shrink_axis_mask", 0) >> axis & 1
        ranges[axis] = ranges[axis][start:][:1] if is_dropped else ranges[axis][start:stop:step]
    return moves.sliced(node, ranges)


_PLAIN_CURVES = {
    "ABS": Curve.ABS,
    "EXP": Curve.EXP,
    "HARD_SWISH": Curve.HARD_SWISH,
    "LOG": Curve.LOG,
    "LOGISTIC": Curve.SIGMOID,
    "NEG": Curve.NEGATE,
    "RSQRT": Curve.RSQRT,
    "SQRT": Curve.SQRT,
    "SQUARE": Curve.SQUARE,
    "TANH": Curve.TANH,
}
_BINARIES = {
    "ADD": Binary.ADD,
    "DIV": Binary.DIVIDE,
    "MAXIMUM": Binary.MAXIMUM,
    "MINIMUM": Binary.MINIMUM,
    "MUL": Binary.MULTIPLY,
    "POW": Binary.POWER,
    "PRELU": Binary.PRELU,
    "SQUARED_DIFFERENCE": Binary.SQUARED_DIFFERENCE,
    "SUB": Binary.SUBTRACT,
}

LAYERS: dict[str, Callable[[Reading], Layer]] = {
    **{name: partial(activation, curve) for name, curve in _PLAIN_CURVES.items()},
    **{name: partial(_arithmetic, function) for name, function in _BINARIES.items()},
    **dict.fromkeys(("EXPAND_DIMS", "RESHAPE", "SQUEEZE"), moves.reshape),
    **dict.fromkeys(("CAST", "DEQUANTIZE"), common.cast),
    **dict.fromkeys(("CONCATENATION", "PACK"), _concatenation),
    **dict.fromkeys(("PAD", "PADV2"), _pad),
    "AVERAGE_POOL_2D": partial(_pool, is_largest=False),
    "BATCH_MATMUL": _batch_matmul,
    "BROADCAST_TO": moves.broadcast,
    "CONV_2D": partial(_convolution, is_depthwise=False),
    "DEPTHWISE_CONV_2D": partial(_convolution, is_depthwise=True),
    "ELU": partial(activation, Curve.ELU, a=1),
    "FULLY_CONNECTED": _fully_connected,
    "GELU": _gelu,
    "LEAKY_RELU": lambda node: activation(Curve.LEAKY_RELU, node, node.options.get("alpha", 0)),
    "LOG_SOFTMAX": partial(_softmax, is_log=True),
    "MAX_POOL_2D": partial(_pool, is_largest=True),
    "MEAN": lambda node: common.reduction(node, node.integers(1), is_mean=True),
    "REDUCE_MAX": lambda node: common.largest(node, node.integers(1)),
    "RELU": partial(activation, Curve.CLAMP, b=math.inf),
    "RELU6": partial(activation, Curve.CLAMP, b=6),
    "RELU_0_TO_1": partial(activation, Curve.CLAMP, b=1),
    "RELU_N1_TO_1": partial(activation, Curve.CLAMP, a=-1, b=1),
    "SLICE": _slice,
    "SOFTMAX": partial(_softmax, is_log=False),
    "SPLIT": lambda node: moves.split(node, 1, node.integers(0)[0]),
    "SPLIT_V": lambda node: moves.split(node, 0, node.integers(2)[0]),
    "STRIDED_SLICE": _strided_slice,
    "SUM": lambda node: common.reduction(node, node.integers(1), is_mean=False),
    "TRANSPOSE": moves.transpose,
    "UNPACK": lambda node: moves.split(node, 0, node.options.get("axis", 0)),
}

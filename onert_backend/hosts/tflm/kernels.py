"""What TFLite Micro's reference kernels do with memory, from their source."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from onert_backend.ir.graph import Graph, Operand, Operation, Role

_Operands: TypeAlias = Sequence[Operand]

_INT = 4
_MAX_SIDE = 2**20  # A longer axis comes from a damaged file.
_POINTER = 8  # The largest, as on a 64-bit host.

_PLAIN_KERNELS = """
    ABS ADD ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_ARGS
    BROADCAST_TO CALL_ONCE CAST CEIL CONCATENATION COS CUMSUM DEPTH_TO_SPACE DEQUANTIZE DIV ELU
    EQUAL EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD GATHER GATHER_ND GREATER GREATER_EQUAL
    HARD_SWISH L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT
    LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MINIMUM MUL NEG NOT_EQUAL PACK PAD PADV2
    PRELU QUANTIZE READ_VARIABLE RELU RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR ROUND
    RSQRT SELECT_V2 SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT
    SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB TANH TRANSPOSE UNPACK VAR_HANDLE ZEROS_LIKE
"""
_WITHOUT_SCRATCH = frozenset(_PLAIN_KERNELS.split())


def _count(operand: Operand) -> int:
    return math.prod(operand.shape)


def _unpacked_filter(inputs: _Operands, output: Operand) -> list[int]:
    return [_count(inputs[1])] if inputs[1].data_type == "int4" else []


def _reduction(inputs: _Operands, output: Operand) -> list[int]:
    return [_INT * len(inputs[0].shape), _INT * _count(inputs[1])]


def _mean(inputs: _Operands, output: Operand) -> list[int]:
    sums = [] if inputs[0].is_float else [_INT * _count(output)]
    return sums + _reduction(inputs, output)


def _svdf(inputs: _Operands, output: Operand) -> list[int]:
    filtered = [_INT * inputs[0].shape[0] * inputs[1].shape[0]]
    return filtered if inputs[0].is_float else [*filtered, _INT * _count(output)]


def _lstm(inputs: _Operands, output: Operand) -> list[int]:
    cell_state = [operand for operand in inputs if operand.role is Role.STATE][1]
    return [cell_state.size] * 4


def _transpose_conv(inputs: _Operands, output: Operand) -> list[int] | None:
    return {"float32": [], "int8": [_INT * _count(output)]}.get(output.data_type)


# The buffers that each kernel asks for, in order, from its inputs and its first output.
_SCRATCH: dict[str, Callable[[_Operands, Operand], list[int] | None]] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), _unpacked_filter),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN"), _reduction),
    **dict.fromkeys(("MEAN", "SUM"), _mean),
    "SVDF": _svdf,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "TRANSPOSE_CONV": _transpose_conv,
    "ADD_N": lambda inputs, _: [_POINTER * len(inputs)],
    "MIRROR_PAD": lambda inputs, _: [_INT * len(inputs[0].shape)] * 2,
}


def scratch_sizes(graph: Graph, operation: Operation) -> list[int] | None:
    """Return the scratch that an operation asks for, or None if we do not know."""
    if operation.custom:
        return None
    if operation.type not in _SCRATCH:
        return [] if operation.type in _WITHOUT_SCRATCH else None
    inputs = [graph.operands[index] for index in operation.given_inputs]
    try:
        return _SCRATCH[operation.type](inputs, graph.operands[operation.outputs[0]])
    except IndexError:  # It does not have the operands of the kernel that we know.
        return None


def safe_distance(graph: Graph, operation: Operation) -> int | None:
    """Return how far below its first input an output must start to overlap it, if it may."""
    if operation.custom or not operation.given_inputs or not operation.outputs:
        return None
    if operation.type in ("PAD", "PADV2"):
        # It writes in order, and each input value once. So it is enough that the two end together.
        growth = (
            graph.operands[operation.outputs[0]].size
            - graph.operands[operation.given_inputs[0]].size
        )
        return growth if growth >= 0 else None
    if operation.type in ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"):
        return _window_distance(graph, operation)
    return None


def _window_distance(graph: Graph, operation: Operation) -> int | None:
    """Derive the safe distance of a convolution or a pool.

    These kernels loop over batch, row, column and channel, and finish one output value before they
    write it. So all the values before j are written by the time that j reads its inputs, and must
    not have reached them. The distance is the most by which j's address passes the lowest that it
    reads. Both addresses are sums over the four loops, so each loop's worst case is found alone.
    """
    convolves = operation.type in ("CONV_2D", "DEPTHWISE_CONV_2D")
    options, operands = operation.options, [graph.operands[i] for i in operation.given_inputs]
    used = [*operands[: 1 + convolves], *(graph.operands[i] for i in operation.outputs[:1])]
    if len(used) != 2 + convolves or any(len(each.shape) != 4 or not each.size for each in used):
        return None
    source, output = used[0], used[-1]
    window = (
        used[1].shape[1:3]
        if convolves
        else (options.get("filter_h", 0), options.get("filter_w", 0))
    )
    strides = options.get("stride_h", 0), options.get("stride_w", 0)
    dilations = options.get("dilation_h", 1), options.get("dilation_w", 1)
    if min(*window, *strides, *dilations) < 1 or max(output.shape) > _MAX_SIDE:
        return None

    same = options.get("padding") == "SAME"
    rows, columns = (
        _first_taps(
            source.shape[k + 1], output.shape[k + 1], window[k], strides[k], dilations[k], same
        )
        for k in range(2)
    )
    channels = np.arange(output.shape[3])
    # A full convolution reads every input channel for each output channel.
    first_channels = (
        0 * channels if operation.type == "CONV_2D" else channels * source.shape[3] // len(channels)
    )
    firsts = np.arange(output.shape[0]), rows, columns, first_channels
    loops = zip(firsts, _strides(output), _strides(source), strict=True)
    return max(
        0, sum(int((np.arange(len(read)) * out - read * of).max()) for read, out, of in loops)
    )


def _first_taps(
    size: int, out_size: int, window: int, stride: int, dilation: int, same: bool
) -> np.ndarray:
    """Return, for each output position along an axis, the first input position that it reads."""
    reach = (window - 1) * dilation + 1
    padding = max(0, (out_size - 1) * stride + reach - size) // 2 if same else 0
    origin = np.arange(out_size) * stride - padding
    return np.minimum(np.where(origin < 0, origin % dilation, origin), size - 1)


def _strides(operand: Operand) -> list[int]:
    """Return the bytes from one index to the next along each axis."""
    return [operand.size // math.prod(operand.shape[: axis + 1]) for axis in range(4)]

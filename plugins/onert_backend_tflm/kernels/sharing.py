"""Where a kernel's output may lie on its input: at its address, inside it, or sliding under it.

An output that starts `d` bytes below its input writes its byte `w` onto the input's byte `w - d`.
So if no read is ever more than `d` behind the end of what has been written, `d` is safe, and so is
each larger distance. That is the kernel's lead. No set of kernels is given a lead below the
reference kernels', so any plan can be tried out on those.

Only what follows from a kernel's loops is allowed. A damaged operation is allowed nothing.
"""

import math
from typing import Any

from numpy.typing import NDArray

from onert_backend import Graph, InvalidInputError, Operand, Operation
from onert_backend.targets import Reuse, Shape, rule_for
from onert_backend_tflm.builds import KernelSet
from onert_backend_tflm.kernels.window import step_of, window_of
from onert_backend_tflm.kernels.window_distance import window_distance

# Each of these reads a value, or a vector of them, before it writes those of the same positions,
# and never goes back. That holds for the reference kernels and for CMSIS-NN's, broadcasts included.
_ELEMENTWISE = """
    RESHAPE SQUEEZE EXPAND_DIMS
    ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE PRELU LOGICAL_AND LOGICAL_OR
    RELU RELU6 LEAKY_RELU ELU HARD_SWISH LOGISTIC TANH QUANTIZE
    ABS NEG SQUARE SQRT RSQRT EXP LOG SIN COS FLOOR CEIL ROUND LOGICAL_NOT
"""
_SAFE_AT_ONE_ADDRESS = frozenset(_ELEMENTWISE.split())

# Cadence's library for HiFi cores forbids equal pointers in its sigmoid and in requantizing.
_FORBIDDEN_BY_A_VENDOR = frozenset(("LOGISTIC", "QUANTIZE"))


def reuse_of(operation: Operation) -> Reuse:
    """Return how the output may take an input's address. Every set of kernels allows the same."""
    return rule_for(operation).reuse if operation.type in _SAFE_AT_ONE_ADDRESS else Reuse.NONE


def is_portable(graph: Graph, operation: Operation) -> bool:
    """Return False if some vendor's kernels forbid running an operation in place."""
    if operation.type not in _FORBIDDEN_BY_A_VENDOR:
        return True
    # From uint8 or to it, QUANTIZE is always the reference kernel's loop.
    tensors = operation.given_inputs + operation.outputs
    has_uint8 = any(graph.operands[index].data_type == "uint8" for index in tensors)
    return operation.type == "QUANTIZE" and has_uint8


def lead_of(graph: Graph, operation: Operation, kernels: KernelSet) -> int | None:
    """Return how far below its first input the output must start to overlap it, if it may."""
    if not _maps_first_input(graph, operation):
        return None
    if operation.type == "SLICE":
        return 0  # It copies value by value, in order, and so never reads below where it writes.
    if operation.type in ("PAD", "PADV2"):
        return _pad_lead(graph, operation, kernels)
    window = window_of(graph, operation)
    return None if window is None else window_distance(window, kernels)


def view_start_of(graph: Graph, operation: Operation) -> int | None:
    """Return the first byte of its input that a slice copies, if it copies one unbroken run.

    With its output there it copies each value onto itself, under every set of kernels.
    STRIDED_SLICE does that by memcpy with two equal pointers, which compilers rely on too.
    """
    if operation.type not in _TAKEN_BY or not _maps_first_input(graph, operation):
        return None
    source, output = _ends(graph, operation)
    box = _TAKEN_BY[operation.type](graph, operation, source.shape)
    if box is None:
        return None
    start = 0
    is_run_begun = False
    for axis, taken in enumerate(box):
        side = source.shape[axis]
        begin = taken.start
        length = len(taken)
        if length != output.shape[axis] or not 0 <= begin <= side - length:
            return None
        # Below the first axis of which it takes several indices, it must take them all.
        if is_run_begun and length != side:
            return None
        is_run_begun = is_run_begun or length > 1
        start += begin * step_of(source, axis)
    return start


def _sliced(graph: Graph, operation: Operation, shape: Shape) -> list[range] | None:
    """Return the indices that a SLICE takes along each axis."""
    begins, sizes = (_integers(graph, operation, slot, (len(shape),)) for slot in (1, 2))
    if begins is None or sizes is None:
        return None
    axes = zip(begins.tolist(), sizes.tolist(), shape, strict=True)
    return [range(begin, side if size == -1 else begin + size) for begin, size, side in axes]


def _strided(graph: Graph, operation: Operation, shape: Shape) -> list[range] | None:
    """Return those that a STRIDED_SLICE takes, if it has strides of 1 and only the plain masks."""
    begins, ends, strides = (_integers(graph, operation, k, (len(shape),)) for k in (1, 2, 3))
    options = dict(operation.options)
    begin_mask = options.pop("begin_mask", 0)
    end_mask = options.pop("end_mask", 0)
    if begins is None or ends is None or strides is None:
        return None
    if any(options.values()) or (strides != 1).any():
        return None
    box = []
    for axis, side in enumerate(shape):
        begin = None if begin_mask >> axis & 1 else begins[axis]
        end = None if end_mask >> axis & 1 else ends[axis]
        box.append(range(side)[begin:end])  # The kernel wraps and clamps them as Python does.
    return box


_TAKEN_BY = {"SLICE": _sliced, "STRIDED_SLICE": _strided}


def _pad_lead(graph: Graph, operation: Operation, kernels: KernelSet) -> int | None:
    """Return a pad's lead. It writes in order, so the lead is largest at the last input value."""
    source, output = _ends(graph, operation)
    paddings = _integers(graph, operation, 1, (len(source.shape), 2))
    if paddings is None:
        return None
    lead = output.size - source.size
    for axis, (before, after) in enumerate(paddings.tolist()):
        if min(before, after) < 0 or before + source.shape[axis] + after != output.shape[axis]:
            return None
        lead -= after * step_of(output, axis)  # These are written after the last read.
    if kernels is KernelSet.DSP and source.data_type == "int8":
        # arm_pad_s8 hands memcpy up to a row at a time, and what memcpy copies must not overlap.
        # With Helium it copies by a loop of its own instead, upwards.
        lead += math.prod(source.shape[-2:])
    return lead


def _maps_first_input(graph: Graph, operation: Operation) -> bool:
    """Return whether a builtin operator makes one tensor of its first input's type and rank."""
    if operation.custom or len(operation.outputs) != 1 or not operation.inputs:
        return False
    first, *others = operation.inputs
    if first is None or first in others:  # As a filter, say, it would be read for every pixel.
        return False
    source, output = _ends(graph, operation)
    is_alike = source.data_type == output.data_type and len(source.shape) == len(output.shape)
    return is_alike and source.size > 0 and output.size > 0


def _ends(graph: Graph, operation: Operation) -> tuple[Operand, Operand]:
    return graph.operands[operation.given_inputs[0]], graph.operands[operation.outputs[0]]


def _integers(
    graph: Graph, operation: Operation, slot: int, shape: tuple[int, ...]
) -> NDArray[Any] | None:
    """Return an input's values, if the file holds them as integers of this shape."""
    index = operation.inputs[slot] if slot < len(operation.inputs) else None
    if index is None:
        return None
    operand = graph.operands[index]
    if operand.shape != shape or operand.data_type not in ("int32", "int64"):
        return None
    try:
        return operand.array()
    except InvalidInputError:
        return None

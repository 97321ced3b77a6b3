"""How many instructions an operator takes, to weigh the time that tiling adds.

The rates are a least-squares fit to int8 operators that ran under QEMU: docs/tiling.md has the
method and the error. Only ratios between two forms of one model are used.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from onert_backend import Graph, Operand, Operation
from onert_backend_tflm.builds import Build, KernelSet
from onert_backend_tflm.kernels.in_header import REPLACED
from onert_backend_tflm.tiling.layers import RESHAPES


class Rates(NamedTuple):
    """The instructions for each call, and for each pixel, value and product of the output.

    A copy counts a pixel for each run of bytes, and a value for each byte.
    """

    call: float
    pixel: float
    value: float
    product: float = 0


class Effort(NamedTuple):
    """The instructions of one operator, whatever the height of its output."""

    call: float
    per_value: float

    def of(self, values: int) -> float:
        """Return those for an output of so many values."""
        return self.call + self.per_value * values


_ON_ANY_CORE = {
    "CONCATENATION": Rates(1200, 36, 0.56),
    "SLICE": Rates(660, 29, 35),
    "STRIDED_SLICE": Rates(970, 54, 0.46),
    "other": Rates(200, 0, 8),
}
_REFERENCE = _ON_ANY_CORE | {
    "convolution": Rates(670, 0, 290, 51),
    "pointwise": Rates(670, 0, 155, 68),
    "depthwise": Rates(670, 17, 350, 38),
    "pool": Rates(80, 0, 110, 28),
    "arithmetic": Rates(1600, 0, 84),
    "PAD": Rates(670, 18, 33),
}
_DSP = _ON_ANY_CORE | {
    "convolution": Rates(3300, 8, 79, 1.35),
    "pointwise": Rates(2250, 0, 40, 1.53),
    "depthwise": Rates(3100, 24, 0, 7.5),
    "pool": Rates(270, 16, 21, 5.4),
    "arithmetic": Rates(1150, 0, 79),
    "PAD": Rates(930, 0.8, 0.55),
}
_HELIUM = _ON_ANY_CORE | {
    "convolution": Rates(2900, 1.4, 32, 0.096),
    "pointwise": Rates(660, 0, 15, 0.174),
    "depthwise": Rates(2700, 27, 8.1, 1.04),
    "pool": Rates(290, 23, 15, 1.1),
    "arithmetic": Rates(1060, 0, 14),
    "PAD": Rates(530, 0.3, 0.18),
}
# esp-nn's were not measured. They borrow those of the core that is most like theirs, and have no
# tuned PAD.
_PLAIN_PAD = {"PAD": _REFERENCE["PAD"]}
_RATES = {
    KernelSet.REFERENCE: _REFERENCE,
    KernelSet.DSP: _DSP,
    KernelSet.HELIUM: _HELIUM,
    KernelSet.ESP32: _DSP | _PLAIN_PAD,
    KernelSet.ESP32_S3: _HELIUM | _PLAIN_PAD,
    KernelSet.ESP32_P4: _HELIUM | _PLAIN_PAD,
}
# The header's own copies. Its SLICE skips a view, which nearly every slice is.
_IN_HEADER = {"CONCATENATION": Rates(500, 20, 0.4), "SLICE": Rates(500, 0, 0)}


def effort_of(
    operation: Operation, inputs: Sequence[Operand | None], output: Operand, build: Build
) -> Effort:
    """Return what an operation takes with these tensors."""
    kind, counts = counts_of(operation, inputs, output)
    is_float = output.data_type == "float32"  # The tuned kernels are for integers.
    rates = (_REFERENCE if is_float else _RATES[build.kernels])[kind]
    if build.tables_in_flash and operation.type in REPLACED:
        rates = _IN_HEADER[kind]
    per_value = (rate * count for rate, count in zip(rates[1:], counts, strict=True))
    return Effort(rates.call, sum(per_value))


def effort_in(graph: Graph, operation: Operation, build: Build) -> Effort:
    """Return what one of a graph's operations takes."""
    if not operation.outputs:
        return Effort(0, 0)
    inputs = [None if index is None else graph.operands[index] for index in operation.inputs]
    return effort_of(operation, inputs, graph.operands[operation.outputs[0]], build)


def instructions_of(graph: Graph, operation: Operation, build: Build) -> float:
    """Return about how many instructions one of a graph's operations takes."""
    values = sum(math.prod(graph.operands[index].shape) for index in operation.outputs[:1])
    return effort_in(graph, operation, build).of(values)


def total_instructions(graph: Graph, build: Build) -> float:
    """Return about how many instructions the main subgraph takes."""
    return sum(instructions_of(graph, each, build) for each in graph.subgraphs[0].operations)


def counts_of(
    operation: Operation, inputs: Sequence[Operand | None], output: Operand
) -> tuple[str, tuple[float, float, float]]:
    """Return which rates apply, and the pixels, values and products in one value of the output."""
    kind = operation.type
    options = operation.options
    values = max(math.prod(output.shape), 1)
    pixels = 1 / max(output.shape[-1], 1) if output.shape else 1
    item_size = output.size / values
    weights = inputs[1].shape if inputs[1:] and inputs[1] else ()
    if kind in ("CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"):
        products = math.prod(weights[1:])
        is_pointwise = math.prod(weights[1:-1]) == 1
        unrolled = 0 if is_pointwise else pixels * products
        return "pointwise" if is_pointwise else "convolution", (unrolled, 1, products)
    if kind == "DEPTHWISE_CONV_2D":
        taps = math.prod(weights[1:3])
        return "depthwise", (pixels * taps, 1, taps)
    if kind.endswith("POOL_2D"):
        taps = options.get("filter_h", 1) * options.get("filter_w", 1)
        return "pool", (pixels * taps, 1, taps)
    if kind == "CONCATENATION":
        joins_channels = options.get("axis", 0) in (-1, len(output.shape) - 1)
        return kind, (pixels * len(inputs) if joins_channels else 0, item_size, 0)
    if kind in ("STRIDED_SLICE", "PAD"):
        return kind, (pixels, item_size, 0)
    if kind == "SLICE":
        return kind, (pixels, 1, 0)
    if kind in ("ADD", "SUB", "MUL"):
        return "arithmetic", (0, 1, 0)
    return "other", (0, 0 if kind in RESHAPES else 1, 0)

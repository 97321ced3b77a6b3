"""The convolutions' multipliers and shifts, as the runtime computes them from a model's scales."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onert_backend import Graph, InvalidInputError, Operand, Operation
from onert_backend_tflm.builds import ALIGNMENT
from onert_backend_tflm.kernels.in_header import WRAPPED
from onert_backend_tflm.kernels.kernel import INT, channels_of

_ONE = 2**31  # as a multiplier, which is a fraction
_LEAST_SHIFT = -31  # Any lower one would shift every bit out.

_WORDS_ALIGNED = ALIGNMENT // INT
_WORDS_PER_LINE = 8


class Table(NamedTuple):
    """For each output channel, the factor is `multiplier / 2**31 * 2**shift`."""

    multipliers: tuple[int, ...]
    shifts: tuple[int, ...]


def tables_of(graph: Graph) -> list[Table]:
    """Return each table once. The tiled copies of a convolution have the same."""
    factors = dict.fromkeys(
        _factors(graph, operation)
        for subgraph in graph.subgraphs
        for operation in subgraph.operations
        if operation.type in WRAPPED and not operation.custom
    )
    return [Table(*zip(*map(fixed_point, each), strict=True)) for each in factors if each]


def _factors(graph: Graph, operation: Operation) -> tuple[float, ...]:
    """Return what takes each channel's sum to the output's scale. A float convolution has none."""
    image, weights = (graph.operands[index] for index in operation.given_inputs[:2])
    output = graph.operands[operation.outputs[0]]
    if image.data_type == "float32":
        return ()
    scales = _scales(weights)
    if len(scales) == 1:
        scales *= weights.shape[0 if operation.type == "CONV_2D" else 3]
    image_scale = _scales(image)[0]
    output_scale = _scales(output)[0]
    if output_scale == 0 or not all(map(math.isfinite, (image_scale, output_scale, *scales))):
        raise InvalidInputError(
            f'The {operation.type} that writes "{output.name}" has no table to put in flash: its '
            "output's scale is missing or 0, or a scale is not finite. Quantize the model again."
        )
    return tuple(image_scale * scale / output_scale for scale in scales)


def _scales(operand: Operand) -> tuple[float, ...]:
    """Return the scales that the runtime finds, which takes a missing one as 0."""
    return operand.quantization.scales if operand.quantization and channels_of(operand) else (0.0,)


def fixed_point(factor: float) -> tuple[int, int]:
    """Return a multiplier and a shift, as the runtime's QuantizeMultiplier does."""
    fraction, shift = math.frexp(factor)
    multiplier = int(fraction * _ONE + math.copysign(0.5, fraction))  # A half rounds away from 0.
    if multiplier == _ONE:
        multiplier //= 2
        shift += 1
    return (multiplier, shift) if shift >= _LEAST_SHIFT else (0, 0)


def initializer(tables: Sequence[Table]) -> str:
    """Return the numbers of `kTables`, as templates/tables.hpp lays them out."""
    parts = [part for table in tables for part in ((len(table.shifts),), *table)]
    return "\n".join(line for part in (*parts, (0,)) for line in _lines(part))


def _lines(words: tuple[int, ...]) -> Iterator[str]:
    words += (0,) * (-len(words) % _WORDS_ALIGNED)
    for start in range(0, len(words), _WORDS_PER_LINE):
        yield f"  {', '.join(map(str, words[start : start + _WORDS_PER_LINE]))},"

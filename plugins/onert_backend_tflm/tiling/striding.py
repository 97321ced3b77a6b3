"""Trading bytes for time in a planned model, by turning its SLICEs into STRIDED_SLICEs.

SLICE works out the address of every value, and STRIDED_SLICE copies a pixel's channels at once.
But it keeps about 120 bytes more in the tail, so only the larger slices are worth it.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from onert_backend import Graph, Operand, Operation
from onert_backend.targets import Runtime
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import Build, aligned
from onert_backend_tflm.kernels.needs import kernel_for
from onert_backend_tflm.planning.rewriting import compacted_with_plan
from onert_backend_tflm.tiling.layers import ROWS
from onert_backend_tflm.tiling.timing import instructions_of

# The masks take every other axis whole, so slices of different tensors share their constants.
_ALL_BUT_ROWS = 0b1111 & ~(1 << ROWS)
STRIDED = Operation(
    type="STRIDED_SLICE",
    inputs=(),
    outputs=(),
    options={"begin_mask": _ALL_BUT_ROWS, "end_mask": _ALL_BUT_ROWS},
)


def striding_tail(build: Build) -> int:
    """Return about how many bytes the tail grows by for each slice that is turned."""
    kernel = kernel_for(STRIDED, build.kernels)
    assert kernel is not None
    return kernel.parameters.size(build) + aligned(kernel.data.size(build))


def savings_of(graph: Graph, build: Build, sharing: Runtime) -> dict[int, float]:
    """Return the instructions that each of tiling's slices would save, by position, most first."""
    placed = predict(graph, build).tensors
    savings = {}
    for position, operation in enumerate(graph.subgraphs[0].operations):
        if operation.type != "SLICE" or operation.origin is not None:
            continue
        source = placed[operation.given_inputs[0]]
        output = placed[operation.outputs[0]]
        distance = output.offset - source.offset
        is_view = distance == sharing.access(graph, operation).view_start
        is_apart = not -output.size < distance < source.size
        strided = replace(operation, type=STRIDED.type)
        saving = instructions_of(graph, operation, build) - instructions_of(graph, strided, build)
        if saving > 0 and (is_view or is_apart):  # memcpy cannot slide bytes over themselves.
            savings[position] = saving
    return dict(sorted(savings.items(), key=lambda pair: -pair[1]))


def with_strided_slices(graph: Graph, positions: Collection[int]) -> Graph:
    """Return the graph with these slices turned. Every tensor keeps its offset."""
    main, *bodies = graph.subgraphs
    operands = list(graph.operands)
    operations = list(main.operations)
    constants: dict[tuple[int, ...], int] = {}
    for operation in operations:
        if operation.type == "SLICE" and operation.origin is None:
            begin = operation.given_inputs[1]
            constants[tuple(operands[begin].array().tolist())] = begin

    def constant(*values: int) -> int:
        if values not in constants:
            constants[values] = len(operands)
            operands.append(Operand.constant(f"tile/{len(operands)}", np.array(values, "<i4")))
        return constants[values]

    for position in positions:
        source, begin, _ = operations[position].given_inputs
        outputs = operations[position].outputs
        bottom = int(operands[begin].array()[ROWS]) + operands[outputs[0]].shape[ROWS]
        inputs = source, begin, constant(0, bottom, 0, 0), constant(1, 1, 1, 1)
        operations[position] = replace(STRIDED, inputs=inputs, outputs=outputs)
    main = replace(main, operations=tuple(operations))
    turned = replace(graph, operands=tuple(operands), subgraphs=(main, *bodies))
    return compacted_with_plan(turned, graph)

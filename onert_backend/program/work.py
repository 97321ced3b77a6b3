"""How much arithmetic an operation does."""

import math
from collections.abc import Callable, Sequence

from onert_backend.ir.graph import Graph, Operation
from onert_backend.ir.operand import Shape


def _filtered(inputs: Sequence[Shape], output: Shape) -> int:
    """Each output value takes one filter, and the weights' first axis lists the filters."""
    return math.prod(output) * math.prod(inputs[1][1:])


def _multiplied(inputs: Sequence[Shape], output: Shape) -> int:
    """Each value of the first matrix meets each column of the result."""
    rows, columns = (1, 1, *output)[-2:]
    return math.prod(output) * math.prod(inputs[0][-2:]) // max(rows, 1) if columns else 0


_MULTIPLY_ACCUMULATES: dict[str, Callable[[Sequence[Shape], Shape], int]] = {
    **dict.fromkeys(("CONV_2D", "FULLY_CONNECTED", "Conv"), _filtered),
    **dict.fromkeys(("BATCH_MATMUL", "MatMul", "Gemm"), _multiplied),
    "DEPTHWISE_CONV_2D": lambda inputs, output: math.prod(output) * math.prod(inputs[1][:-1]),
    "CONV_3D": lambda inputs, output: math.prod(output) * math.prod(inputs[1][:-1]),
    "ConvTranspose": lambda inputs, _: math.prod(inputs[0]) * math.prod(inputs[1][1:]),
    "TRANSPOSE_CONV": lambda inputs, _: math.prod(inputs[-1]) * math.prod(inputs[1][:-1]),
}


def multiply_accumulates(graph: Graph, operation: Operation) -> int:
    """Return those of a convolution or a product of matrices. Any other operation has none."""
    inputs = [graph.operands[index].shape for index in operation.given_inputs[:3]]
    count = None if operation.custom else _MULTIPLY_ACCUMULATES.get(operation.type)
    if count is None or len(inputs) < 2 or not operation.outputs:
        return 0
    return count(inputs, graph.operands[operation.outputs[0]].shape)


def work_of(graph: Graph, operation: Operation) -> int:
    """Return the multiply-accumulates, or else one for each value of its largest tensor."""
    operands = (graph.operands[index] for index in operation.given_inputs[:1] + operation.outputs)
    largest = max((math.prod(operand.shape) for operand in operands), default=0)
    return multiply_accumulates(graph, operation) or largest

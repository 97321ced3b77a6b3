"""Finding what depends only on constants."""

from dataclasses import replace

from onert_backend.ir.graph import Graph, Role
from onert_backend.program.rules import rule_for


def with_derived_constants(graph: Graph) -> Graph:
    """Return the graph with the outputs of pure operators on constants marked as constants too."""
    operands, count = list(graph.operands), 0
    for subgraph in graph.subgraphs:
        for operation in subgraph.operations:
            given = (operands[operand].role is Role.CONSTANT for operand in operation.given_inputs)
            if rule_for(operation).pure and all(given):
                for output in operation.outputs:
                    if operands[output].role is Role.ACTIVATION:
                        operands[output] = replace(operands[output], role=Role.CONSTANT)
                        count += bool(operation.given_inputs)
    note = f"{count:,} tensors depend only on constants, and are taken to be computed beforehand."
    return replace(graph, operands=tuple(operands), notes=graph.notes + (note,) * bool(count))

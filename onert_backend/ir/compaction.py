"""Tidying a Graph after a rewrite, which appends operands and leaves others unused."""

from collections.abc import Mapping
from dataclasses import replace

from onert_backend.ir.graph import Graph, Operation, Subgraph


def compacted(graph: Graph) -> Graph:
    """Return the graph without its unused operands, numbered as its file will number them.

    That is subgraph after subgraph, and then the resource variables, which no subgraph lists.
    """
    listings = [sorted(subgraph.used_tensors) for subgraph in graph.subgraphs]
    operations = (operation for subgraph in graph.subgraphs for operation in subgraph.operations)
    state = sorted({operand for operation in operations for operand in operation.state})
    kept = dict.fromkeys(operand for listing in (*listings, state) for operand in listing)
    moved = {old: new for new, old in enumerate(kept)}
    subgraphs = tuple(
        Subgraph(
            operations=tuple(_renumbered(operation, moved) for operation in subgraph.operations),
            inputs=tuple(moved[operand] for operand in subgraph.inputs),
            outputs=tuple(moved[operand] for operand in subgraph.outputs),
            operands=tuple(moved[operand] for operand in listing),
        )
        for subgraph, listing in zip(graph.subgraphs, listings, strict=True)
    )
    return replace(graph, operands=tuple(graph.operands[old] for old in kept), subgraphs=subgraphs)


def _renumbered(operation: Operation, moved: Mapping[int, int]) -> Operation:
    return replace(
        operation,
        inputs=tuple(None if operand is None else moved[operand] for operand in operation.inputs),
        outputs=tuple(moved[operand] for operand in operation.outputs),
        state=tuple(moved[operand] for operand in operation.state),
        intermediates=tuple(moved[operand] for operand in operation.intermediates),
    )

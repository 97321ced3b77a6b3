"""Finding what depends only on constants."""

from dataclasses import replace

from onert_backend._values import format_bytes
from onert_backend.ir.graph import Graph, Operation, Role, Storage
from onert_backend.program.rules import rule_for

_FOLDING_NOTE = "depend only on constants, and are taken to be computed beforehand."


def with_derived_constants(graph: Graph) -> Graph:
    """Return the graph with the outputs of pure operators on constants marked as constants too."""
    operands = list(graph.operands)
    folded = []
    for operation in (op for subgraph in graph.subgraphs for op in subgraph.operations):
        # A CastLike reads only the type of its second input.
        read = operation.given_inputs[: 1 if operation.type == "CastLike" else None]
        given = (operands[operand].role is Role.CONSTANT for operand in read)
        if not (rule_for(operation).pure and all(given)):
            continue
        for output in operation.outputs:
            if operands[output].role is Role.ACTIVATION:
                operands[output] = replace(operands[output], role=Role.CONSTANT)
                if operation.given_inputs:
                    folded.append(operands[output].size)
    note = f"{len(folded):,} tensors, of {format_bytes(sum(folded))} in all, {_FOLDING_NOTE}"
    notes = (*graph.notes, note) if folded else graph.notes
    return replace(graph, operands=tuple(operands), notes=notes)


def without_derived_constants(graph: Graph) -> Graph:
    """Return the graph as a runtime sees it that computes nothing beforehand."""
    operands = list(graph.operands)
    for index, operand in enumerate(operands):
        if operand.role is Role.CONSTANT and operand.storage is Storage.NONE:
            operands[index] = replace(operand, role=Role.ACTIVATION)
    notes = tuple(note for note in graph.notes if not note.endswith(_FOLDING_NOTE))
    return replace(graph, operands=tuple(operands), notes=notes)


def transposed_axes(graph: Graph, operation: Operation) -> tuple[int, ...] | None:
    """Return the order in which a transpose takes its input's axes, if the file stores that."""
    if operation.type not in ("TRANSPOSE", "Transpose") or not operation.given_inputs:
        return None
    source, *given = (graph.operands[index] for index in operation.given_inputs)
    if any(operand.content is None for operand in given):
        return None
    rank = len(source.shape)
    listed = given[0].array().flat if given else operation.options.get("perm", range(rank)[::-1])
    axes = tuple(int(axis) + rank if axis < 0 else int(axis) for axis in listed)
    return axes if sorted(axes) == list(range(rank)) else None

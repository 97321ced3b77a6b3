"""A model at another batch size."""

from dataclasses import replace

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph, Operand, Role


def stored_batch(graph: Graph) -> int:
    """Return the file's batch: the first dimension that all its inputs have."""
    shapes = (graph.operands[index].shape for index in graph.subgraphs[0].inputs)
    firsts = {shape[0] for shape in shapes if shape}
    if len(firsts) != 1 or 0 in firsts:
        raise InvalidInputError(
            f"There is no one batch to set: the inputs' first dimensions are {sorted(firsts)}. "
            "Leave the batch out, and set the shapes with --dim or when you export it."
        )
    return firsts.pop()


def with_batch(graph: Graph, batch: int | None) -> Graph:
    """Scale every activation up from the file's batch.

    That overestimates a tensor that does not follow the batch. Scaling down would leave it short.
    """
    if batch is None or batch == (stored := stored_batch(graph)):
        return graph
    if batch < stored or graph.state_size:
        limit = "has state of that size" if graph.state_size else "can only be scaled up"
        raise InvalidInputError(
            f"The model has a batch of {stored}, its inputs' first dimension, and {limit}. Give "
            f"that batch, or set the shapes for {batch} with --dim or when you export it."
        )

    def scaled(operand: Operand) -> Operand:
        if operand.role is not Role.ACTIVATION or not operand.shape or not operand.size:
            return operand
        leading = -(-operand.shape[0] * batch // stored)
        size = -(-operand.size * leading // operand.shape[0])
        return replace(operand, shape=(leading, *operand.shape[1:]), size=size)

    note = f"Every activation is taken to grow in proportion from a batch of {stored} to {batch}."
    return replace(graph, operands=tuple(map(scaled, graph.operands)), notes=(*graph.notes, note))

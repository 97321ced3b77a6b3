"""A model at another batch size."""

from contextlib import suppress
from dataclasses import replace

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Batch, Graph, Operand, Role
from onert_backend.program.constants import transposed_axes, with_derived_constants
from onert_backend.program.work import multiply_accumulates


def stored_batch(graph: Graph) -> int:
    """Return the file's batch: the first dimension that all its inputs have."""
    if graph.batch is not None:
        return graph.batch.size
    shapes = (graph.operands[index].shape for index in graph.subgraphs[0].inputs)
    firsts = {shape[0] for shape in shapes if shape}
    if len(firsts) != 1 or 0 in firsts:
        raise InvalidInputError(
            f"There is no one batch to set: the inputs' first dimensions are {sorted(firsts)}. "
            "Leave the batch out, and set the shapes with --dim or when you export it."
        )
    return firsts.pop()


def smallest_batch(graph: Graph) -> int:
    """Return the least that `with_batch` accepts."""
    return 1 if graph.batch is not None and graph.batch.is_open else stored_batch(graph)


def with_batch(graph: Graph, batch: int | None, *, needs_shapes: bool = False) -> Graph:
    """Return a model at another batch. Its shapes are inferred again where that can be done.

    Args:
        needs_shapes: Whether each tensor's shape must be right, and not only its size.
    """
    if batch is None or batch == (stored := stored_batch(graph)):
        return graph
    if graph.batch is not None and graph.batch.is_open:
        return _inferred(graph, graph.batch, batch)
    if batch < stored or graph.state_size:
        limit = "has state of that size" if graph.state_size else "can only be scaled up"
        raise InvalidInputError(
            f"The model has a batch of {stored}, its inputs' first dimension, and {limit}. Give "
            f"that batch, or set the shapes for {batch} with --dim or when you export it."
        )
    if graph.batch is not None:
        with suppress(InvalidInputError):  # The file's constants hold it to its own batch.
            inferred = _inferred(graph, graph.batch, batch)
            if _outputs_follow(graph, inferred):
                return inferred
    if fault := _why_not_scaled(graph, needs_shapes):
        raise InvalidInputError(
            f"The model's shapes cannot be scaled from a batch of {stored} to {batch}: {fault}. "
            f"Export it with a batch of {batch}."
        )
    return _scaled(graph, stored, batch)


def _inferred(graph: Graph, stored: Batch, batch: int) -> Graph:
    try:
        return with_derived_constants(replace(stored.read_at(batch), source=graph.source))
    except InvalidInputError as error:
        raise InvalidInputError(f"At a batch of {batch}: {error}") from None


def _outputs_follow(old: Graph, new: Graph) -> bool:
    """Return whether each output that began with the old batch begins with the new one."""
    before = (stored_batch(old),)
    after = (stored_batch(new),)
    batched = (i for i in old.subgraphs[0].outputs if old.operands[i].shape[:1] == before)
    return all(new.operands[i].shape[:1] == after for i in batched)


def _why_not_scaled(graph: Graph, needs_shapes: bool) -> str | None:
    """Name an operator after which the batch is not the first axis, and that alone."""
    for operation in graph.subgraphs[0].operations:
        inputs = [graph.operands[index] for index in operation.given_inputs[:2]]
        activations = [operand for operand in inputs if operand.role is Role.ACTIVATION]
        is_product = multiply_accumulates(graph, operation) > 0
        if is_product and [len(operand.shape) for operand in activations] == [2, 2]:
            return f"its {operation.type} multiplies the batch by itself"
        axes = transposed_axes(graph, operation) if needs_shapes and activations else None
        if axes and axes[0] != 0:
            return f'its {operation.type} of "{inputs[0].name}" moves the first axis'
    return None


def _scaled(graph: Graph, stored: int, batch: int) -> Graph:
    """Scale every activation up. Scaling down would leave one short that ignores the batch."""

    def scaled(operand: Operand) -> Operand:
        has_rows = operand.shape[:1] not in ((), (0,))
        if operand.role is not Role.ACTIVATION:
            return operand
        operand = replace(operand, known_values=None)  # They may tell of the stored batch.
        if not has_rows:
            return operand
        leading = -(-operand.shape[0] * batch // stored)
        size = -(-operand.size * leading // operand.shape[0])
        return replace(operand, shape=(leading, *operand.shape[1:]), size=size)

    note = f"Every activation is taken to grow in proportion from a batch of {stored} to {batch}."
    operands = tuple(map(scaled, graph.operands))
    return replace(graph, operands=operands, notes=(*graph.notes, note), batch=None)

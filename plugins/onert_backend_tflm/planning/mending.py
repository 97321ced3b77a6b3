"""Changing a model that LiteRT runs, and TFLite Micro gets wrong, into one that both run alike."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onert_backend import Graph, InvalidInputError, Operand, Operation
from onert_backend.targets import compacted
from onert_backend_tflm.arena.offline_plan import read_offline_plan, with_offline_plan


def mended(graph: Graph) -> tuple[Graph, list[str]]:
    """Return the graph as `optimize` will store it, and a sentence for each kind of repair."""
    repairs = []
    for repair, sentence in (
        (_without_a_damaged_plan, "The model's damaged offline plan is replaced."),
        (_with_true_shapes_stored, "The model's stale shapes are replaced by the true ones."),
        (_with_both_codes, "The codes of IF and WHILE are now in both of the file's fields."),
        (_with_padding_apart, "A PAD now pads for SPACE_TO_BATCH_ND, as LiteRT would."),
    ):
        if repaired := repair(graph):
            graph = repaired
            repairs.append(sentence)
    return graph, repairs


def _without_a_damaged_plan(graph: Graph) -> Graph | None:
    try:
        read_offline_plan(graph)
    except InvalidInputError:
        return with_offline_plan(graph, None)
    return None


def _with_true_shapes_stored(graph: Graph) -> Graph | None:
    if all(operand.stale_shape is None for operand in graph.operands):
        return None
    operands = tuple(replace(operand, stale_shape=None) for operand in graph.operands)
    return replace(graph, operands=operands)


def _with_both_codes(graph: Graph) -> Graph | None:
    if not any(op.has_stale_code for sub in graph.subgraphs for op in sub.operations):
        return None
    subgraphs = tuple(
        replace(sub, operations=tuple(replace(op, has_stale_code=False) for op in sub.operations))
        for sub in graph.subgraphs
    )
    return replace(graph, subgraphs=subgraphs)


def _with_padding_apart(graph: Graph) -> Graph | None:
    operands = list(graph.operands)

    def added(operand: Operand) -> int:
        operands.append(operand)
        return len(operands) - 1

    def split(operation: Operation) -> Iterator[Operation]:
        paddings = _paddings_of(graph, operation)
        if paddings is not None:
            source, block, _ = operation.given_inputs
            image = operands[source]
            amounts = np.pad(paddings, ((1, 1), (0, 0)))  # none for the batch and the channels
            shape = tuple((image.shape + amounts.sum(axis=1)).tolist())
            padded = added(image.resized(shape, name=f"{image.name}/padded"))
            pad_inputs = source, added(Operand.constant("paddings", amounts))
            yield Operation(type="PAD", inputs=pad_inputs, outputs=(padded,))
            nothing = added(Operand.constant("no paddings", np.zeros_like(paddings)))
            operation = replace(operation, inputs=(padded, block, nothing))
        yield operation

    subgraphs = tuple(
        replace(sub, operations=tuple(new for old in sub.operations for new in split(old)))
        for sub in graph.subgraphs
    )
    if len(operands) == len(graph.operands):
        return None
    unplanned = with_offline_plan(graph, None)
    return compacted(replace(unplanned, operands=tuple(operands), subgraphs=subgraphs))


def _paddings_of(graph: Graph, operation: Operation) -> np.ndarray | None:
    """Return what a SPACE_TO_BATCH_ND adds to each spatial axis of an activation, if anything."""
    if operation.type != "SPACE_TO_BATCH_ND" or len(operation.given_inputs) != 3:
        return None
    image, _, paddings = (graph.operands[index] for index in operation.given_inputs)
    is_plain = (paddings.shape, paddings.data_type) == ((len(image.shape) - 2, 2), "int32")
    if not (is_plain and paddings.content and image.content is None):
        return None
    return paddings.array() if paddings.array().any() else None

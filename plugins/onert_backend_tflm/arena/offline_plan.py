"""The offline plan: a metadata entry that tells the runtime where in the head each tensor goes.

It is a list of int32: a version, the number of subgraphs, the number of offsets, and an offset for
each tensor of each subgraph. The runtime reads neither of the first two, and checks no offset.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onert_backend import Graph, InvalidInputError

OFFLINE_PLAN = "OfflineMemoryAllocation"
UNPLANNED = -1  # the offset of a tensor that is left to the runtime's own planner
MAX_OFFSET = 2**31 - 1

_VERSION = 1
_HEADER = 3
_WORD = np.dtype("<i4")


def read_offline_plan(graph: Graph) -> tuple[int, ...] | None:
    """Return an offset or UNPLANNED for each operand. None if the graph has no plan.

    Raises:
        InvalidInputError: If the plan is damaged, or is for another model.
    """
    entry = graph.metadata.get(OFFLINE_PLAN)
    if entry is None:
        return None
    words = np.frombuffer(entry, _WORD, len(entry) // _WORD.itemsize).tolist()
    tensors = listed_tensors(graph)
    if len(words) < _HEADER + len(tensors) or words[_HEADER - 1] != len(tensors):
        raise InvalidInputError(
            f"The model's offline plan does not have one offset for each of its {len(tensors):,} "
            "tensors, so TFLite Micro cannot load it. Start from the model without a plan."
        )
    planned = dict(zip(tensors, words[_HEADER:], strict=False))
    return checked_offsets(graph, [planned.get(index) for index in range(len(graph.operands))])


def with_offline_plan(graph: Graph, offsets: Sequence[int | None] | None) -> Graph:
    """Return the graph with this offset for each operand in its metadata, or with no plan."""
    metadata = {name: entry for name, entry in graph.metadata.items() if name != OFFLINE_PLAN}
    if offsets is not None:
        checked = checked_offsets(graph, offsets)
        tensors = listed_tensors(graph)
        words = [_VERSION, len(graph.subgraphs), len(tensors), *(checked[k] for k in tensors)]
        metadata[OFFLINE_PLAN] = np.array(words, _WORD).tobytes()
    return replace(graph, metadata=metadata)


def checked_offsets(graph: Graph, offsets: Sequence[int | None]) -> tuple[int, ...]:
    """Return the offsets with UNPLANNED for None, if a plan can hold them."""
    if len(offsets) != len(graph.operands):
        raise InvalidInputError(
            f"There are {len(offsets):,} offsets for {len(graph.operands):,} operands."
        )
    checked = tuple(UNPLANNED if offset is None else int(offset) for offset in offsets)
    for operand, offset in zip(graph.operands, checked, strict=True):
        if not UNPLANNED <= offset <= MAX_OFFSET:
            raise InvalidInputError(
                f'The offline plan puts "{operand.name}" at {offset:,}, outside any arena.'
            )
    return checked


def listed_tensors(graph: Graph) -> list[int]:
    """Return the operands that are tensors in the file, in the runtime's order."""
    return [index for subgraph in graph.subgraphs for index in subgraph.operands]

"""Where the runtime's own planner puts each tensor and each scratch buffer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onert_backend._values import INT64_MAX
from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph, Storage
from onert_backend.planning.sections import FREE, Buffers
from onert_backend.targets.tflm.custom import DETECTION
from onert_backend.targets.tflm.kernel import bytes_of
from onert_backend.targets.tflm.offline_plan import MAX_OFFSET, UNPLANNED, listed_tensors
from onert_backend.targets.tflm.target import aligned
from onert_backend.targets.tflm.timeline import NEVER, Span, Timeline

_UNUSED = Span(NEVER, NEVER)


class ScratchId(NamedTuple):
    """One scratch buffer: its operation's place, and its own among that operation's."""

    subgraph: int
    operation: int
    number: int


class Placement(NamedTuple):
    """A buffer in the head.

    Attributes:
        size: Rounded up to the alignment, as the planner has it.
        live: When the runtime takes it to be in use, by the clock of `timeline`.
    """

    offset: int
    size: int
    live: Span


class Head(NamedTuple):
    """All that the head holds."""

    tensors: dict[int, Placement]  # by operand
    scratch: dict[ScratchId, Placement]

    @property
    def size(self) -> int:
        """In bytes."""
        placements = (*self.tensors.values(), *self.scratch.values())
        return max((placement.offset + placement.size for placement in placements), default=0)


def plan_head(
    graph: Graph, timeline: Timeline, offsets: Sequence[int], scratch: Mapping[ScratchId, int]
) -> Head:
    """Place the scratch, and the tensors with no offset, around the tensors that have one."""
    tensors = {
        index: Placement(offsets[index], aligned(size), timeline.tensors.get(index, _UNUSED))
        for index, size in _tensor_sizes(graph, offsets).items()
    }
    wanted = list(tensors.values())
    for (subgraph, operation, _), size in scratch.items():
        live = timeline.operations.get((subgraph, operation), _UNUSED)
        wanted.append(Placement(UNPLANNED, aligned(size), live))
    placed = _greedy(wanted)
    return Head(
        dict(zip(tensors, placed[: len(tensors)], strict=True)),
        dict(zip(scratch, placed[len(tensors) :], strict=True)),
    )


def _tensor_sizes(graph: Graph, offsets: Sequence[int]) -> dict[int, int]:
    """Return the bytes of each tensor that the head holds."""
    sizes = {}
    for index in listed_tensors(graph):
        operand = graph.operands[index]
        if operand.is_variable:  # State lies in the tail, unless a plan says otherwise.
            if offsets[index] != UNPLANNED:
                sizes[index] = bytes_of(operand)
        elif operand.storage is Storage.NONE and (size := bytes_of(operand)):
            sizes[index] = size
    for operation in (op for subgraph in graph.subgraphs for op in subgraph.operations):
        for index in sizes.keys() & operation.outputs:
            if operation.type == "VAR_HANDLE" and not operation.custom:
                del sizes[index]  # A handle points into its operator's own data.
            elif operation.type == DETECTION:
                output = graph.operands[index]
                sizes[index] = max(sizes[index], bytes_of(output.resized(output.stored_shape)))
    return sizes


def _greedy(wanted: list[Placement]) -> list[Placement]:
    """Give each unplanned buffer the lowest gap: the largest first, and of equals the last."""
    from onert_backend.planning.packers.first_fit import first_fit

    if sum(buffer.size for buffer in wanted) > INT64_MAX - MAX_OFFSET:
        raise InvalidInputError("The model's tensors and scratch are too large to be counted.")
    placed = [buffer._replace(offset=max(buffer.offset, 0)) for buffer in wanted]
    solid = [position for position, buffer in enumerate(wanted) if buffer.size]
    if not solid:
        return placed

    # Nested calls can run the clock past any integer type, so only the order of times is kept.
    ranks = {time: k for k, time in enumerate(sorted({t for each in wanted for t in each.live}))}
    rows = [
        (ranks[live.first], ranks[live.last] + 1, size, FREE if offset == UNPLANNED else offset)
        for offset, size, live in map(wanted.__getitem__, solid)
    ]
    start, end, size, pin = np.array(rows, np.int64).T.copy()
    buffers = Buffers(start, end, size, np.ones_like(size), pin, len(ranks))
    offsets = first_fit(buffers, np.argsort(size, kind="stable")[::-1])
    assert offsets is not None  # It was given no limit.
    for position, offset in zip(solid, offsets.tolist(), strict=True):
        placed[position] = placed[position]._replace(offset=offset)
    return placed

"""Where the runtime's own planner puts each tensor and each scratch buffer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onert_backend import Graph, Problem
from onert_backend.targets import Storage, first_fit_offsets
from onert_backend_tflm.arena.offline_plan import UNPLANNED, listed_tensors
from onert_backend_tflm.arena.timeline import NEVER, Interval, Lifetimes
from onert_backend_tflm.builds import aligned
from onert_backend_tflm.kernels.custom import DETECTION
from onert_backend_tflm.kernels.kernel import bytes_of

_UNUSED = Interval(NEVER, NEVER)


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
    live: Interval

    def meets(self, other: "Placement") -> bool:
        """Return whether two buffers hold the same byte at the same time."""
        in_space = (
            self.offset < other.offset + other.size and other.offset < self.offset + self.size
        )
        in_time = self.live.first <= other.live.last and other.live.first <= self.live.last
        return in_space and in_time


class Head(NamedTuple):
    """All that the head holds."""

    tensors: dict[int, Placement]  # by operand
    scratch: dict[ScratchId, Placement]

    @property
    def size(self) -> int:
        """In bytes."""
        placements = (*self.tensors.values(), *self.scratch.values())
        return max((placement.offset + placement.size for placement in placements), default=0)

    def with_scratch_sizes(self, sizes: Mapping[ScratchId, int]) -> "Head":
        """Return the head with each scratch buffer where it is, but of another size."""
        scratch = {
            key: each._replace(size=aligned(sizes[key])) for key, each in self.scratch.items()
        }
        return self._replace(scratch=scratch)

    def collides(self, scratch: ScratchId) -> bool:
        """Return whether a scratch buffer lies on anything else that is live."""
        others = (each for key, each in self.scratch.items() if key != scratch)
        return any(map(self.scratch[scratch].meets, (*self.tensors.values(), *others)))


def plan_head(
    graph: Graph, timeline: Lifetimes, offsets: Sequence[int], scratch: Mapping[ScratchId, int]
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
    # Nested calls can run the clock past any integer type, so only the order of times is kept.
    times = sorted({time for each in wanted for time in each.live})
    ranks = {time: rank for rank, time in enumerate(times)}
    problem = Problem(
        [ranks[each.live.first] for each in wanted],
        [ranks[each.live.last] + 1 for each in wanted],
        [each.size for each in wanted],
        fixed={k: each.offset for k, each in enumerate(wanted) if each.offset != UNPLANNED},
    )
    order = np.argsort(problem.size, kind="stable")[::-1]
    offsets = first_fit_offsets(problem, rank=np.argsort(order))
    return [each._replace(offset=offset) for each, offset in zip(wanted, offsets, strict=True)]

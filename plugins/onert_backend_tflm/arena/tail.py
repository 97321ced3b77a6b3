"""The tail, built up in the order in which the runtime sets a model up, and the peak meanwhile.

The tail grows down from the arena's end, and each allocation is aligned by itself, so the order
decides the padding. Until the head is planned, its place is lent to the work of setting up.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from onert_backend import Graph, Operation, Role
from onert_backend_tflm.arena.offline_plan import UNPLANNED, listed_tensors
from onert_backend_tflm.builds import ALIGNMENT, Build, aligned
from onert_backend_tflm.kernels.kernel import INT, bytes_of, channels_of, int_array
from onert_backend_tflm.kernels.needs import Needs

_SPARE_REQUESTS = 12  # The list of scratch requests keeps room for so many more.
_PLANNER_ENTRY = 40  # the greedy planner's bytes for each buffer


class Tail(NamedTuple):
    """In bytes."""

    size: int
    state: int  # the part of it that holds the model's variables
    setup_peak: int  # of the whole arena, before the head is in use


def build_tail(
    graph: Graph, build: Build, needs: Sequence[Needs], offsets: Sequence[int], planned: int
) -> Tail:
    """Follow `AllocateTensors`.

    Args:
        needs: Of every operation, subgraph after subgraph.
        planned: How many buffers the head holds.
    """
    setup = _Setup(graph, build)
    setup.create_interpreter()
    setup.initialize(needs)
    setup.prepare(needs)
    setup.allocate_variable_tensors(offsets)
    setup.plan(planned)
    setup.expose(graph.subgraphs[0].inputs)
    setup.expose(graph.subgraphs[0].outputs)
    return Tail(setup.tail, setup.state, setup.peak)


def resource_variables(graph: Graph) -> set[int]:
    """Return the state that MicroResourceVariables must be created with room for."""
    return {
        index
        for index, operand in enumerate(graph.operands)
        if operand.role is Role.STATE and not operand.is_variable
    }


def variables_in_tail(graph: Graph, offsets: Sequence[int]) -> list[int]:
    """Return the variable tensors to which the runtime gives room in the tail.

    It means to take those with no offset. But in every subgraph it looks at the offsets from the
    start of the plan, which are the first subgraph's.
    """
    plan = [offsets[index] for index in listed_tensors(graph)]
    return [
        index
        for subgraph in graph.subgraphs
        for index, offset in zip(subgraph.operands, plan, strict=False)
        if graph.operands[index].is_variable and offset == UNPLANNED
    ]


class _Setup:
    def __init__(self, graph: Graph, build: Build) -> None:
        self._graph = graph
        self._records = build.records
        self._pointer = build.pointer_size
        self._unassigned = resource_variables(graph)
        self._scratch_count = 0
        self.tail = self.state = self.peak = 0

    def create_interpreter(self) -> None:
        records = self._records
        subgraphs = self._graph.subgraphs
        self._take(records.allocators, self._pointer)
        if count := len(self._unassigned):
            self._take_buffers([records.variable_table, records.variable * count])
        self._take(2 * self._pointer, self._pointer)  # the allocator of parameters
        self._take(records.subgraph * len(subgraphs), self._pointer)
        for subgraph in subgraphs:
            self._take(records.tensor * len(subgraph.operands), self._pointer)
            self._take(records.operator * len(subgraph.operations), self._pointer)

    def initialize(self, needs: Sequence[Needs]) -> None:
        for each in needs:
            self._take(each.parameters, each.parameter_alignment)
        for each in needs:
            self._take_buffers(each.initial)

    def prepare(self, needs: Sequence[Needs]) -> None:
        operations = (op for subgraph in self._graph.subgraphs for op in subgraph.operations)
        for operation, each in zip(operations, needs, strict=True):
            self._take_buffers(each.persistent)
            if operation.type == "ASSIGN_VARIABLE":
                self._allocate_resource(operation)
            self.peak = max(self.peak, self._requests() + each.temporary + self.tail)
            self._scratch_count += len(each.scratch)
        if self._scratch_count:
            self._take(self._pointer * self._scratch_count, self._pointer)

    def allocate_variable_tensors(self, offsets: Sequence[int]) -> None:
        for index in variables_in_tail(self._graph, offsets):
            self._take_state(bytes_of(self._graph.operands[index]))

    def plan(self, planned: int) -> None:
        subgraphs = self._graph.subgraphs
        listed = sum(len(subgraph.operands) for subgraph in subgraphs) + self._scratch_count
        lists = self._requests() + self._pointer * len(subgraphs) + self._records.lifetime * listed
        self.peak = max(self.peak, aligned(lists) + _PLANNER_ENTRY * planned + aligned(self.tail))

    def expose(self, tensors: Sequence[int]) -> None:
        """Make the full records through which the firmware reaches inputs or outputs."""
        self._take_buffers([self._pointer * len(tensors)])
        for index in tensors:
            self._take(self._records.full_tensor, self._pointer)
            if channels := channels_of(self._graph.operands[index]):
                self._take(self._records.quantization, self._pointer)
                self._take(int_array(channels), INT)

    def _allocate_resource(self, assignment: Operation) -> None:
        """Give a resource variable its room, if this is the first assignment to it."""
        for variable in self._unassigned.intersection(assignment.state):
            self._unassigned.remove(variable)
            self._take_state(self._graph.operands[variable].size)

    def _requests(self) -> int:
        return self._records.scratch_request * (self._scratch_count + _SPARE_REQUESTS)

    def _take(self, size: int, alignment: int) -> None:
        self.tail = aligned(self.tail + size, alignment)

    def _take_buffers(self, sizes: Iterable[int]) -> None:
        for size in sizes:
            self._take(size, ALIGNMENT)

    def _take_state(self, size: int) -> None:
        self._take(size, ALIGNMENT)
        self.state += size

"""From a Graph to the Program of one inference, in the file's order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import MAX_OPERATIONS, Graph, Operation, Role, Subgraph
from onert_backend.program.program import Access, Instruction, Phase, Program, Slots, Value
from onert_backend.program.rules import is_loop, rule_for

_MAX_DEPTH = 64
_MAX_STEPS = 4 * MAX_OPERATIONS


def _access_by_rule(graph: Graph, operation: Operation) -> Access:
    return Access(rule_for(operation).reuse)


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """How a runtime runs a graph. The defaults are safe in any.

    Attributes:
        access: What its kernel for an operation does with memory.
        loops_hold_bodies: Whether a loop hands values straight from one body to the next, so that
            the inputs and outputs of all its bodies live together.
        has_entry_points: Whether the user can run a subgraph that nothing calls.
        is_known: Whether its own needs are counted, scratch included.
    """

    access: Callable[[Graph, Operation], Access] = _access_by_rule
    loops_hold_bodies: bool = True
    has_entry_points: bool = True
    is_known: bool = False


ANY_RUNTIME = Runtime()


def inference(
    graph: Graph,
    runtime: Runtime = ANY_RUNTIME,
    *,
    keep_inputs: bool = False,
    external_io: bool = False,
) -> Program:
    """Return the instructions from the arrival of the inputs to the taking of the outputs."""
    main = graph.subgraphs[0]
    notes = list(graph.notes)
    scheduler = _Scheduler(
        graph, runtime, outside=main.inputs + main.outputs if external_io else ()
    )
    scheduler.add(Phase.START, "inputs", None, writes=_given(graph, main))
    for position, operation in enumerate(main.operations):
        scheduler.add_operation(operation, position, depth=0)

    called = {body for sub in graph.subgraphs for op in sub.operations for body in op.bodies}
    uncalled = [index for index in range(1, len(graph.subgraphs)) if index not in called]
    if uncalled and runtime.has_entry_points:
        for index in uncalled:
            scheduler.add_subgraph(index, None, depth=1)
        notes.append(
            f"The model has {len(uncalled) + 1} entry points. They share memory, so never run two."
        )
    scheduler.add(Phase.END, "outputs", None, reads=main.outputs + main.inputs * keep_inputs)
    if external_io:
        notes.append("The inputs and outputs are outside the arena, and are not counted.")
    return Program(
        instructions=tuple(scheduler.instructions),
        order=tuple(range(len(main.operations))),
        state_size=graph.state_size,
        constant_size=sum(graph.operands[index].size for index in _constants_in_use(graph)),
        notes=tuple(notes),
    )


def is_folded(graph: Graph, operation: Operation) -> bool:
    """Return whether an operation gives only constants, and so never runs."""
    roles = {graph.operands[output].role for output in operation.outputs}
    return roles == {Role.CONSTANT} and rule_for(operation).pure


def is_computed(graph: Graph, operation: Operation) -> bool:
    """Return whether a host must run an operation, if only once. A literal's values are stored."""
    are_stored = all(graph.operands[output].content is not None for output in operation.outputs)
    return not (is_folded(graph, operation) and are_stored)


def _constants_in_use(graph: Graph) -> set[int]:
    operations = (op for sub in graph.subgraphs for op in sub.operations)
    read = {index for op in operations if not is_folded(graph, op) for index in op.given_inputs}
    return {index for index in read if graph.operands[index].role is Role.CONSTANT}


def _given(graph: Graph, subgraph: Subgraph) -> tuple[int, ...]:
    """Return the inputs, and all else that is read but not written here, such as scratch."""
    written = {output for operation in subgraph.operations for output in operation.outputs}
    read = (operand for operation in subgraph.operations for operand in operation.given_inputs)
    listed = dict.fromkeys((*subgraph.inputs, *read, *subgraph.outputs))
    return tuple(
        i for i in listed if i not in written and graph.operands[i].role is Role.ACTIVATION
    )


class _Scheduler:
    """Lists instructions. A body's come between its call and an instruction that ends the call."""

    def __init__(self, graph: Graph, runtime: Runtime, outside: Iterable[int]) -> None:
        self._graph = graph
        self._runtime = runtime
        self._values: dict[int | None, Value] = {
            index: Value.of(operand, index)
            for index, operand in enumerate(graph.operands)
            if operand.role is Role.ACTIVATION
        }
        for index in outside:
            self._values.pop(index, None)
        self.instructions: list[Instruction] = []

    def add(
        self,
        phase: Phase,
        label: str,
        position: int | None,
        *,
        reads: Iterable[int | None] = (),
        writes: Iterable[int] = (),
        operation: Operation | None = None,
    ) -> None:
        instruction = Instruction(
            phase=phase,
            label=label,
            position=position,
            operation=operation,
            access=self._runtime.access(self._graph, operation) if operation else Access(),
            inputs=self._slots(reads),
            outputs=self._slots(writes),
        )
        self.instructions.append(instruction)

    def add_operation(self, operation: Operation, position: int | None, depth: int) -> None:
        if is_folded(self._graph, operation):
            return
        reads = operation.inputs
        writes = operation.outputs
        if is_loop(operation) and self._runtime.loops_hold_bodies:
            bodies = [self._graph.subgraphs[body] for body in operation.bodies]
            writes += tuple(index for body in bodies for index in body.inputs + body.outputs)
        phase = Phase.BODY if depth else Phase.FORWARD
        self.add(phase, operation.type, position, reads=reads, writes=writes, operation=operation)
        for body in operation.bodies:
            self.add_subgraph(body, position, depth + 1)
        if operation.bodies:
            self.add(Phase.BODY, f"end of {operation.type}", position, reads=reads, writes=writes)

    def add_subgraph(self, index: int, position: int | None, depth: int) -> None:
        if depth > _MAX_DEPTH or len(self.instructions) > _MAX_STEPS:
            raise InvalidInputError(
                f"The model's subgraphs call each other more than {_MAX_DEPTH} deep, or for more "
                f"than {_MAX_STEPS:,} steps. Recursion cannot be planned."
            )
        subgraph = self._graph.subgraphs[index]
        self.add(Phase.BODY, f"subgraph {index}", position, writes=_given(self._graph, subgraph))
        for operation in subgraph.operations:
            self.add_operation(operation, position, depth)
        self.add(Phase.BODY, f"end of subgraph {index}", position, reads=subgraph.outputs)

    def _slots(self, operands: Iterable[int | None]) -> Slots:
        return tuple(map(self._values.get, operands))

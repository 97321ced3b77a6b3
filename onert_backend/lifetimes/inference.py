"""The steps of a forward pass."""

from collections.abc import Iterable, Sequence

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import MAX_OPERATIONS, Graph, Operation, Role, Subgraph
from onert_backend.ir.kinds import TensorKind
from onert_backend.lifetimes.schedule import Action, Schedule, Use
from onert_backend.program.rules import Reuse, is_loop, rule_for

_MAX_DEPTH = 64
_MAX_STEPS = 4 * MAX_OPERATIONS


def values(operands: Iterable[int | None]) -> tuple[Use | None, ...]:
    """Name the activations of some operands."""
    return tuple(None if i is None else Use(TensorKind.NON_CONST, i) for i in operands)


def is_folded(graph: Graph, operation: Operation) -> bool:
    """Return whether an operation gives only constants, and so never runs."""
    roles = {graph.operands[output].role for output in operation.outputs}
    return roles == {Role.CONSTANT} and rule_for(operation).pure


def forward_pass(graph: Graph, order: Sequence[int]) -> Schedule:
    """Return the steps from the arrival of the inputs to the main subgraph's last operation."""
    schedule = Schedule(graph)
    for index, operand in enumerate(graph.operands):
        if operand.role is Role.ACTIVATION:
            schedule.tensors[Use(TensorKind.NON_CONST, index)] = operand
    main = graph.subgraphs[0]
    schedule.actions.append(Action("start", "inputs", None, (), values(_given(graph, main))))
    for position in order:
        _add_operation(schedule, main.operations[position], position, depth=0)
    return schedule


def inference(graph: Graph, order: Sequence[int], *, keep_inputs: bool) -> Schedule:
    """Return the steps of one inference."""
    schedule, main = forward_pass(graph, order), graph.subgraphs[0]
    called = {body for sub in graph.subgraphs for op in sub.operations for body in op.bodies}
    others = [index for index in range(1, len(graph.subgraphs)) if index not in called]
    for index in others:
        _add_subgraph(schedule, index, None, depth=1)
    if others:
        schedule.notes.append(
            f"The model has {len(others) + 1} entry points. They share memory, so never run two."
        )
    kept = main.outputs + main.inputs * keep_inputs
    schedule.actions.append(Action("end", "outputs", None, values(kept), ()))
    return schedule


def _given(graph: Graph, subgraph: Subgraph) -> tuple[int, ...]:
    """Return the inputs, and all else that is read but not written here, such as scratch."""
    written = {output for operation in subgraph.operations for output in operation.outputs}
    read = (operand for operation in subgraph.operations for operand in operation.given_inputs)
    listed = dict.fromkeys((*subgraph.inputs, *read, *subgraph.outputs))
    return tuple(
        i for i in listed if i not in written and graph.operands[i].role is Role.ACTIVATION
    )


def _add_operation(
    schedule: Schedule, operation: Operation, position: int | None, depth: int
) -> None:
    """Add an operation. One inside a body has the position of the call in the main subgraph."""
    graph, actions = schedule.graph, schedule.actions
    if is_folded(graph, operation):
        return
    reads, writes = values(operation.inputs), values(operation.outputs)
    phase = "body" if depth else "forward"
    # A body may run from several places, so only the main subgraph shares memory.
    reuse = Reuse.NONE if depth else rule_for(operation).reuse
    if is_loop(operation):  # Values go round from one body's outputs to another's inputs.
        bodies = [graph.subgraphs[body] for body in operation.bodies]
        writes += values(i for body in bodies for i in (*body.inputs, *body.outputs))
    actions.append(Action(phase, operation.type, position, reads, writes, reuse))
    for body in operation.bodies:
        _add_subgraph(schedule, body, position, depth + 1)
    if operation.bodies:
        actions.append(Action("body", f"end of {operation.type}", position, reads, writes))


def _add_subgraph(schedule: Schedule, index: int, position: int | None, depth: int) -> None:
    if depth > _MAX_DEPTH or len(schedule.actions) > _MAX_STEPS:
        raise InvalidInputError(
            f"The model's subgraphs call each other more than {_MAX_DEPTH} deep, or for more than "
            f"{_MAX_STEPS:,} steps. Recursion cannot be planned."
        )
    subgraph, label = schedule.graph.subgraphs[index], f"subgraph {index}"
    given = values(_given(schedule.graph, subgraph))
    schedule.actions.append(Action("body", label, position, (), given))
    for operation in subgraph.operations:
        _add_operation(schedule, operation, position, depth)
    schedule.actions.append(
        Action("body", f"end of {label}", position, values(subgraph.outputs), ())
    )

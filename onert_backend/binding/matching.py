"""Proof that a plan is for a graph, from what a stored plan has: operators, wiring and shapes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NoReturn

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph, Operand, Role, Storage
from onert_backend.ir.kinds import TensorKind
from onert_backend.program.batch import with_batch
from onert_backend.program.inference import Runtime, inference
from onert_backend.program.lineage import unfolded
from onert_backend.program.model_plan import ModelPlan, PlacedTensor
from onert_backend.program.program import Instruction, Phase, Program, Slots, present

# Any other runtime's steps name the same tensors, and perhaps more after them.
_LEANEST_RUNTIME = Runtime(loops_hold_bodies=False, has_entry_points=False)


def as_planned(graph: Graph, plan: ModelPlan) -> Graph:
    """Return the graph at the plan's batch, and with only those constants that the plan takes.

    Raises:
        InvalidInputError: If the plan is for another graph.
    """
    count = len(graph.subgraphs[0].operations)
    if len(plan.order) != count:
        _refuse(f"it has {len(plan.order):,} operators, and the graph has {count:,}")
    graph = with_batch(graph, plan.batch, needs_shapes=True)
    graph = unfolded(graph, (each.operand for each in plan.constants if each.trains))
    operands = list(graph.operands)
    for tensor in plan.tensors:
        if not 0 <= tensor.operand < len(operands):
            _refuse(f'the graph has no "{tensor.name}"')
        operands[tensor.operand] = _as_held(operands[tensor.operand], tensor)
        _check_tensor(tensor, operands[tensor.operand])
    graph = replace(graph, operands=tuple(operands))

    main = graph.subgraphs[0]
    in_arena = {t.operand for t in plan.tensors if t.kind is TensorKind.NON_CONST and not t.part}
    external_io = in_arena.isdisjoint(main.inputs + main.outputs)
    expected = inference(graph, _LEANEST_RUNTIME, external_io=external_io)
    _check_steps(plan.program, expected)
    _check_ends(plan.program, expected, graph)
    _check_sizes(plan, expected)
    _check_fused(plan.program, graph, in_arena)
    return graph


def _as_held(operand: Operand, tensor: PlacedTensor) -> Operand:
    """Allow for a target that computes nothing beforehand, and gives a handle no room."""
    if tensor.kind is not TensorKind.NON_CONST:
        return operand
    if operand.role is Role.CONSTANT and operand.storage is Storage.NONE:
        operand = replace(operand, role=Role.ACTIVATION)
    return replace(operand, size=tensor.size) if operand.data_type == "resource" else operand


def _check_tensor(tensor: PlacedTensor, operand: Operand) -> None:
    if tensor.kind is TensorKind.LAYER_SCOPE:
        return
    is_weight = tensor.kind is TensorKind.TRAINABLE and not tensor.part
    # The optimizer chooses the types of its variables and of the gradients.
    is_operand = is_weight or tensor.kind is TensorKind.NON_CONST
    is_alike = tensor.data_type == operand.data_type and tensor.size == operand.size
    # Earlier releases left an empty tensor at the file's batch.
    are_empty = not (tensor.size or operand.size)
    has_its_shape = tensor.shape == operand.shape or are_empty
    if not has_its_shape or (is_operand and not is_alike):
        _refuse(
            f'"{tensor.name}" is {tensor.data_type}{list(tensor.shape)} there, and '
            f'"{operand.name}" is {operand.data_type}{list(operand.shape)} here'
        )
    if is_operand and operand.role is not (Role.CONSTANT if is_weight else Role.ACTIVATION):
        _refuse(f'"{operand.name}" is {tensor.kind} there, and {operand.role} here')


def _check_steps(planned: Program, expected: Program) -> None:
    theirs = _by_position(planned)
    ours = _by_position(expected)
    for position in sorted(theirs.keys() | ours.keys()):
        labels = [[step.label for step in steps[position]] for steps in (theirs, ours)]
        if labels[0] != labels[1]:
            there, here = (" > ".join(listed[:3]) or "not run" for listed in labels)
            _refuse(f"operator {position} is {there} there, and {here} here")
        for step, wanted in zip(theirs[position], ours[position], strict=True):
            if not _is_wired_as(step, wanted):
                _refuse(f"{step}, reads or writes other tensors")


def _by_position(program: Program) -> dict[int, list[Instruction]]:
    """Return the forward steps of each operation of the main subgraph, its bodies' included."""
    steps: dict[int, list[Instruction]] = defaultdict(list)
    for step in program.instructions:
        if step.phase in (Phase.FORWARD, Phase.BODY) and step.position is not None:
            steps[step.position].append(step)
    return steps


def _is_wired_as(step: Instruction, wanted: Instruction) -> bool:
    if _activations(step.inputs) != _activations(wanted.inputs):
        return False
    if _activations(step.outputs[: len(wanted.outputs)]) != _activations(wanted.outputs):
        return False
    if wanted.operation is None:
        return True
    pairs = zip(step.inputs, wanted.operation.inputs, strict=True)
    return all(value is None or value.operand == operand for value, operand in pairs)


def _check_ends(planned: Program, expected: Program, graph: Graph) -> None:
    """Check that the plan takes the graph's inputs, and keeps its outputs."""
    given = planned.instructions[0].outputs
    wanted = expected.instructions[0].outputs
    if _activations(given[: len(wanted)]) != _activations(wanted):
        _refuse("its inputs are other tensors")
    loss = next((step for step in planned.instructions if step.phase is Phase.LOSS), None)
    if loss is None:
        kept = planned.instructions[-1].inputs
        wanted = expected.instructions[-1].inputs
        are_alike = _activations(kept[: len(wanted)]) == _activations(wanted)
    else:
        are_alike = {label.operand for label in present(loss.labels)} <= {
            *graph.subgraphs[0].outputs
        }
    if not are_alike:
        _refuse("its outputs are other tensors")


def _check_fused(planned: Program, graph: Graph, in_arena: set[int]) -> None:
    """Check the one option that changes a lifetime: a fused activation needs its output kept."""
    operations = graph.subgraphs[0].operations
    for step in planned.instructions:
        if step.phase is Phase.BACKWARD and step.position is not None and not any(step.saved):
            operation = operations[step.position]
            is_fused = operation.options.get("activation", "NONE") != "NONE"
            if is_fused and not in_arena.isdisjoint(operation.outputs):
                _refuse(f"operator {step.position} has no fused activation there")


def _check_sizes(plan: ModelPlan, expected: Program) -> None:
    """Compare the totals, which are all that a plan knows of what lies outside its arena."""
    trained = sum(weight.size for weight in plan.weights)
    for what, there, here in (
        ("constants", plan.constant_size + trained, expected.constant_size),
        ("state", plan.state_size, expected.state_size),
    ):
        if there != here:
            _refuse(f"it has {there:,} bytes of {what}, and the graph has {here:,}")


def _activations(slots: Slots) -> Iterable[int | None]:
    return [
        value.operand if value and value.kind is TensorKind.NON_CONST else None for value in slots
    ]


def _refuse(difference: str) -> NoReturn:
    raise InvalidInputError(
        f"The plan is for another graph: {difference}. Plan this graph, or load the model that "
        "was planned, with the same dimensions."
    )

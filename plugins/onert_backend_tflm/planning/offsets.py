"""Choosing a model's offline plan, and proving the addresses that the runtime then uses."""

from dataclasses import replace

from onert_backend import Graph, ModelPlan, Operation, PlanError, Progress, Role, TensorKind
from onert_backend.targets import (
    Access,
    Deadline,
    Lowering,
    ModelOptions,
    Request,
    Reuse,
    Runtime,
    lower,
    plan_at,
    schedule,
    without_derived_constants,
)
from onert_backend_tflm.arena.offline_plan import OFFLINE_PLAN, with_offline_plan
from onert_backend_tflm.arena.prediction import Prediction
from onert_backend_tflm.builds import ALIGNMENT, Build
from onert_backend_tflm.kernels.needs import needs_of
from onert_backend_tflm.kernels.sharing import is_portable, lead_of, reuse_of, view_start_of
from onert_backend_tflm.planning.silhouettes import leads_of, silhouettes_of


def runtime_of(
    build: Build, *, in_place: bool = True, overlap: bool = True, portable: bool = False
) -> Runtime:
    """Describe a target to the scheduler, allowing no more sharing than is asked for.

    Args:
        portable: Leave out overlap, and the in-place rules that some vendor's kernels forbid.
    """

    def access(graph: Graph, operation: Operation) -> Access:
        reuse = Reuse.NONE
        view_start = None
        if in_place and (is_portable(graph, operation) or not portable):
            view_start = view_start_of(graph, operation)
            reuse = reuse_of(operation) if view_start is None else Reuse.VIEW
        lead = lead_of(graph, operation, build.kernels) if overlap and not portable else None
        return Access(reuse, view_start, lead, needs_of(graph, operation, build).scratch)

    # WHILE copies each body's results to its own outputs, and the next body's inputs from there.
    return Runtime(access=access, loops_hold_bodies=False, has_entry_points=False, is_known=True)


def as_the_runtime_sees(graph: Graph) -> Graph:
    """Return the graph with nothing computed beforehand, and with no room for resource handles."""
    graph = without_derived_constants(graph)
    operands = tuple(
        # A handle points into its operator's own data.
        replace(operand, size=0) if operand.data_type == "resource" else operand
        for operand in graph.operands
    )
    return replace(graph, operands=operands)


def proven_plan(
    graph: Graph, arena: Prediction, runtime: Runtime, *, keep_inputs: bool
) -> ModelPlan:
    """Verify a model at the addresses that the runtime gives it, or raise PlanError."""
    _check_state(graph, arena)
    scratch = {}
    for (subgraph, position, number), placement in arena.scratch.items():
        served = graph.subgraphs[subgraph].operations[position].outputs[0]
        scratch[served, str(number)] = placement.offset

    program = schedule(graph, runtime, keep_inputs=keep_inputs)
    addresses = {}
    for value in program.uses:
        if value.kind is TensorKind.LAYER_SCOPE:
            addresses[value] = scratch[value.operand, value.part]
        else:
            placed = arena.tensors.get(value.operand)
            addresses[value] = placed.offset if placed else 0
    is_aligned = not any(address % ALIGNMENT for address in addresses.values())
    planner = "offline" if OFFLINE_PLAN in graph.metadata else "stock"
    return plan_at(program, addresses, alignment=ALIGNMENT if is_aligned else 1, planner=planner)


def with_best_offsets(graph: Graph, options: ModelOptions, deadline: Deadline) -> Graph:
    """Return the graph in the best order found, with an offline plan.

    The order is one that no further search improves, so planning the result changes nothing.
    """
    best, height = _placed(graph, lower(graph, replace(options, reorder=False), deadline), deadline)
    while options.reorder:
        lowering = lower(best, options, deadline)
        if list(lowering.program.order) == sorted(lowering.program.order):
            break
        moved, moved_height = _placed(best, lowering, deadline)
        if moved_height >= height:
            break
        best = moved
        height = moved_height
    return best


def _placed(graph: Graph, lowering: Lowering, deadline: Deadline) -> tuple[Graph, int]:
    """Return the graph in the program's order and with its offsets, and the head that they take."""
    offsets = _with_kept_inputs_on_top(lowering, _packed(lowering, deadline))
    # The runtime gives room even to a tensor that nothing uses. At 0, all those share it.
    by_operand: list[int | None] = [
        0 if operand.role is Role.ACTIVATION and operand.size else None
        for operand in graph.operands
    ]
    for value, address in lowering.addresses(offsets).items():
        if value.kind is TensorKind.NON_CONST and value.size:
            by_operand[value.operand] = address
    main, *bodies = graph.subgraphs
    main = replace(main, operations=tuple(main.operations[k] for k in lowering.program.order))
    planned = with_offline_plan(replace(graph, subgraphs=(main, *bodies)), by_operand)
    return planned, _height(lowering, offsets)


def _packed(lowering: Lowering, deadline: Deadline) -> list[int]:
    """Return the lowest offsets that are found, with the buffers whole or in their parts."""

    def whole(planner: str) -> list[int]:
        request = Request(planner=planner, deadline=deadline)
        return request.place(lowering.problem).offsets.tolist()

    def is_over(height: int) -> bool:
        return deadline.is_over(Progress(size=height, floor=0, used=0))

    has_parts = not all(footprint.is_whole for footprint in lowering.footprints)
    if not (has_parts or lowering.program.overlaps):
        return whole("auto")
    from onert_backend_tflm.planning.interlocking import interlock  # This loads Numba.

    offsets = interlock(silhouettes_of(lowering), leads_of(lowering), whole("greedy"), is_over)
    if _height(lowering, offsets) <= lowering.peak:
        return offsets
    return min(offsets, whole("auto"), key=lambda each: _height(lowering, each))


def _height(lowering: Lowering, offsets: list[int]) -> int:
    return int((offsets + lowering.problem.size).max(initial=0))


def _with_kept_inputs_on_top(lowering: Lowering, offsets: list[int]) -> list[int]:
    """Lift the inputs that last to the end above all else, which costs no room.

    The runtime takes an input as dead after its last reader, and puts scratch in the lowest gap.
    That is at worst the gap that we keep for it, so it never reaches what lies above.
    """
    start, end = lowering.program.instructions[0], lowering.program.instructions[-1]
    kept = set(start.outputs).intersection(end.inputs)
    sizes = lowering.problem.size.tolist()
    for buffer, footprint in enumerate(lowering.footprints):
        if footprint.owner in kept:
            top = max(map(sum, zip(offsets, sizes, strict=True)))
            bottom, size = offsets[buffer], sizes[buffer]
            offsets = [offset - size if offset >= bottom + size else offset for offset in offsets]
            offsets[buffer] = top - size
    return offsets


def _check_state(graph: Graph, arena: Prediction) -> None:
    """State that a plan puts in the head must have its bytes to itself."""
    for index, state in arena.tensors.items():
        if not graph.operands[index].is_variable:
            continue
        for other, placed in arena.tensors.items():
            start = max(state.offset, placed.offset)
            end = min(state.offset + state.size, placed.offset + placed.size)
            if other != index and start < end:
                names = graph.operands[index].name, graph.operands[other].name
                raise PlanError('The state "{}" is overwritten by "{}".'.format(*names))

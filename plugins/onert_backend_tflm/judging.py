"""Judging a model with the plan that it has: its own, or the runtime's."""

from collections.abc import Iterator
from dataclasses import replace

from onert_backend import Fit, Graph, InvalidInputError, ModelPlan, PlanError, Problem
from onert_backend.targets import Request, Runtime, fit_trace, parts_of
from onert_backend_tflm.arena.offline_plan import OFFLINE_PLAN, with_offline_plan
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import Build, find_build
from onert_backend_tflm.firmware.resolver import registrations
from onert_backend_tflm.planning.offsets import proven_plan, runtime_of
from onert_backend_tflm.planning.record import read_record
from onert_backend_tflm.request import MicroRequest
from onert_backend_tflm.verdict import Firmware, MicroFit, described

_NO_TARGET = (
    "With no --target, the figures are for reference64, the tflite-micro Python package. A device "
    "needs other ones."
)
_BY_VELA = (
    "Vela has compiled this model for an NPU, whose commands depend on the plan that it has. That "
    "plan is kept, and no option changes it."
)


def judged(graph: Graph, request: MicroRequest) -> MicroFit:
    """Return the verdict on a model, where the whole arena counts."""
    build = request.build
    arena = predict(graph, build)
    runtime = runtime_of(build)
    obstacle, *notes = [*map(str, arena.refusals[:4])] or [""]
    try:
        plan = proven_plan(graph, arena, runtime, keep_inputs=request.options.keep_inputs)
    except PlanError as error:
        stock = with_offline_plan(graph, None)
        plan = proven_plan(stock, predict(stock, build), runtime, keep_inputs=False)
        if not is_for_an_npu(graph):
            obstacle = obstacle or f"It is unsafe on {build.name}. {error} Run optimize on it."

    reserve = request.limits.reserve
    unknown = None
    if arena.unknown and not obstacle:
        finding = f"What the custom operator {', '.join(arena.unknown)} needs is unknown"
        if reserve:
            notes.append(f"{finding}, and the reserve is taken to cover it.")
        else:
            unknown = f"{finding}. Set room aside for it with --reserve."
    notes += [*other_kernels(graph, build), *plan.notes]
    if request.is_portable:
        notes.append(_NO_TARGET)
    records = arena.size - arena.head - arena.state
    fit = MicroFit(
        parts=parts_of(arena.head, state=arena.state, runtime=records, reserve=reserve),
        plan=plan,
        limits=request.limits,
        obstacle=obstacle or None,
        unknown=unknown,
        notes=tuple(notes),
        firmware=Firmware(
            target=build.name,
            head=arena.head,
            tail=arena.tail,
            arena=arena.size,
            operators=tuple(each.operator for each in registrations(graph)),
        ),
    )
    return described(fit, request)


def is_safe(graph: Graph, build: Build, runtime: Runtime) -> bool:
    """Return whether a model's tensors share memory only as a runtime allows."""
    try:
        proven_plan(graph, predict(graph, build), runtime, keep_inputs=False)
    except PlanError:
        return False
    return True


def other_kernels(graph: Graph, build: Build) -> Iterator[str]:
    """Say so if a model's offline plan was made for other kernels than a build's."""
    made_for = _planned_build(graph).kernels
    has_plan = OFFLINE_PLAN in graph.metadata and not is_for_an_npu(graph)
    if has_plan and made_for is not build.kernels:
        record = read_record(graph)
        is_named = record is not None and record.target is not None
        claim = "was planned" if is_named else "names no target, so is taken as planned"
        yield f"The model {claim} for {made_for}, and {build.name} has {build.kernels}."


def is_for_an_npu(graph: Graph) -> bool:
    """Return whether Vela has compiled a model. The NPU's commands depend on its plan."""
    types = {operation.type for subgraph in graph.subgraphs for operation in subgraph.operations}
    return "vela_version" in graph.metadata or "ethos-u" in types


def judged_as_vela_planned(graph: Graph, request: Request) -> Fit:
    """Return the verdict on Vela's plan as one block, inside which tensors overlap on purpose."""
    arena = predict(graph, find_build("reference32"))
    block = Problem([0], [1], [arena.head + arena.state], ids=["Vela's plan"])
    fit = fit_trace(block, replace(request, planner="auto"))
    return replace(fit, notes=(_BY_VELA,))


def check_model(graph: Graph, build: Build | None, *, keep_inputs: bool) -> tuple[ModelPlan, str]:
    """Verify a model's offline plan on a build, by default its own, or raise PlanError."""
    record = read_record(graph)
    build = build or _planned_build(graph)
    if is_for_an_npu(graph):
        raise InvalidInputError(
            "Vela has compiled this model for an NPU. Its tensors overlap on purpose, in ways "
            "that only the NPU's commands explain, so its plan cannot be checked."
        )
    keep_inputs = keep_inputs or (record is not None and record.keep_inputs)
    arena = predict(graph, build)
    if arena.refusals:
        raise PlanError(f"The model cannot be verified on {build.name}. {arena.refusals[0]}")
    try:
        plan = proven_plan(graph, arena, runtime_of(build), keep_inputs=keep_inputs)
    except PlanError as error:
        raise PlanError(f"The model's plan is unsafe on {build.name}. {error}") from None
    has_plan = OFFLINE_PLAN in graph.metadata
    whose = "its offline plan" if has_plan else "it has no offline plan, and the runtime's own"
    kept = ", and keeps the inputs" if keep_inputs else ""
    return plan, f"{whose} is verified on {build.name}, with {build.kernels}{kept}."


def _planned_build(graph: Graph) -> Build:
    record = read_record(graph)
    return find_build(record.target if record and record.target else "reference32")

"""Fitting a model in TFLite Micro on a target, where the whole arena counts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from onert_backend.errors import InvalidInputError, PlanError
from onert_backend.fitting.advice import Lever, advised
from onert_backend.fitting.generic import DROP_INPUTS
from onert_backend.fitting.job import DEFAULT_EXTRA_WORK, Job
from onert_backend.fitting.shrinking import KERNEL_NAMES, obstacle_to_planning
from onert_backend.fitting.tiling import best_form
from onert_backend.fitting.verdict import Firmware, Fit, parts_of
from onert_backend.ir.graph import Graph
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.pipeline import ModelOptions
from onert_backend.targets.tflm import (
    OFFLINE_PLAN,
    Arena,
    Target,
    find_target,
    predict,
    registrations,
    with_offline_plan,
)
from onert_backend.targets.tflm.mending import mended
from onert_backend.targets.tflm.offsets import as_the_runtime_sees, proven_plan, runtime_of
from onert_backend.targets.tflm.record import read_record


class Checked(NamedTuple):
    """A model's verified plan, and a sentence that says what holds."""

    plan: ModelPlan
    finding: str


def fit_firmware(graph: Graph, job: Job, target: Target) -> Fit:
    """Return the verdict on a model as it stands, with what `optimize` would make of it."""
    plain = ModelOptions(keep_inputs=job.options.keep_inputs)
    if job.options != plain or job.limits.pools or job.planner != "auto":
        raise InvalidInputError(
            "With a target, the model is judged as it stands, in one arena, so the options that "
            "plan it do not apply. To plan it for that target, use optimize."
        )
    graph = as_the_runtime_sees(graph)
    fit = judged(graph, job, target)
    planned = job.with_options(in_place=True, reorder=True)
    levers = [Lever("optimize", "the firmware must use the new model", lambda job: job)]
    levers += (
        lever._replace(option=f"optimize {lever.option}", combines=False)
        for lever in optimizing_levers(planned, target)
    )
    return with_advice(fit, mended(graph)[0], planned, target, levers)


def with_advice(fit: Fit, graph: Graph, job: Job, target: Target, levers: list[Lever]) -> Fit:
    """Add what each lever would let `optimize` reach."""
    if obstacle_to_planning(predict(graph, target)):
        return fit

    def attempt(job: Job) -> Fit:
        return judged(best_form(graph, job, target).graph, job, target)

    return advised(fit, job, levers, attempt)


def tiling_lever(job: Job) -> Lever | None:
    """Return the option that would allow tiling, or more of it."""
    if job.tile and job.max_extra_work >= DEFAULT_EXTRA_WORK:
        return None
    return Lever(
        f"--max-extra-work {100 * DEFAULT_EXTRA_WORK:g}" if job.tile else "--tile",
        f"up to {DEFAULT_EXTRA_WORK:.0%} more arithmetic, more flash, and a few more operators",
        lambda job: replace(job, tile=True, max_extra_work=DEFAULT_EXTRA_WORK),
    )


def optimizing_levers(job: Job, target: Target) -> Iterator[Lever]:
    """Yield the options of `optimize` that could save more."""
    options = job.options
    if lever := tiling_lever(job):
        yield lever
    if job.target and not options.overlap:
        price = f"the model is then safe only with {KERNEL_NAMES[target.kernels]}"
        yield Lever("--overlap", price, lambda job: job.with_options(overlap=True))
    if not (options.in_place and options.reorder):
        yield Lever(
            "without --no-in-place and --no-reorder",
            "operators share memory, and may run in another order",
            lambda job: job.with_options(in_place=True, reorder=True),
            combines=False,
        )
    if options.keep_inputs:
        yield DROP_INPUTS


def judged(graph: Graph, job: Job, target: Target) -> Fit:
    """Return the verdict on a model with its own offline plan, or with the runtime's."""
    arena, runtime, limits = predict(graph, target), runtime_of(target), job.limits
    obstacle = str(arena.refusals[0]) if arena.refusals else None
    try:
        plan = proven_plan(graph, arena, runtime, keep_inputs=job.options.keep_inputs)
    except PlanError as error:
        stock = with_offline_plan(graph, None)
        plan = proven_plan(stock, predict(stock, target), runtime, keep_inputs=False)
        if not is_for_an_npu(graph):
            obstacle = obstacle or f"It is unsafe on {target.name}. {error} Run optimize on it."

    runtime_bytes = arena.size - arena.head - arena.state
    parts = parts_of(arena.head, state=arena.state, runtime=runtime_bytes, reserve=limits.reserve)
    fits = None if limits.capacity is None else sum(parts.values()) <= limits.capacity
    notes = [*map(str, arena.refusals[1:4]), *plan.notes]
    unknown = f"What the custom operator {', '.join(arena.unknown)} needs is unknown"
    if obstacle:
        fits = False
    elif arena.unknown and limits.reserve:
        notes.append(f"{unknown}, and the reserve is taken to cover it.")
    elif arena.unknown:
        fits, obstacle = None, f"{unknown}. Set room aside for it with --reserve."
    warnings = (*filter(None, [obstacle]), *other_kernels(graph, target))
    return Fit(
        fits=fits,
        parts=parts,
        plan=plan,
        notes=(*warnings, *notes),
        obstacle=obstacle,
        warnings=warnings,
        limits=limits,
        options=job.options,
        has_target=job.target is not None,
        firmware=firmware_of(graph, arena),
    )


def firmware_of(graph: Graph, arena: Arena) -> Firmware:
    """Return the figures that a firmware's author needs."""
    return Firmware(
        target=arena.target.name,
        head=arena.head,
        tail=arena.tail,
        arena=arena.size,
        operators=tuple(sorted(operators_of(graph))),
    )


def operators_of(graph: Graph) -> set[str]:
    """Return the names of the operators that a firmware must register."""
    return {registration.operator for registration in registrations(graph)}


def other_kernels(graph: Graph, target: Target) -> Iterator[str]:
    """Warn if a model's offline plan was made for other kernels than the target's."""
    made_for = _planned_target(graph).kernels
    if OFFLINE_PLAN in graph.metadata and made_for is not target.kernels:
        record = read_record(graph)
        is_named = record is not None and record.target is not None
        claim = "was planned" if is_named else "names no target, so is taken as planned"
        yield (
            f"The model {claim} for {KERNEL_NAMES[made_for]}, and {target.name} has "
            f"{KERNEL_NAMES[target.kernels]}."
        )


def is_for_an_npu(graph: Graph) -> bool:
    """Return whether Vela has compiled a model. The NPU's commands depend on its plan."""
    types = {operation.type for subgraph in graph.subgraphs for operation in subgraph.operations}
    return "vela_version" in graph.metadata or "ethos-u" in types


def check_model(graph: Graph, target: Target | None, *, keep_inputs: bool) -> Checked:
    """Verify a model's offline plan on a target, by default its own, or raise PlanError."""
    graph, record = as_the_runtime_sees(graph), read_record(graph)
    target = target or _planned_target(graph)
    if is_for_an_npu(graph):
        raise InvalidInputError(
            "Vela has compiled this model for an NPU. Its tensors overlap on purpose, in ways "
            "that only the NPU's commands explain, so its plan cannot be checked."
        )
    keep_inputs = keep_inputs or (record is not None and record.keep_inputs)
    arena = predict(graph, target)
    if arena.refusals:
        raise PlanError(f"The model cannot be verified on {target.name}. {arena.refusals[0]}")
    try:
        plan = proven_plan(graph, arena, runtime_of(target), keep_inputs=keep_inputs)
    except PlanError as error:
        raise PlanError(f"The model's plan is unsafe on {target.name}. {error}") from None
    whose = (
        "its offline plan"
        if OFFLINE_PLAN in graph.metadata
        else "it has no offline plan, and the runtime's own"
    )
    kept = ", and keeps the inputs" if keep_inputs else ""
    finding = f"{whose} is verified on {target.name}, with {KERNEL_NAMES[target.kernels]}{kept}."
    return Checked(plan, finding)


def _planned_target(graph: Graph) -> Target:
    record = read_record(graph)
    return find_target(record.target if record and record.target else "reference32")

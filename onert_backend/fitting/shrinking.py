"""Choosing the form of a model that needs the smallest whole arena on a target."""

from contextlib import suppress

from onert_backend.errors import PlanError
from onert_backend.fitting.job import Job
from onert_backend.ir.graph import Graph
from onert_backend.program.inference import Runtime
from onert_backend.targets.tflm import (
    OFFLINE_PLAN,
    Arena,
    KernelSet,
    Target,
    predict,
    with_offline_plan,
)
from onert_backend.targets.tflm.offsets import proven_plan, runtime_of, with_best_offsets
from onert_backend.targets.tflm.record import Record, read_record, with_record

KERNEL_NAMES = {
    KernelSet.REFERENCE: "the reference kernels",
    KernelSet.DSP: "CMSIS-NN's kernels for the DSP extension",
    KernelSet.HELIUM: "CMSIS-NN's kernels for Helium",
}


def obstacle_to_planning(arena: Arena) -> str | None:
    """Say why a plan of ours could not be trusted to help a model, if it could not."""
    if arena.refusals:
        return str(arena.refusals[0]).removesuffix(".")
    if arena.unknown:
        return f"we do not know the scratch of {', '.join(arena.unknown)}, which needs gaps"
    return None


def shrunk(graph: Graph, job: Job, target: Target) -> Graph:
    """Return the model with the best safe plan, which may be its own or the runtime's."""
    options = job.options
    if obstacle_to_planning(predict(graph, target)):
        return graph
    if "model_control_dependencies" in graph.metadata:  # They name operators by position.
        options = job.with_options(reorder=False).options

    allowed = allowed_sharing(job, target)
    ours = with_best_offsets(graph, allowed, options, job.deadline)
    candidates = [graph, ours, with_offline_plan(graph, None)]  # On a tie, the first wins.
    predicted = [(predict(candidate, target), candidate) for candidate in candidates]
    ranked = sorted(predicted, key=lambda pair: (pair[0].size, pair[0].head))
    best = _first_safe(ranked, allowed, options.keep_inputs)
    return with_record(best, _record_for(best, job))


def allowed_sharing(job: Job, target: Target) -> Runtime:
    """Return what a plan may count on, be it ours or the model's own."""
    portable = job.target is None  # The kernels are then anyone's.
    in_place = job.options.in_place
    return runtime_of(target, in_place=in_place, overlap=not portable, portable=portable)


def _record_for(graph: Graph, job: Job) -> Record | None:
    old = read_record(graph)
    extra_work = old.extra_work if old else None
    if job.target is not None and OFFLINE_PLAN in graph.metadata:
        keep_inputs = job.options.keep_inputs
        return Record(target=job.target.name, keep_inputs=keep_inputs, extra_work=extra_work)
    return None if extra_work is None else Record(target=None, extra_work=extra_work)


def _first_safe(ranked: list[tuple[Arena, Graph]], runtime: Runtime, keep_inputs: bool) -> Graph:
    """Return the first model that is proven. The runtime itself checks no offset."""
    for arena, candidate in ranked:
        with suppress(PlanError):
            if not arena.refusals:
                proven_plan(candidate, arena, runtime, keep_inputs=keep_inputs)
                return candidate
    raise PlanError("No plan was found that the runtime takes, and that keeps the inputs.")

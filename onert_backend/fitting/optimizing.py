"""From one model file to a smaller one, with the verdict on it."""

import os
from dataclasses import replace
from pathlib import Path

from onert_backend._files import StrPath, check_writable, read_bytes, replacing
from onert_backend.errors import InvalidInputError
from onert_backend.fitting import firmware
from onert_backend.fitting.header import as_header
from onert_backend.fitting.job import Job
from onert_backend.fitting.self_check import why_not_compared
from onert_backend.fitting.shrinking import KERNEL_NAMES, obstacle_to_planning, shrunk
from onert_backend.fitting.tiling import best_form, obstacle_to_tiling
from onert_backend.fitting.verdict import Change, Fit
from onert_backend.formats.c_array import is_c_source, model_in_c_array
from onert_backend.formats.models import FORMATS, check_identifier
from onert_backend.formats.tflite import parse_flatbuffer, write_flatbuffer
from onert_backend.formats.tflite.true_shapes import with_true_shapes
from onert_backend.ir.graph import Graph
from onert_backend.planning.budget import Progress
from onert_backend.targets.tflm import OFFLINE_PLAN, Target, find_target, predict
from onert_backend.targets.tflm.mending import mended
from onert_backend.targets.tflm.offsets import as_the_runtime_sees
from onert_backend.targets.tflm.record import RECORD

_NO_TARGET = (
    "With no --target, the figures are for reference64, the tflite-micro Python package. A device "
    "needs other ones."
)


def optimize_file(source: StrPath, output: StrPath, job: Job) -> Fit:
    """Write the smallest form of a model, if the verdict on it is ok."""
    if job.target is None and (job.options.overlap or job.options.keep_inputs):
        raise InvalidInputError(
            "--overlap and --keep-inputs depend on the kernels that run the model. Give --target "
            "too, such as cortex-m4, or reference32 for a build with no tuned kernels."
        )
    original = read_bytes(source)
    notes: tuple[str, ...] = ()
    check_writable(output, source)
    try:
        if original[4:8] == FORMATS["circle"].identifier or Path(source).suffix.lower() == ".onnx":
            raise InvalidInputError(
                "optimize is for TFLite Micro, which runs no circle or ONNX model. Convert this "
                'one to .tflite, or plan it for another runtime with "onert-backend plan".'
            )
        if is_c_source(source):
            check_identifier(original[:8], "C")
            original, notes = model_in_c_array(original)
        check_identifier(original[:8], "tflite")
        fit, optimized = _optimized(original, Path(output), job)
    except InvalidInputError as error:
        raise InvalidInputError(f"{source}: {error}") from None
    if fit.ok:
        if is_c_source(output):
            fit, optimized = as_header(fit, optimized, job.target)
        with replacing(output) as draft:
            draft.write_bytes(optimized)
    return replace(
        fit, name=os.fspath(source), notes=(*fit.notes, *notes), seconds=job.deadline.elapsed
    )


def _optimized(original: bytes, output: Path, job: Job) -> tuple[Fit, bytes]:
    target = job.target or find_target("reference64")
    stored = _read(original)
    if firmware.is_for_an_npu(stored):
        raise InvalidInputError(
            "Vela has compiled this model for an NPU, whose commands depend on the plan that it "
            "has. It must not be planned again."
        )
    graph, repairs = mended(stored)
    small, size, tiling = best_form(graph, job, target)
    is_same = not repairs and (small.subgraphs, small.metadata) == (graph.subgraphs, graph.metadata)
    optimized = original if is_same else _written(original, small)

    # The verdict is on the bytes that will be written, read afresh.
    fit = firmware.judged(_read(optimized), job, target)
    before = firmware.judged(graph, job.with_options(keep_inputs=False), target)
    assert before.firmware is not None
    assert fit.firmware is not None

    def must_hurry() -> bool:
        return job.deadline.is_over(Progress(size=size, floor=0, used=1))

    notes = [*repairs, *_what_changed(graph, small, target, is_same)]
    if job.tile and tiling is None:
        reason = "it fits as it is" if fit.fits else "no way was found that makes its arena smaller"
        notes.append(f"Nothing was tiled: {obstacle_to_tiling(graph, target) or reason}.")
    is_compared = fit.ok and not is_same and (tiling is not None or job.target is None)
    if is_compared and (why := why_not_compared(original, graph, small, must_hurry)):
        is_compared = False
        notes.append(f"The new model was not run beside the original: {why}.")
    change = Change(
        changed=not is_same,
        before=before.firmware,
        plan_before=None if before.obstacle else before.plan,
        output=output,
        kernels=KERNEL_NAMES[target.kernels] if _is_bound(small, job) else None,
        inputs_cost=_inputs_cost(small if tiling else graph, small, job, target),
        compared=is_compared,
        tiling=tiling,
        flash_before=len(original),
        flash_after=len(optimized),
        new_operators=tuple(sorted({*fit.firmware.operators} - firmware.operators_of(stored))),
    )
    warnings = tuple(dict.fromkeys((*fit.warnings, *firmware.other_kernels(graph, target))))
    notes += [*warnings, *fit.notes, *([] if job.target else [_NO_TARGET])]
    fit = replace(fit, change=change, warnings=warnings, notes=tuple(dict.fromkeys(notes)))
    levers = list(firmware.optimizing_levers(job, target))
    return firmware.with_advice(fit, graph, job, target, levers), optimized


def _read(data: bytes) -> Graph:
    return as_the_runtime_sees(with_true_shapes(parse_flatbuffer(data, "tflite"), data, {}))


def _written(original: bytes, graph: Graph) -> bytes:
    entries = {name: graph.metadata.get(name) for name in (OFFLINE_PLAN, RECORD)}
    return write_flatbuffer(original, graph, entries)


def _is_bound(graph: Graph, job: Job) -> bool:
    """Return whether a model's plan counts on what only the target's kernels are known to do."""
    return job.target is not None and OFFLINE_PLAN in graph.metadata


def _inputs_cost(graph: Graph, small: Graph, job: Job, target: Target) -> int | None:
    if not job.options.keep_inputs:
        return None
    free = shrunk(graph, job.with_options(keep_inputs=False), target)
    return max(0, predict(small, target).size - predict(free, target).size)


def _what_changed(graph: Graph, small: Graph, target: Target, is_same: bool) -> list[str]:
    old_plan = graph.metadata.get(OFFLINE_PLAN)
    if is_same:
        whose = "its own plan" if old_plan else "the runtime's own planner"
        reason = obstacle_to_planning(predict(graph, target)) or f"{whose} does as well"
        return [f"The model is unchanged: {reason}."]
    is_replaced = old_plan is not None and old_plan != small.metadata.get(OFFLINE_PLAN)
    return ["The model's older offline plan is replaced."] if is_replaced else []

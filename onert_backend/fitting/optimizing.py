"""From one model file to a smaller one, with the verdict on it."""

import os
from dataclasses import replace
from pathlib import Path

from onert_backend._files import StrPath, check_writable, read_bytes, replacing
from onert_backend.errors import InvalidInputError
from onert_backend.fitting import firmware, measuring
from onert_backend.fitting.header import as_header
from onert_backend.fitting.job import Job
from onert_backend.fitting.shrinking import KERNEL_NAMES, obstacle_to_planning, shrunk
from onert_backend.fitting.tile_check import has_the_same_bits
from onert_backend.fitting.tiling import best_form, obstacle_to_tiling
from onert_backend.fitting.verdict import Change, Fit
from onert_backend.formats.c_array import is_c_source, parse_c_array
from onert_backend.formats.models import FORMATS, check_identifier
from onert_backend.formats.tflite import parse_flatbuffer, write_flatbuffer
from onert_backend.ir.graph import Graph
from onert_backend.planning.budget import Progress
from onert_backend.targets.tflm import (
    OFFLINE_PLAN,
    Target,
    find_target,
    predict,
    probe,
    read_offline_plan,
    with_offline_plan,
)
from onert_backend.targets.tflm.offsets import as_the_runtime_sees
from onert_backend.targets.tflm.record import RECORD


def optimize_file(source: StrPath, output: StrPath, job: Job) -> Fit:
    """Write the smallest form of a model, if the verdict on it is ok."""
    original = read_bytes(source)
    check_writable(output, source)
    try:
        if original[4:8] == FORMATS["circle"].identifier or Path(source).suffix.lower() == ".onnx":
            raise InvalidInputError(
                "optimize is for TFLite Micro, which runs no circle or ONNX model. Convert this "
                'one to .tflite, or plan it for another runtime with "onert-backend plan".'
            )
        if is_c_source(source):
            check_identifier(original[:8], Path(source).suffix.lower().removeprefix("."))
            original = parse_c_array(original)
        check_identifier(original[:8], "tflite")
        fit, optimized = _optimized(original, Path(output), job)
    except InvalidInputError as error:
        raise InvalidInputError(f"{source}: {error}") from None
    if fit.ok:
        if is_c_source(output):
            fit, optimized = as_header(fit, optimized, job.target)
        with replacing(output) as draft:
            draft.write_bytes(optimized)
    return replace(fit, name=os.fspath(source), seconds=job.deadline.elapsed)


def _optimized(original: bytes, output: Path, job: Job) -> tuple[Fit, bytes]:
    target, graph = job.target or find_target("reference64"), _read(original)
    if firmware.is_for_an_npu(graph):
        raise InvalidInputError(
            "Vela has compiled this model for an NPU, whose commands depend on the plan that it "
            "has. It must not be planned again."
        )
    stored, graph = graph, _without_a_damaged_plan(graph)
    small, size, tiling = best_form(graph, job, target)
    is_sound = not _needs_mending(stored)
    is_same = is_sound and (small.subgraphs, small.metadata) == (stored.subgraphs, stored.metadata)
    optimized = original if is_same else _written(original, small)

    # The verdict is on the bytes that will be written, read afresh.
    fit = firmware.judged(_read(optimized), job, target)
    before = firmware.judged(graph, job.with_options(keep_inputs=False), target)
    assert before.firmware is not None
    assert fit.firmware is not None

    def must_hurry() -> bool:
        return job.deadline.is_over(Progress(size=size, floor=0, used=1))

    is_checked = tiling is not None and fit.ok
    change = Change(
        changed=not is_same,
        before=before.firmware,
        plan_before=None if before.obstacle else before.plan,
        output=output,
        kernels=KERNEL_NAMES[target.kernels] if _is_bound(small, job) else None,
        inputs_cost=_inputs_cost(small if tiling else graph, small, job, target),
        compared=is_checked and has_the_same_bits(original, graph, small, must_hurry),
        tiling=tiling,
        flash_before=len(original),
        flash_after=len(optimized),
        new_operators=tuple(sorted({*fit.firmware.operators} - {*before.firmware.operators})),
    )
    warnings = tuple(dict.fromkeys((*fit.warnings, *firmware.other_kernels(graph, target))))
    changes = _what_changed(stored, small, target, is_same)
    changes += _about_tiling(graph, fit, change, target) if job.tile else []
    notes = dict.fromkeys((*changes, *warnings, *fit.notes))
    fit = replace(fit, change=change, warnings=warnings, notes=tuple(notes))
    levers = list(firmware.optimizing_levers(job, target))
    if job.target is None and not job.tile:
        sound = original if is_sound and graph is stored else _written(original, graph)
        fit = measuring.on_this_machine(fit, graph, sound, optimized, must_hurry)
        if fit.firmware is None or fit.firmware.arena is None:
            # Advice counts the whole arena, as only a tiled model's verdict then would.
            levers = list(filter(None, [firmware.tiling_lever(job)]))
    if job.target is None:
        fit = measuring.with_caveats(fit)
    return firmware.with_advice(fit, graph, job, target, levers), optimized


def _read(data: bytes) -> Graph:
    return as_the_runtime_sees(parse_flatbuffer(data, "tflite"))


def _needs_mending(graph: Graph) -> bool:
    """Return whether a file has shapes or codes that mislead the runtime. Writing corrects them."""
    operations = (operation for subgraph in graph.subgraphs for operation in subgraph.operations)
    has_stale_shape = any(operand.stale_shape is not None for operand in graph.operands)
    return has_stale_shape or any(operation.has_stale_code for operation in operations)


def _without_a_damaged_plan(graph: Graph) -> Graph:
    try:
        read_offline_plan(graph)
    except InvalidInputError:
        return with_offline_plan(graph, None)
    return graph


def _written(original: bytes, graph: Graph) -> bytes:
    entries = {name: graph.metadata.get(name) for name in (OFFLINE_PLAN, RECORD)}
    return write_flatbuffer(original, graph, entries)


def _is_bound(graph: Graph, job: Job) -> bool:
    """Return whether a model's plan counts on what only the target's kernels are known to do."""
    relies_on_kernels = job.target is not None or job.options.overlap or job.options.keep_inputs
    return relies_on_kernels and OFFLINE_PLAN in graph.metadata


def _inputs_cost(graph: Graph, small: Graph, job: Job, target: Target) -> int | None:
    if not job.options.keep_inputs:
        return None
    free = shrunk(graph, job.with_options(keep_inputs=False), target)
    return max(0, predict(small, target).size - predict(free, target).size)


def _about_tiling(graph: Graph, fit: Fit, change: Change, target: Target) -> list[str]:
    if change.tiling is None:
        reason = "it fits as it is" if fit.fits else "no way was found that makes its arena smaller"
        return [f"Nothing was tiled: {obstacle_to_tiling(graph, target) or reason}."]
    if change.compared or not fit.ok:
        return []
    why = "cannot run this model" if probe.is_available() else "is not installed"
    return [f"The tiled model was not run beside the original: tflite-micro {why}."]


def _what_changed(graph: Graph, small: Graph, target: Target, is_same: bool) -> list[str]:
    old_plan = graph.metadata.get(OFFLINE_PLAN)
    if is_same:
        whose = "its own plan" if old_plan else "the runtime's own planner"
        reason = obstacle_to_planning(predict(graph, target)) or f"{whose} does as well"
        return [f"The model is unchanged: {reason}."]
    is_replaced = old_plan is not None and old_plan != small.metadata.get(OFFLINE_PLAN)
    return ["The model's older offline plan is replaced."] if is_replaced else []

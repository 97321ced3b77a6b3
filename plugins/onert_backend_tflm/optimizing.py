"""From one model file to a smaller one, with the verdict on it."""

import os
from dataclasses import replace
from pathlib import Path

from onert_backend import Graph, InvalidInputError, Progress
from onert_backend.targets import (
    check_writable,
    graph_with_true_shapes,
    read_tflite,
    replacing,
    write_flatbuffer,
)
from onert_backend_tflm.advice import with_advice
from onert_backend_tflm.arena.offline_plan import OFFLINE_PLAN
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.firmware import HEADER_SUFFIXES
from onert_backend_tflm.firmware.header import NO_ARENA_SIZE, write_header
from onert_backend_tflm.firmware.resolver import registrations
from onert_backend_tflm.judging import is_for_an_npu, is_safe, judged, other_kernels
from onert_backend_tflm.planning.mending import mended
from onert_backend_tflm.planning.offsets import as_the_runtime_sees, runtime_of
from onert_backend_tflm.planning.record import RECORD
from onert_backend_tflm.planning.shrinking import obstacle_to_planning, shrunk
from onert_backend_tflm.request import MicroRequest
from onert_backend_tflm.self_check import why_not_compared
from onert_backend_tflm.tiling.choosing import Candidate, best_form, obstacle_to_tiling
from onert_backend_tflm.verdict import Change, MicroFit, described


def optimize_file(source: Path, output: Path, request: MicroRequest) -> MicroFit:
    """Write the smallest form of a model, if the verdict on it is ok."""
    is_header = output.suffix.lower() in HEADER_SUFFIXES
    if request.build.tables_in_flash and not is_header:
        raise InvalidInputError(
            f"--tables-in-flash puts tables and code in a header, and {output} is none. "
            "Give the output a name that ends in .h."
        )
    original, notes = read_tflite(source)
    check_writable(output, source)
    try:
        fit, graph, optimized = _optimized(original, request)
    except InvalidInputError as error:
        raise InvalidInputError(f"{source}: {error}") from None
    if is_header and request.is_portable:
        notes += (NO_ARENA_SIZE,)
    fit = replace(fit, name=os.fspath(source), output=output, notes=(*fit.notes, *notes))
    if fit.ok:
        with replacing(output) as draft:
            if is_header:
                write_header(draft, optimized, graph, fit, request)
            else:
                draft.write_bytes(optimized)
    return fit


def _optimized(original: bytes, request: MicroRequest) -> tuple[MicroFit, Graph, bytes]:
    stored = as_the_runtime_sees(graph_with_true_shapes(original))
    if is_for_an_npu(stored):
        raise InvalidInputError(
            "Vela has compiled this model for an NPU, whose commands depend on the plan that it "
            "has. It must not be planned again."
        )
    graph, notes = mended(stored)
    best = best_form(graph, request)
    small = best.graph
    is_changed = bool(notes) or (small.subgraphs, small.metadata) != (
        graph.subgraphs,
        graph.metadata,
    )

    def must_hurry() -> bool:
        return request.deadline.is_over(Progress(size=best.size, floor=0, used=1))

    # Comparing rewrites the model too, so it goes first: two copies are never in memory at once.
    is_in_doubt = is_changed and (best.tiling is not None or request.is_portable)
    must_compare = is_in_doubt and judged(small, request).ok
    why = why_not_compared(original, graph, small, must_hurry) if must_compare else None

    optimized = original
    if is_changed:
        entries = {name: small.metadata.get(name) for name in (OFFLINE_PLAN, RECORD)}
        optimized = write_flatbuffer(original, small, entries)

    # The verdict is on the bytes that will be written, read afresh.
    written = as_the_runtime_sees(graph_with_true_shapes(optimized)) if is_changed else stored
    fit = judged(written, request)
    before = judged(graph, request.with_options(keep_inputs=False).with_tables_in_flash(False))

    notes += _about_the_plan(graph, small, request, is_changed)
    if request.tile and best.tiling is None:
        reason = "it fits as it is" if fit.fits else "no way was found that saves enough memory"
        reason = "time ran out" if must_hurry() and not fit.fits else reason
        notes.append(f"Nothing was tiled: {obstacle_to_tiling(graph, request.build) or reason}.")
    if why:
        notes.append(f"The new model was not run beside the original: {why}.")
    notes += [*other_kernels(graph, request.build), *fit.notes]

    build = request.build
    is_portable = is_safe(written, build, runtime_of(build, portable=True))
    overlaps = not (is_portable or is_safe(written, build, runtime_of(build, overlap=False)))
    # Other kernels ask for other scratch, which the runtime may put on an input that is kept.
    relies_on_kernels = overlaps or request.options.keep_inputs
    registered = {each.operator for each in registrations(stored)}
    change = Change(
        changed=is_changed,
        before=before.firmware,
        kernels=str(build.kernels) if relies_on_kernels else None,
        is_portable=is_portable,
        inputs_cost=_inputs_cost(graph, best, request),
        compared=must_compare and not why,
        tiling=best.tiling,
        flash_before=len(original),
        flash_after=len(optimized),
        new_operators=tuple(sorted(set(fit.firmware.operators) - registered)),
    )
    fit = replace(
        fit, change=change, before=before if is_changed else None, notes=tuple(dict.fromkeys(notes))
    )
    return (
        with_advice(described(fit, request), graph, request, is_optimized=True),
        written,
        optimized,
    )


def _inputs_cost(graph: Graph, best: Candidate, request: MicroRequest) -> int | None:
    if not request.options.keep_inputs:
        return None
    free = shrunk(best.graph if best.tiling else graph, request.with_options(keep_inputs=False))
    return max(0, best.size - predict(free, request.build).size)


def _about_the_plan(old: Graph, new: Graph, request: MicroRequest, is_changed: bool) -> list[str]:
    old_plan = old.metadata.get(OFFLINE_PLAN)
    if not is_changed:
        whose = "its own plan" if old_plan else "the runtime's own planner"
        reason = obstacle_to_planning(predict(old, request.build)) or f"{whose} does as well"
        return [f"The model is unchanged: {reason}."]
    is_replaced = old_plan is not None and old_plan != new.metadata.get(OFFLINE_PLAN)
    return ["The model's older offline plan is replaced."] if is_replaced else []

"""The verdict of `optimize` with no target: measured on this machine, or else on the head alone."""

from collections.abc import Callable
from dataclasses import replace

from onert_backend.errors import PlanError
from onert_backend.fitting.verdict import Firmware, Fit, parts_of
from onert_backend.ir.graph import Graph
from onert_backend.targets.tflm import probe

_MEASURING_ROOM = 8 << 20  # for the tail and unknown scratch
_MAX_MEASURED_ARENA = 2**30

_NEEDS_TARGET = (
    "The tail comes on top of the head. On a device both differ, so a device needs --target."
)
_REFERENCE_ONLY = (
    "With no --target, --overlap and --keep-inputs hold for the reference kernels only. With "
    "CMSIS-NN or other tuned kernels they can silently corrupt results."
)
_TAIL_UNKNOWN = (
    "The tail is unknown, so the head alone proves nothing. Give --target, or install "
    "tflite-micro to measure the tail, or set room aside for it with --reserve."
)


def on_this_machine(
    fit: Fit, graph: Graph, original: bytes, optimized: bytes, must_hurry: Callable[[], bool]
) -> Fit:
    """Replace a verdict's predictions by measurements, or drop all but the head."""
    assert fit.firmware is not None
    assert fit.change is not None
    refusal = fit.obstacle if fit.fits is False else None
    notes = [note for note in fit.notes if note != fit.obstacle or refusal]
    before, after = _measurements(fit, graph, original, optimized, must_hurry)
    if after is None:
        why = "cannot run this model" if probe.is_available() else "is not installed"
        notes.append(f"Nothing was measured: tflite-micro {why}.")
    firmware = _as_measured(fit.firmware, after)
    change = replace(
        fit.change,
        before=_as_measured(fit.change.before, before),
        compared=after is not None and fit.change.changed,
    )

    capacity, reserve = fit.limits.capacity, fit.limits.reserve
    state = fit.parts.get("state", 0) if after else 0
    runtime = after.arena - after.head - state if after else 0
    parts = parts_of(firmware.head, state=state, runtime=runtime, reserve=reserve)
    fits, obstacle = None if capacity is None else sum(parts.values()) <= capacity, None
    if capacity is not None and refusal:
        fits, obstacle = False, refusal
    elif fits and after is None and not reserve:
        fits, obstacle = None, _TAIL_UNKNOWN
        notes.append(obstacle)

    return replace(
        fit,
        fits=fits,
        parts=parts,
        obstacle=obstacle,
        notes=tuple(notes),
        firmware=firmware,
        change=change,
    )


def with_caveats(fit: Fit) -> Fit:
    """Say what a verdict with no target does not tell about a device."""
    is_bound = fit.options.overlap or fit.options.keep_inputs
    return replace(
        fit,
        notes=(*fit.notes, _REFERENCE_ONLY, _NEEDS_TARGET),
        warnings=(*fit.warnings, _REFERENCE_ONLY) if is_bound else fit.warnings,
    )


def _measurements(
    fit: Fit, graph: Graph, original: bytes, optimized: bytes, must_hurry: Callable[[], bool]
) -> tuple[probe.Measurement, probe.Measurement] | tuple[None, None]:
    """Run both models, if the interpreter is here and can. They must give the same outputs."""
    assert fit.firmware is not None
    assert fit.change is not None
    main, stock = graph.subgraphs[0], fit.change.before
    room = 2 * (fit.size + stock.head + len(original)) + _MEASURING_ROOM
    arguments = room, len(main.inputs), len(main.outputs), must_hurry
    can_measure = probe.is_available() and room < _MAX_MEASURED_ARENA
    before = probe.measure(original, *arguments, stock.arena) if can_measure else None
    if before is None:
        return None, None
    if optimized is original:
        return before, before
    after = probe.measure(optimized, *arguments, fit.firmware.arena)
    if after is None or not after.outputs.agree_with(before.outputs):
        raise PlanError(
            "In tflite-micro the optimized model does not give the original's outputs, so it was "
            "not written. Try again without overlap, in-place reuse or reordering."
        )
    return before, after


def _as_measured(firmware: Firmware, measured: probe.Measurement | None) -> Firmware:
    if measured is None:
        return replace(firmware, target=None, tail=None, arena=None)
    return replace(
        firmware, target=None, head=measured.head, tail=measured.tail, arena=measured.arena
    )

"""What a verdict lets a C header say."""

from dataclasses import replace

from onert_backend.fitting.shrinking import KERNEL_NAMES
from onert_backend.fitting.verdict import Fit
from onert_backend.formats.c_header import Deployment, c_header
from onert_backend.formats.tflite import parse_flatbuffer
from onert_backend.targets.tflm import RELEASE, Target, registrations

_NO_ARENA_SIZE = (
    "With no --target, the header gives no arena size, since none would be true on a device."
)


def as_header(fit: Fit, model: bytes, target: Target | None) -> tuple[Fit, bytes]:
    """Return the header of an optimized model, and the verdict with a warning of what it lacks."""
    change = fit.change
    assert change is not None
    if target is None:
        remarks = [_NO_ARENA_SIZE]
        fit = replace(
            fit, notes=(*fit.notes, _NO_ARENA_SIZE), warnings=(*fit.warnings, _NO_ARENA_SIZE)
        )
    else:
        remarks = [
            f"Target: {target.name}, with {KERNEL_NAMES[target.kernels]}.",
            f"The arena's size is for {RELEASE}.",
        ]
        if fit.limits.reserve:
            remarks.append(f"It includes a reserve of {fit.limits.reserve} bytes.")
    if change.kernels:
        remarks.append(f"The model's memory plan is safe only with {change.kernels}.")
    deployment = Deployment(
        arena_size=fit.arena_size,
        operators=registrations(parse_flatbuffer(model, "tflite")),
        remarks=remarks,
    )
    return fit, c_header(model, change.output, deployment)

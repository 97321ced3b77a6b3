"""Shrinking a model's arena with no target. `onert_backend.optimize` does all this and more."""

from dataclasses import dataclass

from onert_backend import api
from onert_backend._files import StrPath
from onert_backend._values import format_bytes
from onert_backend.errors import CapacityError
from onert_backend.planning.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Optimization:
    """What `optimize` did.

    Attributes:
        changed: Whether the model written differs from the one read. If not, `notes` says why.
        head_before: The bytes of tensors and scratch in the model read. Unless it was measured,
            this is with the runtime's own planner.
        head_after: The same for the model written.
        tail: The runtime's own bytes on this machine, if `tflite-micro` could measure them. It
            then also measured both heads, and found that the outputs are the same.
        arena: The smallest arena in which it could then set the model up. That takes temporary
            memory, so this can be more than the head and the tail.
        fits: None if there was no capacity, or if only the head is known.
        plan: The layout of the head.
    """

    changed: bool
    head_before: int
    head_after: int
    tail: int | None = None
    arena: int | None = None
    fits: bool | None = None
    notes: tuple[str, ...]
    plan: Plan


def optimize(
    source: StrPath,
    target: StrPath,
    *,
    overlap: bool = False,
    in_place: bool = True,
    reorder: bool = True,
    keep_inputs: bool = False,
    capacity: int | None = None,
    reserve: int = 0,
) -> Optimization:
    """Write a copy of a `.tflite` model with an offline memory plan, whole or not at all.

    Args:
        overlap: Let a convolution, a pool or a pad write over the input that it has finished with.
            This is safe with the reference kernels only.
        in_place: Let reshapes and elementwise operators reuse their input.
        reorder: Change the order of the operators, if that lowers the peak.
        keep_inputs: Leave the inputs intact after an invocation, even if that takes more room.
        capacity: The bytes for the whole arena and the reserve together.
        reserve: Bytes to set aside. Without `tflite-micro` to measure the tail, it stands for that.

    Raises:
        CapacityError: If it is not shown to fit. Its `best` is the Optimization.
    """
    fit = api.optimize(
        source,
        target,
        overlap=overlap,
        in_place=in_place,
        reorder=reorder,
        keep_inputs=keep_inputs,
        capacity=capacity,
        reserve=reserve,
    )
    assert fit.firmware is not None
    assert fit.change is not None
    result = Optimization(
        changed=fit.change.changed,
        head_before=fit.change.before.head,
        head_after=fit.firmware.head,
        tail=fit.firmware.tail,
        arena=fit.firmware.arena,
        fits=fit.fits,
        notes=fit.notes,
        plan=fit.plan.plans[0],
    )
    if not fit.ok:
        room = format_bytes(fit.limits.capacity or 0)
        miss = f"It needs {format_bytes(fit.size)}, and the capacity is {room}."
        raise CapacityError(fit.obstacle or miss, best=result, proven=False)
    return result

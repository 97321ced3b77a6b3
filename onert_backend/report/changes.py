"""What `optimize` did to a model, in sentences."""

from collections.abc import Iterator
from typing import NamedTuple

from onert_backend._values import format_bytes
from onert_backend.fitting.verdict import Change, Firmware, Fit, Tiling, parts_of
from onert_backend.fitting.wording import Field
from onert_backend.program.model_plan import AnyPlan, PlacedTensor
from onert_backend.report.bars import Bar, bar_of
from onert_backend.report.facts import counted
from onert_backend.report.layout import Layout, layout_of

_NEW_NAMES = (
    "The rest of this page numbers the operators as the new model does. "
    'The parts are the tensors whose names start with "tile/".'
)


class Changes(NamedTuple):
    """The sentences, and what the picture of before and after is drawn from.

    Attributes:
        layout_before: None if the model is unchanged, or its old plan was unsafe.
    """

    fields: list[Field]
    before: Bar
    after: Bar
    layout_before: Layout | None


def changes_of(fit: Fit) -> Changes | None:
    """Return None unless this is the verdict of `optimize`."""
    change = fit.change
    if change is None or fit.firmware is None:
        return None
    state = fit.parts.get("state", 0)
    plan_before = change.plan_before if change.changed else None
    return Changes(
        fields=list(_fields(change, fit.plan)),
        before=_arena_bar(change.before, state),
        after=_arena_bar(fit.firmware, state),
        layout_before=None if plan_before is None else layout_of(plan_before),
    )


def _arena_bar(firmware: Firmware, state: int) -> Bar:
    runtime = 0 if firmware.arena is None else firmware.arena - firmware.head - state
    return bar_of(parts_of(firmware.head, state=state, runtime=runtime), None, {})


def _fields(change: Change, plan: AnyPlan) -> Iterator[Field]:
    if not change.changed:
        yield Field("Nothing", "The model is the same as the original.")
        return
    if change.tiling:
        yield from _tiling(change.tiling)
    elif change.plan_before and _results(change.plan_before) != _results(plan):
        yield Field("Reordered", "The operators run in another order, with a lower peak.")
    if plan.planner == "offline":
        yield Field("Planned", "The model now holds an address for each tensor.")
    if sharing := _operators_that_share(plan):
        operators = counted(sharing, "operator")
        yield Field("Shared", f"In {operators}, the output lies on the bytes of an input.")
    if change.inputs_cost is not None:
        cost = format_bytes(change.inputs_cost)
        yield Field("Kept inputs", f"A run leaves its inputs intact, which costs {cost}.")
    growth = change.flash_after - change.flash_before
    trend = f"{abs(growth):,} {'fewer' if growth < 0 else 'more'} than the original"
    yield Field("Flash", f"The model takes {format_bytes(change.flash_after)}, {trend}.")
    if change.compared:
        yield Field("Outputs", "The same bits as before, in tflite-micro on random inputs.")


def _tiling(tiling: Tiling) -> Iterator[Field]:
    if tiling.stages:
        yield Field("Tiled", "These operators of the original now compute a part at a time:")
        yield from (Field("", stage) for stage in tiling.stages)
        yield Field("Extra work", f"{tiling.extra_work:.1%} more multiply-accumulates.")
        yield Field("Names", _NEW_NAMES)
    if tiling.folded:
        pads = counted(tiling.folded, "PAD operator")
        yield Field("Folded", f"{pads} became a convolution's own padding.")


def _results(plan: AnyPlan) -> list[int]:
    """Return the operands in the order that they are written."""
    written = (position for step in plan.steps for position in step.writes)
    return [plan.tensors[position].operand for position in written if position is not None]


def _operators_that_share(plan: AnyPlan) -> int:
    def tensors(positions: tuple[int | None, ...]) -> list[PlacedTensor]:
        return [plan.tensors[position] for position in positions if position is not None]

    return sum(
        any(_overlap(a, b) for a in tensors(step.reads) for b in tensors(step.writes))
        for step in plan.steps
        if step.phase == "forward"
    )


def _overlap(a: PlacedTensor, b: PlacedTensor) -> bool:
    return max(a.offset, b.offset) < min(a.offset + a.size, b.offset + b.size)

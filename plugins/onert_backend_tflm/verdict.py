"""The verdict on a model in TFLite Micro, and its rows in the summary and the report."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from onert_backend import Fit, ModelPlan, PlacedTensor
from onert_backend.targets import Details, Fact, Section, counted, format_bytes
from onert_backend_tflm.request import MicroRequest

_MEANINGS = {
    "tensors": "the arena's head, where tensors and the kernels' scratch take turns",
    "runtime": "TFLite Micro's own records in the arena's tail, and room to set up",
}
_ESTIMATE = "An estimate, from the rates of each kind of operator on an emulated core."
_NEW_NAMES = (
    "These are the original's operators. Elsewhere they are numbered as in the new model, where "
    'the names of the parts start with "tile/".'
)


@dataclass(frozen=True, kw_only=True)
class Firmware:
    """What a model needs in TFLite Micro.

    Attributes:
        target: The build that the figures are for.
        head: The part of the arena that holds the tensors and the kernels' scratch.
        tail: The part that holds the runtime's records and the state.
        arena: The smallest that works. Setting up can take more than the head and the tail.
        operators: Those that the firmware must register.
    """

    target: str
    head: int
    tail: int
    arena: int
    operators: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """How a model was rewritten.

    Attributes:
        folded: How many PADs were folded into convolutions.
        turned: How many windows of height 1 were stood upright.
        stages: Each run of operators that is now computed in parts, in words.
        extra_work: The share of multiply-accumulates that was added.
        extra_time: An estimate of the share of instructions that was added. It can be negative.
    """

    folded: int = 0
    turned: int = 0
    stages: tuple[str, ...] = ()
    extra_work: float = 0.0
    extra_time: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Change:
    """What `optimize` did.

    Attributes:
        changed: Whether the result differs from the model that was read.
        before: What that model needs.
        kernels: The only kernels that the result is safe with. None if it does not overlap.
        is_portable: False if it runs an operator in place that some vendor's kernels do not.
        compared: Whether it gave the original's outputs in the real interpreter.
        inputs_cost: The bytes that keeping the inputs adds, if they are kept.
        tiling: None if it was not tiled.
        flash_before, flash_after: The bytes of the two models.
        new_operators: Those that the firmware must register, and did not have to before.
    """

    changed: bool
    before: Firmware
    kernels: str | None
    is_portable: bool
    compared: bool
    inputs_cost: int | None
    tiling: Tiling | None
    flash_before: int
    flash_after: int
    new_operators: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class MicroFit(Fit):
    """A Fit, with the figures that a firmware's author needs. `change` is from `optimize`."""

    firmware: Firmware
    change: Change | None = None


def described(fit: MicroFit, request: MicroRequest) -> MicroFit:
    """Return a verdict with its details."""
    firmware = fit.firmware
    place = f"on {firmware.target}"
    arena = format_bytes(firmware.arena)
    need = f"it needs an arena of {arena} {place}"
    facts = list(_needs(fit, request))
    figures = asdict(firmware)
    figures |= {name: getattr(fit.plan, name) for name in ("batch", "state_size", "constant_size")}
    if change := fit.change:
        old = change.before
        trend = f"goes from {old.arena:,} to {arena}"
        if old.arena == firmware.arena:
            trend = f"is {arena} before and after"
        need = f"the arena {place} {trend}"
        facts += _changes(fit, change)
        figures |= {"head_before": old.head, "head_after": firmware.head, "arena_before": old.arena}
        figures |= asdict(change.tiling or Tiling())
        told = "changed", "flash_before", "flash_after", "new_operators"
        figures |= {name: getattr(change, name) for name in told}
    if fit.limits.reserve:
        need += f", or {fit.size:,} with the reserve"
    details = Details(need=need, place=place, facts=facts, figures=figures, meanings=_MEANINGS)
    return replace(fit, details=details)


def _needs(fit: MicroFit, request: MicroRequest) -> Iterator[Fact]:
    firmware = fit.firmware
    meaning = "The one block of RAM that TFLite Micro works in."
    if request.is_portable:
        meaning += " A device needs another size: give --target."
    elif fit.ok:
        meaning += f" In the firmware, give it {fit.size:,} bytes."
    text = f"{format_bytes(firmware.arena)}, the smallest that works"
    yield Fact("Whole arena", text, meaning, Section.ANSWER if fit.ok else Section.DETAILS)
    head = f"{format_bytes(firmware.head)} of tensors and scratch"
    if fit.change and fit.change.before.head > firmware.head:
        head += f", down from {fit.change.before.head:,}"
    yield Fact("Head", head)
    yield Fact("Tail", f"{format_bytes(firmware.tail)} of the runtime's records")
    yield Fact("Operators", ", ".join(firmware.operators), "The firmware must register each.")
    yield Fact("Runtime", request.build.release)


def _changes(fit: MicroFit, change: Change) -> Iterator[Fact]:
    def row(label: str, text: str, meaning: str = "") -> Fact:
        return Fact(label, text, meaning, Section.CHANGES)

    assert isinstance(fit.plan, ModelPlan)
    if sharing := change.changed and _operators_that_share(fit.plan):
        yield row("Shared", f"in {counted(sharing, 'operator')}, the output lies on an input")
    if tiling := change.tiling:
        if tiling.folded:
            yield row("Folded", f"{tiling.folded:,} PAD into the convolutions' own padding")
        if tiling.turned:
            yield row(
                "Turned", f"{counted(tiling.turned, 'window')} of height 1, to slide down rows"
            )
        for number, stage in enumerate(tiling.stages):
            yield row("", stage) if number else row("Tiled", stage, _NEW_NAMES)
        yield row("Extra work", f"{tiling.extra_work:.1%} more multiply-accumulates")
        percent = round(100 * tiling.extra_time)
        trend = f"about {abs(percent)}% {'fewer' if percent < 0 else 'more'} instructions"
        yield row("Extra time", trend, _ESTIMATE)
    if change.changed:
        growth = change.flash_after - change.flash_before
        yield row("Flash", f"{format_bytes(change.flash_after)}, {growth:+,} on the original")
    meaning = "The operators that the firmware's resolver did not need before."
    new_operators = ", ".join(change.new_operators) or "nothing new"
    yield Fact("To register", new_operators, meaning, Section.ANSWER)
    if change.inputs_cost is not None:
        yield Fact("Kept inputs", f"cost {format_bytes(change.inputs_cost)}")
    others = "any kernels" if change.is_portable else "any kernels but Cadence's for HiFi cores"
    kernels = f"{change.kernels} only" if change.kernels else others
    yield Fact(
        "Safe with", kernels, "Kernels are the code that runs the operators.", Section.ANSWER
    )
    if change.compared:
        where = ", at every stage too" if change.tiling else ""
        yield row("Outputs", f"the same bits as before{where}, in tflite-micro on random inputs")


def _operators_that_share(plan: ModelPlan) -> int:
    def tensors(positions: tuple[int | None, ...]) -> list[PlacedTensor]:
        return [plan.tensors[position] for position in positions if position is not None]

    def overlap(a: PlacedTensor, b: PlacedTensor) -> bool:
        return max(a.offset, b.offset) < min(a.offset + a.size, b.offset + b.size)

    return sum(
        any(overlap(a, b) for a in tensors(step.reads) for b in tensors(step.writes))
        for step in plan.steps
        if step.phase == "forward"
    )

"""A verdict, told to a person and to a program. Nothing is decided here."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

from onert_backend._values import format_bytes
from onert_backend.fitting.limits import Limits
from onert_backend.fitting.verdict import Change, Firmware, Fit, Pool, Tiling, pools_of
from onert_backend.program.model_plan import AnyPlan
from onert_backend.targets.tflm import RELEASE

_WHICH_FITS = {True: ", which fits", False: ", which does not fit", None: ""}


class Field(NamedTuple):
    """One labelled line."""

    label: str
    text: str


def headline(fit: Fit) -> str:
    """Return the answer in one line."""
    firmware, change = fit.firmware, fit.change
    if fit.recording:
        need = f"a step needs {format_bytes(fit.size)} in {fit.recording.host}"
        return need + _WHICH_FITS[fit.fits]
    if firmware is None:
        need = f"{len(fit.plan.problem):,} buffers need {format_bytes(fit.plan.size)}"
    elif fit.obstacle and fit.fits is False:
        return f"it does not fit: it cannot run on {firmware.target} as it is"
    elif change is None:
        need = f"it needs an arena of {format_bytes(firmware.arena)} on {firmware.target}"
    else:
        need = _shrinking(firmware, change)
    if fit.size != (firmware.arena if firmware else fit.plan.size):
        added = ["reserve"] if firmware else list(fit.parts)[1:]
        need += f", or {fit.size:,} with the {' and the '.join(added)}"
    if fit.fits is not None:
        need += _WHICH_FITS[fit.fits]
    elif fit.obstacle:
        need += ", and an unknown amount more"
    return need if firmware else f"{need}, counting tensors only"


def fields(fit: Fit) -> Iterator[Field]:
    """Yield the figures behind the headline."""
    if fit.firmware:
        yield from _firmware(fit.firmware, fit.change)
    else:
        yield from describe(fit.plan, fit.limits)
    if fit.is_largest_batch:
        yield Field("", f"A batch of {fit.plan.batch} is the largest that was found to fit.")
    if fit.limits.reserve:
        yield Field("Reserved", format_bytes(fit.limits.reserve))
    if fit.limits.is_set or fit.obstacle:
        yield Field("Fits", _verdict(fit))


def advice(fit: Fit) -> Iterator[Field]:
    """Yield what to try next."""
    for each in fit.advice:
        verdict = {True: ", which fits", False: ", still too much", None: ""}[each.fits]
        yield Field("Try", f"{each.option}: {format_bytes(each.size)}{verdict}; {each.price}")
    if fit.sought_advice and not fit.advice:
        yield Field("Try", "No option was found that saves memory.")


def describe(plan: AnyPlan, limits: Limits | None = None) -> Iterator[Field]:
    """Yield a plan's size, its lower bound, its saving and whether it is optimal."""
    for number, pool in enumerate(pools_of(plan, limits or Limits())):
        yield Field(f"Pool {number}", _fullness(pool, int((plan.pools == number).sum())))
    yield Field("All pools" if plan.is_pooled else "Arena", format_bytes(plan.size))
    yield Field("Lower bound", format_bytes(plan.lower_bound))
    yield Field("Saving", saving(plan))
    yield Field("Optimal", optimality(plan))
    if plan.state_size:
        yield Field("State", f"{format_bytes(plan.state_size)}, outside the arena")
    if plan.steps:
        yield Field("Constants", f"{format_bytes(plan.constant_size)}, outside the arena")
    if plan.batch is not None:
        yield Field("Batch", str(plan.batch))
    if replays := sum(step.phase == "recompute" for step in plan.steps):
        operators = "1 operator" if replays == 1 else f"{replays:,} operators"
        yield Field("Recomputed", f"{operators}, for {plan.extra_work:.1%} more arithmetic")


def facts(fit: Fit) -> dict[str, object]:
    """Return what `--json` prints."""
    plan, limits = fit.plan, fit.limits
    told: dict[str, object] = {
        "buffers": len(plan.problem),
        **{name: getattr(plan, name) for name in ("size", "lower_bound", "optimal", "planner")},
        "seconds": fit.seconds,
    }
    if limits.pools:
        told |= {"capacities": limits.pools, "sizes": plan.sizes}
    elif limits.is_set:
        told["capacity"] = limits.capacity
    if limits.is_set or fit.firmware:
        told |= {"reserve": limits.reserve, "fits": fit.fits, "proven": fit.proven}
    if plan.steps:
        told |= {name: getattr(plan, name) for name in ("batch", "state_size", "constant_size")}
    if fit.options.optimizer is not None:
        told["extra_work"] = plan.extra_work
        told["constants"] = [asdict(each) for each in plan.constants]
    if plan.steps or limits.is_set or fit.sought_advice:
        told |= {"total": fit.size, "parts": fit.parts, "notes": fit.notes}
        told["advice"] = [asdict(each) for each in fit.advice]
    if fit.firmware:
        told |= asdict(fit.firmware)
    if fit.firmware and fit.change:
        before = fit.change.before
        told |= {"head_before": before.head, "head_after": fit.firmware.head}
        told |= {"arena_before": before.arena, "changed": fit.change.changed}
        tiling = fit.change.tiling or Tiling(folded=0, stages=(), extra_work=0.0)
        costs = ("flash_before", "flash_after", "new_operators")
        told |= asdict(tiling) | {name: getattr(fit.change, name) for name in costs}
    return told


def _fullness(pool: Pool, buffers: int) -> str:
    text = format_bytes(pool.size)
    if pool.capacity is not None:
        text += f" of {format_bytes(pool.capacity)}"
    text += f", for {buffers:,} buffers"
    text += "".join(f" and the {name}" for name in pool.parts if name != "tensors")
    return f"{text}: {format_bytes(pool.overflow)} over" if pool.overflow else text


def _shrinking(firmware: Firmware, change: Change) -> str:
    what = f"the arena on {firmware.target}"
    before, after = change.before.arena, firmware.arena
    if before == after:
        return f"{what} is {format_bytes(after)} before and after"
    return f"{what} goes from {before:,} to {format_bytes(after)}"


def _firmware(firmware: Firmware, change: Change | None) -> Iterator[Field]:
    yield Field("Whole arena", f"{format_bytes(firmware.arena)}, the smallest that works")
    was = (
        f", down from {change.before.head:,}"
        if change and change.before.head > firmware.head
        else ""
    )
    yield Field("Head", f"{format_bytes(firmware.head)} of tensors and scratch{was}")
    yield Field("Tail", f"{format_bytes(firmware.tail)} of the runtime's records")
    yield Field("Operators", ", ".join(firmware.operators))
    yield Field("Runtime", RELEASE)
    if change is None:
        return
    if change.tiling:
        yield from _tiling(change.tiling, change)
    if change.inputs_cost is not None:
        yield Field("Kept inputs", f"cost {format_bytes(change.inputs_cost)}")
    yield Field("Safe with", f"{change.kernels} only" if change.kernels else "any kernels")
    if change.compared:
        where = ", at every stage too" if change.tiling else ""
        yield Field("Outputs", f"the same bits as before{where}, in tflite-micro on random inputs")


def _tiling(tiling: Tiling, change: Change) -> Iterator[Field]:
    if tiling.folded:
        yield Field("Folded", f"{tiling.folded:,} PAD into the convolutions' own padding")
    for number, stage in enumerate(tiling.stages):
        yield Field("" if number else "Tiled", stage)
    yield Field("Extra work", f"{tiling.extra_work:.1%} more multiply-accumulates")
    growth = change.flash_after - change.flash_before
    yield Field("Flash", f"{format_bytes(change.flash_after)}, {growth:+,} on the original")
    yield Field("To register", ", ".join(change.new_operators) or "nothing new")


def _verdict(fit: Fit) -> str:
    answer, capacity = {True: "yes", False: "no", None: "unknown"}[fit.fits], fit.limits.capacity
    if fit.obstacle:
        return f"{answer}: {fit.obstacle}"
    if capacity is not None and fit.margin is not None:
        relation = "to spare in" if fit.fits else "over"
        answer += f": {format_bytes(fit.margin)} {relation} {format_bytes(capacity)}"
    if fit.firmware:
        return answer
    if fit.fits:
        return (
            f"{answer}, but without constants or the runtime's own needs"
            if fit.plan.steps
            else answer
        )
    return f"{answer}; {certainty(fit)}"


def certainty(fit: Fit) -> str:
    """Say how sure a miss is."""
    return f"no plan can fit {_assumptions(fit)}" if fit.proven else "a smaller plan may exist"


def _assumptions(fit: Fit) -> str:
    if not fit.plan.steps:
        return "with these sizes and lifetimes"
    order = "in the order that was found" if fit.options.reorder else "in the file's order"
    sharing = "with tensors computed whole" if fit.options.in_place else "with no in-place reuse"
    return f"{order}, {sharing}"


def saving(plan: AnyPlan) -> str:
    """Say how much smaller a plan is than its tensors laid end to end."""
    sizes = plan.problem.size.tolist()
    total = sum(max(sizes[t.buffer], t.size) for t in plan.tensors) or sum(sizes)
    saved = f"{1 - plan.size / total:.1%}" if plan.size < total else "nothing"
    return f"{saved} of {format_bytes(total)} with no reuse"


def optimality(plan: AnyPlan) -> str:
    """Say whether a smaller plan could exist."""
    excess = plan.size - plan.lower_bound
    if not excess:
        return "yes: it meets the lower bound"
    if plan.optimal:
        return "yes: it is proven that no plan is smaller"
    share = f" or {excess / plan.lower_bound:.3%}" if plan.lower_bound else ""
    return f"not proven: {format_bytes(excess)}{share} over the bound"

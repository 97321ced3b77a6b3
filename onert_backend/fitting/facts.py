"""What there is to tell of a plan, for the summary and the report alike."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from onert_backend._names import short_names
from onert_backend._values import counted, format_bytes
from onert_backend.fitting.placing import seeks_batch
from onert_backend.fitting.request import Request
from onert_backend.fitting.verdict import Details, Fact, Fit, Section
from onert_backend.ir.optimizers import SGD
from onert_backend.planning.plan import Plan
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.weights import some_of

_MAX_NAMES = 3


def details_of(fit: Fit, request: Request, target: str = "") -> Details:
    """Tell of a plan that we made, for any runtime or for a named one."""
    plan = fit.plan
    facts = list(plan_facts(plan))
    figures: dict[str, object] = {"target": target} if target else {}
    is_training = request.options.optimizer is not None
    if isinstance(plan, ModelPlan):
        figures |= {name: getattr(plan, name) for name in ("batch", "state_size", "constant_size")}
        facts += model_facts(plan, is_largest_batch=seeks_batch(request) and fit.ok)
        if is_training:
            figures["extra_work"] = plan.extra_work
            figures["constants"] = list(map(asdict, plan.constants))
    need = f"{len(plan.problem):,} buffers need {format_bytes(plan.size)}"
    if fit.size != plan.size:
        need += f", or {fit.size:,} with the {' and the '.join(list(fit.parts)[1:])}"
    return Details(
        need=need,
        place=target and f"on {target}",
        is_training=is_training,
        caveat=_caveat(fit, request, target),
        facts=facts,
        figures=figures,
    )


def plan_facts(plan: Plan) -> Iterator[Fact]:
    """Yield a plan's size, its lower bound, its saving and whether it is optimal."""
    yield Fact("All pools" if plan.is_pooled else "Arena", format_bytes(plan.size))
    meaning = "The bytes at the peak. No placement can take less."
    yield Fact("Lower bound", format_bytes(plan.lower_bound), meaning)
    yield Fact("Saving", _saving(plan))
    yield Fact("Optimal", _optimality(plan))


def model_facts(plan: ModelPlan, *, is_largest_batch: bool = False) -> Iterator[Fact]:
    """Yield what lies outside a model's arena, and how it trains."""
    if plan.state_size:
        yield Fact("State", f"{format_bytes(plan.state_size)}, outside the arena")
    meaning = "Weights that do not change. They do not count against the capacity."
    yield Fact("Constants", f"{format_bytes(plan.constant_size)}, outside the arena", meaning)
    section = Section.ANSWER if plan.optimizer else Section.DETAILS
    if plan.batch is not None:
        largest = ", the largest that was found to fit" if is_largest_batch else ""
        yield Fact("Batch", f"{plan.batch}{largest}", "The samples that one run takes.", section)
    if plan.optimizer is not None:
        has_momentum = isinstance(plan.optimizer, SGD) and plan.optimizer.momentum
        optimizer = "SGD with momentum" if has_momentum else type(plan.optimizer).__name__
        if plan.accumulate:
            optimizer += f", on the mean gradient of {counted(plan.accumulate, 'run')}"
        # An operation that runs again several times counts once.
        replays = {step.operation: step.label for step in plan.steps if step.phase == "recompute"}
        yield from training_facts(optimizer, list(replays.values()), plan.extra_work)
    yield from _what_trains(plan)


def training_facts(optimizer: str, recomputed: Sequence[str], extra_work: float) -> Iterator[Fact]:
    """Yield how a step runs, given the name of an operator or a module for each that runs again."""
    meaning = "A step runs forward and backward, and then updates the weights."
    yield Fact("Optimizer", optimizer, meaning, Section.ANSWER)
    if recomputed:
        text = f"{_tally(recomputed)}, for {extra_work:.1%} more work"
        meaning = "These run again, in place of keeping their results."
    else:
        text = "nothing"
        meaning = "Each activation is kept until the backward pass has used it."
    yield Fact("Recomputed", text, meaning, Section.ANSWER)


def _what_trains(plan: ModelPlan) -> Iterator[Fact]:
    """Yield what trains, and what does not, a row for each reason."""
    trained = []
    frozen = defaultdict(list)
    names = short_names([constant.name for constant in plan.constants])
    for name, constant in zip(names, plan.constants, strict=True):
        if constant.trains:
            trained.append(name)
        else:
            frozen[constant.reason if constant.is_sure else "unsure"].append(name)
    if trained:
        yield Fact("Trains", some_of(trained))
    for row, (reason, listed) in enumerate(frozen.items()):
        yield Fact("" if row else "Frozen", f"{some_of(listed)}: {reason}")


def _tally(names: Sequence[str]) -> str:
    """Return "ADD (3 of them), MUL and 2 more", the commonest first."""
    counts = Counter(names)
    told = [
        name if n == 1 else f"{name} ({n:,} of them)" for name, n in counts.most_common(_MAX_NAMES)
    ]
    untold = len(counts) - len(told)
    return ", ".join(told) + (f" and {untold:,} more" if untold else "")


def _caveat(fit: Fit, request: Request, target: str) -> str:
    is_model = isinstance(fit.plan, ModelPlan)
    if fit.fits is not False:
        return (
            "constants and the runtime's own needs come on top" if is_model and not target else ""
        )
    if not fit.proven:
        return "a smaller plan may exist"
    if not is_model:
        return "no plan can fit with these sizes and lifetimes"
    options = request.options
    order = "in the order that was found" if options.reorder else "in the file's order"
    sharing = "with tensors computed whole" if options.in_place else "with no in-place reuse"
    return f"no plan can fit {order}, {sharing}"


def _saving(plan: Plan) -> str:
    """Say how much smaller a plan is than its tensors laid end to end."""
    total = int(plan.problem.size.sum())
    if isinstance(plan, ModelPlan):
        sizes = plan.problem.size.tolist()
        total = sum(max(sizes[tensor.buffer], tensor.size) for tensor in plan.tensors)
    saved = f"{1 - plan.size / total:.1%}" if plan.size < total else "nothing"
    return f"{saved} of {format_bytes(total)} with no reuse"


def _optimality(plan: Plan) -> str:
    """Say whether a smaller plan could exist."""
    excess = plan.size - plan.lower_bound
    if not excess:
        return "yes: it meets the lower bound"
    if plan.optimal:
        return "yes: it is proven that no plan is smaller"
    share = f" or {excess / plan.lower_bound:.3%}" if plan.lower_bound else ""
    return f"not proven: {format_bytes(excess)}{share} over the bound"

"""A plan, told to a person."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from onert_backend._values import format_bytes
from onert_backend.ir.graph import Graph
from onert_backend.lifetimes.model_plan import AnyPlan, ModelPlan, arena_plan
from onert_backend.lifetimes.model_problem import ModelOptions, model_problem
from onert_backend.planning.plan import Plan
from onert_backend.planning.pooled import PooledPlan
from onert_backend.report.peak import find_peak

_PEAK_ROWS = 5
_NAME_WIDTH = 60


def describe(whole: AnyPlan) -> list[tuple[str, str]]:
    """Return the arena's size, the lower bound, the saving and whether it is optimal."""
    plan = arena_plan(whole)
    sizes = plan.problem.size.tolist()
    total = (
        sum(sizes[t.buffer] for t in whole.tensors) if isinstance(whole, ModelPlan) else sum(sizes)
    )
    saving = f"{1 - plan.size / total:.1%}" if plan.size < total else "nothing"
    return [
        *(_pools(plan) if isinstance(plan, PooledPlan) else [("Arena", format_bytes(plan.size))]),
        ("Lower bound", format_bytes(plan.lower_bound)),
        ("Saving", f"{saving} of {format_bytes(total)} with no reuse"),
        ("Optimal", _optimality(plan)),
        *(_model(whole) if isinstance(whole, ModelPlan) else ()),
    ]


def peak(plan: AnyPlan) -> Iterator[tuple[str, str]]:
    """Yield when the peak is, and its largest tensors."""
    if found := find_peak(plan):
        yield "Peak", f"at {found.moment}, with {len(found.buffers):,} live"
        sizes = [f"{plan.problem.size[buffer]:,}" for buffer in found.buffers[:_PEAK_ROWS]]
        for buffer, size in zip(found.buffers, sizes, strict=False):
            name = plan.problem.ids[buffer]
            short = name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}"
            yield "", f"{size:>{len(sizes[0])}}  {short}"


def _model(plan: ModelPlan) -> Iterator[tuple[str, str]]:
    if plan.batch is not None:
        yield "Batch", str(plan.batch)
    if plan.state_size:
        yield "State", f"{format_bytes(plan.state_size)}, outside the arena"
    yield "Constants", f"{format_bytes(plan.constant_size)}, outside the arena"


def _pools(plan: PooledPlan) -> Iterator[tuple[str, str]]:
    for number, (pool, capacity) in enumerate(zip(plan.plans, plan.capacities, strict=True)):
        room = "" if capacity is None else f" of {format_bytes(capacity)}"
        yield (
            f"Pool {number}",
            f"{format_bytes(pool.size)}{room}, for {len(pool.problem):,} buffers",
        )
    yield "All pools", format_bytes(plan.size)


def _optimality(plan: Plan | PooledPlan) -> str:
    excess = plan.size - plan.lower_bound
    if not excess:
        return "yes: it meets the lower bound"
    if plan.optimal:
        return "yes: it is proven that no plan is smaller"
    share = f" or {excess / plan.lower_bound:.3%}" if plan.lower_bound else ""
    return f"not proven: {format_bytes(excess)}{share} over the bound"


def levers(graph: Graph, options: ModelOptions, plan: ModelPlan) -> Iterator[tuple[str, str]]:
    """Yield what each lever saves, or would save, of the lower bound."""
    options = replace(options, batch=plan.batch)

    @cache
    def bound(in_place: bool, reorder: bool) -> int:
        if (in_place, reorder) == (options.in_place, options.reorder):
            return plan.lower_bound
        return model_problem(graph, replace(options, in_place=in_place, reorder=reorder)).peak

    def amount(saved: int) -> str:
        return format_bytes(saved) if saved > 0 else "nothing"

    verbs = {True: "saves", False: "would save"}
    alone = bound(False, options.reorder) - bound(True, options.reorder)
    yield "--in-place", f"{verbs[options.in_place]} {amount(alone)}"
    saved = bound(options.in_place, False) - bound(options.in_place, True)
    together = bound(False, False) - bound(True, True)
    neither = not (options.in_place or options.reorder)
    more = (
        f"; the two together, {amount(together)}"
        if neither and together > max(alone, saved)
        else ""
    )
    yield "--reorder", f"{verbs[options.reorder]} {amount(saved)}{more}"

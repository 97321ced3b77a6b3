"""A plan, told to a person."""

from collections.abc import Iterator

from onert_backend._values import format_bytes
from onert_backend.planning.plan import Plan
from onert_backend.planning.pooled import PooledPlan


def describe(plan: Plan | PooledPlan) -> list[tuple[str, str]]:
    """Return the arena's size, the lower bound, the saving and whether it is optimal."""
    total = int(plan.problem.size.sum())
    saving = f"{1 - plan.size / total:.1%}" if plan.size < total else "nothing"
    return [
        *(_pools(plan) if isinstance(plan, PooledPlan) else [("Arena", format_bytes(plan.size))]),
        ("Lower bound", format_bytes(plan.lower_bound)),
        ("Saving", f"{saving} of {format_bytes(total)} with no reuse"),
        ("Optimal", _optimality(plan)),
    ]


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

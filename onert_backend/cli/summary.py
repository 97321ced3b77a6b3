"""A plan, told to a person."""

from onert_backend._values import format_bytes
from onert_backend.planning.plan import Plan


def describe(plan: Plan) -> list[tuple[str, str]]:
    """Return the arena's size, the lower bound, the saving and whether it is optimal."""
    total = int(plan.problem.size.sum())
    saving = f"{1 - plan.size / total:.1%}" if plan.size < total else "nothing"
    return [
        ("Arena", format_bytes(plan.size)),
        ("Lower bound", format_bytes(plan.lower_bound)),
        ("Saving", f"{saving} of {format_bytes(total)} with no reuse"),
        ("Optimal", _optimality(plan)),
    ]


def _optimality(plan: Plan) -> str:
    excess = plan.size - plan.lower_bound
    if not excess:
        return "yes: it meets the lower bound"
    if plan.optimal:
        return "yes: it is proven that no plan is smaller"
    return f"not proven: {format_bytes(excess)} or {excess / plan.lower_bound:.3%} over the bound"


def verdict(needed: int, capacity: int, *, proven: bool) -> str:
    """Say whether `needed` bytes fit."""
    if needed <= capacity:
        return f"yes: {format_bytes(capacity - needed)} to spare in {format_bytes(capacity)}"
    certainty = "no plan can fit" if proven else "a smaller plan may exist"
    return f"no: {format_bytes(needed - capacity)} over {format_bytes(capacity)}; {certainty}"

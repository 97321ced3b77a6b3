"""What the report says of each buffer, and the groups that give it a colour."""

from collections.abc import Sequence
from typing import NamedTuple

from onert_backend.ir.kinds import TensorKind
from onert_backend.planning.problem import Problem
from onert_backend.program.model_plan import AnyPlan, PlacedTensor


class Group(NamedTuple):
    """Buffers of one colour."""

    label: str
    colour: str  # a custom property of assets/theme.css


class Occupant(NamedTuple):
    """A tensor in a buffer. A trace gives only its name."""

    name: str
    shape: str = ""
    writer: str = ""


class Entry(NamedTuple):
    """One buffer."""

    position: int
    group: Group
    occupants: list[Occupant]
    size: int
    pool: int
    offset: int
    lower: int
    upper: int


class Catalog(NamedTuple):
    """Every buffer of a plan, in the order of its problem."""

    entries: list[Entry]
    groups: list[Group]  # only those in use
    is_model: bool
    pool_sizes: tuple[int, ...]


class GroupTotal(NamedTuple):
    """One entry of the legend."""

    group: Group
    buffers: int
    size: int
    size_at_peak: int


_OPTIMIZER_VARIABLES = Group("Optimizer variables", "green")
_KINDS = {
    TensorKind.TRAINABLE: Group("Weights", "blue"),
    TensorKind.NON_CONST: Group("Activations", "sky"),
    TensorKind.BACK_PROP: Group("Back-prop", "orange"),
    TensorKind.GRADIENT: Group("Gradients", "red"),
    TensorKind.DISPOSABLE: Group("Disposable", "yellow"),
    TensorKind.LAYER_SCOPE: Group("Scratch", "pink"),
}

# By the least percentage of the run that a buffer lives for.
_LIFETIMES = {
    50: Group("Live for 50% of the run or more", "blue"),
    10: Group("Live for 10% to 50%", "sky"),
    1: Group("Live for 1% to 10%", "orange"),
    0: Group("Live for under 1%", "red"),
}

# The live bytes are stacked in this order. With the long-lived at the bottom, the bands stay level.
_STACKING = (_OPTIMIZER_VARIABLES, *_KINDS.values(), *_LIFETIMES.values())


def catalog_of(plan: AnyPlan) -> Catalog:
    """Describe the buffers. A model's are grouped by kind, and a trace's by lifetime."""
    problem = plan.problem
    if plan.steps:
        groups, occupants = _describe_tensors(plan)
    else:
        groups, occupants = _group_by_lifetime(problem), [[Occupant(name)] for name in problem.ids]
    pools = plan.pools.tolist()
    columns = problem.size, plan.offsets, problem.lower, problem.upper
    rows = zip(*(column.tolist() for column in columns), strict=True)
    entries = [
        Entry(i, groups[i], occupants[i], size, pools[i], offset, lower, upper)
        for i, (size, offset, lower, upper) in enumerate(rows)
    ]
    in_use = sorted(set(groups), key=_STACKING.index)
    return Catalog(entries, in_use, bool(plan.steps), plan.sizes)


def group_totals(catalog: Catalog, at_peak: Sequence[int]) -> list[GroupTotal]:
    """Add up each group, over the whole run and over the buffers `at_peak`."""
    totals, live = [], set(at_peak)
    for group in catalog.groups:
        members = [entry for entry in catalog.entries if entry.group == group]
        size = sum(entry.size for entry in members)
        size_at_peak = sum(entry.size for entry in members if entry.position in live)
        totals.append(GroupTotal(group, len(members), size, size_at_peak))
    return totals


def _describe_tensors(plan: AnyPlan) -> tuple[list[Group], list[list[Occupant]]]:
    """Return each buffer's group, which is that of its first tensor, and all its tensors."""
    writers: dict[int | None, str] = {}
    for step in plan.steps:
        for written in step.writes + step.scratch:
            writers.setdefault(written, "" if step.phase == "start" else str(step))
    groups = [_KINDS[TensorKind.NON_CONST]] * len(plan.problem)
    occupants: list[list[Occupant]] = [[] for _ in groups]
    for position, tensor in enumerate(plan.tensors):
        if not occupants[tensor.buffer]:
            groups[tensor.buffer] = _group_by_kind(tensor)
        shape = f"{tensor.data_type} {list(tensor.shape)}"
        occupants[tensor.buffer].append(Occupant(tensor.name, shape, writers.get(position, "")))
    named = zip(occupants, plan.problem.ids, strict=True)
    return groups, [tensors or [Occupant(name)] for tensors, name in named]


def _group_by_kind(tensor: PlacedTensor) -> Group:
    is_variable = tensor.kind is TensorKind.TRAINABLE and tensor.part
    return _OPTIMIZER_VARIABLES if is_variable else _KINDS[tensor.kind]


def _group_by_lifetime(problem: Problem) -> list[Group]:
    # As Python's integers, since the difference of two times may not fit 64 bits.
    lower, upper = problem.lower.tolist(), problem.upper.tolist()
    run = max(upper, default=0) - min(lower, default=0)
    return [
        next(group for least, group in _LIFETIMES.items() if 100 * (end - start) >= least * run)
        for start, end in zip(lower, upper, strict=True)
    ]

"""The verbs. They turn names into planners, targets and backends."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from onert_backend._files import StrPath
from onert_backend._values import Integers
from onert_backend.backend.catalog import get_backend
from onert_backend.backend.interface import Backend
from onert_backend.backend.replay import replay_lifetimes
from onert_backend.discovery import resolve_planner
from onert_backend.errors import InvalidInputError
from onert_backend.fitting.limits import Limits, Size, size_or_none
from onert_backend.fitting.placing import place_model
from onert_backend.fitting.request import Request
from onert_backend.fitting.sources import fit_source
from onert_backend.fitting.verdict import Fit
from onert_backend.formats.models import format_of
from onert_backend.ir.graph import Graph
from onert_backend.ir.optimizers import Optimizer
from onert_backend.operators.interface import OperatorSet
from onert_backend.planning.budget import Budget, Deadline, Planner, Progress
from onert_backend.planning.plan import Plan
from onert_backend.planning.pools import solve_pools
from onert_backend.planning.problem import Problem
from onert_backend.planning.solve import solve
from onert_backend.planning.verify import check_placement
from onert_backend.program.inference import ANY_RUNTIME
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.pipeline import MODEL_ALIGNMENT, ModelOptions
from onert_backend.targets.interface import fit_with_no_target, get_target


def plan(
    problem: Problem,
    *,
    planner: str | Planner = "auto",
    capacity: Size | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> Plan:
    """Choose an offset for every buffer, and prove the result safe.

    Args:
        problem: The buffers.
        planner: "auto", "greedy", one of onert's "bump", "first_fit" and "wic", a plugin's name,
            or a function from a Problem and a Budget to offsets.
        capacity: Stop at the first plan of at most this many bytes, or text such as "256KiB".
        time_limit: The seconds that planning may take. Without it the search counts steps, and
            gives the same plan on every machine.
        progress: Called often during long work. Return True to stop with the best plan so far.

    Raises:
        CapacityError: If no plan within `capacity` was found.
    """
    _check_problem(problem)
    budget = Deadline(time_limit, progress).budget(size_or_none(capacity, "The capacity"))
    return solve(problem, budget, *resolve_planner(planner))


def plan_pools(
    problem: Problem,
    capacities: Sequence[Size | None],
    *,
    planner: str | Planner = "auto",
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> Plan:
    """Spread the buffers over several memories, filling them in order.

    The last capacity may be None, for no limit. Pinned buffers go in the first pool. The options
    are those of `plan`.

    Raises:
        CapacityError: If no way to fit the pools was found.
    """
    _check_problem(problem)
    budget = Budget(time_limit=time_limit, progress=progress)
    return solve_pools(
        problem, Limits.of(None, pools=capacities).pools, budget, *resolve_planner(planner)
    )


def plan_model(
    graph: Graph,
    *,
    in_place: bool = False,
    reorder: bool = False,
    keep_inputs: bool = False,
    external_io: bool = False,
    optimizer: Optimizer | None = None,
    batch: int | None = None,
    train_last: int | None = None,
    weights: str | Sequence[str] = (),
    recompute: bool = False,
    accumulate: int | None = None,
    operators: OperatorSet | None = None,
    alignment: int = MODEL_ALIGNMENT,
    planner: str | Planner = "auto",
    capacity: Size | None = None,
    time_limit: float | None = None,
) -> ModelPlan:
    """Plan a model's inference or, given an optimizer, a training step.

    By default the plan holds for the file's own order with no aliasing, in any runtime.

    Args:
        graph: From `load_model`.
        in_place: Let views and elementwise operators share their input's memory.
        reorder: Run the operators in another order, if that lowers the peak.
        keep_inputs: Do not reuse the inputs' memory.
        external_io: Leave the inputs and outputs out of the arena.
        optimizer: Plan for training with it.
        batch: In training with a `capacity`, the default is the largest that fits.
        train_last: Train only this many layers with weights, counted from the end.
        weights: Train only those whose names match one of these patterns.
        recompute: Drop activations and compute them again for the backward pass: the least extra
            work found that fits the capacity, or with none the smallest arena.
        accumulate: Keep the gradients whole, average them over this many runs, and then update.
        operators: A set from `get_operators`, whose scratch is then in the plan.
        alignment: What offsets and sizes are multiples of.
        capacity: As for `fit`, so the model's state counts against it too.
        planner, time_limit: As for `plan`.

    Raises:
        CapacityError: If it does not fit. Its `best` is a ModelPlan.
    """
    deadline = Deadline(time_limit)
    options = ModelOptions(
        in_place=in_place,
        reorder=reorder,
        keep_inputs=keep_inputs,
        external_io=external_io,
        optimizer=optimizer,
        batch=batch,
        train_last=train_last,
        recompute=recompute,
        accumulate=accumulate,
        weights=weights,
        alignment=alignment,
        runtime=ANY_RUNTIME if operators is None else operators.runtime,
    )
    request = Request(
        limits=Limits.of(capacity), options=options, planner=planner, deadline=deadline
    )
    return place_model(graph, request)


def fit(
    source: StrPath | Problem | Graph,
    *,
    capacity: Size | None = None,
    reserve: Size = 0,
    pools: Sequence[Size | None] | None = None,
    target: str | None = None,
    advice: bool = False,
    dims: Mapping[str, int] | None = None,
    device: str | None = None,
    in_place: bool = False,
    reorder: bool = False,
    keep_inputs: bool = False,
    external_io: bool = False,
    optimizer: Optimizer | None = None,
    batch: int | None = None,
    train_last: int | None = None,
    recompute: bool = False,
    accumulate: int | None = None,
    alignment: int | None = None,
    planner: str | Planner = "auto",
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> Fit:
    """Say how many bytes a model or a trace needs, and whether it fits. A miss is not an error.

    Args:
        source: The path of a model or a trace, or what was read from one.
        capacity: What must be enough, in bytes or as text such as "256KiB".
        reserve: Bytes to set aside, which count against the capacity or the first pool.
        pools: The capacities of several memories, in place of one. The last may be None.
        target: Count all that this runtime needs on this device. A plugin supplies it.
        advice: Work out what would save memory, even if it fits.
        dims, device: As for `load_model` and `read_trace`.
        time_limit, progress: As for `plan`, but for the whole job. The other options are those of
            `plan_model`.
    """
    options = ModelOptions(
        in_place=in_place,
        reorder=reorder,
        keep_inputs=keep_inputs,
        external_io=external_io,
        optimizer=optimizer,
        batch=batch,
        train_last=train_last,
        recompute=recompute,
        accumulate=accumulate,
    )
    request = Request(
        limits=Limits.of(capacity, reserve, pools),
        options=options,
        planner=planner,
        deadline=Deadline(time_limit, progress),
        wants_advice=advice,
    )
    return fit_source(
        source,
        request,
        fit_with_no_target if target is None else get_target(target).fit,
        has_target=target is not None,
        dims=dims,
        alignment=alignment,
        device=device,
    )


def optimize(
    source: StrPath,
    output: StrPath,
    *,
    target: str | None = None,
    capacity: Size | None = None,
    reserve: Size = 0,
    advice: bool = False,
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
    **options: Any,
) -> Fit:
    """Write a copy of a model that needs less memory on a target.

    The copy is written whole, and only if `ok` is true of the result.

    Args:
        target: By default, the one that is named after the model's format.
        capacity, reserve, advice, time_limit, progress: As for `fit`.
        options: The target's own, such as `tile` and `overlap` for a microcontroller.
    """
    request = Request(
        limits=Limits.of(capacity, reserve),
        deadline=Deadline(time_limit, progress),
        wants_advice=advice,
    )
    chosen = get_target(target, format_of(source))
    return chosen.optimize(Path(source), Path(output), request, **options)


def replay(problem: Problem, offsets: Integers, *, backend: str | Backend = "cpu-numba") -> None:
    """Allocate the arena, stamp each buffer at birth and read it back at death.

    This finds any collision by itself, without the verifier.

    Raises:
        PlanError: If a buffer's bytes were not its own.
        CapacityError: If the device has no room for the arena.
    """
    device = get_backend(backend) if isinstance(backend, str) else backend
    replay_lifetimes(problem, check_placement(problem, offsets), device)


def _check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise InvalidInputError(f"Expected a Problem, not {problem!r}. For a file, use read_trace.")

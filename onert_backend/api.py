"""The verbs. They turn names into planners and backends."""

from collections.abc import Callable, Sequence

from onert_backend._values import Integers
from onert_backend.backend.catalog import get_backend
from onert_backend.backend.discovery import resolve_planner
from onert_backend.backend.interface import Backend
from onert_backend.backend.replay import replay_lifetimes
from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph
from onert_backend.ir.optimizers import Optimizer
from onert_backend.lifetimes.model_plan import ModelPlan
from onert_backend.lifetimes.model_problem import (
    MODEL_ALIGNMENT,
    ModelOptions,
    place_model,
)
from onert_backend.planning.budget import Budget, Deadline, Planner, Progress
from onert_backend.planning.plan import Plan
from onert_backend.planning.pooled import PooledPlan
from onert_backend.planning.pools import solve_pools
from onert_backend.planning.problem import Problem
from onert_backend.planning.solve import solve
from onert_backend.planning.verify import check_placement


def plan(
    problem: Problem,
    *,
    planner: str | Planner = "auto",
    capacity: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> Plan:
    """Choose an offset for every buffer, and prove the result safe.

    Args:
        problem: The buffers.
        planner: "auto", "greedy", one of onert's "bump", "first_fit" and "wic", a plugin's name,
            or a function from a Problem and a Budget to offsets.
        capacity: Stop at the first plan of at most this many bytes.
        time_limit: The seconds that a search may take. Without it the search counts steps, and
            gives the same plan on every machine.
        progress: Called often during a search. Return True to stop with the best plan so far.

    Raises:
        CapacityError: If no plan within `capacity` was found.
    """
    _check_problem(problem)
    budget = Budget(capacity=capacity, time_limit=time_limit, progress=progress)
    return solve(problem, budget, *resolve_planner(planner))


def plan_pools(
    problem: Problem,
    capacities: Sequence[int | None],
    *,
    planner: str | Planner = "auto",
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> PooledPlan:
    """Spread the buffers over several memories, filling them in order.

    The last capacity may be None, for no limit. Pinned buffers go in the first pool. The options
    are those of `plan`.

    Raises:
        CapacityError: If no way to fit the pools was found.
    """
    _check_problem(problem)
    budget = Budget(time_limit=time_limit, progress=progress)
    return solve_pools(problem, capacities, budget, *resolve_planner(planner))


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
    alignment: int = MODEL_ALIGNMENT,
    planner: str | Planner = "auto",
    capacity: int | None = None,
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
        alignment: What offsets and sizes are multiples of.
        planner, capacity, time_limit: As for `plan`.

    Raises:
        CapacityError: If it does not fit. Its `best` is a ModelPlan.
    """
    options = ModelOptions(
        in_place=in_place,
        reorder=reorder,
        keep_inputs=keep_inputs,
        external_io=external_io,
        optimizer=optimizer,
        batch=batch,
        train_last=train_last,
        alignment=alignment,
    )
    deadline = Deadline(time_limit)

    def place(problem: Problem) -> Plan:
        return plan(problem, planner=planner, capacity=capacity, time_limit=deadline.left())

    return place_model(graph, options, place, fill_capacity=capacity is not None)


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

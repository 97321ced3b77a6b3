"""Finding the least extra work that brings a training step within a capacity. Integers only."""

from collections.abc import Sequence

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.budget import Deadline, Progress
from onert_backend.planning.recomputing.annealing import (
    KEEP,
    NONE,
    POLICIES,
    Moves,
    RunCost,
    Simulation,
    TaskTable,
    anneal,
    simulate,
)
from onert_backend.planning.recomputing.tasks import Event, Recomputation, Task

_MAX_GROWTH = 4  # A run with its replays has at most this many events to a task.
_STAGES = 40  # of cooling, in one round
_MOVES_PER_VALUE = 300  # in one round
_LEAST_MOVES = 4_000
_MAX_WORK = 40_000_000  # in one round, in tasks run
_NEAR = 4  # A move may also change a value this close, which shifts a cut between two layers.
_CLOSE_ENOUGH = 0.002  # of the peak


def plan_recomputation(
    tasks: Sequence[Task], sizes: Sequence[int], capacity: int | None, deadline: Deadline
) -> Recomputation:
    """Return the least work found within the capacity or, failing that, at the lowest peak."""
    annealer = _Annealer(tasks, sizes, deadline)
    if capacity is not None and capacity >= annealer.floor:
        annealer.improve(capacity)
    if capacity is None or annealer.best.peak > capacity:
        annealer.descend(capacity or 0)
    return annealer.result()


class _Annealer:
    """Holds the best policies so far, and improves them in rounds of simulated annealing."""

    def __init__(self, tasks: Sequence[Task], sizes: Sequence[int], deadline: Deadline) -> None:
        self._tasks = tasks
        self._deadline = deadline
        self._table = _table_of(tasks, sizes)
        self._run = _empty_simulation(self._table)
        self._policy = np.full(len(sizes), KEEP, np.int64)
        self._droppable = _droppable(tasks)
        self._random = np.random.default_rng(0)

        # With all the droppable values at no bytes, only what no replay can help is left.
        fixed = self._table.size.copy()
        fixed[self._droppable] = 0
        self.floor = self._simulate(self._table._replace(size=fixed)).peak
        self.best = self._simulate(self._table)

    def improve(self, capacity: int) -> None:
        """Run one round, which cools as it raises the penalty for a byte over the capacity."""
        droppable = self._droppable
        fits_for_free = self.best.peak <= capacity and not self.best.cost
        if fits_for_free or not len(droppable):
            return
        costs = self._table.cost[self._table.writer[droppable]] + 1
        cost_per_byte = costs.sum() / (self._table.size[droppable].sum() + 1)
        count = max(_MOVES_PER_VALUE * len(droppable), _LEAST_MOVES)
        count = min(count, _MAX_WORK // len(self._tasks))
        penalties = cost_per_byte * np.geomspace(0.3, 100, _STAGES)
        temperatures = costs.mean() * np.geomspace(0.5, 0.002, _STAGES)
        trial = self._policy.copy()
        for stage in range(_STAGES):
            progress = Progress(size=self.best.peak, floor=self.floor, used=stage / _STAGES)
            if self._deadline.is_over(progress):
                return
            moves = self._moves(count // _STAGES + 1)
            settings = capacity, penalties[stage], temperatures[stage]
            anneal(self._table, self._run, trial, self._policy, moves, *settings)
            self.best = self._simulate(self._table)

    def descend(self, capacity: int) -> None:
        """Lower the peak as far as it goes, or to the capacity, and then the work at that peak."""
        aim = self.floor
        while self.best.peak > capacity and self.best.peak - aim > _CLOSE_ENOUGH * self.best.peak:
            self.improve(max(aim, capacity))
            aim = self.best.peak - (self.best.peak - aim) // 4
        self.improve(max(self.best.peak, capacity))

    def result(self) -> Recomputation:
        """Read out the last simulation, which is always that of the best policies."""
        events = []
        found = iter(self._run.found.tolist())
        instances = 0
        for position, number in enumerate(self._run.task[: self.best.events].tolist()):
            task = self._tasks[number]
            is_replay = position != int(self._run.event[number])
            writes = list(range(instances, instances + len(task.writes)))
            events.append(Event(number, is_replay, [next(found) for _ in task.reads], writes))
            instances += len(writes)
        return Recomputation(events, self.best.peak, self.best.cost, self.best.peak_event)

    def _simulate(self, table: TaskTable) -> RunCost:
        return simulate(table, self._run, self._policy, 0)

    def _moves(self, count: int) -> Moves:
        integers = self._random.integers
        chosen = integers(0, len(self._droppable), count)
        near = chosen + integers(-_NEAR, _NEAR + 1, count)
        return Moves(
            value=self._droppable[chosen],
            shift=integers(1, POLICIES, count),
            other=self._droppable.take(near, mode="clip"),
            other_shift=integers(0, POLICIES, count) * integers(0, 2, count),
            uniform=1 - self._random.random(count),
        )


def _droppable(tasks: Sequence[Task]) -> Int64Array:
    """Return the values that can be recomputed, and that a backward task or a replay may need."""
    wanted = set[int]()
    droppable = []
    for task in reversed(tasks):
        remade = [value for value in task.writes if value in wanted] if task.replayable else []
        droppable += remade
        if remade or task.may_recompute:
            wanted.update(task.reads)
    return np.array(droppable[::-1], np.int64)


def _table_of(tasks: Sequence[Task], sizes: Sequence[int]) -> TaskTable:
    writer, holder = np.full((2, len(sizes)), NONE, np.int64)
    for number, task in enumerate(tasks):
        writer[list(task.writes)] = number
        holder[list(task.holds)] = number
    return TaskTable(
        cost=np.array([task.cost for task in tasks], np.float64),
        may_recompute=np.array([task.may_recompute for task in tasks], np.bool_),
        reuses=np.array([NONE if task.reuses is None else task.reuses for task in tasks], np.int64),
        background=np.array([task.background for task in tasks], np.int64),
        background_before=np.array([task.background_before for task in tasks], np.int64),
        scratch=np.array([task.scratch for task in tasks], np.int64),
        reads_from=np.cumsum([0, *(len(task.reads) for task in tasks)], dtype=np.int64),
        reads=np.array([value for task in tasks for value in task.reads], np.int64),
        writes_from=np.cumsum([0, *(len(task.writes) for task in tasks)], dtype=np.int64),
        writes=np.array([value for task in tasks for value in task.writes], np.int64),
        size=np.array(sizes, np.int64),
        writer=writer,
        holder=holder,
    )


def _empty_simulation(tasks: TaskTable) -> Simulation:
    events = _MAX_GROWTH * len(tasks.cost)
    instances = _MAX_GROWTH * len(tasks.writes)
    lengths = {
        **dict.fromkeys(("task", "reused", "background"), events),
        **dict.fromkeys(("born", "last", "value"), instances),
        **dict.fromkeys(("first", "latest", "latest_for"), len(tasks.size)),
        **dict.fromkeys(("event", "waiting"), len(tasks.cost) + 1),
        "change": events + 1,
        "found": _MAX_GROWTH * len(tasks.reads),
    }
    return Simulation(**{name: np.zeros(length, np.int64) for name, length in lengths.items()})

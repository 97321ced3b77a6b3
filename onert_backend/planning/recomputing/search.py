"""Finding the least extra work that brings a training step within a capacity. Integers only."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.budget import Deadline, Progress
from onert_backend.planning.recomputing import annealing
from onert_backend.planning.recomputing.annealing import KEEP, NONE, Climate, Outcome, Tasks, Trace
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
    search = _Search(tasks, sizes, deadline)
    if capacity is not None and capacity >= search.floor:
        search.improve(capacity)
    if capacity is None or search.outcome().peak > capacity:
        search.descend(capacity or 0)
    return search.result()


class _Search:
    """Holds the best policies so far, and improves them in rounds of annealing."""

    def __init__(self, tasks: Sequence[Task], sizes: Sequence[int], deadline: Deadline) -> None:
        self._tasks, self._deadline = tasks, deadline
        self._columns = _columns(tasks, sizes)
        self._trace = _empty_trace(self._columns)
        self._best = np.full(len(sizes), KEEP, np.int64)
        self._droppable = _droppable(tasks)
        self._random = np.random.default_rng(0)

        # With all the droppable values at no bytes, only what no replay can help is left.
        fixed = self._columns.size.copy()
        fixed[self._droppable] = 0
        self.floor = annealing.run(
            self._columns._replace(size=fixed), self._trace, self._best, 0
        ).peak

    def outcome(self) -> Outcome:
        return annealing.run(self._columns, self._trace, self._best, 0)

    def improve(self, capacity: int) -> None:
        """Run one round, which cools as it raises the price of a byte over the capacity."""
        outcome, droppable = self.outcome(), self._droppable
        if not len(droppable) or (outcome.peak <= capacity and not outcome.cost):
            return
        costs = self._columns.cost[self._columns.writer[droppable]] + 1
        fair_price = costs.sum() / (self._columns.size[droppable].sum() + 1)
        moves = max(_MOVES_PER_VALUE * len(droppable), _LEAST_MOVES)
        moves = min(moves, _MAX_WORK // len(self._tasks))
        prices = fair_price * np.geomspace(0.3, 100, _STAGES)
        temperatures = costs.mean() * np.geomspace(0.5, 0.002, _STAGES)
        policy = self._best.copy()
        for stage, (price, temperature) in enumerate(zip(prices, temperatures, strict=True)):
            progress = Progress(size=self.outcome().peak, floor=self.floor, used=stage / _STAGES)
            if self._deadline.is_over(progress):
                return
            rows = self._moves(moves // _STAGES + 1)
            dice, climate = (
                1 - self._random.random(len(rows)),
                Climate(capacity, price, temperature),
            )
            annealing.anneal(self._columns, self._trace, policy, self._best, rows, dice, climate)

    def descend(self, capacity: int) -> None:
        """Lower the peak as far as it goes, or to the capacity, and then the work at that peak."""
        aim = self.floor
        while (peak := self.outcome().peak) > capacity and peak - aim > _CLOSE_ENOUGH * peak:
            self.improve(max(aim, capacity))
            aim = self.outcome().peak - (self.outcome().peak - aim) // 4
        self.improve(max(self.outcome().peak, capacity))

    def result(self) -> Recomputation:
        outcome = self.outcome()
        events = list(self._events(outcome.events))
        return Recomputation(events, outcome.peak, outcome.cost, outcome.peak_event)

    def _events(self, count: int) -> Iterator[Event]:
        found, numbers, next_task = iter(self._trace.found.tolist()), itertools.count(), 0
        for number in self._trace.task[:count].tolist():
            task, is_replay = self._tasks[number], number < next_task
            reads, writes = [next(found) for _ in task.reads], [next(numbers) for _ in task.writes]
            yield Event(number, is_replay, reads, writes)
            next_task += not is_replay

    def _moves(self, count: int) -> Int64Array:
        integers, last = self._random.integers, len(self._droppable) - 1
        chosen = integers(0, last + 1, count)
        near = (chosen + integers(-_NEAR, _NEAR + 1, count)).clip(0, last)
        turns, near_turns = integers(1, 3, count), integers(0, 3, count) * integers(0, 2, count)
        return np.stack([self._droppable[chosen], turns, self._droppable[near], near_turns], axis=1)


def _droppable(tasks: Sequence[Task]) -> Int64Array:
    """Return the values that can be remade, and that a backward task or a replay may need."""
    wanted, droppable = set[int](), []
    for task in reversed(tasks):
        remade = [value for value in task.writes if value in wanted] if task.replayable else []
        droppable += remade
        if remade or task.may_remake:
            wanted.update(task.reads)
    return np.array(droppable[::-1], np.int64)


def _columns(tasks: Sequence[Task], sizes: Sequence[int]) -> Tasks:
    writer, holder = np.full((2, len(sizes)), NONE, np.int64)
    for number, task in enumerate(tasks):
        writer[list(task.writes)] = holder[list(task.holds)] = number
    return Tasks(
        cost=np.array([task.cost for task in tasks], np.float64),
        may_remake=np.array([task.may_remake for task in tasks], np.bool_),
        reuses=np.array([NONE if task.reuses is None else task.reuses for task in tasks], np.int64),
        background=np.array([task.background for task in tasks], np.int64),
        background_before=np.array([task.background_before for task in tasks], np.int64),
        reads_from=np.cumsum([0, *(len(task.reads) for task in tasks)], dtype=np.int64),
        reads=np.array([value for task in tasks for value in task.reads], np.int64),
        writes_from=np.cumsum([0, *(len(task.writes) for task in tasks)], dtype=np.int64),
        writes=np.array([value for task in tasks for value in task.writes], np.int64),
        size=np.array(sizes, np.int64),
        writer=writer,
        holder=holder,
    )


def _empty_trace(tasks: Tasks) -> Trace:
    def room(count: int) -> Int64Array:
        return np.zeros(count, np.int64)

    events, instances = _MAX_GROWTH * len(tasks.cost), _MAX_GROWTH * len(tasks.writes)
    values = len(tasks.size)
    return Trace(
        task=room(events),
        found=room(_MAX_GROWTH * len(tasks.reads)),
        born=room(instances),
        last=room(instances),
        value=room(instances),
        reused=room(events),
        change=room(events + 1),
        background=room(events),
        event=room(len(tasks.cost)),
        first=room(values),
        remade=room(values),
        remade_for=room(values),
        waiting=room(len(tasks.cost) + 1),
    )

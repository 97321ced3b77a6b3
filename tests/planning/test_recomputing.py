"""The planner of recomputation, against a plain simulation and against brute force."""

import itertools

import numpy as np
import pytest

from onert_backend.planning.budget import Deadline
from onert_backend.planning.recomputing import annealing, search
from onert_backend.planning.recomputing.search import plan_recomputation
from onert_backend.planning.recomputing.tasks import Task


def network(seed, layers=5):
    """A chain with skips. Value k is layer k's output, and `layers + 1 + k` is its derivative."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 40, layers + 1).tolist()
    sources = [sorted({k, int(rng.integers(k + 1))}) for k in range(layers)]
    tasks = [Task(0, [], [0])]
    tasks += [
        Task(int(rng.integers(1, 20)), sources[k], [k + 1], replayable=rng.random() < 0.9)
        for k in range(layers)
    ]
    tasks.append(Task(0, [layers], [2 * layers + 1]))
    tasks += [
        Task(1, [*sources[k], layers + 2 + k], [layers + 1 + k], may_recompute=True)
        for k in reversed(range(layers))
    ]
    return tasks, sizes + [size // 8 for size in sizes]


def peak_of(runs, sizes):
    """`runs` has, for each event, the (instance, value) pairs that it touches."""
    times = {}
    for time, touched in enumerate(runs):
        for pair in touched:
            times.setdefault(pair, []).append(time)
    return max(
        sum(sizes[value] for (_, value), used in times.items() if used[0] <= time <= used[-1])
        for time in range(len(runs))
    )


def simulate(tasks, sizes, policies):
    """Return the peak and the extra cost, with each value kept, remade once or remade each time."""
    writer = {value: task for task in tasks for value in task.writes}
    runs, remade, costs = [], {}, []

    def fetch(value):
        if policies.get(value, "keep") == "keep":
            return "first", value
        if value not in remade:
            inputs = [fetch(source) for source in writer[value].reads]
            remade[value] = len(runs), value
            runs.append([*inputs, remade[value]])
            costs.append(writer[value].cost)
        return remade[value]

    for task in tasks:
        reads = [fetch(value) if task.may_recompute else ("first", value) for value in task.reads]
        runs.append([*reads, *(("first", value) for value in task.writes)])
        for value in [value for value in remade if policies[value] == "each"]:
            del remade[value]
    return peak_of(runs, sizes), sum(costs)


@pytest.mark.parametrize("seed", range(12))
def test_least_work_at_every_capacity_equals_brute_force(seed):
    tasks, sizes = network(seed)
    values = [task.writes[0] for task in tasks if task.replayable]
    every = itertools.product(["keep", "once", "each"], repeat=len(values))
    outcomes = {simulate(tasks, sizes, dict(zip(values, each, strict=True))) for each in every}
    for capacity in (None, 0, *sorted({peak for peak, _ in outcomes})[:6]):
        found = plan_recomputation(tasks, sizes, capacity, Deadline())
        room = capacity or min(outcomes)[0]
        assert found.peak <= room
        assert found.cost == min(cost for peak, cost in outcomes if peak <= room)


def test_every_read_finds_an_instance_of_its_value_and_the_peak_is_theirs():
    tasks, sizes = network(0, layers=60)
    found, holds, runs = plan_recomputation(tasks, sizes, None, Deadline()), {}, []
    for event in found.events:
        task = tasks[event.task]
        assert [holds[instance] for instance in event.reads] == task.reads
        assert task.replayable or not event.is_replay
        holds |= dict(zip(event.writes, task.writes, strict=True))
        runs.append([(instance, holds[instance]) for instance in event.reads + event.writes])
    assert [event.task for event in found.events if not event.is_replay] == list(range(len(tasks)))
    assert found.peak == peak_of(runs, sizes) < 0.7 * simulate(tasks, sizes, {})[0]


def test_no_time_gives_the_step_as_it_is():
    tasks, sizes = network(0, layers=20)
    found = plan_recomputation(tasks, sizes, None, Deadline(0))
    assert (found.peak, found.cost) == simulate(tasks, sizes, {})


def test_run_that_would_outgrow_its_arrays_is_given_up():
    tasks, sizes = network(0, layers=60)
    table = search._table_of(tasks, sizes)
    policy = np.full(len(sizes), annealing.KEEP)
    policy[search._droppable(tasks)] = annealing.RECOMPUTE_EACH_TIME
    outcome = annealing.simulate(table, search._empty_simulation(table), policy, 0)
    assert (outcome.events, outcome.cost) == (0, np.inf)

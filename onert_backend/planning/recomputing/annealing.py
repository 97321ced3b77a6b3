"""The kernels that simulate a step under a choice of policies, and that anneal those policies.

Each value has a policy. A run walks the tasks in order, and before a task that may have its inputs
recomputed, it replays whatever makes the missing ones. Each running of a task is an *event*.

1. Every writing of a value is a new *instance*, which lives until its last reader. So a kept value
   lives on by itself if a replay reads it.
2. Only a value whose writer can be replayed has a policy other than KEEP.
3. A task reads only what earlier tasks write, so a chain of replays ends, within one per task.
4. A run that would outgrow its arrays has no events and an infinite cost, so it is never chosen.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import Int64Array
from onert_backend.jit import kernel, step

KEEP = 0  # The first instance serves every reader.
RECOMPUTE_ONCE = 1  # It is dropped, and kept once it is recomputed.
RECOMPUTE_EACH_TIME = 2  # It is recomputed for each task that needs it.
POLICIES = 3

NONE = -1


class TaskTable(NamedTuple):
    """The fields of `Task`, in columns. Task k reads `reads[reads_from[k] : reads_from[k + 1]]`."""

    cost: NDArray[np.float64]
    may_recompute: NDArray[np.bool_]
    reuses: Int64Array  # or NONE
    background: Int64Array
    background_before: Int64Array
    scratch: Int64Array
    reads_from: Int64Array
    reads: Int64Array
    writes_from: Int64Array
    writes: Int64Array
    size: Int64Array  # by value
    writer: Int64Array  # by value
    holder: Int64Array  # by value: the last task through which its first instance must live


class Simulation(NamedTuple):
    """One run: the tasks as they ran, replays included, and the instances that they touched."""

    task: Int64Array  # by event
    reused: Int64Array  # by event: the instance that its first output may overwrite, or NONE
    change: Int64Array  # by event: how the live bytes differ from those at the event before
    background: Int64Array  # by event
    born: Int64Array  # by instance, as an event
    last: Int64Array
    value: Int64Array
    first: Int64Array  # by value: its first instance
    latest: Int64Array  # by value: its latest instance from a replay, or NONE
    latest_for: Int64Array  # by value: the task that this replay served
    event: Int64Array  # by task: the event at which it first ran
    waiting: Int64Array  # a stack of tasks whose inputs are being recomputed (3)
    found: Int64Array  # the instance that each read found, event after event


class RunCost(NamedTuple):
    """What a run took."""

    events: int
    cost: float  # of the replays
    peak: int
    excess: float  # the bytes over the capacity, summed over the events
    peak_event: int


class _Filled(NamedTuple):
    """How much of a simulation's arrays is filled."""

    events: int
    reads: int
    instances: int


class Moves(NamedTuple):
    """Changes to try. Each moves two values on to later policies, counted round."""

    value: Int64Array
    shift: Int64Array
    other: Int64Array
    other_shift: Int64Array
    uniform: NDArray[np.float64]  # a random number in (0, 1], for the Metropolis rule


@kernel
def anneal(
    tasks: TaskTable,
    run: Simulation,
    policy: Int64Array,
    best_policy: Int64Array,
    moves: Moves,
    capacity: int,
    penalty: float,
    temperature: float,
) -> None:
    """Try each move, at a `penalty` for each byte over the capacity. Note the best policies met."""
    best = simulate(tasks, run, best_policy, capacity)
    energy = _energy(tasks, simulate(tasks, run, policy, capacity), capacity, penalty)
    for k in range(len(moves.value)):
        value, other = moves.value[k], moves.other[k]
        before = policy[value], policy[other]
        policy[value] = (policy[value] + moves.shift[k]) % POLICIES
        policy[other] = (policy[other] + moves.other_shift[k]) % POLICIES
        outcome = simulate(tasks, run, policy, capacity)
        if outcome.events and _rank(outcome, capacity) < _rank(best, capacity):  # (4)
            best = outcome
            for each in range(len(policy)):
                best_policy[each] = policy[each]
        trial = _energy(tasks, outcome, capacity, penalty)
        if trial <= energy - temperature * math.log(moves.uniform[k]):
            energy = trial
        else:
            policy[value], policy[other] = before


@step
def _energy(tasks: TaskTable, outcome: RunCost, capacity: int, penalty: float) -> float:
    # The peak alone is flat wherever two moments share it. The mean excess gives that a slope.
    over = max(0, outcome.peak - capacity) + outcome.excess / len(tasks.cost)
    return outcome.cost + penalty * over


@step
def _rank(outcome: RunCost, capacity: int) -> tuple[int, float]:
    return max(outcome.peak, capacity), outcome.cost


@kernel
def simulate(tasks: TaskTable, run: Simulation, policy: Int64Array, capacity: int) -> RunCost:
    """Fill in a run under these policies."""
    run.latest[:] = NONE
    run.latest_for[:] = NONE
    filled = _Filled(0, 0, 0)
    cost = 0.0
    for served in range(len(tasks.cost)):
        run.waiting[0] = served
        depth = 1
        while depth:
            task = run.waiting[depth - 1]
            missing = NONE
            if tasks.may_recompute[served]:
                missing = _missing(tasks, run, policy, task, served)
            if missing != NONE:
                run.waiting[depth] = tasks.writer[missing]  # (2)
                depth += 1
            elif _has_room(tasks, run, task, filled):
                filled = _perform(tasks, run, policy, task, served, filled)
                depth -= 1
                cost += tasks.cost[task] if depth else 0.0
            else:
                return RunCost(0, math.inf, 0, math.inf, 0)  # (4)
    return _measure(tasks, run, filled, cost, capacity)


@step
def _instance(run: Simulation, policy: Int64Array, value: int, served: int) -> int:
    """Return the instance of a value that is there for a task that may recompute it, or NONE."""
    if policy[value] == KEEP:
        return run.first[value]
    if policy[value] == RECOMPUTE_ONCE or run.latest_for[value] == served:
        return run.latest[value]
    return NONE


@step
def _missing(tasks: TaskTable, run: Simulation, policy: Int64Array, task: int, served: int) -> int:
    for k in range(tasks.reads_from[task], tasks.reads_from[task + 1]):
        if _instance(run, policy, tasks.reads[k], served) == NONE:
            return tasks.reads[k]
    return NONE


@step
def _has_room(tasks: TaskTable, run: Simulation, task: int, filled: _Filled) -> bool:
    reads = filled.reads + tasks.reads_from[task + 1] - tasks.reads_from[task]
    instances = filled.instances + tasks.writes_from[task + 1] - tasks.writes_from[task]
    return filled.events < len(run.task) and reads <= len(run.found) and instances <= len(run.born)


@step
def _perform(
    tasks: TaskTable, run: Simulation, policy: Int64Array, task: int, served: int, filled: _Filled
) -> _Filled:
    """Record one event: the task `served` itself, or a replay for it."""
    event, reads, instances = filled
    run.task[event] = task
    run.reused[event] = NONE
    if task == served:
        run.event[task] = event
        run.background[event] = tasks.background[task]
    else:
        run.background[event] = tasks.background_before[served] + tasks.scratch[task]
    for k in range(tasks.reads_from[task], tasks.reads_from[task + 1]):
        value = tasks.reads[k]
        found = run.first[value]
        if tasks.may_recompute[served]:
            found = _instance(run, policy, value, served)
        run.found[reads] = found
        run.last[found] = event  # (1)
        if value == tasks.reuses[task]:
            run.reused[event] = found
        reads += 1
    for k in range(tasks.writes_from[task], tasks.writes_from[task + 1]):
        value = tasks.writes[k]
        run.value[instances] = value
        run.born[instances], run.last[instances] = event, event
        if task == served:
            run.first[value] = instances
        elif _instance(run, policy, value, served) == NONE:
            run.latest[value] = instances
            run.latest_for[value] = served
        instances += 1
    return _Filled(event + 1, reads, instances)


@step
def _measure(
    tasks: TaskTable, run: Simulation, filled: _Filled, cost: float, capacity: int
) -> RunCost:
    for value in range(len(tasks.size)):
        if tasks.holder[value] != NONE:
            first = run.first[value]
            run.last[first] = max(run.last[first], run.event[tasks.holder[value]])
    run.change[: filled.events + 1] = 0
    for instance in range(filled.instances):
        size = tasks.size[run.value[instance]]
        run.change[run.born[instance]] += size
        run.change[run.last[instance] + 1] -= size
    live = 0
    peak = 0
    peak_event = 0
    excess = 0.0
    for event in range(filled.events):
        live += run.change[event]
        load = live + run.background[event]
        reused = run.reused[event]
        if reused != NONE and run.last[reused] == event:
            load -= tasks.size[run.value[reused]]
        if load > peak:
            peak = load
            peak_event = event
        excess += max(0, load - capacity)
    return RunCost(filled.events, cost, peak, excess, peak_event)

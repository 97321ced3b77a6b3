"""The kernels that run a step under a choice of policies, and that search for better ones.

Each value has a policy. A run walks the tasks in order, and before a task that may have its inputs
remade, it replays whatever makes the missing ones. Every writing of a value is a new *instance*,
which lives until its last reader. So a kept value lives on by itself if a replay reads it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import Int64Array
from onert_backend.jit import kernel, step

KEEP = 0  # The first instance serves every reader.
REMAKE_ONCE = 1  # It is dropped, and kept once it is remade.
REMAKE_EACH_TIME = 2  # It is remade for each task that needs it.

NONE = -1


class Tasks(NamedTuple):
    """The tasks in columns. Task k reads `reads[reads_from[k] : reads_from[k + 1]]`."""

    cost: NDArray[np.float64]
    may_remake: NDArray[np.bool_]
    reuses: Int64Array  # the input whose bytes its first output takes if it dies there, or NONE
    background: Int64Array  # the bytes that are live beside the values while it runs
    background_before: Int64Array  # and while its inputs are being remade
    reads_from: Int64Array
    reads: Int64Array
    writes_from: Int64Array
    writes: Int64Array
    size: Int64Array  # by value
    writer: Int64Array  # by value
    holder: Int64Array  # by value: the last task through which its first instance must live


class Trace(NamedTuple):
    """One run: the tasks as they ran, replays included, and the instances that they touched."""

    task: Int64Array  # by event
    found: Int64Array  # the instance that each read found, event after event
    born: Int64Array  # by instance, as an event
    last: Int64Array
    value: Int64Array
    reused: Int64Array  # by event: the instance that its first output may overwrite, or NONE
    change: Int64Array  # by event: how the live bytes differ from those at the event before
    background: Int64Array  # by event
    event: Int64Array  # by task: the event at which it first ran
    first: Int64Array  # by value: its first instance
    remade: Int64Array  # by value: its latest instance from a replay, or NONE
    remade_for: Int64Array  # by value: the task that this replay served
    waiting: Int64Array  # a stack of tasks whose inputs are being remade


class Outcome(NamedTuple):
    """What a run took. It has no events if it would not fit its trace."""

    events: int
    cost: float  # of the replays
    peak: int
    excess: float  # the bytes over the capacity, summed over the events
    peak_event: int


class Cursor(NamedTuple):
    """How much of a trace is filled."""

    events: int
    reads: int
    instances: int


class Climate(NamedTuple):
    """The settings for some moves of the search."""

    capacity: int
    price: float  # of a byte over the capacity, as a cost
    temperature: float


@step
def _instance(trace: Trace, policy: Int64Array, value: int, served: int) -> int:
    """Return the instance of a value that is there for a task that may remake it, or NONE."""
    if policy[value] == KEEP:
        return trace.first[value]
    if policy[value] == REMAKE_ONCE or trace.remade_for[value] == served:
        return trace.remade[value]
    return NONE


@step
def _missing(tasks: Tasks, trace: Trace, policy: Int64Array, task: int, served: int) -> int:
    for k in range(tasks.reads_from[task], tasks.reads_from[task + 1]):
        if _instance(trace, policy, tasks.reads[k], served) == NONE:
            return tasks.reads[k]
    return NONE


@step
def _has_room(tasks: Tasks, trace: Trace, task: int, at: Cursor) -> bool:
    reads = tasks.reads_from[task + 1] - tasks.reads_from[task]
    writes = tasks.writes_from[task + 1] - tasks.writes_from[task]
    has_slots = at.reads + reads <= len(trace.found) and at.instances + writes <= len(trace.born)
    return has_slots and at.events < len(trace.task)


@step
def _perform(
    tasks: Tasks, trace: Trace, policy: Int64Array, task: int, served: int, at: Cursor
) -> Cursor:
    """Record one event: the task `served` itself, or a replay for it."""
    event, reads, instances = at
    trace.task[event], trace.reused[event], trace.change[event] = task, NONE, 0
    if task == served:
        trace.background[event], trace.event[task] = tasks.background[task], event
    else:
        trace.background[event] = tasks.background_before[served]
    for k in range(tasks.reads_from[task], tasks.reads_from[task + 1]):
        value = tasks.reads[k]
        found = trace.first[value]
        if tasks.may_remake[served]:
            found = _instance(trace, policy, value, served)
        trace.found[reads], trace.last[found] = found, event
        if value == tasks.reuses[task]:
            trace.reused[event] = found
        reads += 1
    for k in range(tasks.writes_from[task], tasks.writes_from[task + 1]):
        value = tasks.writes[k]
        trace.born[instances], trace.last[instances], trace.value[instances] = event, event, value
        if task == served:
            trace.first[value] = instances
        elif _instance(trace, policy, value, served) == NONE:
            trace.remade[value], trace.remade_for[value] = instances, served
        instances += 1
    return Cursor(event + 1, reads, instances)


@step
def _measure(tasks: Tasks, trace: Trace, at: Cursor, cost: float, capacity: int) -> Outcome:
    for value in range(len(tasks.size)):
        if tasks.holder[value] != NONE:
            first = trace.first[value]
            trace.last[first] = max(trace.last[first], trace.event[tasks.holder[value]])
    trace.change[at.events] = 0
    for instance in range(at.instances):
        size = tasks.size[trace.value[instance]]
        trace.change[trace.born[instance]] += size
        trace.change[trace.last[instance] + 1] -= size
    live, peak, excess, peak_event = 0, 0, 0.0, 0
    for event in range(at.events):
        live += trace.change[event]
        load, reused = live + trace.background[event], trace.reused[event]
        if reused != NONE and trace.last[reused] == event:
            load -= tasks.size[trace.value[reused]]
        if load > peak:
            peak, peak_event = load, event
        excess += max(0, load - capacity)
    return Outcome(at.events, cost, peak, excess, peak_event)


@kernel
def run(tasks: Tasks, trace: Trace, policy: Int64Array, capacity: int) -> Outcome:
    """Fill the trace. Only a value whose writer can be replayed may have a policy but KEEP."""
    for value in range(len(policy)):
        trace.remade[value] = trace.remade_for[value] = NONE
    at, cost = Cursor(0, 0, 0), 0.0
    for served in range(len(tasks.cost)):
        trace.waiting[0], depth = served, 1
        while depth:
            task, missing = trace.waiting[depth - 1], NONE
            if tasks.may_remake[served]:
                missing = _missing(tasks, trace, policy, task, served)
            if missing != NONE:
                trace.waiting[depth] = tasks.writer[missing]
                depth += 1
            elif _has_room(tasks, trace, task, at):
                at = _perform(tasks, trace, policy, task, served, at)
                depth -= 1
                cost += tasks.cost[task] if depth else 0.0
            else:
                return Outcome(0, math.inf, 0, math.inf, 0)
    return _measure(tasks, trace, at, cost, capacity)


@step
def _energy(outcome: Outcome, climate: Climate, tasks: int) -> float:
    # The peak alone is flat wherever two moments share it. The mean excess gives that a slope.
    over = max(0, outcome.peak - climate.capacity) + outcome.excess / tasks
    return outcome.cost + climate.price * over


@step
def _is_better(outcome: Outcome, best: Outcome, capacity: int) -> bool:
    peak, best_peak = max(outcome.peak, capacity), max(best.peak, capacity)
    return peak < best_peak or (peak == best_peak and outcome.cost < best.cost)


@kernel
def anneal(
    tasks: Tasks,
    trace: Trace,
    policy: Int64Array,
    best_policy: Int64Array,
    moves: Int64Array,
    dice: NDArray[np.float64],
    climate: Climate,
) -> None:
    """Try each move: a row of two values, each with a step to its next policy or the one after."""
    capacity, count = climate.capacity, len(tasks.cost)
    best = run(tasks, trace, best_policy, capacity)
    energy = _energy(run(tasks, trace, policy, capacity), climate, count)
    for k in range(len(moves)):
        value, turn, other, other_turn = moves[k, 0], moves[k, 1], moves[k, 2], moves[k, 3]
        before, other_before = policy[value], policy[other]
        policy[value] = (policy[value] + turn) % 3
        policy[other] = (policy[other] + other_turn) % 3
        outcome = run(tasks, trace, policy, capacity)
        trial = _energy(outcome, climate, count)
        if outcome.events and _is_better(outcome, best, capacity):
            best = outcome
            for each in range(len(policy)):
                best_policy[each] = policy[each]
        if trial <= energy - climate.temperature * math.log(dice[k]):
            energy = trial
        else:
            policy[other], policy[value] = other_before, before

"""The runtime's clock, and when by that clock each tensor is live.

It ticks once for each operator, and once on entering a subgraph. An operator that runs subgraphs
lasts through all of them, one after the other, even the two branches of an IF.
"""

import graphlib
from typing import NamedTuple

from onert_backend import Graph, InvalidInputError, Subgraph

NEVER = -1  # before the clock starts: the runtime gives room even to a tensor that nothing uses


class Interval(NamedTuple):
    """Two times. Both ends are included."""

    first: int
    last: int


class _Clock(NamedTuple):
    """One run of a subgraph, timed from its entry."""

    operations: list[Interval]
    calls: list[tuple[int, int]]  # each subgraph that it enters, and when
    end: int


class Lifetimes(NamedTuple):
    """When things are live. What is not here is live only at NEVER."""

    tensors: dict[int, Interval]
    operations: dict[tuple[int, int], Interval]  # by subgraph and position


def timeline_of(graph: Graph) -> Lifetimes:
    """Time a graph. A subgraph that is entered twice holds its tensors from first to last."""
    order = _callees_first(graph)
    clocks: dict[int, _Clock] = {}
    for index in order:
        clocks[index] = _clock(graph.subgraphs[index], clocks)

    timeline = Lifetimes({}, {})
    entries = {0: Interval(0, 0)}  # the first and last entry of each
    for index in reversed(order):
        if index not in entries:
            continue
        entry = entries[index]
        clock = clocks[index]
        for body, time in clock.calls:
            call = Interval(entry.first + time, entry.last + time)
            known = entries.get(body, call)
            entries[body] = Interval(min(known.first, call.first), max(known.last, call.last))
        for position, span in enumerate(clock.operations):
            timeline.operations[index, position] = _from_entry(entry, span)
        for tensor, span in _lifetimes(graph.subgraphs[index], clock).items():
            timeline.tensors[tensor] = _from_entry(entry, span)
    return timeline


def _from_entry(entry: Interval, span: Interval) -> Interval:
    first = NEVER if span.first == NEVER else entry.first + span.first
    return Interval(first, entry.last + span.last)


def _callees_first(graph: Graph) -> list[int]:
    calls = {
        index: {body for operation in subgraph.operations for body in operation.bodies}
        for index, subgraph in enumerate(graph.subgraphs)
    }
    try:
        return list(graphlib.TopologicalSorter(calls).static_order())
    except graphlib.CycleError as error:
        raise InvalidInputError(
            f"Subgraph {error.args[1][0]} of the model runs itself, so it has no arena."
        ) from None


def _clock(subgraph: Subgraph, clocks: dict[int, _Clock]) -> _Clock:
    operations = []
    calls = []
    now = 0
    for operation in subgraph.operations:
        now += 1
        start = now
        for body in operation.bodies:
            calls.append((body, now + 1))
            now += 1 + clocks[body].end
        operations.append(Interval(start, now))
    return _Clock(operations, calls, now)


def _lifetimes(subgraph: Subgraph, clock: _Clock) -> dict[int, Interval]:
    born = dict.fromkeys(subgraph.inputs, 0)
    last_used = dict.fromkeys(subgraph.inputs, 0)
    for operation, span in zip(subgraph.operations, clock.operations, strict=True):
        for output in operation.outputs:
            born.setdefault(output, span.first)
        last_used.update(dict.fromkeys((*operation.given_inputs, *operation.outputs), span.last))
    for output in subgraph.outputs:
        born.setdefault(output, clock.end)
        last_used[output] = clock.end
    return {tensor: Interval(born.get(tensor, NEVER), last) for tensor, last in last_used.items()}

"""The shapes that pass into and out of the bodies of If, Loop and Scan."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import onnx

from onert_backend.formats.onnx.facts import (
    UNBOUNDED,
    Dim,
    Intervals,
    MismatchError,
    NodeCall,
    TensorFact,
    at_most,
    between,
    either,
    larger,
)

MAX_TURNS = 1024  # of a Loop whose tensors grow. Past that, the user must bound them.
_TURNS_TO_SETTLE = 4  # A shape may change in the first turns, as one tensor is handed to the next.
_FIRST_OPSET_OF_PLAIN_SCAN = 9


class Bodies(Protocol):
    """The walk that these rules are part of."""

    def run(self, body: onnx.GraphProto, inputs: Sequence[TensorFact]) -> list[TensorFact]:
        """Infer a body's tensors from its inputs, and return its outputs."""

    def rule_out(self, body: onnx.GraphProto) -> None:
        """Record that a body never runs."""


def _if(call: NodeCall, bodies: Bodies) -> list[TensorFact]:
    then, otherwise = call.attribute("then_branch"), call.attribute("else_branch")
    if (condition := call[0].value) is None:
        return list(map(either, bodies.run(then, ()), bodies.run(otherwise, ())))
    taken, skipped = (then, otherwise) if condition.item() else (otherwise, then)
    bodies.rule_out(skipped)
    return bodies.run(taken, ())


def _loop(call: NodeCall, bodies: Bodies) -> list[TensorFact]:
    """Widen what the loop carries, turn by turn, until it covers what the body returns."""
    limit = call.optional(0)
    condition = call.optional(1)
    turns = between(*limit.entries()[0]) if limit else UNBOUNDED
    last = np.inf if turns.size is None else max(0, turns.size - 1)
    counter = TensorFact(
        onnx.TensorProto.INT64, (), interval=Intervals(np.array(0.0), np.array(last, float))
    )
    going_axes = condition.dims if condition else ()
    going = TensorFact(onnx.TensorProto.BOOL, going_axes, np.ones([1] * len(going_axes), bool))
    initial = [TensorFact(call[k].element, call[k].axes) for k in range(2, len(call.inputs))]

    is_short = turns.size is not None and turns.size <= MAX_TURNS
    carried = initial
    for turn in itertools.count(1):
        goes_on, *results = bodies.run(call.attribute("body"), [counter, going, *carried])
        before = carried
        carried = list(map(_widened, before, results))
        is_fixed_point = [fact.axes for fact in before] == [fact.axes for fact in carried]
        if is_fixed_point or turn > last:
            break
        if not is_short and turn % _TURNS_TO_SETTLE == 0:
            carried = list(map(_without_bound_where_it_grew, before, carried))

    runs_every_turn = _is_true(goes_on) and (condition is None or _is_true(condition))
    if not runs_every_turn:
        turns = at_most(turns.size)
    stacked = (_stacked(fact, 0, turns) for fact in results[len(initial) :])
    return [*map(_widened, initial, results), *stacked]


def _scan(call: NodeCall, bodies: Bodies) -> list[TensorFact]:
    """Before opset 9, every input and output has a batch axis in front, which the body lacks."""
    is_batched = call.opset < _FIRST_OPSET_OF_PLAIN_SCAN
    inputs = [call[slot] for slot in range(is_batched, len(call.inputs))]
    batch = inputs[0].dims[:is_batched]
    inputs = [TensorFact(fact.element, fact.dims[is_batched:]) for fact in inputs]
    count = len(inputs) - call.attribute("num_scan_inputs")
    states, scanned = inputs[:count], inputs[count:]
    input_axes = call.attribute("scan_input_axes", [0] * len(scanned))
    slices = [_unstacked(fact, axis) for fact, axis in zip(scanned, input_axes, strict=True)]

    results = bodies.run(call.attribute("body"), [*states, *slices])
    turns = scanned[0].dims[input_axes[0]]
    outputs = list(map(_widened, states, results))
    output_axes = call.attribute("scan_output_axes", [0] * (len(results) - count))
    outputs += (_stacked(f, a, turns) for f, a in zip(results[count:], output_axes, strict=True))
    return [TensorFact(fact.element, (*batch, *fact.dims)) for fact in outputs]


def _widened(given: TensorFact, returned: TensorFact) -> TensorFact:
    """Cover both. A tensor that gains axes keeps them, as a scalar that is added to a list does."""
    rank = max(len(given.dims), len(returned.dims))
    a, b = ((Dim(1),) * (rank - len(fact.dims)) + fact.dims for fact in (given, returned))
    return TensorFact(given.element, tuple(map(larger, a, b)))


def _without_bound_where_it_grew(before: TensorFact, after: TensorFact) -> TensorFact:
    if len(before.dims) != len(after.dims):
        raise MismatchError("a tensor that it carries gains an axis in every turn")
    pairs = zip(before.dims, after.dims, strict=True)
    return replace(after, axes=tuple(b if a.size == b.size else UNBOUNDED for a, b in pairs))


def _stacked(fact: TensorFact, position: int, turns: Dim) -> TensorFact:
    position %= len(fact.dims) + 1
    return TensorFact(fact.element, (*fact.dims[:position], turns, *fact.dims[position:]))


def _unstacked(fact: TensorFact, position: int) -> TensorFact:
    axes = list(fact.dims)
    del axes[position]
    return TensorFact(fact.element, tuple(axes))


def _is_true(fact: TensorFact) -> bool:
    return fact.value is not None and bool(fact.value.all())


CONTROL_FLOW = {"If": _if, "Loop": _loop, "Scan": _scan}

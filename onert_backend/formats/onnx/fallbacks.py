"""The dimensions that do not follow from the inputs: the user's, the file's, or asked for."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import onnx

from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.dims import Dimensions, flag, key_of, stored_dimensions
from onert_backend.formats.onnx.facts import (
    UNBOUNDED,
    Dim,
    Dims,
    TensorFact,
    at_most,
    fact_of,
    product,
)
from onert_backend.formats.onnx.stored_shapes import refreshed_shape
from onert_backend.formats.onnx.structure import Structure

# A missing size gets a placeholder, so that the walk goes on and finds the others that are missing.
_PLACEHOLDER = 64
_PLACEHOLDER_BATCH = 1
_MAX_NAMED = 20

# All that these need to know of their input is how many values it has.
_UNARY = """
    Abs Cast CastLike Ceil Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity LeakyRelu Log
    Neg Not Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Sqrt Tanh
"""
_NO_TYPE = (
    "has no fixed shape. It cannot be inferred, so state its type and its largest shape in the "
    "model's value_info."
)


class Fallbacks:
    """Completes each tensor's shape, and keeps account of how.

    Attributes:
        requests: By their keys, the dimensions that are missing, each as a tensor and an axis.
    """

    def __init__(self, structure: Structure, dimensions: Dimensions) -> None:
        self._definitions = structure.definitions
        self._dimensions = dimensions
        self._shaped = _whose_shapes_are_read(structure)
        self.requests: dict[str, tuple[int, int]] = {}
        self._varying: set[int] = set()  # those whose shapes vary, and all computed from them
        self._bounded: set[int] = set()  # the first of these, where the inputs give the bound
        self._given: set[int] = set()
        self._assumed: set[int] = set()

    def supplied(self, position: int) -> TensorFact:
        """Return an input of the model."""
        definition = self._definitions[position]
        fact = self._typed(position, fact_of(definition.declared))
        if fact.axes is None:
            raise self.unsized(position, "has no shape. State it in the model.")
        axes = list(fact.axes)
        for k, axis in enumerate(fact.axes):
            if (size := self._dimensions.size_of(definition, k)) is not None:
                axes[k] = Dim(size)
            elif axis.size is None:
                axes[k] = Dim(self._request(position, k))
        return _if_empty(replace(fact, axes=tuple(axes)))

    def filled(
        self, position: int, fact: TensorFact, inputs: Mapping[int, TensorFact]
    ) -> TensorFact:
        """Return a computed tensor with a bound on each axis, given its operator's inputs."""
        fact = self._typed(position, fact)
        inputs_vary = not self._varying.isdisjoint(inputs)
        if inputs_vary or not fact.is_exact:
            self._varying.add(position)
        if fact.is_exact:
            return _if_empty(fact)
        if fact.is_assumed:
            self._assumed.add(position)
        if fact.is_bounded and not inputs_vary and all(each.is_exact for each in inputs.values()):
            self._bounded.add(position)

        sources = [(self._definitions[source], each) for source, each in inputs.items()]
        stored = refreshed_shape(self._definitions[position], sources, self._dimensions)
        axes = self._open_axes(position, stored) if fact.axes is None else fact.axes
        # If only its count of values is known, a flat shape does for operators that need no more.
        if fact.count and not fact.is_bounded and not _holds(stored, fact.count):
            if position not in self._shaped:
                self._bounded.add(position)
                return TensorFact(fact.element, (fact.count,))
            stored = None
        if axes is None or (not axes and stored is None):
            first_axis = flag(f"{self._definitions[position].name}:0")
            raise self.unsized(
                position,
                "has no fixed shape, and not even its rank can be inferred. Give the most that "
                f"each of its axes can be, from {first_axis} on.",
            )
        if not axes:
            self._assumed.add(position)
        if stored is None or len(stored) != len(axes):
            stored = (UNBOUNDED,) * len(axes)
        chosen = (self._axis(position, k, axes[k], stored[k]) for k in range(len(axes)))
        return TensorFact(fact.element, tuple(chosen))

    def unsized(self, position: int, problem: str) -> InvalidInputError:
        """Return the error for a tensor."""
        definition = self._definitions[position]
        return InvalidInputError(f'"{definition.name}", {definition.origin}, {problem}')

    def requested(self) -> Iterator[str]:
        """Yield the sentences that ask for all that is missing, if anything is."""
        open_inputs = self._dimensions.open_inputs
        if inputs := [open_inputs[key] for key in self.requests if key in open_inputs]:
            yield f'The input "{inputs[0]}" has an unknown dimension.'
        bounds = {key: request for key, request in self.requests.items() if key not in open_inputs}
        for key, (position, axis) in bounds.items():
            tensor = self._definitions[position]
            yield f'Nothing bounds "{key}": it is axis {axis} of "{tensor.name}", {tensor.origin}.'
        if self.requests:
            yield f"Give {' '.join(map(flag, self.requests))}, or dims= in Python."
        if bounds:
            yield "Where the data decides a size, give the most that it can be."

    def notes(self) -> Iterator[str]:
        """Yield what the sizes rest on, other than the inputs' shapes."""
        if self._assumed:
            yield (
                f"Shapes that cannot be inferred are assumed, for {self._names(self._assumed)}. "
                "If one can be larger, give --dim TENSOR:AXIS=N."
            )
        if self._given:
            yield f"The plan holds only within the --dim given for {self._names(self._given)}."
        if self._bounded:
            yield (
                f"The sizes of {self._names(self._bounded)} can vary from run to run. They, and "
                "those that follow from them, are counted at their largest."
            )

    def _typed(self, position: int, fact: TensorFact) -> TensorFact:
        if fact.element:
            return fact
        stored = fact_of(self._definitions[position].declared)
        if kind := fact.kind or stored.kind:
            raise self.unsized(
                position,
                f"is {kind}, whose size cannot be known beforehand. "
                "Export the part of the model that works on plain numeric tensors.",
            )
        if not stored.element:
            raise self.unsized(position, _NO_TYPE)
        return replace(fact, element=stored.element)

    def _open_axes(self, position: int, stored: Dims | None) -> Dims | None:
        """Return as many unbounded axes as the file states, or else as the user has given."""
        if stored is not None:
            return (UNBOUNDED,) * len(stored)
        tensor = self._definitions[position]
        rank = next(k for k in itertools.count() if self._dimensions.limit_on(tensor, k) is None)
        return (UNBOUNDED,) * rank or None

    def _axis(self, position: int, k: int, inferred: Dim, stored: Dim) -> Dim:
        if inferred.exact:
            return inferred
        limit = self._dimensions.limit_on(self._definitions[position], k)
        is_guess = inferred.size is None or position in self._assumed
        if limit is not None and (is_guess or limit < (inferred.size or 0)):
            self._given.add(position)
            return at_most(limit)
        if inferred.size is not None:
            return inferred
        if stored.size is None:
            return at_most(self._request(position, k))
        self._assumed.add(position)
        return stored

    def _request(self, position: int, axis: int) -> int:
        """Record that an axis is missing, and return its placeholder."""
        key = key_of(self._definitions[position], axis)
        first_position, first_axis = self.requests.setdefault(key, (position, axis))
        is_batch = first_axis == 0 and key in self._dimensions.open_inputs
        is_list = len(stored_dimensions(self._definitions[first_position])) == 1
        return _PLACEHOLDER_BATCH if is_batch and not is_list else _PLACEHOLDER

    def _names(self, positions: set[int]) -> str:
        names = [f'"{self._definitions[position].name}"' for position in sorted(positions)]
        rest = f" and {len(names) - _MAX_NAMED:,} more" if names[_MAX_NAMED:] else ""
        return ", ".join(names[:_MAX_NAMED]) + rest


def _if_empty(fact: TensorFact) -> TensorFact:
    """An empty list holds no data, so its value is known. It is how a model says "no axes"."""
    if fact.shape != (0,):
        return fact
    return replace(fact, value=np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(fact.element)))


def _holds(stored: Dims | None, count: Dim) -> bool:
    """Return whether a stored shape is whole, and has room for so many values."""
    if stored is None or any(axis.size is None for axis in stored):
        return False
    return (product(stored).size or 0) >= (count.size or 0)


def _whose_shapes_are_read(structure: Structure) -> set[int]:
    """Return the tensors of which more matters than the count of their values."""
    unary = frozenset(_UNARY.split())
    shaped = {output for body in structure.subgraphs[1:] for output in body.outputs}
    for subgraph in reversed(structure.subgraphs):
        for operation in reversed(subgraph.operations):
            is_unary = operation.type in unary and not operation.custom
            if not is_unary or not shaped.isdisjoint(operation.outputs):
                shaped.update(operation.given_inputs)
    return shaped

"""How the constants that a file computes come from those that it stores.

1. A *twin* is an Identity of a stored constant. That is how PyTorch exports a parameter that equals
   another, so a twin is a constant in its own right, and starts with the other's bytes.
2. A constant that is only reshaped, transposed or converted, and has no other reader, is *held* in
   the result. Training that result gives the same values, and saves an operator in every step.
3. Any other computed constant is a function of its *sources*. If one of those trains, it is no
   longer a constant: `unfolded` has every step compute it, and derivatives pass through it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onert_backend.ir.graph import Graph, Operation, Provenance, Role
from onert_backend.program.constants import transposed_axes
from onert_backend.program.inference import is_folded
from onert_backend.program.rules import Reuse, differentiable_inputs, rule_for

_SHAPE_READERS = ("SHAPE", "RANK", "ZEROS_LIKE", "Shape", "Size")
_CONVERSIONS = ("CAST", "DEQUANTIZE", "DENSIFY", "Cast", "CastLike", "DequantizeLinear")


class Lineage:
    """The sources of a graph's constants, by position.

    Attributes:
        twins: The stored constant that each twin starts as.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.twins = {
            operation.outputs[0]: operation.given_inputs[0]
            for operation in _folded_operations(graph)
            if _makes_a_twin(graph, operation)
        }
        self._readers = Counter(self._reads())
        self._holders: dict[int, Operation] = {}  # the maker of each result that holds a constant
        self._sources: dict[int, tuple[int, ...]] = {}  # of those that are not their own source
        self._literals: set[int] = set()
        for operation in _folded_operations(graph):
            self._follow(operation)

    def sources(self, constant: int) -> tuple[int, ...]:
        """Return the constants that would have to train for this one to change."""
        return self._sources.get(constant, (constant,))

    def held_in(self, constant: int) -> int:
        """Return the constant that this one holds, or else itself."""
        while operation := self._holders.get(constant):
            constant = operation.given_inputs[0]
        return constant

    def is_literal(self, constant: int) -> bool:
        """Return whether the operators spell a constant out, as a Constant or a Range does."""
        return constant in self._literals

    def as_stored(self, constant: int, values: NDArray[Any]) -> tuple[int, NDArray[Any]]:
        """Undo the reshapes and transposes that made a constant. Return where the values go."""
        while (operation := self._holders.get(constant)) and operation.type not in _CONVERSIONS:
            source = operation.given_inputs[0]
            if axes := transposed_axes(self._graph, operation):
                values = values.transpose(np.argsort(axes))
            values = values.reshape(self._graph.operands[source].shape)
            constant = source
        return constant, values

    def _reads(self) -> Iterator[int]:
        for subgraph in self._graph.subgraphs:
            yield from subgraph.outputs
            for operation in subgraph.operations:
                if self.twins.keys().isdisjoint(operation.outputs):
                    yield from values_read(operation)

    def _follow(self, operation: Operation) -> None:
        is_literal = all(map(self._is_literal_or_integers, values_read(operation)))
        inputs = differentiable_inputs(self._graph, operation).values()
        for output in operation.outputs:
            if output in self.twins:
                is_literal = self.is_literal(self.twins[output])
            elif self._holds_its_input(operation):
                self._holders[output] = operation
                is_literal = self.is_literal(operation.given_inputs[0])
            elif inputs or not is_literal:
                sources = (source for index in inputs for source in self.sources(index))
                self._sources[output] = tuple(dict.fromkeys(sources))
            if is_literal:
                self._literals.add(output)

    def _is_literal_or_integers(self, constant: int) -> bool:
        operand = self._graph.operands[constant]
        return self.is_literal(constant) or (operand.content is not None and not operand.is_float)

    def _holds_its_input(self, operation: Operation) -> bool:
        source = operation.inputs[0] if operation.inputs else None
        if source is None or source in self._sources:
            return False
        if operation.type in _CONVERSIONS and not self._graph.operands[source].is_float:
            return True  # Integers cannot train, so each conversion of them stands alone.
        is_transpose = transposed_axes(self._graph, operation) is not None
        is_view = rule_for(operation).reuse is Reuse.VIEW
        keeps_values = is_transpose or is_view or operation.type in _CONVERSIONS
        return keeps_values and self._readers[source] == 1


def unfolded(graph: Graph, weights: Iterable[int]) -> Graph:
    """Return the graph in which all that is computed from some weights is an activation."""
    varying = set(weights)
    changed = {}
    for operation in _folded_operations(graph):
        if varying.isdisjoint(values_read(operation)) or _makes_a_twin(graph, operation):
            continue
        varying.update(operation.outputs)
        for output in operation.outputs:
            changed[output] = replace(graph.operands[output], role=Role.ACTIVATION)
    operands = tuple(changed.get(index, operand) for index, operand in enumerate(graph.operands))
    return replace(graph, operands=operands) if changed else graph


def _folded_operations(graph: Graph) -> Iterator[Operation]:
    operations = (operation for sub in graph.subgraphs for operation in sub.operations)
    return (operation for operation in operations if is_folded(graph, operation))


def values_read(operation: Operation) -> tuple[int, ...]:
    """Return the inputs of which it reads more than the shape and the type."""
    if operation.type in _SHAPE_READERS:
        return ()
    return operation.given_inputs[:1] if operation.type == "CastLike" else operation.given_inputs


def _makes_a_twin(graph: Graph, operation: Operation) -> bool:
    if operation.type != "Identity":
        return False
    source = graph.operands[operation.given_inputs[0]]
    result = graph.operands[operation.outputs[0]]
    # An export that marks its parameters has not marked this result, which is thus the same one.
    is_same_parameter = source.provenance is Provenance.PARAMETER and result.provenance is None
    return source.content is not None and not is_same_parameter

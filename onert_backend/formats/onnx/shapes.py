"""The shapes of an ONNX model's tensors, from one walk over its nodes.

This is abstract interpretation: a tensor is a `TensorFact`, with intervals in place of what is
known only at run time. For each node, onnx or onnxruntime infers the outputs (libraries.py). We
mend what differs from the real kernels (corrections.py), bound what the data decides (bounds.py),
and follow the numbers that shapes are computed from (values.py).

1. No run makes a tensor larger than its fact says. Where that rests on an assumption, or on a bound
   of the user's, a note names the tensor.
2. Every fact that is kept has a type, and a bound on each axis. So a rule may count on that of its
   inputs.
3. Only what inference leaves open comes from the user or the file (fallbacks.py): a file's own
   shapes go stale when its inputs are resized.
4. A size that the user must give gets a placeholder, so that one walk finds all that are missing.
   Such a walk always ends in an error.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx

from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.bounds import largest_shapes
from onert_backend.formats.onnx.control import CONTROL_FLOW
from onert_backend.formats.onnx.corrections import corrected, standardized
from onert_backend.formats.onnx.dims import Dimensions
from onert_backend.formats.onnx.facts import (
    MismatchError,
    NodeCall,
    TensorFact,
    at_most,
    exactly,
    fact_of,
)
from onert_backend.formats.onnx.fallbacks import Fallbacks
from onert_backend.formats.onnx.file import bodies_of, graphs_in
from onert_backend.formats.onnx.libraries import Libraries
from onert_backend.formats.onnx.structure import Structure
from onert_backend.formats.onnx.values import with_values
from onert_backend.formats.onnx.weights import SmallConstants, constant_of
from onert_backend.ir.graph import MAX_OPERATIONS

_MAX_REVISITS = MAX_OPERATIONS // 4  # of nodes in loops whose shapes change from turn to turn


class _BlockedError(Exception):
    """A tensor has no shape, because a node before it failed on a placeholder."""


class ShapeInference:
    """What can be learned of each tensor of a Structure.

    Attributes:
        facts: By position, a bounded fact for each tensor of a subgraph that may run.
        never_run: The subgraphs under a branch that a constant condition rules out.

    Raises:
        InvalidInputError: If a tensor has no bound.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        structure: Structure,
        constants: SmallConstants,
        dimensions: Dimensions,
    ) -> None:
        self._structure = structure
        self._constants = constants
        self._versions = {opset.domain: opset.version for opset in model.opset_import}
        self._libraries = Libraries(self._versions)
        self._fallbacks = Fallbacks(structure, dimensions)
        self._is_resized = dimensions.is_resized
        self._visits_left = _MAX_REVISITS + sum(len(s.operations) for s in structure.subgraphs)
        self.facts: dict[int, TensorFact] = {}
        self.never_run: set[int] = set()
        for position in structure.subgraphs[0].inputs:
            self.facts[position] = self._fallbacks.supplied(position)
        try:
            self._walk(model.graph)
            obstacles = []
        except InvalidInputError as error:
            obstacles = [str(error)]
        if sentences := [*obstacles, *self._fallbacks.requested()]:  # (4)
            raise InvalidInputError(" ".join((*sentences, *self._unread())))

    def notes(self) -> Iterator[str]:
        """Yield what was assumed."""
        if notes := list(self._fallbacks.notes()):
            yield from (*notes, *self._unread())
        if self.never_run:
            yield "A branch of an If that never runs with these dimensions is not counted."

    def run(self, body: onnx.GraphProto, inputs: Sequence[TensorFact]) -> list[TensorFact]:
        """Infer a body's tensors from its inputs, and return its outputs."""
        subgraph = self._structure.subgraphs[int(body.name)]
        self.never_run.discard(int(body.name))
        for position, fact in zip(subgraph.inputs, inputs, strict=True):
            self.facts[position] = self._fallbacks.filled(position, fact, {})
        self._walk(body)
        return list(map(self._fact, subgraph.outputs))

    def rule_out(self, body: onnx.GraphProto) -> None:
        """Record that a body never runs."""
        self.never_run.update(int(graph.name) for graph in graphs_in(body))

    def _unread(self) -> Iterator[str]:
        for name in sorted(self._constants.missing)[:1]:
            yield f'Shapes may depend on constants in "{name}", which cannot be read.'

    def _walk(self, graph: onnx.GraphProto) -> None:
        for tensor in (*graph.initializer, *(each.values for each in graph.sparse_initializer)):
            position = int(tensor.name)
            self._define(position, self._structure.definitions[position].declared)
        for node in graph.node:
            self._visits_left -= 1
            if self._visits_left < 0:
                raise InvalidInputError(
                    "The tensors of a Loop change shape for too many turns to follow. "
                    "Export the model with them padded to their largest shapes."
                )
            try:
                self._visit(node)
            except (MismatchError, _BlockedError) as error:
                if not self._fallbacks.requests:  # Otherwise a placeholder may be to blame (4).
                    raise self._fallbacks.unsized(
                        int(next(filter(None, node.output))),
                        f"has no fixed shape: the operator's inputs do not fit together ({error}). "
                        "Check the dimensions given.",
                    ) from None

    def _visit(self, node: onnx.NodeProto) -> None:
        positions = [int(name) for name in node.output if name]
        if (tensor := constant_of(node)) is not None:
            self._define(
                positions[0], onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            )
            return
        inputs = {int(name): self._fact(int(name)) for name in node.input if name}
        slots = [inputs[int(name)] if name else None for name in node.input]
        call = standardized(NodeCall(node, slots, self._versions[node.domain]))
        named = (fact for name, fact in zip(node.output, self._infer(call), strict=True) if name)
        # Their values can be followed only once they all have bounds (2).
        outputs = [
            self._fallbacks.filled(p, f, inputs) for p, f in zip(positions, named, strict=True)
        ]
        self.facts.update(zip(positions, with_values(call, outputs, self._libraries), strict=True))

    def _infer(self, call: NodeCall) -> list[TensorFact]:
        """Return a fact for each of a node's outputs, be it left out or unknown."""
        unknown = [TensorFact()] * len(call.node.output)
        if call.name in CONTROL_FLOW:
            return CONTROL_FLOW[call.name](call, self)[: len(unknown)]
        if bodies := list(bodies_of(call.node)):
            for body in bodies:
                self.run(
                    body, [TensorFact()] * len(self._structure.subgraphs[int(body.name)].inputs)
                )
            return unknown
        try:
            return self._by_rules(call)
        except MismatchError:
            if self._fallbacks.requests:
                return self._despite_placeholders(call)
            # A model that is as it was exported may run although inference objects to it.
            definitions = (self._structure.definitions[int(n)] for n in call.node.output if n)
            if self._is_resized or not all(fact_of(d.declared).is_exact for d in definitions):
                raise
            return unknown

    def _by_rules(self, call: NodeCall) -> list[TensorFact]:
        inferred = corrected(call, self._libraries.infer(call))
        if not (shapes := largest_shapes(call, inferred)):
            return inferred
        return [replace(s, element=f.element) for s, f in zip(shapes, inferred, strict=False)]

    def _despite_placeholders(self, call: NodeCall) -> list[TensorFact]:
        """Make bounds of sizes that do not fit together, to get on to what else is missing."""

        def loosened(fact: TensorFact | None) -> TensorFact | None:
            if fact is None or fact.value is not None:
                return fact
            return TensorFact(fact.element, tuple(map(at_most, fact.shape)))

        outputs = self._by_rules(replace(call, inputs=list(map(loosened, call.inputs))))
        return [TensorFact(f.element, exactly(f.shape)) if f.is_bounded else f for f in outputs]

    def _define(self, position: int, constant: onnx.TypeProto) -> None:
        fact = self._fallbacks.filled(position, fact_of(constant), {})
        self.facts[position] = replace(fact, value=self._constants.values.get(position))

    def _fact(self, position: int) -> TensorFact:
        if position not in self.facts:
            raise _BlockedError
        return self.facts[position]

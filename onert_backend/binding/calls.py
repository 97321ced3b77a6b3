"""What a host is asked to do at each step, with the tensors to do it on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from onert_backend.binding.tensors import ModelTensors, Tensors
from onert_backend.ir.graph import Graph, Operation
from onert_backend.program.inference import is_computed, is_folded
from onert_backend.program.program import Instruction, Phase, Program, Slots, present

Direction = Literal["forward", "backward", "loss"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Call:
    """One thing for the host to do.

    Attributes:
        name: What a message calls it.
        type: That of the operator.
        tensors, facts: The arguments, by name.
    """

    name: str
    type: str
    direction: Direction
    tensors: Mapping[str, Tensors]
    facts: Mapping[str, Any] = field(default_factory=dict)
    bodies: tuple["Routine", ...] = ()

    @property
    def argument_names(self) -> list[str]:
        return [*self.tensors, *self.facts, *(["bodies"] if self.direction == "forward" else [])]


class Routine(NamedTuple):
    """The calls that run a subgraph."""

    inputs: Tensors
    outputs: Tensors
    calls: tuple[Call, ...]


class Calls:
    """The host's part of a program.

    Attributes:
        at: The call at each time that has one. A body's are reached through their caller's.
        every: Those, and the calls in the bodies.
        folding: Those that compute constants, once.
    """

    def __init__(self, program: Program, graph: Graph, tensors: ModelTensors) -> None:
        self._graph = graph
        self._tensors = tensors
        self._routine = cache(self._make_routine)  # A body may be called from many places.
        self._scratch = {  # of each operator in a body, by the operand that it serves
            step.scratch[0].operand: step.scratch
            for step in program.instructions
            if step.scratch and step.phase is Phase.BODY
        }
        self.every: list[Call] = []
        self.at = {
            time: call
            for time, step in enumerate(program.instructions)
            if (call := self._call_for(step))
        }
        self.every += self.at.values()
        self.folding = [
            self._as_in_the_graph(operation, f"{operation.type}, on constants")
            for subgraph in graph.subgraphs
            for operation in subgraph.operations
            if is_folded(graph, operation) and is_computed(graph, operation)
        ]

    def _call_for(self, step: Instruction) -> Call | None:
        tensors = self._tensors.of_slots
        if step.phase is Phase.LOSS:
            outputs = [label.operand for label in present(step.labels)]
            arguments = {
                "outputs": tensors(step.inputs, outputs),
                "labels": tensors(step.labels),
                "derivatives": tensors(step.outputs),
            }
            return Call(name=str(step), type="loss", direction="loss", tensors=arguments)
        is_operator = step.phase in (Phase.FORWARD, Phase.RECOMPUTE, Phase.BACKWARD)
        if not is_operator or step.position is None:
            return None
        operation = self._graph.subgraphs[0].operations[step.position]
        inputs = tensors(step.inputs, operation.inputs)
        if step.phase is not Phase.BACKWARD:
            results = tensors(step.outputs, operation.outputs)
            return self._forward(operation, str(step), inputs, results, step.scratch)
        return Call(
            name=str(step),
            type=operation.type,
            direction="backward",
            tensors={
                "inputs": inputs,
                "outputs": tensors(step.saved, operation.outputs),
                "output_derivatives": tensors(step.derivatives),
                "input_derivatives": tensors(step.outputs),
                "scratch": tensors(step.scratch),
            },
            facts=self._facts(operation),
        )

    def _forward(
        self, operation: Operation, name: str, inputs: Tensors, outputs: Tensors, scratch: Slots
    ) -> Call:
        return Call(
            name=name,
            type=operation.type,
            direction="forward",
            tensors={
                "inputs": inputs,
                "outputs": outputs,
                "state": self._tensors.of_operands(operation.state),
                "scratch": self._tensors.of_slots(scratch),
            },
            facts=self._facts(operation),
            bodies=tuple(map(self._routine, operation.bodies)),
        )

    def _as_in_the_graph(self, operation: Operation, name: str) -> Call:
        """Return the call of an operation that no step recomputes."""
        tensors = self._tensors.of_operands
        scratch = self._scratch.get(operation.outputs[0], ()) if operation.outputs else ()
        return self._forward(
            operation, name, tensors(operation.inputs), tensors(operation.outputs), scratch
        )

    def _make_routine(self, index: int) -> Routine:
        subgraph = self._graph.subgraphs[index]
        tensors = self._tensors.of_operands
        calls = tuple(
            self._as_in_the_graph(operation, f"{operation.type}, operator {k} of subgraph {index}")
            for k, operation in enumerate(subgraph.operations)
            if not is_folded(self._graph, operation)
        )
        self.every += calls
        return Routine(tensors(subgraph.inputs), tensors(subgraph.outputs), calls)

    def _facts(self, operation: Operation) -> dict[str, Any]:
        operands = self._graph.operands
        return {
            "options": operation.options,
            "operation": operation,
            "input_shapes": tuple(
                None if index is None else operands[index].shape for index in operation.inputs
            ),
            "output_shapes": tuple(operands[index].shape for index in operation.outputs),
        }

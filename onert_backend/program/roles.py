"""The role that a constant has in one operator: by the table of rules, and by the layers around."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from onert_backend.ir.graph import Graph, Operand, Operation, Role
from onert_backend.program.inference import is_folded
from onert_backend.program.rules import Reuse, Takes, differentiable_inputs, rule_for

_SOFTMAXES = ("SOFTMAX", "LOG_SOFTMAX", "Softmax", "LogSoftmax")
_SCALINGS = ("MUL", "DIV", "Mul", "Div")
_CASTS = ("CAST", "Cast", "CastLike")


class Verdict(NamedTuple):
    """What a constant is taken for. The fields are those of `Constant`."""

    reason: str
    trains: bool
    is_sure: bool = True


WEIGHT = Verdict("a weight", trains=True)
BIAS = Verdict("a bias", trains=True)
SETTING = Verdict("a setting", trains=False)
STATISTIC = Verdict("a running statistic", trains=False)
MASK = Verdict("a mask", trains=False)
INPUT_SCALE = Verdict("a scale or a mean of the input", trains=False)
SCALE = Verdict("a scale or a shift for each channel", trains=True, is_sure=False)
DATA = Verdict("data, such as a position code or a mask", trains=False, is_sure=False)
NO_LAYER = Verdict("a constant with no layer before it or after", trains=True, is_sure=False)
UNKNOWN = Verdict("an input of an operator that has no rule", trains=True, is_sure=False)

_BY_TABLE = {
    Takes.WEIGHT: WEIGHT,
    Takes.BIAS: BIAS,
    Takes.SETTING: SETTING,
    Takes.STATISTIC: STATISTIC,
}


class Roles:
    """The verdicts of the main subgraph's operators, by their positions.

    Attributes:
        verdicts: For each operator that the outputs depend on, its constants with their verdicts.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        main = graph.subgraphs[0]
        self._operations = main.operations
        self._makers: dict[int, int] = {}
        self._after_a_layer: set[int] = set()  # the activations that have passed through one
        self._before_a_layer: set[int] = set()
        self._scores: set[int] = set()  # those that go into a softmax, give or take a term
        running = self._trace_back(set(main.outputs))

        self.verdicts: dict[int, list[tuple[int, Verdict]]] = {}
        for position in reversed(running):
            operation = self._operations[position]
            self.verdicts[position] = list(self._judge(operation))
            self._makers.update(dict.fromkeys(operation.outputs, position))
            follows_a_layer = not self._after_a_layer.isdisjoint(operation.given_inputs)
            if follows_a_layer or self._is_layer(operation):
                self._after_a_layer.update(operation.outputs)

    def biased_by(self, operation: Operation) -> int | None:
        """Return the position of the operator to whose result this one adds a vector, if any."""
        constants = list(self._constants(operation).values())
        is_sum = rule_for(operation).takes_at(0) is Takes.TERM
        adds_a_vector = is_sum and len(constants) == 1 and _is_vector(self._operand(constants[0]))
        return self._maker_of_data(operation) if adds_a_vector else None

    def _trace_back(self, needed: set[int]) -> list[int]:
        """Return the operators that a derivative passes through, from the last to the first."""
        running = []
        for position, operation in reversed(list(enumerate(self._operations))):
            if needed.isdisjoint(operation.outputs) or is_folded(self._graph, operation):
                continue
            if not any(self._operand(output).is_float for output in operation.outputs):
                continue
            running.append(position)
            inputs = differentiable_inputs(self._graph, operation).values()
            needed.update(inputs)
            if self._is_layer(operation) or not self._before_a_layer.isdisjoint(operation.outputs):
                self._before_a_layer.update(inputs)
            passes_scores_on = _only_adds(operation) and operation.outputs[0] in self._scores
            if operation.type in _SOFTMAXES or passes_scores_on:
                self._scores.update(inputs)
        return running

    def _judge(self, operation: Operation) -> Iterator[tuple[int, Verdict]]:
        rule = rule_for(operation)
        smooth = differentiable_inputs(self._graph, operation)
        for place, index in self._constants(operation).items():
            takes = rule.takes_at(place)
            if place in smooth or takes is Takes.STATISTIC:
                yield index, _BY_TABLE.get(takes) or self._by_context(operation, takes, index)

    def _by_context(self, operation: Operation, takes: Takes, index: int) -> Verdict:
        constant = self._operand(index)
        if self._adds_the_bias(operation, constant):
            return BIAS._replace(is_sure=bool(constant.shape))
        if is_one_number(constant):
            return SETTING
        if takes is Takes.UNKNOWN:
            return UNKNOWN
        if takes is Takes.TERM and operation.outputs[0] in self._scores:
            return MASK

        is_per_channel = takes in (Takes.TERM, Takes.FACTOR) and _is_vector(constant)
        if is_per_channel and self._follows_a_normalisation(operation):
            return SCALE
        is_first = self._after_a_layer.isdisjoint(operation.given_inputs)
        is_last = self._before_a_layer.isdisjoint(operation.outputs)
        if is_first and is_last:
            return NO_LAYER
        if is_first and rule_for(operation).reuse is Reuse.IN_PLACE:
            return INPUT_SCALE
        return SCALE if is_per_channel and not is_last else DATA

    def _adds_the_bias(self, operation: Operation, term: Operand) -> bool:
        """Return whether a term has a value for each channel of a layer that has no bias."""
        position = self.biased_by(operation)
        if position is None:
            return False
        verdicts = [verdict for _, verdict in self.verdicts[position]]
        lacks_a_bias = verdicts in ([WEIGHT], [SCALE])
        shape = self._operand(operation.outputs[0]).shape
        has_one_channel = shape[-1:] in ((), (1,)) or (len(shape) > 2 and shape[1] == 1)
        return lacks_a_bias and (has_one_channel or not is_one_number(term))

    def _follows_a_normalisation(self, operation: Operation) -> bool:
        """Return whether its data is one activation scaled by another, as in a layer norm."""
        position = self._maker_of_data(operation)
        if position is None:
            return False
        maker = self._operations[position]
        return maker.type in _SCALINGS and not self._constants(maker)

    def _maker_of_data(self, operation: Operation) -> int | None:
        """Return the position of the operator that computes its activation, views aside."""
        while True:
            made = (self._makers[i] for i in operation.given_inputs if i in self._makers)
            position = next(made, None)
            if position is None:
                return None
            operation = self._operations[position]
            if rule_for(operation).reuse is not Reuse.VIEW:
                return position

    def _is_layer(self, operation: Operation) -> bool:
        rule = rule_for(operation)
        return any(
            rule.takes_at(place) is Takes.WEIGHT
            or (rule.takes_at(place) is Takes.UNKNOWN and not is_one_number(self._operand(index)))
            for place, index in self._constants(operation).items()
        )

    def _constants(self, operation: Operation) -> dict[int, int]:
        """Return its floating-point constants, by their places as inputs."""
        return {
            place: index
            for place, index in enumerate(operation.inputs)
            if index is not None and is_float_constant(self._operand(index))
        }

    def _operand(self, index: int) -> Operand:
        return self._graph.operands[index]


def is_float_constant(operand: Operand) -> bool:
    """Return whether an operand is of the kind that could train."""
    return operand.role is Role.CONSTANT and operand.is_float


def is_one_number(operand: Operand) -> bool:
    """Return whether an operand has at most one value, whatever its rank."""
    return math.prod(operand.shape) <= 1


def _is_vector(operand: Operand) -> bool:
    return sum(length > 1 for length in operand.shape) <= 1


def _only_adds(operation: Operation) -> bool:
    rule = rule_for(operation)
    return rule.takes_at(0) is Takes.TERM or rule.reuse is Reuse.VIEW or operation.type in _CASTS

"""The steps of training: forward, loss, and backward, with each update as early as it can be."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph, Operand, Operation, Role
from onert_backend.ir.kinds import TensorKind
from onert_backend.ir.optimizers import Optimizer
from onert_backend.lifetimes.inference import forward_pass, is_folded, values
from onert_backend.lifetimes.schedule import Action, Schedule, Use
from onert_backend.program.rules import Keeps, has_rule, rule_for

_VARIABLE_NAMES = ("m", "v")


def training(
    graph: Graph,
    order: Sequence[int],
    optimizer: Optimizer,
    *,
    train_last: int | None,
    keep_inputs: bool,
) -> Schedule:
    """Return the steps of training on one batch."""
    weights = _weights(graph, train_last)
    main = graph.subgraphs[0]
    running = [k for k in order if not is_folded(graph, main.operations[k])]
    backward = _Backward(forward_pass(graph, order), weights, running, optimizer)
    backward.add_loss()
    for position in reversed(running):
        backward.add_operation(position)
    return backward.finish(values(main.inputs * keep_inputs))


def _differentiable(graph: Graph, operation: Operation) -> Iterator[tuple[int, int]]:
    """Yield the place and the operand of each input that an operation has a derivative for."""
    places = rule_for(operation).differentiable
    for place, operand in enumerate(operation.inputs):
        if (
            operand is not None
            and graph.operands[operand].is_float
            and (places is None or place in places)
        ):
            yield place, operand


def _weights(graph: Graph, train_last: int | None) -> list[int]:
    """Return the weights to train. A layer is an operation that has some, in the file's order."""
    layers = []
    for operation in graph.subgraphs[0].operations:
        # A lone number in an elementwise operator is a setting, such as an epsilon.
        is_layer = Keeps.FACTORS in rule_for(operation).keeps and len(operation.inputs) > 2
        own = [
            operand
            for _, operand in _differentiable(graph, operation)
            if graph.operands[operand].role is Role.CONSTANT
            and (is_layer or math.prod(graph.operands[operand].shape) > 1)
        ]
        if own and not is_folded(graph, operation):
            layers.append(own)
    if not layers:
        raise InvalidInputError("The model has no floating-point weights. Train its float version.")
    return list(dict.fromkeys(w for layer in layers[-(train_last or 0) :] for w in layer))


class _Backward:
    """Extends a forward pass."""

    def __init__(
        self, schedule: Schedule, weights: list[int], running: list[int], optimizer: Optimizer
    ) -> None:
        self._schedule, self._graph = schedule, schedule.graph
        self._main = schedule.graph.subgraphs[0]
        self._variables = _VARIABLE_NAMES[: optimizer.variable_count]
        self._first_reader: dict[int, int] = {}
        self._weights = dict.fromkeys(weights)
        self._learning = set(weights)  # the operands that depend on a weight
        for position in running:
            operation = self._main.operations[position]
            for operand in operation.given_inputs:
                self._first_reader.setdefault(operand, position)
            if any(
                operand in self._learning for _, operand in _differentiable(self._graph, operation)
            ):
                self._learning.update(
                    i for i in operation.outputs if self._graph.operands[i].is_float
                )
        self._written: set[int] = set()  # the operands whose derivative has a value
        self._labels: list[Use] = []
        self._unknown: set[str] = set()

    def add_loss(self) -> None:
        outputs = [i for i in dict.fromkeys(self._main.outputs) if i in self._learning]
        if not outputs:
            raise InvalidInputError("No output of the model has a derivative for its weights.")
        self._labels = [self._declare(TensorKind.NON_CONST, i, "expected") for i in outputs]
        derivatives = [self._derivative(i) for i in outputs]
        self._written.update(outputs)
        reads = (*values(outputs), *self._labels)
        self._schedule.actions.append(Action("loss", "loss", None, reads, tuple(derivatives)))

    def add_operation(self, position: int) -> None:
        operation, actions = self._main.operations[position], self._schedule.actions
        targets = {k: i for k, i in _differentiable(self._graph, operation) if i in self._learning}
        if targets and self._written.intersection(operation.outputs):
            if not has_rule(operation):
                self._unknown.add(operation.type)
            writes: list[Use | None] = [None] * len(operation.inputs)
            sums = []
            for place, operand in targets.items():
                writes[place] = total = self._derivative(operand)
                if operand in self._written:
                    share = self._declare(TensorKind.DISPOSABLE, operand, f"{position}.{place}")
                    writes[place] = share
                    sums.append(Action("accumulate", "accumulate", position, (share,), (total,)))
                self._written.add(operand)
            label, reads = f"{operation.type} backward", self._reads(operation, set(targets))
            actions += [Action("backward", label, position, reads, tuple(writes)), *sums]

        for weight in dict.fromkeys(operation.given_inputs):
            if (
                weight in self._weights
                and weight in self._written
                and self._first_reader[weight] == position
            ):
                gradient = self._derivative(weight)
                actions.append(
                    Action("update", "update", position, (gradient,), self._held(weight))
                )

    def finish(self, kept: tuple[Use | None, ...]) -> Schedule:
        """Make the weights last from the first step to the last, and name them as weights."""
        schedule = self._schedule
        held = tuple(use for weight in self._weights for use in self._held(weight))
        start = schedule.actions[0]
        schedule.actions[0] = start._replace(writes=(*start.writes, *self._labels, *held))
        schedule.actions.append(Action("end", "end", None, (*kept, *held), ()))
        as_weight = {
            Use(TensorKind.NON_CONST, i): Use(TensorKind.TRAINABLE, i) for i in self._weights
        }
        schedule.actions = [
            action._replace(reads=tuple(use and as_weight.get(use, use) for use in action.reads))
            for action in schedule.actions
        ]
        if self._unknown:
            schedule.notes.append(
                f"There is no training rule for {', '.join(sorted(self._unknown))}: each is taken "
                "to keep its inputs and outputs for the backward pass."
            )
        return schedule

    def _reads(self, operation: Operation, targets: set[int]) -> tuple[Use | None, ...]:
        """Return the inputs, the outputs and the outputs' derivatives, with None for the unread."""
        keeps = rule_for(operation).keeps

        def reads_input(place: int, operand: int) -> bool:
            # Indices, masks and shapes say where a derivative goes.
            steers = not self._graph.operands[operand].is_float
            is_factor = Keeps.FACTORS in keeps and place < 2 and 1 - place in targets
            return Keeps.INPUTS in keeps or is_factor or steers

        inputs = (
            i if i is not None and reads_input(k, i) else None
            for k, i in enumerate(operation.inputs)
        )
        outputs = (
            i if Keeps.OUTPUTS in keeps or (k and Keeps.SIDE_OUTPUTS in keeps) else None
            for k, i in enumerate(operation.outputs)
        )
        derivatives = (
            self._derivative(i) if i in self._written else None for i in operation.outputs
        )
        return (*values(inputs), *values(outputs), *derivatives)

    def _held(self, weight: int) -> tuple[Use, ...]:
        """Return a weight and its optimizer variables."""
        return tuple(
            self._declare(TensorKind.TRAINABLE, weight, part) for part in ("", *self._variables)
        )

    def _derivative(self, operand: int) -> Use:
        kind = TensorKind.GRADIENT if operand in self._weights else TensorKind.BACK_PROP
        return self._declare(kind, operand)

    def _declare(self, kind: TensorKind, index: int, part: str = "") -> Use:
        use, operand = Use(kind, index, part), self._graph.operands[index]
        if kind is TensorKind.TRAINABLE and part:
            operand = _as_variable(operand)
        self._schedule.tensors[use] = operand
        return use


def _as_variable(weight: Operand) -> Operand:
    """Describe an optimizer variable, which is at least float32."""
    if weight.data_type == "float64":
        return weight
    return replace(weight, data_type="float32", size=4 * math.prod(weight.shape))

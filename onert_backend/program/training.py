"""From inference to training: the loss, the backward pass, and each update as early as can be."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from onert_backend.ir.graph import Graph, Operand, Operation
from onert_backend.ir.kinds import TensorKind
from onert_backend.ir.optimizers import Optimizer
from onert_backend.program.program import Access, Instruction, Phase, Program, Slots, Value, present
from onert_backend.program.rules import Keeps, differentiable_inputs, has_rule, rule_for


def training(
    program: Program,
    graph: Graph,
    optimizer: Optimizer,
    *,
    keep_inputs: bool = False,
    accumulate: int | None = None,
) -> Program:
    """Extend the program of a graph's inference to one step of training its `constants`."""
    main = graph.subgraphs[0]
    weights = [constant.operand for constant in program.constants if constant.trains]
    start, *forward, _ = program.instructions
    # Those with no position belong to other entry points, which do not train.
    forward = [instruction for instruction in forward if instruction.position is not None]
    running = {i.position: i.operation for i in forward if i.phase is Phase.FORWARD and i.operation}

    builder = _BackwardPass(
        graph, program, weights, optimizer, running, keeps_gradients=bool(accumulate)
    )
    loss = builder.loss()
    backward = [step for position in reversed(running) for step in builder.backward(position)]
    held = tuple(present(*builder.held.values()))
    if accumulate:  # Every gradient must be whole before the first update, to be clipped.
        updates = [step for step in backward if step.phase is Phase.UPDATE]
        backward = [step for step in backward if step.phase is not Phase.UPDATE] + updates
        held += tuple(present(*(update.inputs for update in updates)))
    kept = builder.values(main.outputs + main.inputs * keep_inputs)
    return replace(
        program,
        instructions=(
            replace(start, outputs=start.outputs + loss.labels + held),
            *map(builder.with_weights, forward),
            loss,
            *backward,
            Instruction(phase=Phase.END, label="end", inputs=kept + held),
        ),
        constant_size=program.constant_size - sum(graph.operands[i].size for i in weights),
        optimizer=optimizer,
        accumulate=accumulate,
        notes=(*program.notes, *_unknown_rules(backward)),
    )


def _unknown_rules(backward: list[Instruction]) -> Iterator[str]:
    operations = (instruction.operation for instruction in backward)
    if unknown := sorted({op.type for op in operations if op and not has_rule(op)}):
        yield (
            f"There is no training rule for {', '.join(unknown)}: each is taken to keep its "
            "inputs and outputs for the backward pass."
        )


class _BackwardPass:
    """Makes the instructions that follow a forward pass, from its last operation to its first."""

    def __init__(
        self,
        graph: Graph,
        program: Program,
        weights: list[int],
        optimizer: Optimizer,
        running: dict[int | None, Operation],
        keeps_gradients: bool,
    ) -> None:
        self._graph = graph
        self._running = running
        self._access = {
            i.position: i.access for i in program.instructions if i.phase is Phase.FORWARD
        }
        self._keeps_gradients = keeps_gradients
        self._optimizer = optimizer
        # Each weight, and then its optimizer variables
        self.held = {index: self._with_variables(index) for index in weights}
        self._values: dict[int | None, Value] = {value.operand: value for value in program.uses}
        self._values |= {index: held[0] for index, held in self.held.items()}
        self._derivatives: dict[int, Value] = {}  # only those that are written by now
        self._first_reader: dict[int, int | None] = {}
        self._requires_grad = set(weights)  # the operands that depend on a weight
        for position, operation in running.items():
            for operand in operation.given_inputs:
                self._first_reader.setdefault(operand, position)
            if not self._requires_grad.isdisjoint(differentiable_inputs(graph, operation).values()):
                self._requires_grad.update(
                    i for i in operation.outputs if graph.operands[i].is_float
                )

    def values(self, operands: Iterable[int | None]) -> Slots:
        return tuple(map(self._values.get, operands))

    def with_weights(self, instruction: Instruction) -> Instruction:
        """Let a forward instruction read the weights, which now lie in the arena."""
        if instruction.operation is None:
            return instruction
        return replace(instruction, inputs=self.values(instruction.operation.inputs))

    def loss(self) -> Instruction:
        listed = dict.fromkeys(self._graph.subgraphs[0].outputs)
        outputs = [index for index in listed if index in self._requires_grad]
        return Instruction(
            phase=Phase.LOSS,
            label="loss",
            inputs=self.values(outputs),
            labels=tuple(self._new(index, TensorKind.NON_CONST, "expected") for index in outputs),
            outputs=tuple(map(self._new_derivative, outputs)),
        )

    def backward(self, position: int | None) -> Iterator[Instruction]:
        """Yield an operation's backward step, and the updates that need wait no longer."""
        operation = self._running[position]
        inputs = differentiable_inputs(self._graph, operation)
        targets = {place: index for place, index in inputs.items() if index in self._requires_grad}
        if targets and any(output in self._derivatives for output in operation.outputs):
            yield from self._differentiate(position, targets)
        for index in dict.fromkeys(operation.given_inputs):
            has_gradient = index in self.held and index in self._derivatives
            if has_gradient and self._first_reader[index] == position:
                yield Instruction(
                    phase=Phase.UPDATE,
                    label="update",
                    position=position,
                    inputs=(self._derivatives[index],),
                    updates=self.held[index],
                )

    def _differentiate(self, position: int | None, targets: dict[int, int]) -> list[Instruction]:
        operation = self._running[position]
        outputs: list[Value | None] = [None] * len(operation.inputs)
        sums = []
        for place, index in targets.items():
            if index not in self._derivatives:
                outputs[place] = self._new_derivative(index)
                lasts_between_runs = self._keeps_gradients and index in self.held
                if not lasts_between_runs:
                    continue
            # A later reader or an earlier run has begun this derivative, so a term is added to it.
            term = self._new(index, TensorKind.DISPOSABLE, f"{position}.{place}")
            outputs[place] = term
            sums.append(
                Instruction(
                    phase=Phase.ACCUMULATE,
                    label="accumulate",
                    position=position,
                    inputs=(term,),
                    updates=(self._derivatives[index],),
                )
            )
        access = self._access[position]
        keeps = rule_for(operation).keeps if access.keeps is None else access.keeps
        step = Instruction(
            phase=Phase.BACKWARD,
            label=f"{operation.type} backward",
            position=position,
            operation=operation,
            access=Access(scratch=access.backward_scratch),
            inputs=self.values(self._inputs_read(operation, keeps, targets)),
            saved=self.values(_outputs_read(operation, keeps)),
            derivatives=tuple(map(self._derivatives.get, operation.outputs)),
            outputs=tuple(outputs),
        )
        return [step, *sums]

    def _inputs_read(
        self, operation: Operation, keeps: Keeps, targets: dict[int, int]
    ) -> Iterator[int | None]:
        smooth = differentiable_inputs(self._graph, operation)
        for place, index in enumerate(operation.inputs):
            steers = place not in smooth  # Indices, masks and scales say where a derivative goes.
            is_factor = Keeps.FACTORS in keeps and place < 2 and 1 - place in targets
            yield index if Keeps.INPUTS in keeps or is_factor or steers else None

    def _with_variables(self, index: int) -> tuple[Value, ...]:
        weight = self._graph.operands[index]
        variables = (
            Value.of(_as_type(weight, data_type), index, TensorKind.TRAINABLE, name)
            for name, data_type in self._optimizer.variables(weight.data_type).items()
        )
        return self._new(index, TensorKind.TRAINABLE), *variables

    def _new_derivative(self, index: int) -> Value:
        kind = TensorKind.GRADIENT if index in self.held else TensorKind.BACK_PROP
        self._derivatives[index] = self._new(index, kind)
        return self._derivatives[index]

    def _new(self, index: int, kind: TensorKind, part: str = "") -> Value:
        operand = self._graph.operands[index]
        if kind in (TensorKind.GRADIENT, TensorKind.DISPOSABLE) and index in self.held:
            operand = _as_type(operand, self._optimizer.gradient_type_for(operand.data_type))
        return Value.of(operand, index, kind, part)


def _outputs_read(operation: Operation, keeps: Keeps) -> Iterator[int | None]:
    for place, index in enumerate(operation.outputs):
        is_kept = Keeps.OUTPUTS in keeps or (place > 0 and Keeps.SIDE_OUTPUTS in keeps)
        yield index if is_kept else None


def _as_type(weight: Operand, data_type: str) -> Operand:
    is_same = data_type == weight.data_type
    return weight if is_same else weight.resized(weight.shape, data_type=data_type)

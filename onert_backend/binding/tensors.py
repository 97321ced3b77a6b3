"""Every tensor of a model: the plan's in their pools, and the rest beside them."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any

from onert_backend.backend.interface import Backend
from onert_backend.backend.placed import PlacedMemoryManager, Region
from onert_backend.binding.describing import info_of
from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph, Operand, Role
from onert_backend.ir.kinds import Index, TensorKind
from onert_backend.ir.optimizers import Optimizer
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.program import Program, Slots, Value
from onert_backend.tensors.tensor import Tensor
from onert_backend.training.model_registry import ModelRegistry
from onert_backend.training.tensor_manager import TensorKey, TensorManager

Tensors = tuple[Tensor | None, ...]


class ModelTensors:
    """Fills a registry for a plan, whose graph has been through `as_planned`.

    Args:
        weights: The operands that train.

    Attributes:
        regions: Where each of the plan's values lies.
        placed: The tensor of each of those values.
        outside: By operand, the constants, the state, and any inputs and outputs that are external.
        outputs: The model's, which last to the end of a run.
        copies: By time, each of `outputs` that the plan does not keep, with the tensor to copy.
        pools: The bytes that the plan takes of each pool.
        lasting: The tensors in those that must last from one run to the next.
    """

    def __init__(
        self,
        registry: ModelRegistry,
        plan: ModelPlan,
        graph: Graph,
        weights: Container[int],
        backend: Backend,
        optimizer: Optimizer | None,
        memories: Any,
    ) -> None:
        self._registry = registry
        self._graph = graph
        keys = _keys(plan.program)
        pools = plan.pools.tolist()
        self.regions: dict[Value, Region] = {
            tensor: Region(pools[tensor.buffer], tensor.offset, tensor.size)
            for tensor in plan.tensors
        }
        # A stored plan may have room for the variables of a constant that no longer trains.
        keys = {v: key for v, key in keys.items() if key.variable is None or v.operand in weights}
        regions: dict[Index, Region] = {key: self.regions[value] for value, key in keys.items()}
        self.memory = PlacedMemoryManager(backend, plan.sizes, regions, memories)
        self._manager = TensorManager(registry, backend, optimizer=optimizer, memory=self.memory)

        self.placed: dict[Value, Tensor] = {}
        self._build_placed(keys, weights, optimizer)
        self.outside = {
            index: self._build_outside(index)
            for index in _needed_operands(graph)
            if registry.get_tensor(index) is None
        }
        self.copies: dict[int, list[tuple[Tensor, Tensor]]] = {}
        self.outputs = self._build_outputs(plan.program)
        self._manager.allocate(*TensorKind)

        sized = zip(self.memory.arenas, plan.sizes, strict=True)
        self.pools = [arena.tensor(0, size, "uint8") for arena, size in sized]
        lasting = (TensorKind.TRAINABLE, TensorKind.GRADIENT if plan.accumulate else None)
        self.lasting = [tensor for value, tensor in self.placed.items() if value.kind in lasting]

    def of_operands(self, operands: Iterable[int | None]) -> Tensors:
        """Return the tensors that hold some operands in the forward pass."""
        registry = self._registry
        return tuple(
            registry.get_non_const_tensor(index) or registry.get_trainable_tensor(index)
            for index in operands
        )

    def of_slots(self, slots: Slots, operands: Iterable[int | None] | None = None) -> Tensors:
        """Return the tensors in a step's slots. Given their operands, add those from outside."""
        listed = [None] * len(slots) if operands is None else operands
        # A loop's slots go on past its operands.
        return tuple(
            self.placed[value] if value else None if index is None else self.outside.get(index)
            for value, index in zip(slots, listed, strict=False)
        )

    def load(self) -> None:
        """Give the weights and the state their first values."""
        registry = self._registry
        for index, operand in enumerate(self._graph.operands):
            if operand.role is Role.STATE and index in self.outside:
                registry.state[index] = self.outside[index]
            if weight := registry.get_trainable_tensor(index):
                for variable in weight.opt_vars:
                    variable.fill(0)
                if operand.content is None:
                    registry.computed.add(index)
                else:
                    weight.fill_buffer(operand.read())
        registry.compute_again(registry.computed)
        self.reset_state()

    def reset_state(self) -> None:
        """Set each state to what the file stores for it, or else to zero as it is quantized."""
        for index, tensor in self._registry.state.items():
            operand = self._graph.operands[index]
            if operand.content is not None and tensor.array_shape == operand.shape:
                tensor.write(operand.array())
            else:
                tensor.fill(tensor.quantization.zero_points[0] if tensor.quantization else 0)

    def close(self) -> None:
        """Free the memory."""
        self._manager.deallocate()

    def _build(self, key: TensorKey, operand: Operand, *, trains: bool = False) -> Tensor:
        self._manager.build(key.kind, key.name, info_of(operand), trainable=trains)
        self._manager.claim(key.kind, key.name)
        return self._registry.tensors(key.kind)[key.name]

    def _build_placed(
        self, keys: dict[Value, TensorKey], weights: Container[int], optimizer: Optimizer | None
    ) -> None:
        variables: dict[int, list[Value]] = defaultdict(list)
        for value, key in keys.items():
            if key.variable is None:
                operand = _operand_of(value, self._graph)
                self.placed[value] = self._build(key, operand, trains=value.operand in weights)
            else:
                variables[value.operand].append(value)
        for value in list(self.placed):
            if value.kind is TensorKind.TRAINABLE and value.operand in weights:
                self._adopt_variables(value, variables[value.operand], optimizer)
        self._check_gradients(optimizer)

    def _build_outside(self, index: int) -> Tensor:
        operand = self._graph.operands[index]
        kind = TensorKind.TRAINABLE if operand.role is Role.CONSTANT else TensorKind.NON_CONST
        return self._build(TensorKey(kind, index), operand)

    def _build_outputs(self, program: Program) -> list[Tensor]:
        """Return the outputs. A training plan stored before version 3 lets them die early."""
        listed = self._graph.subgraphs[0].outputs
        outputs = dict(zip(listed, self.of_operands(listed), strict=True))
        end = len(program.instructions) - 1
        for value, uses in program.uses.items():
            is_output = (
                value.operand in outputs and self.placed.get(value) is outputs[value.operand]
            )
            if is_output and uses[-1].time < end:
                key = TensorKey(TensorKind.NON_CONST, (value.operand, "output"))
                copy = self._build(key, self._graph.operands[value.operand])
                self.copies.setdefault(uses[0].time, []).append((copy, self.placed[value]))
                outputs[value.operand] = copy
        return [tensor for index in listed if (tensor := outputs[index])]

    def _check_gradients(self, optimizer: Optimizer | None) -> None:
        for value, tensor in self.placed.items():
            if value.kind is TensorKind.GRADIENT and tensor.data_type != value.data_type:
                raise InvalidInputError(
                    f"The plan has gradients of {value.data_type}, and {optimizer} needs "
                    f"{tensor.data_type}. Plan with that optimizer."
                )

    def _adopt_variables(
        self, value: Value, planned: list[Value], optimizer: Optimizer | None
    ) -> None:
        weight = self._registry.trainable_tensors[value.operand]
        if weight.is_frozen:
            raise InvalidInputError(
                f'The plan trains "{value.name}", which is not stored as plain floating-point '
                "values. Export the model with dense weights, or freeze it with train_last."
            )
        if [each.data_type for each in planned] != [each.data_type for each in weight.opt_vars]:
            raise InvalidInputError(
                f'The plan has room for {len(planned)} optimizer variables of "{value.name}", and '
                f"{optimizer} needs {len(weight.opt_vars)}. Plan with that optimizer."
            )
        self.placed.update(zip(planned, weight.opt_vars, strict=True))


def _keys(program: Program) -> dict[Value, TensorKey]:
    """Return what a registry knows each value by, in order of birth."""
    keys = {}
    seen = Counter[object]()

    def number_among(*group: object) -> int:
        seen[group] += 1
        return seen[group] - 1

    for value, uses in program.uses.items():
        kind = value.kind
        operand = value.operand
        position = program.instructions[uses[0].time].position
        if kind is TensorKind.LAYER_SCOPE:
            keys[value] = TensorKey(kind, (position, number_among(kind, position)))
        elif kind is TensorKind.DISPOSABLE:
            # An operator that takes one operand twice has two terms for it.
            pair = position, operand
            repeat = number_among(kind, position, operand)
            keys[value] = TensorKey(kind, (*pair, repeat) if repeat else pair)
        elif kind is TensorKind.TRAINABLE and value.part:
            keys[value] = TensorKey(kind, operand, number_among(kind, operand))
        else:
            keys[value] = TensorKey(kind, (operand, value.part) if value.part else operand)
    return keys


def _operand_of(value: Value, graph: Graph) -> Operand:
    """Return a value's own shape and type, with its operand's quantization if it holds that."""
    if value.kind in (TensorKind.NON_CONST, TensorKind.TRAINABLE):
        return graph.operands[value.operand]
    plain = Operand(name=value.name, shape=value.shape, data_type=value.data_type, size=value.size)
    return replace(plain, role=Role.CONSTANT) if value.kind is TensorKind.GRADIENT else plain


def _needed_operands(graph: Graph) -> list[int]:
    """Return what any operator or caller touches, and all that the file has values for."""
    needed = {index for index, operand in enumerate(graph.operands) if operand.content is not None}
    computed: set[int] = set()
    for subgraph in graph.subgraphs:
        needed.update(subgraph.inputs, subgraph.outputs)
        for operation in subgraph.operations:
            needed.update(operation.given_inputs, operation.outputs, operation.state)
            computed.update(operation.outputs)
    for operand in (graph.operands[index] for index in needed - computed):
        if operand.role is Role.CONSTANT and operand.content is None:
            raise InvalidInputError(
                f'The model stores no plain values for "{operand.name}". Export it with dense '
                "weights."
            )
    return sorted(needed)

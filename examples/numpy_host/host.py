"""Binding a plan's tensors to one arena, and running its steps."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

import onert_backend as ob
from examples.numpy_host.model import read_model
from examples.numpy_host.operators import cross_entropy


class Result(NamedTuple):
    output: np.ndarray
    loss: float | None  # before the update; None in inference


class Host:
    """A model in its arena. With an optimizer, each run is a training step.

    Args:
        poison: Overwrite dead bytes with NaN after every step, so that reading them shows.
        options: For `ob.plan_model`.

    Attributes:
        tensors: One for each of `plan.tensors`.
        weights: Those that train, by operand. Frozen ones stay in the file.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        optimizer: ob.Adam | ob.SGD | None = None,
        poison: bool = False,
        **options,
    ) -> None:
        if options.get("external_io"):
            raise ob.InvalidInputError("This host's input is in its arena. Drop external_io.")
        graph, self._operators, self._constants = read_model(path)
        self._operations = graph.subgraphs[0].operations
        self._optimizer, self._poison, self._runs = optimizer, poison, 0
        self.plan = ob.plan_model(graph, optimizer=optimizer, **options)

        backend = ob.get_backend("cpu-numba")
        self._arena = backend.allocate(self.plan.size)
        self.tensors = [self._bind(backend, placed) for placed in self.plan.tensors]
        self.weights = self._load_weights()
        self.input = self._activation(graph.subgraphs[0].inputs[0])
        self.output = self._activation(graph.subgraphs[0].outputs[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._arena.close()

    def run(self, batch: np.ndarray, labels: np.ndarray | None = None) -> Result:
        """Run every step of the plan once. Labels are probabilities, in the output's shape."""
        if (labels is None) != (self._optimizer is None):
            raise ob.InvalidInputError("Give both an optimizer and labels to train, or neither.")
        for time, step in enumerate(self.plan.steps):
            reads, writes = self._listed(step.reads), self._listed(step.writes)
            match step.phase:
                case "start":
                    writes[0].write(batch)
                    if labels is not None:
                        writes[1].write(labels)
                    self._runs += 1
                case "forward":
                    inputs = self._inputs(step.operation, reads)
                    self._operators[step.operation].forward(*_views(writes), *inputs)
                case "loss":
                    result = Result(reads[0].read(), cross_entropy(*_views(writes + reads)))
                case "backward":
                    inputs, (y, dy) = self._inputs(step.operation, reads[:-2]), _views(reads[-2:])
                    self._operators[step.operation].backward(y, dy, inputs, _views(writes))
                case "accumulate":
                    writes[0].accumulate(reads[0])
                case "update":
                    self._optimizer.apply(writes[0], reads[0], step=self._runs)
                case "end" if labels is None:
                    result = Result(reads[0].read(), None)
            # What is live at the end is for the caller, or for the next run.
            if self._poison and step.phase != "end":
                self._poison_after(time)
        return result

    def _bind(self, backend: ob.Backend, placed) -> ob.Tensor:
        if placed.kind is not ob.TensorKind.TRAINABLE or placed.part:
            return self._arena.tensor(placed.offset, placed.shape, placed.data_type)
        # The backend's own TrainableTensor has kernels for the optimizers.
        info = ob.OperandInfo(placed.shape, placed.data_type, constant=True)
        weight = backend.tensor_types.trainable(info)
        weight.set_buffer(self._arena.buffer(placed.offset, placed.size))
        return weight

    def _load_weights(self) -> dict[int, ob.TrainableTensor]:
        """Move the weights that train from the constants into the arena."""
        weights = {}
        for step in self.plan.steps:
            if step.phase == "update":
                operand = self.plan.tensors[step.writes[0]].operand
                weights[operand], *variables = self._listed(step.writes)
                weights[operand].fill_buffer(self._constants.pop(operand))
                for variable in variables:  # A new arena is zero-filled, as Adam needs.
                    weights[operand].append_opt_var(variable)
        return weights

    def _activation(self, operand: int) -> ob.Tensor:
        return next(
            tensor
            for placed, tensor in zip(self.plan.tensors, self.tensors, strict=True)
            if (placed.kind, placed.operand, placed.part) == (ob.TensorKind.NON_CONST, operand, "")
        )

    def _listed(self, positions: tuple[int | None, ...]) -> list[ob.Tensor | None]:
        return [None if k is None else self.tensors[k] for k in positions]

    def _inputs(self, operation: int, reads: list[ob.Tensor | None]) -> list[np.ndarray | None]:
        """Return the inputs that a step lists, and the constants that are outside the arena."""
        pairs = zip(self._operations[operation].inputs, _views(reads), strict=True)
        return [self._constants.get(operand) if view is None else view for operand, view in pairs]

    def _poison_after(self, time: int) -> None:
        """Fill the gaps between the buffers that must last from this step into the next."""
        problem, end = self.plan.problem, 0
        kept = (problem.lower <= time) & (time + 1 < problem.upper)
        ranges = sorted(zip(self.plan.offsets[kept], problem.size[kept], strict=True))
        memory = self._arena.tensor(0, self.plan.size, "uint8").numpy()
        for offset, size in (*ranges, (self.plan.size, 0)):
            memory[end:offset] = 0xFF  # A float with every bit set is a NaN.
            end = max(end, offset + size)


def _views(tensors: list[ob.Tensor | None]) -> list[np.ndarray | None]:
    return [None if tensor is None else tensor.numpy() for tensor in tensors]

"""A model in its planned memory: binding it, running it and saving it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from onert_backend._files import StrPath
from onert_backend._values import whole_number
from onert_backend.backend.catalog import get_backend
from onert_backend.backend.interface import Backend
from onert_backend.binding.calls import Calls
from onert_backend.binding.host import Function, Host
from onert_backend.binding.matching import as_planned
from onert_backend.binding.poison import dying_bytes
from onert_backend.binding.tensors import ModelTensors
from onert_backend.binding.updates import Updates
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.formats.weights import save_weights
from onert_backend.ir.graph import Graph
from onert_backend.ir.optimizers import Optimizer
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.program import Phase, present
from onert_backend.tensors.tensor import Arena, Tensor
from onert_backend.tensors.trainable import TrainableTensor
from onert_backend.training.counting import CountingRegistry
from onert_backend.training.tensor_manager import is_poisoned, poison


def bind(
    plan: ModelPlan,
    graph: Graph,
    *,
    backend: str | Backend = "cpu-numba",
    optimizer: Optimizer | None = None,
    memory: Sequence[Any] | None = None,
    debug: bool = False,
) -> "BoundModel":
    """Allocate a plan, bind every tensor of the model, and load its weights.

    Args:
        optimizer: In place of the plan's own. It must need the same variables.
        memory: For each pool, the host's own memory as `Backend.wrap` takes it, or None.
        debug: Overwrite bytes with NaN as they die, so that an operator which reads them shows.

    Raises:
        InvalidInputError: If the plan is for another graph, or a weight cannot be read.
        CapacityError: If the device has no room.
    """
    if not isinstance(plan, ModelPlan):
        raise InvalidInputError(f"Expected a ModelPlan, not {plan!r}. Use plan_model, or fit.plan.")
    if not isinstance(graph, Graph):
        raise InvalidInputError(f"Expected a Graph, not {graph!r}. For a file, use load_model.")
    device = get_backend(backend) if isinstance(backend, str) else backend
    optimizer = plan.optimizer if optimizer is None else optimizer
    trains = any(step.phase == Phase.LOSS for step in plan.steps)
    if trains and optimizer is None:
        raise InvalidInputError("This training plan does not name its optimizer. Give optimizer=.")
    if optimizer is not None and not trains:
        raise InvalidInputError("This plan is for inference. Give the optimizer to plan_model.")
    return BoundModel(plan, as_planned(graph, plan), device, optimizer, memory, debug)


class BoundModel:
    """What `bind` returns. Leaving a `with` block closes it.

    Attributes:
        registry: An operand's tensors are under its position in `graph.operands`.
        inputs, labels: To write before each run, since a run may reuse their bytes.
        outputs: To read after a run. In training they last only until the loss.
        tensors: One for each of `plan.tensors`.
        optimizer: Replace it between runs to change a setting, such as the learning rate.
    """

    def __init__(
        self,
        plan: ModelPlan,
        graph: Graph,
        backend: Backend,
        optimizer: Optimizer | None,
        memory: Sequence[Any] | None,
        debug: bool,
    ) -> None:
        self.plan, self.backend, self.optimizer = plan, backend, optimizer
        self._graph, self.registry = graph, CountingRegistry()
        self._bound = bound = ModelTensors(self.registry, plan, graph, backend, optimizer, memory)
        with ExitStack() as on_failure:
            on_failure.callback(bound.close)
            self._calls = Calls(plan.program, graph, bound)
            self._dying = dying_bytes(plan.program, bound.regions, self.arenas) if debug else {}
            for tensor in bound.placed.values() if debug else ():
                poison(tensor)
            bound.load()
            for weight in self._computed_weights():
                poison(weight)
            on_failure.pop_all()
        self._is_folded = not self._calls.folding
        self._updates = Updates(self.registry, plan, bound)

        main, steps = graph.subgraphs[0], plan.program.instructions
        self.tensors = [bound.placed.get(value) for value in plan.values]
        self.inputs: list[Tensor] = list(filter(None, bound.of_operands(main.inputs)))
        self.outputs: list[Tensor] = list(filter(None, bound.of_operands(main.outputs)))
        self.labels = [bound.placed[value] for step in steps for value in present(step.labels)]

    @property
    def arenas(self) -> tuple[Arena, ...]:
        """The memory of each pool."""
        return self._bound.memory.arenas

    @property
    def step(self) -> int:
        """How many updates the weights have had. A checkpoint saves and restores it."""
        return self.registry.step

    @step.setter
    def step(self, step: int) -> None:
        self.registry.step = whole_number(step, "The step")

    def run(
        self,
        operators: Mapping[str, Any],
        *,
        loss: Function | None = None,
        max_norm: float | None = None,
        arrays: bool = False,
    ) -> Any:
        """Take every step of the plan once, and return what the loss does.

        Args:
            operators: By type, an `Operator` or else just a forward function. Each function names
                the arguments that it wants; `docs/running.md` lists them.
            loss: For training. It fills `derivatives`, given `outputs` and `labels`.
            max_norm: Clip the gradients to this global norm. The plan must `accumulate`.
            arrays: Give the functions NumPy arrays in place of tensors. On a device, that copies.

        Raises:
            InvalidInputError: If a function is missing. Nothing has run.
        """
        self._check_open()
        if loss is not None and self.optimizer is None:
            raise InvalidInputError("This plan is for inference. To train, plan with an optimizer.")
        self._updates.check_clipping(max_norm)
        pending = [] if self._is_folded else self._calls.folding
        host = Host([*pending, *self._calls.every], operators, loss, arrays=arrays)
        self.fold(operators, arrays=arrays)

        result = None
        with self._updates.one_run(self.optimizer, max_norm) as take:
            for time, step in enumerate(self.plan.program.instructions):
                if step.phase is Phase.LOSS:
                    result = host.perform(self._calls.at[time])
                elif time in self._calls.at:
                    host.perform(self._calls.at[time])
                else:
                    take(step)
                for dead in self._dying.get(time, ()):
                    poison(dead)
        return result

    def fold(self, operators: Mapping[str, Any], *, arrays: bool = False) -> None:
        """Compute the constants that the file derives from others. The first `run` does this."""
        self._check_open()
        if self._is_folded:
            return
        host = Host(self._calls.folding, operators, arrays=arrays)
        # A weight may have been set by now, as from a checkpoint.
        weights = self._computed_weights()
        kept = [(weight, weight.read()) for weight in weights if not is_poisoned(weight)]
        try:
            for call in self._calls.folding:
                host.perform(call)
        finally:
            for weight, values in kept:
                weight.write(values)
        self._is_folded = True

    def reset_state(self) -> None:
        """Set the model's state, such as an LSTM's memory, to what it was at first."""
        self._bound.reset_state()

    def save(self, path: StrPath) -> None:
        """Write a copy of the model's file with the weights as they are now, whole or not at all.

        Raises:
            InvalidInputError: If the path is the model's own, or that file has changed.
        """
        self._check_open()
        changed = {}
        for index, operand in enumerate(self._graph.operands):
            if weight := self.registry.get_trainable_tensor(index):
                content = weight.read().tobytes()
                is_stored = operand.content is not None
                if content != operand.read() if is_stored else not is_poisoned(weight):
                    changed[index] = content
        save_weights(self._graph, changed, path)

    def close(self) -> None:
        """Free the memory. The tensors can no longer be used."""
        self._bound.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<BoundModel in {self.plan.size:,} bytes on {self.backend.name}>"

    def _computed_weights(self) -> list[TrainableTensor]:
        """Return those that the file does not store. They are poisoned until they get values."""
        weights = (
            self.registry.get_trainable_tensor(index)
            for index, operand in enumerate(self._graph.operands)
            if operand.content is None
        )
        return list(filter(None, weights))

    def _check_open(self) -> None:
        if not self._bound.memory.is_allocated:
            raise StateError("The model is closed. Bind it again.")

"""A model in its planned memory: binding it, running it and saving it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

from onert_backend._files import StrPath
from onert_backend._values import whole_number
from onert_backend.backend.catalog import get_backend
from onert_backend.backend.interface import Backend
from onert_backend.binding.calls import Call, Calls
from onert_backend.binding.constants import Constants
from onert_backend.binding.host import Function, Host
from onert_backend.binding.launcher import Launcher
from onert_backend.binding.matching import as_planned
from onert_backend.binding.occupancy import occupy
from onert_backend.binding.poison import dying_bytes
from onert_backend.binding.review import review
from onert_backend.binding.tensors import ModelTensors
from onert_backend.binding.updates import Updates
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.formats.weights import save_weights
from onert_backend.ir.graph import Graph
from onert_backend.ir.optimizers import Optimizer
from onert_backend.operators.losses import Loss
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.program import Instruction, Phase, present
from onert_backend.tensors.tensor import Arena, Tensor
from onert_backend.training.model_registry import ModelRegistry
from onert_backend.training.tensor_manager import poison


def bind(
    plan: ModelPlan,
    graph: Graph,
    *,
    backend: str | Backend = "cpu-numba",
    optimizer: Optimizer | None = None,
    memory: Any = None,
    debug: bool = False,
) -> "BoundModel":
    """Allocate a plan, bind every tensor of the model, and load its weights.

    Args:
        optimizer: In place of the plan's own. It must need the same variables.
        memory: A list with, for each pool, an arena from `Backend.allocate`, the host's own memory
            as `Backend.wrap` takes it, or None. With one pool, the entry needs no list.
        debug: Overwrite bytes with NaN as they die, so that an operator which reads them shows.

    Raises:
        InvalidInputError: If the plan is for another graph, or a weight cannot be read.
        CapacityError: If the device has no room.
        StateError: If `memory` is shared with an open model, and weights train in it.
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
        outputs: To read after a run.
        tensors: One for each of `plan.tensors`.
        optimizer: Replace it between runs to change a setting, such as the learning rate.
    """

    def __init__(
        self,
        plan: ModelPlan,
        graph: Graph,
        backend: Backend,
        optimizer: Optimizer | None,
        memory: Any,
        debug: bool,
    ) -> None:
        self.plan = plan
        self.backend = backend
        self.optimizer = optimizer
        self.registry = ModelRegistry(plan.accumulate or 1)
        self._graph = graph
        weights, self._obstacle = review(plan, graph)
        bound = ModelTensors(self.registry, plan, graph, weights, backend, optimizer, memory)
        self._bound = bound
        with ExitStack() as on_failure:
            on_failure.callback(bound.close)
            occupy(bound, is_given_memory=memory is not None)
            self._calls = Calls(plan.program, graph, bound)
            self._dying = dying_bytes(plan.program, bound.regions, self.arenas) if debug else {}
            for tensor in bound.placed.values() if debug else ():
                poison(tensor)
            bound.load()
            on_failure.pop_all()
        self._constants = Constants(self.registry, graph, self._calls)
        self._launcher = Launcher(graph, backend)
        self._updates = Updates(self.registry, plan, bound)

        steps = plan.program.instructions
        self.tensors = list(map(bound.placed.get, plan.tensors))
        self.inputs: list[Tensor] = list(filter(None, bound.of_operands(graph.subgraphs[0].inputs)))
        self.outputs = bound.outputs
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
        loss: Function | Loss | str | None = None,
        max_norm: float | None = None,
        arrays: bool = False,
    ) -> Any:
        """Take every step of the plan once, and return what the loss does.

        Args:
            operators: A set from `get_operators`. Or, by type, an `Operator` or just a forward
                function. Each names the arguments that it wants; `docs/running.md` lists them.
            loss: For training. With a set, a `Loss` or its name. Or a function, which fills
                `derivatives`, given `outputs` and `labels`.
            max_norm: Clip the gradients to this global norm. The plan must `accumulate`.
            arrays: Give your functions NumPy arrays in place of tensors. On a device, that copies.

        Raises:
            InvalidInputError: If a function is missing. Nothing has run.
            StateError: If another thread is using the model, or a run failed between two updates.
        """
        if loss is not None and self.optimizer is None:
            raise InvalidInputError("This plan is for inference. To train, plan with an optimizer.")
        if self._obstacle:
            raise InvalidInputError(self._obstacle)
        self._updates.check_clipping(max_norm)
        with (
            self._hosted(self._calls.every, operators, loss, arrays) as host,
            self._updates.one_run(self.optimizer, max_norm) as take,
        ):
            return self._take_steps(host, take)

    def evaluate(
        self,
        operators: Mapping[str, Any],
        *,
        loss: Function | Loss | str | None = None,
        arrays: bool = False,
    ) -> Any:
        """Take only the forward pass and, if one is given, the loss. No weight changes.

        The arguments are those of `run`.
        """
        skipped = ("backward",) if loss is not None else ("backward", "loss")
        calls = [call for call in self._calls.every if call.direction not in skipped]
        phases = [step.phase for step in self.plan.program.instructions]
        end = phases.index(Phase.LOSS) + (loss is not None) if Phase.LOSS in phases else None
        with self._hosted(calls, operators, loss, arrays) as host:
            return self._take_steps(host, lambda step: None, end)

    def fold(self, operators: Mapping[str, Any], *, arrays: bool = False) -> None:
        """Compute the constants that the file derives from others. The first `run` does this."""
        with self._hosted((), operators, None, arrays):
            pass

    def reset_state(self) -> None:
        """Set the model's state, such as an LSTM's memory, to what it was at first."""
        with self.registry.held():
            self._bound.reset_state()

    def save(self, path: StrPath) -> None:
        """Write a copy of the model's file with the weights as they are now, whole or not at all.

        Raises:
            InvalidInputError: If the path is the model's own, or that file has changed.
            StateError: If a run failed between two updates.
        """
        self.snapshot()(path)

    def snapshot(self) -> Callable[[StrPath], None]:
        """Copy the weights as they are now, and return a `save` for them that outlasts `close`."""
        with self._in_use():
            return partial(save_weights, self._graph, self._constants.changed())

    def close(self) -> None:
        """Free the memory. The tensors can no longer be used."""
        with self.registry.held():
            self._launcher.clear()
            self._bound.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<BoundModel in {self.plan.size:,} bytes on {self.backend.name}>"

    def _take_steps(
        self, host: Host, take: Callable[[Instruction], None], end: int | None = None
    ) -> Any:
        result = None
        for time, step in enumerate(self.plan.program.instructions[:end]):
            if step.phase is Phase.LOSS:
                result = host.perform(self._calls.at[time])
            elif time in self._calls.at:
                host.perform(self._calls.at[time])
            else:
                take(step)
            for copy, output in self._bound.copies.get(time, ()):
                copy.copy_from(output)
            for dead in self._dying.get(time, ()):
                poison(dead)
        return result

    @contextmanager
    def _hosted(
        self,
        calls: Iterable[Call],
        operators: Mapping[str, Any],
        loss: Function | Loss | str | None,
        arrays: bool,
    ) -> Iterator[Host]:
        """Hold the model, fold its constants, and yield the host for some more calls."""
        with self._in_use():
            calls = [*self._constants.pending_calls, *calls]
            host = Host(calls, self._launcher, operators, loss, arrays=arrays)
            with host.running():
                self._constants.fold(host)
                yield host

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Hold a model that is open, and whose weights are all from one step."""
        with self.registry.held():
            if not self._bound.memory.is_allocated:
                raise StateError("The model is closed. Bind it again.")
            self.registry.check_whole()
            yield

"""Launching the kernels of a set of operators, which are kept ready for one bound model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from onert_backend.backend.interface import Backend
from onert_backend.binding.calls import Call
from onert_backend.errors import InvalidInputError
from onert_backend.ir.data_type import DataType
from onert_backend.ir.graph import Graph
from onert_backend.operators.coverage import check_coverage
from onert_backend.operators.interface import Kernel, OperatorSet
from onert_backend.operators.layers import settings_of
from onert_backend.operators.losses import Loss
from onert_backend.operators.translation import layer_of
from onert_backend.tensors.memory import Buffer
from onert_backend.tensors.tensor import Tensor

_ARGUMENTS = {
    "forward": ("inputs", "outputs"),
    "backward": ("inputs", "outputs", "output_derivatives", "input_derivatives"),
}


class _Launch(NamedTuple):
    """A kernel with its arguments, which hold for as long as the tensors keep these buffers."""

    tensors: list[Tensor]
    buffers: list[Buffer | None]
    start: Callable[[], None]


@dataclass
class _Prepared:
    kernels: dict[Call, Kernel] = field(default_factory=dict)
    launches: dict[Call, _Launch] = field(default_factory=dict)
    spare: Tensor | None = None  # the scratch of any step for which the plan has too little


class Launcher:
    """Prepares each call once for each set, which it does not keep alive."""

    def __init__(self, graph: Graph, backend: Backend) -> None:
        self._graph = graph
        self.backend = backend
        self._prepared = WeakKeyDictionary[OperatorSet, _Prepared]()

    def prepare(self, operators: OperatorSet, calls: Iterable[Call]) -> None:
        """Get some calls ready, or raise an InvalidInputError that names all that are missing."""
        prepared = self._prepared.setdefault(operators, _Prepared())
        new = [call for call in calls if call not in prepared.launches]
        check_coverage(operators, self._graph, (call.facts["operation"] for call in new))
        for call in new:
            self._check_derivatives(call)
            prepared.kernels[call] = operators.kernel_for(self._graph, call.facts["operation"])
        needs = (
            _scratch_needed(prepared.kernels[c], c) for c in new if _lacks_scratch(prepared, c)
        )
        most = max(needs, default=0)
        if prepared.spare is None or most > prepared.spare.total_size:
            prepared.spare = self.backend.allocate(most).tensor(0, most, DataType.UINT8)
        for call in new:
            prepared.launches[call] = _launch(operators, prepared, call)

    def perform(self, operators: OperatorSet, call: Call) -> None:
        """Make a call that was prepared."""
        prepared = self._prepared[operators]
        launch = prepared.launches[call]
        if [tensor.buffer for tensor in launch.tensors] != launch.buffers:
            launch = _launch(operators, prepared, call)
            prepared.launches[call] = launch
        launch.start()

    def loss_function(self, operators: OperatorSet, loss: Loss) -> Callable[[Call], float]:
        """Return what makes the call of the loss."""
        criterion = loss.criterion(self._graph)

        def compute(call: Call) -> float:
            tensors = (call.tensors[name] for name in ("outputs", "labels", "derivatives"))
            views = (operators.view(only) for (only,) in tensors if only)
            return operators.loss(criterion, *views)

        return compute

    def clear(self) -> None:
        """Let go of the model's memory."""
        self._prepared.clear()

    def _check_derivatives(self, call: Call) -> None:
        operation = call.facts["operation"]
        for place, derivative in enumerate(call.tensors.get("input_derivatives", ())):
            if derivative is None:
                continue
            name = self._graph.operands[operation.inputs[place]].name
            if derivative.data_type is not DataType.FLOAT32:
                raise InvalidInputError(
                    f'These operators make gradients of float32, and that of "{name}" is '
                    f"{derivative.data_type}."
                )
            if place in settings_of(layer_of(self._graph, operation)):
                raise InvalidInputError(
                    f'These operators cannot train "{name}", a setting of {operation.type}. Choose '
                    "the others with --weights."
                )


def _scratch_needed(kernel: Kernel, call: Call) -> int:
    return kernel.scratch if call.direction == "forward" else kernel.backward_scratch


def _lacks_scratch(prepared: _Prepared, call: Call) -> bool:
    planned = next(filter(None, call.tensors["scratch"]), None)
    return planned is None or planned.total_size < _scratch_needed(prepared.kernels[call], call)


def _launch(operators: OperatorSet, prepared: _Prepared, call: Call) -> _Launch:
    arguments = {name: call.tensors[name] for name in _ARGUMENTS[call.direction]}
    scratch = prepared.spare if _lacks_scratch(prepared, call) else call.tensors["scratch"][0]
    tensors = [tensor for listed in (*arguments.values(), [scratch]) for tensor in listed if tensor]

    def view(tensor: Tensor | None) -> Any:
        return None if tensor is None else operators.view(tensor)

    function = getattr(prepared.kernels[call], call.direction)
    views = {name: tuple(map(view, listed)) for name, listed in arguments.items()}
    start = partial(function, **views, scratch=view(scratch))
    return _Launch(tensors, [tensor.buffer for tensor in tensors], start)

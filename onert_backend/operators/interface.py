"""The base of every set of operators, and of its kernels."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

from onert_backend.backend.interface import Backend
from onert_backend.discovery import catalog
from onert_backend.errors import BackendUnavailableError, InvalidInputError
from onert_backend.ir.graph import Graph, Operation
from onert_backend.operators.layers import Activation, Clip, Criterion, Curve, Layer, Literal
from onert_backend.operators.reading import UnsupportedError
from onert_backend.operators.translation import LAYERS, layer_of
from onert_backend.program.inference import Runtime
from onert_backend.program.program import Access
from onert_backend.program.rules import Keeps, rule_for
from onert_backend.tensors.tensor import HostArena, Tensor

# What `OperatorSet.view` makes of some tensors. None stands for one that is absent or not needed.
Views: TypeAlias = Sequence[Any]


class Kernel(ABC):
    """Computes one layer of one model. Making it must be quick, since planning makes many.

    The arguments are those of a host's functions, which `docs/running.md` lists.

    Attributes:
        scratch, backward_scratch: The bytes that each direction needs while it runs.
        temporaries: The bytes that it allocates by itself all the same, as far as is known.
    """

    scratch = 0
    backward_scratch = 0
    temporaries = 0

    @abstractmethod
    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        """Fill the outputs. One of an elementwise layer or a reshape may lie on an input."""

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        """Fill the inputs' derivatives. It may overwrite those of the outputs."""
        raise NotImplementedError


class _Idle(Kernel):
    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        """Leave the output unwritten."""


class OperatorSet(Mapping[str, "OperatorSet"]):
    """Kernels for the layers in `onert_backend.operators`. `get_operators` returns one.

    As a mapping it gives itself for each type of operator, so `{**operators, "Mine": function}`
    adds to it. The constructor takes the options of `get_operators` as keywords.
    """

    name: str
    """What `get_operators` knows it by."""

    @property
    @abstractmethod
    def kernels(self) -> Mapping[type, Callable[[Any], Kernel]]:
        """By the type of a layer, what makes its kernel. That may raise an UnsupportedError."""

    def loss(self, criterion: Criterion, output: Any, label: Any, derivative: Any) -> float:
        """Return a loss, and fill its derivative."""
        raise InvalidInputError(f'The operators "{self.name}" have no losses. Give a function.')

    @abstractmethod
    def view(self, tensor: Tensor) -> Any:
        """Return a tensor as the kernels take it, with no copy, or raise an InvalidInputError."""

    def running(self, backend: Backend) -> AbstractContextManager[object]:
        """Return the context in which a run calls the kernels."""
        return nullcontext()

    def kernel_for(self, graph: Graph, operation: Operation) -> Kernel:
        """Return a new kernel for an operator, or raise an UnsupportedError."""
        return self._kernel_of(layer_of(graph, operation))

    @property
    def runtime(self) -> Runtime:
        """What a plan must allow for."""
        return Runtime(access=self._access, is_known=True)

    def _kernel_of(self, layer: Layer) -> Kernel:
        if isinstance(layer, Literal) and layer.values is None:
            return _Idle()
        if type(layer) not in self.kernels:
            raise UnsupportedError
        return self.kernels[type(layer)](layer)

    def _access(self, graph: Graph, operation: Operation) -> Access:
        reuse = rule_for(operation).reuse
        try:
            layer = layer_of(graph, operation)
            kernel = self._kernel_of(layer)
        except UnsupportedError:  # A function of the host's may compute it.
            return Access(reuse)
        is_clamp = isinstance(layer, Activation) and layer.curve is Curve.CLAMP
        return Access(
            reuse,
            scratch=(kernel.scratch,) if kernel.scratch else (),
            backward_scratch=(kernel.backward_scratch,) if kernel.backward_scratch else (),
            # The next layer keeps that output anyway.
            keeps=Keeps.OUTPUTS if is_clamp or isinstance(layer, Clip) else None,
        )

    def __getitem__(self, type_name: str) -> "OperatorSet":
        if type_name not in LAYERS:
            raise KeyError(type_name)
        return self

    def __iter__(self) -> Iterator[str]:
        return iter(LAYERS)

    def __len__(self) -> int:
        return len(LAYERS)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f'<The operators "{self.name}">'


def get_operators(name: str = "cpu-numba", **options: Any) -> OperatorSet:
    """Return a set of operators by name. The options are its own, such as `threads`.

    Raises:
        BackendUnavailableError: If it is not installed, or cannot run here.
    """
    factory = catalog("operator").find(name, BackendUnavailableError)
    try:
        inspect.signature(factory).bind(**options)
    except TypeError as error:
        raise InvalidInputError(f'The set of operators "{name}" {error}.') from None
    operators: OperatorSet = factory(**options)
    operators.name = name
    return operators


def operators_for(backend: Backend, given: str | OperatorSet | None) -> OperatorSet:
    """Return the set that is given or named, or else the backend's own, or else one that suits it.

    Raises:
        InvalidInputError: If it cannot work on the backend's tensors.
    """
    if given is None:
        is_in_host = isinstance(backend.allocate(0), HostArena)
        fallback = "cpu-numba" if is_in_host else "torch"
        given = backend.name if backend.name in catalog("operator").usable else fallback
    operators = get_operators(given) if isinstance(given, str) else given
    with backend.allocate(4) as arena:
        operators.view(arena.tensor(0, 1, "float32"))
    return operators

"""The memory of all six kinds of tensor."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onert_backend.backend.interface import Backend
from onert_backend.backend.memory_manager import MemoryManager
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.data_type import DataType, Layout, LayoutLike
from onert_backend.ir.kinds import Index, TensorKind
from onert_backend.ir.operand import OperandInfo
from onert_backend.ir.optimizers import Optimizer
from onert_backend.planning.budget import Planner
from onert_backend.planning.plan import Plan
from onert_backend.tensors.registry import TensorRegistry
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.trainable import TrainableTensor
from onert_backend.tensors.values import bytes_of


class TensorKey(NamedTuple):
    """What a memory manager knows a tensor by, so that several kinds can share one."""

    kind: TensorKind
    name: Index
    variable: int | None = None

    def __repr__(self) -> str:
        owner = f"{self.kind} tensor {self.name!r}"
        return owner if self.variable is None else f"variable {self.variable} of {owner}"


class TensorManager:
    """Builds, claims, releases and allocates tensors by kind and index.

    It owns one memory manager for each kind or, with `share`, one for all. The arguments are
    those of `TensorBuilder`, and `memory`: a manager for all the kinds, in place of the backend's.
    """

    def __init__(
        self,
        registry: TensorRegistry,
        backend: Backend,
        *,
        planner: str | Planner = "auto",
        optimizer: Optimizer | None = None,
        share: bool = False,
        debug: bool = False,
        memory: MemoryManager | None = None,
    ) -> None:
        if not isinstance(backend, Backend):
            raise InvalidInputError(f"Expected a backend from get_backend, not {backend!r}.")
        if not isinstance(optimizer, Optimizer | None):
            raise InvalidInputError(
                f"The optimizer is an SGD, an Adam or an AdamW, not {optimizer!r}."
            )
        self._registry = registry
        self._optimizer = optimizer
        self._debug = debug
        shared = memory or (backend.memory_manager(planner) if share else None)
        self._managers = {kind: shared or backend.memory_manager(planner) for kind in TensorKind}
        for manager in self._managers.values():
            manager.trains = optimizer is not None
        self._tensors: dict[TensorKind, dict[Index, Tensor]] = {kind: {} for kind in TensorKind}
        self._allocated: set[TensorKind] = set()

    @property
    def plans(self) -> tuple[Plan, ...]:
        """The plan of each arena."""
        return tuple(plan for manager in self._distinct(*TensorKind) for plan in manager.plans)

    @property
    def total_size(self) -> int:
        """The bytes in all the arenas."""
        return sum(manager.capacity for manager in self._distinct(*TensorKind))

    def has(self, kind: TensorKind, index: Index) -> bool:
        """Return whether this manager has built such a tensor."""
        return self._registry._holder(kind, index) == kind and index in self._tensors[kind]

    def build(
        self,
        kind: TensorKind,
        index: Index,
        info: OperandInfo,
        *,
        layout: LayoutLike = Layout.UNKNOWN,
        trainable: bool = True,
    ) -> None:
        """Make a tensor and enter it in the registry. A weight gets its optimizer variables."""
        kind = TensorKind(kind)
        self._registry._check_free(kind, index)
        if kind is TensorKind.GRADIENT and self._optimizer and isinstance(info, OperandInfo):
            info = replace(
                info, data_type=DataType(self._optimizer.gradient_type_for(info.data_type))
            )
        tensor: Tensor
        if kind is TensorKind.TRAINABLE:
            tensor = self._build_weight(index, info, layout, trainable)
        elif kind is TensorKind.GRADIENT:
            tensor = self._managers[kind].build_gradient(
                TensorKey(kind, index), info, layout=layout
            )
        else:
            tensor = self._managers[kind].build_tensor(TensorKey(kind, index), info, layout=layout)
        self._registry._set(kind, index, tensor)
        self._tensors[kind][index] = tensor

    def claim(self, kind: TensorKind, index: Index) -> None:
        """Begin a tensor's lifetime. A weight lives always, so this leaves it as it is."""
        self._require(kind, index)
        if kind != TensorKind.TRAINABLE:
            self._managers[kind].start_lifetime(TensorKey(kind, index))

    def release(self, kind: TensorKind, index: Index) -> None:
        """End a tensor's lifetime. In debug mode, once it is allocated, poison it instead."""
        tensor = self._require(kind, index)
        manager = self._managers[kind]
        if kind == TensorKind.TRAINABLE:
            return
        if self._debug and manager.is_allocated:
            poison(tensor)
        else:
            manager.finish_lifetime(TensorKey(kind, index))

    def allocate(self, *kinds: TensorKind) -> None:
        """Allocate the arenas of these kinds and bind their tensors: all of them, or none."""
        if done := [kind for kind in kinds if kind in self._allocated]:
            raise StateError(f"The {done[0]} tensors are already allocated. Deallocate them first.")
        pending = [manager for manager in self._distinct(*kinds) if not manager.is_allocated]
        try:
            for manager in pending:
                manager.allocate()
        except BaseException:
            for manager in pending:
                manager.deallocate()
            raise
        self._allocated.update(kinds)
        for kind, manager in self._managers.items():
            if self._debug and manager in pending and kind is not TensorKind.TRAINABLE:
                for tensor in self._tensors[kind].values():
                    poison(tensor)

    def deallocate(self) -> None:
        """Free every arena. The tensors stay registered, and can be allocated again."""
        for manager in self._distinct(*TensorKind):
            manager.deallocate()
        self._allocated.clear()
        for index in self._tensors[TensorKind.TRAINABLE]:
            self._registry.trainable_tensors[index].step_count = 0  # Its variables are gone.

    def _distinct(self, *kinds: TensorKind) -> list[MemoryManager]:
        return list(dict.fromkeys(self._managers[kind] for kind in kinds))

    def _require(self, kind: TensorKind, index: Index) -> Tensor:
        if not self.has(kind, index):
            raise StateError(f"There is no {TensorKey(kind, index)!r}. Register it first.")
        return self._tensors[kind][index]

    def _build_weight(
        self, index: Index, info: OperandInfo, layout: LayoutLike, trainable: bool
    ) -> TrainableTensor:
        manager = self._managers[TensorKind.TRAINABLE]
        key = TensorKey(TensorKind.TRAINABLE, index)
        weight = manager.build_trainable_tensor(key, info, layout=layout, trainable=trainable)
        manager.start_lifetime(key, persistent=True)
        if weight.is_frozen or self._optimizer is None:
            return weight
        weight.opt_var_names = tuple(self._optimizer.variables(weight.data_type))
        for variable in range(len(weight.opt_var_names)):
            key = key._replace(variable=variable)
            weight.append_opt_var(manager.build_variable(key, weight))
            manager.start_lifetime(key, persistent=True)
        return weight


def poison(tensor: Tensor) -> None:
    """Set every bit, which makes NaN of any float and -1 of any signed integer."""
    if tensor.buffer is not None and tensor.total_size:
        dtype = tensor.data_type.numpy
        tensor._fill(np.frombuffer(b"\xff" * dtype.itemsize, dtype).reshape(()))


def is_poisoned(tensor: Tensor) -> bool:
    """Return whether a tensor is as `poison` left it."""
    return bool((bytes_of(tensor.read()) == 0xFF).all())

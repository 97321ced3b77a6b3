"""What a host calls: register operands, notify their first and last uses, and allocate."""

from typing import Self

from onert_backend.backend.interface import Backend
from onert_backend.ir.data_type import Layout, LayoutLike
from onert_backend.ir.kinds import BACKWARD_KINDS, FORWARD_KINDS, Index, TensorKind
from onert_backend.ir.operand import OperandInfo
from onert_backend.ir.optimizers import Optimizer
from onert_backend.planning.budget import Planner
from onert_backend.planning.plan import Plan
from onert_backend.tensors.registry import TensorRegistry
from onert_backend.training.tensor_manager import TensorManager

# The kind of an operand's tensor, by whether the operand is a constant.
_VALUE = {True: TensorKind.TRAINABLE, False: TensorKind.NON_CONST}
_DERIVATIVE = {True: TensorKind.GRADIENT, False: TensorKind.BACK_PROP}


class TensorBuilder:
    """Fills a registry with tensors, bound to planned memory on a backend.

    A constant lives always, whatever is notified. Any other tensor must have its first use
    notified before it is allocated. A call out of order raises StateError and changes nothing.

    Args:
        registry: Where the tensors go.
        backend: Supplies the memory managers and the tensor types.
        planner: As for `plan`.
        optimizer: Decides how many variables each weight gets.
        share: Put all kinds in one arena. Every use must then be notified in execution order,
            and before `allocate`.
        debug: Poison dead bytes with NaN. Tensors start poisoned, and a last use that is notified
            again while the model runs poisons that tensor.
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
    ) -> None:
        self._manager = TensorManager(
            registry, backend, planner=planner, optimizer=optimizer, share=share, debug=debug
        )

    @property
    def plans(self) -> tuple[Plan, ...]:
        """The plan of each arena. A kind with no tensors has none."""
        return self._manager.plans

    @property
    def total_size(self) -> int:
        """The bytes in all the arenas. It can be asked before allocating."""
        return self._manager.total_size

    def register_tensor_info(
        self,
        index: Index,
        info: OperandInfo,
        *,
        layout: LayoutLike = Layout.UNKNOWN,
        trainable: bool = True,
    ) -> None:
        """Make a trainable tensor of a constant, and a non-const one of any other operand."""
        kind = _VALUE[_is_constant(info)]
        self._manager.build(kind, index, info, layout=layout, trainable=trainable)

    def register_backward_tensor_info(
        self, index: Index, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN
    ) -> None:
        """Make a gradient tensor for a constant, and a back-prop one for any other operand."""
        self._manager.build(_DERIVATIVE[_is_constant(info)], index, info, layout=layout)

    def register_disposable_tensor_info(
        self, index: Index, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN
    ) -> None:
        """Make one writer's share of a back-prop tensor. The index is (operation, operand)."""
        self._manager.build(TensorKind.DISPOSABLE, index, info, layout=layout)

    def register_layer_scope_tensor_info(
        self, index: Index, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN
    ) -> None:
        """Make an operator's scratch. The index is (operation, sub-index)."""
        self._manager.build(TensorKind.LAYER_SCOPE, index, info, layout=layout)

    def is_registered(self, index: Index) -> bool:
        """Return whether the operand has a trainable or a non-const tensor."""
        return any(self._manager.has(kind, index) for kind in _VALUE.values())

    def is_registered_backward(self, index: Index) -> bool:
        """Return whether the operand has a gradient or a back-prop tensor."""
        return any(self._manager.has(kind, index) for kind in _DERIVATIVE.values())

    def notify_first_use(self, index: Index) -> None:
        self._manager.claim(self._kind(index, _VALUE), index)

    def notify_last_use(self, index: Index) -> None:
        self._manager.release(self._kind(index, _VALUE), index)

    def notify_backward_first_use(self, index: Index) -> None:
        self._manager.claim(self._kind(index, _DERIVATIVE), index)

    def notify_backward_last_use(self, index: Index) -> None:
        self._manager.release(self._kind(index, _DERIVATIVE), index)

    def notify_disposable_first_use(self, index: Index) -> None:
        self._manager.claim(TensorKind.DISPOSABLE, index)

    def notify_disposable_last_use(self, index: Index) -> None:
        self._manager.release(TensorKind.DISPOSABLE, index)

    def notify_layer_scope_first_use(self, index: Index) -> None:
        self._manager.claim(TensorKind.LAYER_SCOPE, index)

    def notify_layer_scope_last_use(self, index: Index) -> None:
        self._manager.release(TensorKind.LAYER_SCOPE, index)

    def allocate(self) -> None:
        """Bind the non-const and trainable tensors."""
        self._manager.allocate(*FORWARD_KINDS)

    def allocate_backward(self) -> None:
        """Bind the back-prop, gradient, disposable and layer-scope tensors."""
        self._manager.allocate(*BACKWARD_KINDS)

    def deallocate(self) -> None:
        """Free every arena, weights included. Leaving a `with` block does the same."""
        self._manager.deallocate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.deallocate()

    def _kind(self, index: Index, kinds: dict[bool, TensorKind]) -> TensorKind:
        """Return the kind that has the index. The manager reports one that neither has."""
        is_constant = self._manager.has(kinds[True], index)
        return kinds[is_constant]


def _is_constant(info: OperandInfo) -> bool:
    return isinstance(info, OperandInfo) and info.constant  # The tensor refuses anything else.

"""Finding tensors by kind and index."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.kinds import Index, TensorKind
from onert_backend.ir.updates import StepNumbers, UpdateScheme
from onert_backend.tensors.batches import Batches
from onert_backend.tensors.interface import ITensor, ITrainableTensor
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.trainable import TrainableTensor

NonConst = TypeVar("NonConst", bound=ITensor)
Trainable = TypeVar("Trainable", bound=ITrainableTensor)
BackProp = TypeVar("BackProp", bound=ITensor)
Gradient = TypeVar("Gradient", bound=ITensor)

_MIGRANT = "migrant"

# An operand has one tensor for its value, and one for its derivative.
_VALUES = (_MIGRANT, TensorKind.TRAINABLE, TensorKind.NON_CONST)
_DERIVATIVES = (TensorKind.GRADIENT, TensorKind.BACK_PROP)
_RIVALS = {kind: group for group in (_VALUES, _DERIVATIVES) for kind in group}


class TensorRegistryTemplate(Generic[NonConst, Trainable, BackProp, Gradient]):
    """Four kinds of tensor, and migrant ones, which another backend owns.

    A getter returns None if there is no such tensor. A setter raises StateError if the index is
    taken. The mappings are read-only views.
    """

    def __init__(self) -> None:
        self._tables: dict[str, dict[Index, Any]] = {kind: {} for kind in (*TensorKind, _MIGRANT)}
        self._batches = Batches(
            self._tables[TensorKind.TRAINABLE], self._tables[TensorKind.GRADIENT]
        )

    def get_tensor(self, index: Index) -> ITensor | None:
        """Return an operand's value: its migrant, trainable or non-const tensor."""
        kind = self._holder(TensorKind.NON_CONST, index)
        return None if kind is None else self._tables[kind][index]

    def get_migrant_tensor(self, index: Index) -> ITensor | None:
        return self._tables[_MIGRANT].get(index)

    def get_non_const_tensor(self, index: Index) -> NonConst | None:
        return self._tables[TensorKind.NON_CONST].get(index)

    def get_trainable_tensor(self, index: Index) -> Trainable | None:
        return self._tables[TensorKind.TRAINABLE].get(index)

    def get_back_prop_tensor(self, index: Index) -> BackProp | None:
        return self._tables[TensorKind.BACK_PROP].get(index)

    def get_gradient_tensor(self, index: Index) -> Gradient | None:
        return self._tables[TensorKind.GRADIENT].get(index)

    def set_migrant_tensor(self, index: Index, tensor: ITensor) -> None:
        self._set(_MIGRANT, index, tensor)

    def set_non_const_tensor(self, index: Index, tensor: NonConst) -> None:
        self._set(TensorKind.NON_CONST, index, tensor)

    def set_trainable_tensor(self, index: Index, tensor: Trainable) -> None:
        self._set(TensorKind.TRAINABLE, index, tensor)

    def set_back_prop_tensor(self, index: Index, tensor: BackProp) -> None:
        self._set(TensorKind.BACK_PROP, index, tensor)

    def set_gradient_tensor(self, index: Index, tensor: Gradient) -> None:
        self._set(TensorKind.GRADIENT, index, tensor)

    @property
    def migrant_tensors(self) -> Mapping[Index, ITensor]:
        return MappingProxyType(self._tables[_MIGRANT])

    @property
    def non_const_tensors(self) -> Mapping[Index, NonConst]:
        return self.tensors(TensorKind.NON_CONST)

    @property
    def trainable_tensors(self) -> Mapping[Index, Trainable]:
        return self.tensors(TensorKind.TRAINABLE)

    @property
    def back_prop_tensors(self) -> Mapping[Index, BackProp]:
        return self.tensors(TensorKind.BACK_PROP)

    @property
    def gradient_tensors(self) -> Mapping[Index, Gradient]:
        return self.tensors(TensorKind.GRADIENT)

    def tensors(self, kind: TensorKind) -> Mapping[Index, Any]:
        """Return the tensors of one kind."""
        return MappingProxyType(self._tables[kind])

    def _holder(self, kind: str, index: Index) -> str | None:
        """Return the kind that has this index, among `kind` and those that exclude it."""
        try:
            for rival in _RIVALS.get(kind, (kind,)):
                if index in self._tables[rival]:
                    return rival
        except TypeError:
            raise InvalidInputError(f"An index is a number or a tuple, not {index!r}.") from None
        return None

    def _check_free(self, kind: str, index: Index) -> None:
        if holder := self._holder(kind, index):
            raise StateError(f"The index {index!r} is already registered, as a {holder} tensor.")

    def _set(self, kind: str, index: Index, tensor: ITensor) -> None:
        expected = ITrainableTensor if kind is TensorKind.TRAINABLE else ITensor
        if not isinstance(tensor, expected):
            raise InvalidInputError(f"A {kind} tensor is an {expected.__name__}, not {tensor!r}.")
        self._check_free(kind, index)
        self._tables[kind][index] = tensor
        self._batches.forget()

    def _apply_all(
        self,
        scheme: UpdateScheme,
        numbers: StepNumbers,
        run_step: int | None,
        max_norm: float | None,
    ) -> float | None:
        return self._batches.apply(scheme, numbers, run_step, max_norm)


class TensorRegistry(TensorRegistryTemplate[Tensor, TrainableTensor, Tensor, Tensor]):
    """All six kinds: the template's four, disposable back-prop tensors and layer-scope ones."""

    def get_disposable_tensor(self, index: Index) -> Tensor | None:
        return self._tables[TensorKind.DISPOSABLE].get(index)

    def get_layer_scope_tensor(self, index: Index) -> Tensor | None:
        return self._tables[TensorKind.LAYER_SCOPE].get(index)

    def set_disposable_tensor(self, index: Index, tensor: Tensor) -> None:
        self._set(TensorKind.DISPOSABLE, index, tensor)

    def set_layer_scope_tensor(self, index: Index, tensor: Tensor) -> None:
        self._set(TensorKind.LAYER_SCOPE, index, tensor)

    @property
    def disposable_tensors(self) -> Mapping[Index, Tensor]:
        return self.tensors(TensorKind.DISPOSABLE)

    @property
    def layer_scope_tensors(self) -> Mapping[Index, Tensor]:
        return self.tensors(TensorKind.LAYER_SCOPE)

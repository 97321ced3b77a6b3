"""The registry of a bound model, which also holds what a checkpoint must know of its runs.

A constant that the model's file computes, and does not store, is in one of three states:

1. *pending*: it is poisoned, until the model folds its constants;
2. *derived*: folding gave it values, which follow from the other constants and need no saving;
3. neither: it has values of its own, because it trains, or was written or loaded.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from onert_backend.errors import StateError
from onert_backend.ir.kinds import Index
from onert_backend.tensors.registry import TensorRegistry
from onert_backend.tensors.tensor import Tensor
from onert_backend.training.tensor_manager import is_poisoned, poison

_TAKING_TURNS = threading.Lock()


class ModelRegistry(TensorRegistry):
    """A registry that knows how far training has got.

    Attributes:
        period: The runs to each update.
        summed: The runs in the gradients since the last update.
        is_half_updated: Whether some weights have had an update that others lack.
        state: The tensors that last from run to run.
        computed: The constants that the file computes.
        derived: Those of them that follow from the others.
        is_folded: Whether none of them is pending.
    """

    def __init__(self, period: int = 1) -> None:
        super().__init__()
        self.period = period
        self.step = 0
        self.is_half_updated = False
        self.state: dict[Any, Tensor] = {}
        self.computed: set[Index] = set()
        self.derived: set[Index] = set()
        self.is_folded = True
        self._is_held = False

    @property
    def step(self) -> int:
        """The updates so far. Setting it drops the runs summed, which were for other weights."""
        return self._step

    @step.setter
    def step(self, step: int) -> None:
        self._step = step
        self.summed = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        """Refuse any other use. Waiting would not help a run whose inputs are overwritten."""
        with _TAKING_TURNS:
            if self._is_held:
                raise StateError(
                    "The model is in use, by another thread or by the run that made this call. "
                    "Bind one for each thread, or hold a lock from writing the inputs to reading "
                    "the outputs."
                )
            self._is_held = True
        try:
            yield
        finally:
            self._is_held = False

    def check_whole(self) -> None:
        """Raise a StateError if the weights are from two different steps."""
        if self.is_half_updated:
            raise StateError(
                f"Step {self.step + 1:,} has updated only some of the weights. Load a checkpoint, "
                "or bind the model again."
            )

    def is_pending(self, index: Index) -> bool:
        """Return whether a constant has yet to be computed."""
        may_be = not self.is_folded and index in self.computed
        return may_be and is_poisoned(self.trainable_tensors[index])

    def has_own_values(self, index: Index) -> bool:
        """Return whether a constant's values would be lost if they were not saved."""
        return index not in self.derived and not self.is_pending(index)

    def compute_again(self, indices: Iterable[Index]) -> None:
        """Make some computed constants pending, and with them all that are derived."""
        for index in {*indices, *self.derived}:
            poison(self.trainable_tensors[index])
        self.derived.clear()
        self.is_folded = not self.computed

"""Keeping models out of the memory in which another's weights train."""

import gc
import itertools
import threading
import weakref

from onert_backend.binding.tensors import ModelTensors
from onert_backend.errors import InvalidInputError, StateError

_bound: weakref.WeakSet[ModelTensors] = weakref.WeakSet()
_lock = threading.Lock()


def occupy(model: ModelTensors, *, is_given_memory: bool) -> None:
    """Enter a model that has written nothing yet, unless its memory is not free for it."""
    with _lock:
        if is_given_memory:
            _check_free(model)
        _bound.add(model)


def _check_free(model: ModelTensors) -> None:
    for (first, one), (second, other) in itertools.combinations(enumerate(model.pools), 2):
        if one._overlaps(other):
            raise InvalidInputError(f"Pools {first} and {second} share bytes. Give each its own.")
    if _clashes(model):
        gc.collect()  # A model that nobody holds may only be waiting for this.
    if _clashes(model):
        raise StateError(
            "This memory is in use by another model, and the weights that train in it would be "
            "overwritten. Close that model first, or give this one other memory."
        )


def _clashes(model: ModelTensors) -> bool:
    others = (other for other in _bound if other.memory.is_allocated)
    return any(_overwrites(model, other) or _overwrites(other, model) for other in others)


def _overwrites(model: ModelTensors, other: ModelTensors) -> bool:
    return any(pool._overlaps(tensor) for pool in model.pools for tensor in other.lasting)

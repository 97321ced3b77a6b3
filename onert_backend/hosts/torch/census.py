"""What the process holds before a first step, which has yet to show what it will touch."""

import gc
import weakref
from types import FunctionType
from typing import Any

import torch

from onert_backend.hosts.torch.ledger import storage_of


class Census:
    """One look through the garbage collector's objects. It keeps none of them alive.

    Attributes:
        storages: The bytes of each tensor's storage, by the storage's `id`.
        optimizers: By the `id` of the storage of each weight that they update.
        has_compiled: Whether there is a function or a module from `torch.compile`.
    """

    def __init__(self) -> None:
        if any(map(_is_compiled, _instances(FunctionType))):
            gc.collect()  # It may be garbage.
            self.has_compiled = any(map(_is_compiled, _instances(FunctionType)))
        else:
            self.has_compiled = False
        with torch._C.DisableTorchFunction():
            storages = [storage_of(tensor) for tensor in _instances(torch.Tensor)]
            self.storages = {id(each): each.nbytes() for each in storages if each is not None}
            self.optimizers = weakref.WeakValueDictionary[int, Any](
                (id(storage_of(weight)), optimizer)
                for optimizer in _instances(torch.optim.Optimizer)
                for group in vars(optimizer).get("param_groups", ())
                for weight in group["params"]
            )


def _instances(base: type) -> list[Any]:
    # `isinstance` would ask each object for its `__class__`, which wakes proxies and lazy modules.
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if issubclass(kind, base)}
    return [each for each in objects if type(each) in kinds]


def _is_compiled(function: FunctionType) -> bool:
    return hasattr(function, "get_compiler_config")

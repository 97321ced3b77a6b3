"""The tensors and optimizers that exist before a first step has shown what it will touch."""

import gc
import weakref
from typing import Any

import torch

from onert_backend.hosts.torch.storages import parts_of, storage_of


class LiveObjects:
    """One look through the garbage collector's objects. It keeps none of them alive.

    Attributes:
        storages: The bytes of each tensor's storage, by the storage's `id`.
        optimizers: By the `id` of the storage of each weight that they update.
    """

    def __init__(self) -> None:
        with torch._C.DisableTorchFunction():
            storages = [storage_of(tensor) for tensor in instances_of(torch.Tensor)]
            self.storages = {id(each): each.nbytes() for each in storages if each is not None}
            self.optimizers = weakref.WeakValueDictionary[int, Any](
                (id(storage_of(part)), optimizer)
                for optimizer in instances_of(torch.optim.Optimizer)
                for group in vars(optimizer).get("param_groups", ())
                for weight in group["params"]
                for part in parts_of(weight)
            )


def instances_of(base: type) -> list[Any]:
    """Return every object of a class in the process."""
    # `isinstance` would ask each object for its `__class__`, which wakes proxies and lazy modules.
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if issubclass(kind, base)}
    return [each for each in objects if type(each) in kinds]

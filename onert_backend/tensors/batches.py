"""Updating all of a registry's weights at once, with the checks and the tables made only once."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.kinds import Index
from onert_backend.ir.updates import Scheme, UpdateStep
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.trainable import TrainableTensor
from onert_backend.tensors.update import Update, UpdateBatch

_NORM_EPSILON = 1e-6  # as in PyTorch's clip_grad_norm_


class _Member(NamedTuple):
    tensor: Tensor
    is_gradient: bool


class Batches:
    """The batches of one registry, kept until a tensor is added or rebound."""

    def __init__(self, weights: Mapping[Index, Any], gradients: Mapping[Index, Any]) -> None:
        self._weights, self._gradients = weights, gradients
        self._kept: dict[Scheme, list[UpdateBatch]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of a registry must not take the batches, which hold the original's addresses.
        return Batches, (self._weights, self._gradients)

    def forget(self) -> None:
        self._kept.clear()

    def apply(self, scheme: Scheme, step: UpdateStep, max_norm: float | None) -> float | None:
        """Take a step for every weight. With `max_norm`, clip, and return the norm before that."""
        batches = self._kept.get(scheme) or self._prepare(scheme)
        norm = None
        if max_norm is not None:
            norm = step.scale * math.sqrt(sum(batch.squared_norm() for batch in batches))
            shrink = max_norm / (norm + _NORM_EPSILON)
            if shrink < 1 or math.isnan(norm):
                step = step._replace(scale=step.scale * shrink)
        for batch in batches:
            batch.apply(step)
        return norm

    def _prepare(self, scheme: Scheme) -> list[UpdateBatch]:
        pairs = self._pairs()
        updates = [weight._checked_update(gradient, scheme) for weight, gradient in pairs]
        members = [_Member(gradient, True) for _, gradient in pairs if isinstance(gradient, Tensor)]
        for update in updates:
            members += (_Member(tensor, False) for tensor in (update.weight, *update.variables))
        _check_apart(members)

        batches = [group[0].weight._batch(group) for group in _grouped(updates)]
        # A gradient that was copied from another backend must be copied again for the next step.
        if all(u.gradient is gradient for u, (_, gradient) in zip(updates, pairs, strict=True)):
            for member in members:
                member.tensor._watch(self)
            self._kept[scheme] = batches
        return batches

    def _pairs(self) -> list[tuple[TrainableTensor, Any]]:
        """Return each weight that is to be updated, with its gradient."""
        for weight in self._weights.values():
            if not isinstance(weight, TrainableTensor):
                raise InvalidInputError(f"apply_all updates a TrainableTensor, not {weight!r}.")
        unfrozen = {i: weight for i, weight in self._weights.items() if not weight.is_frozen}
        pairs = [(w, self._gradients[i]) for i, w in unfrozen.items() if i in self._gradients]
        if unfrozen and not pairs:
            raise StateError("No weight has a gradient. Register one under the weight's index.")
        return pairs


def _check_apart(members: Iterable[_Member]) -> None:
    spaces: list[object] = []  # They need not be hashable or ordered.

    def place(member: _Member) -> tuple[int, int]:
        extent = member.tensor._extent
        if extent.space not in spaces:
            spaces.append(extent.space)
        return spaces.index(extent.space), extent.start

    # If any two overlap, then so do two that are neighbours in the order of addresses.
    in_order = sorted((member for member in members if member.tensor.total_size), key=place)
    for first, second in itertools.pairwise(in_order):
        if not first.tensor._overlaps(second.tensor):
            continue
        shared = f"{first.tensor} and {second.tensor} share bytes"
        if first.is_gradient and second.is_gradient:
            raise StateError(
                f"{shared}, but apply_all needs every gradient whole at once. Plan with "
                "accumulate=1, or notify no gradient's last use before the update, or call apply "
                "for each weight as soon as its gradient is ready."
            )
        raise StateError(f"{shared}, so they cannot be updated at once. Give each its own memory.")


def _grouped(updates: Iterable[Update]) -> list[list[Update]]:
    """Put together the updates that one kernel can do."""
    groups: list[list[Update]] = []
    for update in updates:
        if not update.weight.total_size:
            continue
        group = next((group for group in groups if _go_together(group[0], update)), None)
        if group is None:
            groups.append([update])
        else:
            group.append(update)
    return groups


def _go_together(a: Update, b: Update) -> bool:
    return (
        type(a.weight) is type(b.weight)
        and a.weight.data_type is b.weight.data_type
        and a.gradient.data_type is b.gradient.data_type
        and a.weight.require_buffer().arena._reaches(b.weight.require_buffer().arena)
    )

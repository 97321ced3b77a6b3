"""Updating all of a registry's weights at once, with the checks and the tables made only once."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.kinds import Index
from onert_backend.ir.updates import Scheme, StepNumbers, next_step
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.trainable import TrainableTensor
from onert_backend.tensors.update import Update, UpdateBatch

_NORM_EPSILON = 1e-6  # as in PyTorch's clip_grad_norm_


class _Member(NamedTuple):
    tensor: Tensor
    is_gradient: bool


class _InStep(NamedTuple):
    """Weights that have taken equally many steps, so that the same numbers serve them all."""

    weights: list[TrainableTensor]
    batches: list[UpdateBatch]

    @property
    def still_agrees(self) -> bool:
        """Whether no weight has taken a step by itself, or started afresh."""
        counts = {weight.step_count for weight in self.weights}
        return len(counts) == 1 and 0 not in counts


class Batches:
    """The batches of one registry, kept until a tensor is added or rebound."""

    def __init__(self, weights: Mapping[Index, Any], gradients: Mapping[Index, Any]) -> None:
        self._weights = weights
        self._gradients = gradients
        self._kept: dict[Scheme, list[_InStep]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of a registry must not take the batches, which hold the original's addresses.
        return Batches, (self._weights, self._gradients)

    def forget(self) -> None:
        self._kept.clear()

    def apply(
        self, scheme: Scheme, numbers: StepNumbers, run_step: int | None, max_norm: float | None
    ) -> float | None:
        """Take a step for every weight. With `max_norm`, clip, and return the norm before that."""
        counts_steps = scheme.counts_steps
        groups = self._kept.get(scheme)
        if not groups or (counts_steps and not all(group.still_agrees for group in groups)):
            groups = self._prepare(scheme, run_step)

        norm = None
        shrink = 1.0
        if max_norm is not None:
            squares = (batch.squared_norm() for group in groups for batch in group.batches)
            norm = numbers(1).scale * math.sqrt(sum(squares))
            if not norm + _NORM_EPSILON <= max_norm:  # A NaN spreads, as in PyTorch.
                shrink = max_norm / (norm + _NORM_EPSILON)
        for weights, batches in groups:
            number = next_step(weights[0], run_step) if counts_steps else 1
            step = numbers(number)
            if shrink != 1:
                step = step._replace(scale=step.scale * shrink)
            for batch in batches:
                batch.apply(step)
            for weight in weights if counts_steps else ():
                weight.step_count = number
        return norm

    def _prepare(self, scheme: Scheme, run_step: int | None) -> list[_InStep]:
        pairs = self._pairs()
        updates = [weight._checked_update(gradient, scheme) for weight, gradient in pairs]
        members = [_Member(gradient, True) for _, gradient in pairs if isinstance(gradient, Tensor)]
        for update in updates:
            members += (_Member(tensor, False) for tensor in (update.weight, *update.variables))
        _check_apart(members)

        by_step: dict[int, list[Update]] = defaultdict(list)
        for update in updates:
            by_step[next_step(update.weight, run_step) if scheme.counts_steps else 1].append(update)
        groups = [
            _InStep(
                [update.weight for update in in_step],
                [alike[0].weight._batch(alike) for alike in _grouped(in_step)],
            )
            for in_step in by_step.values()
        ]
        # A gradient that was copied from another backend must be copied again for the next step.
        if all(u.gradient is gradient for u, (_, gradient) in zip(updates, pairs, strict=True)):
            for member in members:
                member.tensor._watch(self)
            self._kept[scheme] = groups
        return groups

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

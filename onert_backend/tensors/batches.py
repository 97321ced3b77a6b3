"""Updating all of a registry's weights at once, with the checks and the tables made only once."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from onert_backend.errors import StateError
from onert_backend.ir.kinds import Index
from onert_backend.ir.updates import StepNumbers, UpdateScheme, UpdateStep, next_step
from onert_backend.tensors.interface import ITensor, ITrainableTensor
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.trainable import StepCounter, TrainableTensor
from onert_backend.tensors.update import Update, UpdateBatch, squared_norm

_NORM_EPSILON = 1e-6  # as in PyTorch's clip_grad_norm_


class _Member(NamedTuple):
    tensor: Tensor
    is_gradient: bool


class _Alone(NamedTuple):
    """The batch of a weight that has the interface, and none of `TrainableTensor`'s kernels."""

    weight: ITrainableTensor
    gradient: ITensor
    scheme: UpdateScheme

    def squared_norm(self) -> float:
        return squared_norm([self.gradient])

    def apply(self, step: UpdateStep) -> None:
        self.weight.apply_update(self.gradient, step, self.scheme)


class _InStep(NamedTuple):
    """Weights that have taken equally many steps, so that the same numbers serve them all."""

    first: ITrainableTensor
    counter: StepCounter | ITrainableTensor
    batches: Sequence[UpdateBatch | _Alone]


class Batches:
    """The batches of one registry, kept until a tensor is added or rebound."""

    def __init__(self, weights: Mapping[Index, Any], gradients: Mapping[Index, Any]) -> None:
        self._weights = weights
        self._gradients = gradients
        self._kept: dict[UpdateScheme, list[_InStep]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of a registry must not take the batches, which hold the original's addresses.
        return Batches, (self._weights, self._gradients)

    def forget(self) -> None:
        self._kept.clear()

    def apply(
        self,
        scheme: UpdateScheme,
        numbers: StepNumbers,
        run_step: int | None,
        max_norm: float | None,
    ) -> float | None:
        """Take a step for every weight. With `max_norm`, clip, and return the norm before that."""
        groups = self._kept.get(scheme) or self._prepare(scheme, run_step)
        norm = None
        shrink = 1.0
        if max_norm is not None:
            squares = (batch.squared_norm() for group in groups for batch in group.batches)
            norm = numbers(1).scale * math.sqrt(sum(squares))
            if not norm + _NORM_EPSILON <= max_norm:  # A NaN spreads, as in PyTorch.
                shrink = max_norm / (norm + _NORM_EPSILON)
        for first, counter, batches in groups:
            number = next_step(first, run_step) if scheme.counts_steps else 1
            step = numbers(number)
            if shrink != 1:
                step = step._replace(scale=step.scale * shrink)
            for batch in batches:
                batch.apply(step)
            if scheme.counts_steps:
                counter.step_count = number
        return norm

    def _prepare(self, scheme: UpdateScheme, run_step: int | None) -> list[_InStep]:
        members = []
        updates = []
        alone = []
        copies_a_gradient = False
        for weight, gradient in self._pairs():
            if isinstance(gradient, Tensor):
                members.append(_Member(gradient, True))
            if not isinstance(weight, TrainableTensor):
                alone.append(_InStep(weight, weight, [_Alone(weight, gradient, scheme)]))
                continue
            update = weight._checked_update(gradient, scheme)
            updates.append(update)
            members += (_Member(tensor, False) for tensor in (weight, *update.variables))
            copies_a_gradient |= update.gradient is not gradient
        _check_apart(members)

        groups = [*_in_step(updates, scheme, run_step), *alone]
        if not copies_a_gradient:  # One from another backend must be copied again for each step.
            for member in members:
                member.tensor._watch(self)
            self._kept[scheme] = groups
        return groups

    def _pairs(self) -> list[tuple[ITrainableTensor, ITensor]]:
        """Return each weight that is to be updated, with its gradient."""
        listed = self._weights.items()
        unfrozen = {i: weight for i, weight in listed if not getattr(weight, "is_frozen", False)}
        pairs = [(w, self._gradients[i]) for i, w in unfrozen.items() if i in self._gradients]
        if unfrozen and not pairs:
            raise StateError("No weight has a gradient. Register one under the weight's index.")
        return pairs


def _in_step(
    updates: Iterable[Update], scheme: UpdateScheme, run_step: int | None
) -> Iterator[_InStep]:
    """Part some updates by the number of their next step, and give each part one counter."""
    by_number: dict[int, list[Update]] = defaultdict(list)
    for update in updates:
        number = next_step(update.weight, run_step) if scheme.counts_steps else 1
        by_number[number].append(update)
    for number, together in by_number.items():
        counter = StepCounter(number - 1, is_shared=True)
        for update in together if scheme.counts_steps else ():
            update.weight._count_with(counter)
        batches = [alike[0].weight._batch(alike) for alike in _grouped(together)]
        yield _InStep(together[0].weight, counter, batches)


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

"""Feeding samples to a bound model: to update it, or to score it."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from onert_backend.binding.model import BoundModel
from onert_backend.errors import InvalidInputError
from onert_backend.finetuning.objective import Objective
from onert_backend.finetuning.samples import Array, Samples, in_parts
from onert_backend.operators.interface import OperatorSet
from onert_backend.operators.layers import LossKind
from onert_backend.operators.losses import Loss
from onert_backend.tensors.tensor import Tensor


class Score(NamedTuple):
    """The mean loss on some samples and, for a classifier, the share that it gets right."""

    loss: float
    accuracy: float | None


class Session:
    """A run always has the plan's batch. Where samples are short, some repeat and do not count."""

    def __init__(self, model: BoundModel, operators: OperatorSet, objective: Objective) -> None:
        self.model = model
        self._operators = operators
        self._objective = objective
        self._rows = model.inputs[0].shape[0]
        self._runs = model.plan.accumulate or 1

    def update(self, samples: Samples, batch: list[int]) -> float:
        """Take one step of the optimizer, and return the batch's mean loss."""
        total = 0.0
        for run in range(self._runs):
            rows = batch[run * self._rows : (run + 1) * self._rows]
            # The model averages its runs' gradients, so each is weighted by its share of the batch.
            loss = self._load(samples, rows or batch[:1], self._runs * len(rows) / len(batch))
            total += self.model.run(self._operators, loss=loss)
        return total / self._runs

    def score(self, samples: Samples, chosen: Sequence[int]) -> Score:
        objective = self._objective
        total = 0.0
        right = 0.0
        for start in range(0, len(chosen), self._rows):
            rows = list(chosen[start : start + self._rows])
            total += self.model.evaluate(self._operators, loss=self._load(samples, rows, len(rows)))
            output = self.model.outputs[0]
            for part in in_parts(len(rows), output.shape[1:]) if objective.is_classifier else ():
                expected = objective.expected(samples, rows[part])
                right += objective.share_right(samples, _part_of(output, part).read(), expected)
        return Score(total / len(chosen), right / len(chosen) if objective.is_classifier else None)

    def check_logits(self, samples: Samples) -> None:
        """Refuse a model whose output is taken for logits, and holds probabilities."""
        if self._objective.kind is not LossKind.CROSS_ENTROPY:
            return
        self.score(samples, range(min(self._rows, len(samples))))
        output = self.model.outputs[0]
        outputs = _part_of(output, next(in_parts(self._rows, output.shape[1:]))).read()
        if outputs.min() >= 0 and np.allclose(outputs.sum(self._objective.axis), 1, atol=1e-4):
            raise InvalidInputError(
                "The model gives probabilities, and its last operator is no softmax, so its logits "
                "cannot be found. Export it without what follows the softmax, or give --loss mse."
            )

    def is_sound(self, samples: Samples) -> bool:
        """Return whether the weights, their variables and the loss on one sample are all finite."""
        weights = (
            self.model.registry.trainable_tensors[w.operand] for w in self.model.plan.weights
        )
        for tensor in (each for weight in weights for each in (weight, *weight.opt_vars)):
            arena, offset, _ = tensor.require_buffer()
            flat = arena.tensor(offset, math.prod(tensor.shape), tensor.data_type)  # type: ignore[attr-defined]
            parts = (_part_of(flat, part) for part in in_parts(flat.shape[0], ()))
            if not all(np.isfinite(part.read()).all() for part in parts):
                return False
        return math.isfinite(self.score(samples, [0]).loss)

    def _load(self, samples: Samples, rows: list[int], weight: float) -> Loss:
        filled = [rows[k % len(rows)] for k in range(self._rows)]
        _fill(self.model.inputs[0], samples.read_inputs, filled)
        _fill(self.model.labels[0], partial(self._objective.expected, samples), filled)
        return Loss(self._objective.kind, self._objective.axis, len(rows), weight)


def _fill(tensor: Tensor, read: Callable[[list[int]], Array], rows: list[int]) -> None:
    """Write a batch in parts, so that there is never a second copy of it."""
    for part in in_parts(len(rows), tensor.shape[1:]):
        target = _part_of(tensor, part)
        target.write(read(rows[part]).reshape(target.shape))


def _part_of(tensor: Tensor, rows: slice) -> Tensor:
    arena, offset, _ = tensor.require_buffer()
    start = offset + rows.start * tensor.total_size // tensor.shape[0]
    shape = rows.stop - rows.start, *tensor.shape[1:]
    return arena.tensor(start, shape, tensor.data_type)  # type: ignore[attr-defined]

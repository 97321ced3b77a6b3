"""What the labels mean to a model: its loss, what the loss is given, and what counts as right."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onert_backend.errors import InvalidInputError
from onert_backend.finetuning.arrays import squeezed
from onert_backend.finetuning.samples import Array, Samples
from onert_backend.ir.graph import Graph
from onert_backend.ir.operand import Shape
from onert_backend.operators.layers import Around, LossKind
from onert_backend.operators.losses import class_axis, ending_of

_MOST_CLASSES = 1_000_000
_SUM_TOLERANCE = 1e-3  # of probabilities that were rounded, or stored as float16


class _Output(NamedTuple):
    """One sample of a model's output, and the axis of its classes."""

    shape: Shape
    axis: int

    @classmethod
    def of(cls, graph: Graph) -> "_Output":
        shape = graph.operands[graph.subgraphs[0].outputs[0]].shape[1:]
        return cls(shape, class_axis(graph) - 1) if shape else cls((1,), 0)

    @property
    def classes(self) -> int:
        return self.shape[self.axis]

    @property
    def places(self) -> Shape:
        """The shape of a sample's class numbers."""
        return squeezed(self.shape[: self.axis] + self.shape[self.axis + 1 :])


class _Extremes(NamedTuple):
    least: float
    most: float
    are_whole: bool


def _extremes(samples: Samples) -> _Extremes:
    found = _Extremes(math.inf, -math.inf, True)
    for _, labels in samples.labels.parts():
        found = _Extremes(
            min(found.least, float(labels.min())),
            max(found.most, float(labels.max())),
            found.are_whole and not (labels % 1).any(),
        )
    return found


def outputs_for(graph: Graph, samples: Samples, loss: str | None) -> int:
    """Return how many outputs a new head needs for some labels."""
    output = _Output.of(graph)
    shape = squeezed(samples.labels.shape)
    if shape != output.places:
        return math.prod(shape) // math.prod(output.places) or 1  # `Objective` checks the shape.
    least, most, are_whole = _extremes(samples)
    if not are_whole or (loss == LossKind.MEAN_SQUARED_ERROR and not samples.classes):
        return 1
    if not 0 <= least < most < _MOST_CLASSES:
        raise InvalidInputError(
            f"{samples.name}: a new head needs two classes or more, numbered from 0 to under "
            f"{_MOST_CLASSES:,}, and the labels run from {least:,.0f} to {most:,.0f}."
        )
    return int(most) + 1


@dataclass(frozen=True)
class Objective:
    """A loss for a model.

    Attributes:
        reason: Why it was taken, as a clause.
        is_classifier: Whether an answer is right or wrong.
    """

    kind: LossKind
    reason: str
    is_classifier: bool
    _output: _Output

    @classmethod
    def choose(cls, graph: Graph, samples: Samples, name: str | None) -> "Objective":
        """Take the loss that is named, or else the one that suits the model and the labels."""
        output = _Output.of(graph)
        ending = ending_of(graph)
        _check_shape(samples, output)
        suited = _suited(samples, output)
        kind = ending.loss if ending else suited
        if ending:
            reason = f"on the logits before the model's {ending.name}"
        elif kind is LossKind.MEAN_SQUARED_ERROR:
            reason = "since the labels are no classes"
        else:
            reason = "taking the model's output for logits"
        if name is not None and LossKind(name) is not kind:
            if ending and name != LossKind.MEAN_SQUARED_ERROR:
                raise InvalidInputError(
                    f"The model ends in a {ending.name}, so its loss is {ending.loss} or mse."
                )
            kind = LossKind(name)
            reason = "as asked"
        if kind is LossKind.CROSS_ENTROPY and output.classes == 1:
            raise InvalidInputError("The model has one output, so cross-entropy cannot train it.")
        is_classifier = kind is not LossKind.MEAN_SQUARED_ERROR or _are_numbers(samples, output)
        objective = cls(kind, reason, is_classifier, output)
        objective.check(samples)
        return objective

    @property
    def axis(self) -> int:
        """That of the classes in the model's output."""
        return self._output.axis + 1

    def check(self, samples: Samples) -> None:
        """Refuse labels of the wrong shape, or out of range."""
        output = self._output
        _check_shape(samples, output)
        are_numbers = _are_numbers(samples, output)
        is_named = not all(name.isdigit() for name in filter(None, samples.classes))
        if is_named and len(samples.classes) != max(output.classes, 2):
            raise InvalidInputError(
                f"{samples.name} has {len(samples.classes):,} classes, and the model has "
                f"{output.classes:,} outputs. Give --new-head, or name each folder by its number."
            )
        if not are_numbers and self.kind is LossKind.MEAN_SQUARED_ERROR:
            return
        most = output.classes - 1 if are_numbers else 1
        for first, labels in samples.labels.parts():
            is_wrong = (labels < 0) | (labels > most) | (are_numbers & (labels % 1 > 0))
            if is_wrong.any():
                row, *_ = place = tuple(np.argwhere(is_wrong)[0])
                meant = "whole class numbers" if are_numbers else f"the labels of {self.kind}"
                advice = "For classes of your own, give --new-head." if are_numbers else ""
                raise InvalidInputError(
                    f"{samples.name}: sample {first + row:,} has the label {labels[place]}, and "
                    f"{meant} run from 0 to {most:,} in this model. {advice}".strip()
                )

    def expected(self, samples: Samples, rows: list[int]) -> Array:
        """Return some labels in the shape of the output."""
        labels = samples.labels.read(rows)
        if _are_numbers(samples, self._output):
            outer, classes, inner = Around.axis(self._output.shape, self._output.axis)
            labels = labels.reshape(-1, outer, 1, inner) == np.arange(classes)[:, None]
        return labels.astype(np.float32).reshape(len(rows), *self._output.shape)

    def share_right(self, samples: Samples, outputs: Array, expected: Array) -> float:
        """Return how much of each of some samples is right, summed over them."""
        outputs = outputs.reshape(expected.shape)
        if self.kind is LossKind.BINARY_CROSS_ENTROPY and not _are_numbers(samples, self._output):
            is_right = (outputs > 0) == (expected > 0.5)
        else:
            is_right = outputs.argmax(self.axis) == expected.argmax(self.axis)
        return int(is_right.sum()) / (is_right.size // len(expected))


def _are_numbers(samples: Samples, output: _Output) -> bool:
    """Return whether the labels are class numbers, and not in the output's shape."""
    return squeezed(samples.labels.shape) != squeezed(output.shape)


def _check_shape(samples: Samples, output: _Output) -> None:
    if squeezed(samples.labels.shape) not in (squeezed(output.shape), output.places):
        count = len(samples)
        raise InvalidInputError(
            f"{samples.name}: its labels have the shape {(count, *samples.labels.shape)}. The "
            f"model takes class numbers of shape {(count, *output.places)}, or values of shape "
            f"{(count, *output.shape)}."
        )


def _suited(samples: Samples, output: _Output) -> LossKind:
    """Return the loss that some labels call for, if the model's output is taken for logits."""
    if _are_numbers(samples, output):
        return LossKind.CROSS_ENTROPY
    least, most, are_whole = _extremes(samples)
    if least < 0 or most > 1:
        return LossKind.MEAN_SQUARED_ERROR
    sums = (
        labels.reshape(-1, *output.shape).sum(output.axis + 1, dtype=np.float64)
        for _, labels in samples.labels.parts()
    )
    if output.classes > 1 and all(np.allclose(each, 1, atol=_SUM_TOLERANCE) for each in sums):
        return LossKind.CROSS_ENTROPY
    return LossKind.BINARY_CROSS_ENTROPY if are_whole else LossKind.MEAN_SQUARED_ERROR

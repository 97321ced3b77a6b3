"""What is known of a tensor before the model runs: its type, and intervals for all else."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from onert_backend.formats.onnx.file import MAX_SHAPE_VALUES


class MismatchError(Exception):
    """An operator's inputs do not fit together."""


class Dim(NamedTuple):
    """A dimension. If the data decides it, `size` is the most that it can be, or None."""

    size: int | None
    exact: bool = True


UNBOUNDED = Dim(None, exact=False)
Dims: TypeAlias = tuple[Dim, ...]


class Intervals(NamedTuple):
    """Limits on a tensor's values, as float64: one pair for each value, or one pair for all."""

    low: NDArray[Any]
    high: NDArray[Any]


class ScalarInterval(NamedTuple):
    """Limits on one value. Where it is known they are equal, and keep all its digits."""

    low: float
    high: float


ANY_NUMBER = Intervals(np.array(-np.inf), np.array(np.inf))
ANY_TRUTH = Intervals(np.array(0.0), np.array(1.0))


@dataclass(frozen=True, eq=False)
class TensorFact:
    """A tensor's type and shape, and what is known of its values.

    Attributes:
        element: ONNX's number for its data type, or 0 if that is unknown.
        axes: None if even its rank is unknown.
        value: Its values, if they are few and the same in every run.
        interval: Limits on its values otherwise, if there are any.
        count: How many values it has, where that is known and its axes are not.
        kind: Words for what it is, if it is no plain tensor, such as "a sequence".
        is_assumed: Whether the bounds on its axes are likely, and not proven.
    """

    element: int = 0
    axes: Dims | None = None
    value: NDArray[Any] | None = None
    interval: Intervals | None = None
    count: Dim | None = None
    kind: str | None = None
    is_assumed: bool = False

    @property
    def is_bounded(self) -> bool:
        return self.axes is not None and all(axis.size is not None for axis in self.axes)

    @property
    def is_exact(self) -> bool:
        return self.axes is not None and all(axis.exact for axis in self.axes)

    @property
    def is_small(self) -> bool:
        """Whether it may decide a shape, so that each of its values is followed."""
        return self.is_exact and math.prod(filter(None, self.shape)) <= MAX_SHAPE_VALUES

    @property
    def dims(self) -> Dims:
        """The axes of a tensor whose rank is known."""
        assert self.axes is not None
        return self.axes

    @property
    def shape(self) -> tuple[int, ...]:
        """The largest shape of a bounded tensor."""
        return tuple(axis.size or 0 for axis in self.dims)

    @property
    def limits(self) -> Intervals:
        """The limits on its values, however little is known."""
        if self.value is not None:
            return Intervals(self.value.astype(np.float64), self.value.astype(np.float64))
        return self.interval or (ANY_TRUTH if self.element == onnx.TensorProto.BOOL else ANY_NUMBER)

    def entries(self) -> list[ScalarInterval]:
        """Return the least and the most of each value of a small tensor."""
        if not self.is_small:
            raise MismatchError("a list of sizes or axes has no fixed length")
        if self.value is not None:
            return [ScalarInterval(number, number) for number in self.value.ravel().tolist()]
        low, high = (np.broadcast_to(limit, self.shape).ravel().tolist() for limit in self.limits)
        return list(map(ScalarInterval, low, high))


def exactly(shape: Iterable[int]) -> Dims:
    """Return the axes of a shape that is the same in every run."""
    return tuple(Dim(int(size)) for size in shape)


def between(low: float, high: float) -> Dim:
    """Return the axis whose size lies within these limits."""
    return Dim(max(0, int(high)), exact=low == high) if math.isfinite(high) else UNBOUNDED


def at_most(size: int | None) -> Dim:
    """Return an axis that the data may make shorter."""
    return Dim(size, exact=size == 0)


def product(axes: Sequence[Dim]) -> Dim:
    """Return the count of values in some bounded axes."""
    size = math.prod(axis.size or 0 for axis in axes)
    return Dim(size, exact=size == 0 or all(axis.exact for axis in axes))


def joined(axes: Sequence[Dim]) -> Dim:
    """Return the length of some bounded axes, laid end to end."""
    return Dim(sum(axis.size or 0 for axis in axes), exact=all(axis.exact for axis in axes))


def divided(axis: Dim, parts: int) -> Dim:
    """Return the longest of the even parts of a bounded axis."""
    return axis._replace(size=-(-(axis.size or 0) // parts))


def larger(a: Dim, b: Dim) -> Dim:
    """Return the axis that covers both."""
    if a.size is None or b.size is None:
        return UNBOUNDED
    return a if a == b else at_most(max(a.size, b.size))


def either(a: TensorFact, b: TensorFact) -> TensorFact:
    """Return what holds of a tensor that is one of two bounded ones."""
    if len(a.dims) != len(b.dims):
        return TensorFact(a.element, count=larger(product(a.dims), product(b.dims)))
    return TensorFact(a.element, tuple(map(larger, a.dims, b.dims)))


def fact_of(declared: onnx.TypeProto) -> TensorFact:
    """Return what a type says. A dimension that is no number has no bound."""
    form = declared.WhichOneof("value")
    if form not in (None, "tensor_type"):
        return TensorFact(kind=_KINDS.get(form, "an opaque value"))
    tensor = declared.tensor_type
    if tensor.elem_type == onnx.TensorProto.STRING:
        return TensorFact(kind="a tensor of strings")
    axes = (Dim(d.dim_value) if is_fixed(d) else UNBOUNDED for d in tensor.shape.dim)
    return TensorFact(tensor.elem_type, tuple(axes) if tensor.HasField("shape") else None)


def is_fixed(dimension: onnx.TensorShapeProto.Dimension) -> bool:
    """Return whether a dimension is a number. Some exporters write -1 for an unknown one."""
    return dimension.HasField("dim_value") and dimension.dim_value >= 0


_KINDS = {
    "sequence_type": "a sequence",
    "optional_type": "an optional",
    "sparse_tensor_type": "a sparse tensor",
    "map_type": "a map",
}


@dataclass(frozen=True)
class NodeCall:
    """A node, with what is known of its inputs. None stands for an input that is left out."""

    node: onnx.NodeProto
    inputs: Sequence[TensorFact | None]
    opset: int

    @property
    def name(self) -> str:
        """Its operator, after the domain unless that is ONNX's own."""
        return f"{self.node.domain}.{self.node.op_type}" if self.node.domain else self.node.op_type

    @property
    def given(self) -> list[TensorFact]:
        return [fact for fact in self.inputs if fact is not None]

    def __getitem__(self, slot: int) -> TensorFact:
        if (fact := self.optional(slot)) is None:
            raise MismatchError(f"input {slot} is missing")
        return fact

    def optional(self, slot: int) -> TensorFact | None:
        return self.inputs[slot] if slot < len(self.inputs) else None

    def with_input(self, slot: int, fact: TensorFact) -> "NodeCall":
        return replace(self, inputs=[*self.inputs[:slot], fact, *self.inputs[slot + 1 :]])

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (onnx.helper.get_attribute_value(a) for a in self.node.attribute if a.name == name)
        return next(found, default)

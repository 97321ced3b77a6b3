"""What the benchmarks time, and how a backend does it. Importing this needs no test package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onert_backend.backend.interface import Backend
from onert_backend.ir.data_type import DataType, Layout
from onert_backend.ir.operand import OperandInfo, Shape
from onert_backend.ir.optimizers import SGD, Adam, AdamW, Optimizer
from onert_backend.tensors.registry import TensorRegistry
from onert_backend.tensors.tensor import Tensor
from onert_backend.training.builder import TensorBuilder

Array: TypeAlias = NDArray[Any]

FILL_VALUE = 0.5

_FLOAT_BYTES = 4
_IMAGE_PIXELS = 1 << 16  # More than this make a batch.
_IMAGE_WIDTH = 16
_PERIOD = 4099  # a prime, so that a value in the wrong place shows


@dataclass(frozen=True, slots=True)
class Job:
    """One operation, with its memory ready.

    Attributes:
        call: Does it, or only queues it.
        synchronize: Waits for what is queued.
        result: Returns the values that it has written.
    """

    call: Callable[[], object]
    synchronize: Callable[[], object]
    result: Callable[[], Array]

    def run(self) -> None:
        """Do it once, and wait for it."""
        self.call()
        self.synchronize()


class ModelTensor(NamedTuple):
    """A tensor of a forward pass, and whether making it ends the life of the one before."""

    shape: Shape
    is_weight: bool
    frees_previous: bool


class Contestant(ABC):
    """A backend, or a library to compare backends with. It works on copies of the arrays given."""

    @abstractmethod
    def fill(self, target: Array) -> Job:
        """Set each value to `FILL_VALUE`."""

    @abstractmethod
    def copy(self, source: Array, data_type: DataType) -> Job:
        """Copy to a tensor of this type."""

    @abstractmethod
    def change_layout(self, source: Array, layout: Layout, new_layout: Layout) -> Job:
        """Copy images to the other layout."""

    @abstractmethod
    def accumulate(self, target: Array, source: Array) -> Job:
        """Add in place."""

    @abstractmethod
    def step(self, optimizer: Optimizer, weights: Sequence[Array], gradient: Array) -> Job:
        """Take a step for weights whose gradients repeat these values. The result is the last."""

    @abstractmethod
    def allocate(self, model: Sequence[ModelTensor]) -> Job:
        """Get memory for float32 tensors and for Adam's moments, and free it."""


class OnBackend(Contestant):
    """A backend, through its public API. Outside a model, each tensor has its own arena."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def tensor(self, values: Array, layout: Layout = Layout.UNKNOWN) -> Tensor:
        arena = self._backend.allocate(values.nbytes)
        tensor = arena.tensor(0, values.shape, values.dtype, layout=layout)
        tensor.write(values)
        return tensor

    def weights(
        self, optimizer: Optimizer, weights: Sequence[Array], gradient: Array
    ) -> TensorRegistry:
        registry = TensorRegistry()
        builder = TensorBuilder(registry, self._backend, optimizer=optimizer)
        for index, values in enumerate(weights):
            info = OperandInfo(values.shape, values.dtype, constant=True)
            builder.register_tensor_info(index, info)
            builder.register_backward_tensor_info(index, info)
            builder.notify_backward_first_use(index)
        builder.allocate()
        builder.allocate_backward()
        for index, values in enumerate(weights):
            registry.trainable_tensors[index].write(values)
            registry.gradient_tensors[index].write(np.resize(gradient, values.shape))
        return registry

    def job(self, call: Callable[[], object], target: Tensor) -> Job:
        return Job(call, self._backend.synchronize, target.read)

    def fill(self, target: Array) -> Job:
        tensor = self.tensor(target)
        return self.job(lambda: tensor.fill(FILL_VALUE), tensor)

    def copy(self, source: Array, data_type: DataType) -> Job:
        old = self.tensor(source)
        new = self.tensor(np.zeros(source.shape, data_type.numpy))
        return self.job(lambda: new.copy_from(old), new)

    def change_layout(self, source: Array, layout: Layout, new_layout: Layout) -> Job:
        shape = source.transpose(axes_between(layout, new_layout)).shape
        old = self.tensor(source, layout)
        new = self.tensor(np.zeros(shape, source.dtype), new_layout)
        return self.job(lambda: new.copy_from(old), new)

    def accumulate(self, target: Array, source: Array) -> Job:
        total = self.tensor(target)
        term = self.tensor(source)
        return self.job(lambda: total.accumulate(term), total)

    def step(self, optimizer: Optimizer, weights: Sequence[Array], gradient: Array) -> Job:
        if len(weights) > 1:
            registry = self.weights(optimizer, weights, gradient)
            last = registry.trainable_tensors[len(weights) - 1]
            return self.job(lambda: optimizer.apply_all(registry), last)
        (values,) = weights
        weight = self._backend.tensor_types.trainable(OperandInfo(values.shape, values.dtype))
        weight.set_buffer(self.tensor(values).buffer)
        for _ in range(optimizer.variable_count):
            weight.append_opt_var(self.tensor(np.zeros_like(values)))
        slope = self.tensor(np.resize(gradient, values.shape))
        return self.job(lambda: optimizer.apply(weight, slope), weight)

    def allocate(self, model: Sequence[ModelTensor], *, share: bool = False) -> Job:
        def build() -> None:
            registry = TensorRegistry()
            with TensorBuilder(registry, self._backend, optimizer=Adam(), share=share) as builder:
                for index, (shape, is_weight, frees_previous) in enumerate(model):
                    info = OperandInfo(shape, DataType.FLOAT32, constant=is_weight)
                    builder.register_tensor_info(index, info)
                    builder.notify_first_use(index)
                    if frees_previous:
                        builder.notify_last_use(index - 1)
                builder.allocate()

        return Job(build, self._backend.synchronize, no_result)


def no_result() -> Array:
    return np.empty(0)


def axes_between(layout: Layout, new_layout: Layout) -> list[int]:
    """Return the axes of the first, in the order that the second has them."""
    return [layout.index(axis) for axis in new_layout]


def values_of(shape: Shape | int, seed: int = 0) -> Array:
    """Return float32 values from 1 to 2, far from the subnormals that slow a CPU down."""
    return np.resize(1 + np.random.default_rng(seed).random(_PERIOD, np.float32), shape)


def images_of(size: int, channels: int, layout: Layout) -> Array:
    """Return a batch of images that takes at most `size` bytes, and nearly that."""
    pixels = size // (_FLOAT_BYTES * channels)
    batch = max(1, pixels // _IMAGE_PIXELS)
    lengths = {"N": batch, "H": pixels // batch // _IMAGE_WIDTH, "W": _IMAGE_WIDTH, "C": channels}
    return values_of(tuple(lengths[axis] for axis in layout))


def forward_pass(count: int) -> Iterator[ModelTensor]:
    """Yield small tensors, of which every tenth is a weight and every fourth is kept to the end."""
    for index in range(count):
        shape = 1 + index * 7 % 64, 4
        yield ModelTensor(shape, is_weight=index % 10 == 9, frees_previous=index % 4 != 0)


Operation: TypeAlias = Callable[[Contestant, int], Job]
"""Makes a contestant's job for float32 tensors of some bytes."""


def _floats(size: int, seed: int = 0) -> Array:
    return values_of(size // _FLOAT_BYTES, seed)


def _copy(data_type: DataType) -> Operation:
    return lambda on, size: on.copy(_floats(size), data_type)


def _change_layout(layout: Layout, new_layout: Layout, channels: int) -> Operation:
    return lambda on, size: on.change_layout(images_of(size, channels, layout), layout, new_layout)


def _step(optimizer: Optimizer) -> Operation:
    return lambda on, size: on.step(optimizer, [_floats(size)], values_of(_PERIOD, seed=1))


OPERATIONS: dict[str, Operation] = {
    "fill": lambda on, size: on.fill(_floats(size)),
    "copy": _copy(DataType.FLOAT32),
    "to_float16": _copy(DataType.FLOAT16),
    "to_bfloat16": _copy(DataType.BFLOAT16),
    "to_nchw_3_channels": _change_layout(Layout.NHWC, Layout.NCHW, 3),
    "to_nhwc_3_channels": _change_layout(Layout.NCHW, Layout.NHWC, 3),
    "to_nchw_64_channels": _change_layout(Layout.NHWC, Layout.NCHW, 64),
    "to_nhwc_64_channels": _change_layout(Layout.NCHW, Layout.NHWC, 64),
    "accumulate": lambda on, size: on.accumulate(_floats(size), _floats(size, seed=1)),
    "sgd": _step(SGD()),
    "momentum": _step(SGD(momentum=0.9)),
    "adam": _step(Adam()),
    "adamw": _step(AdamW()),
}

SIZES = {"4KiB": 4 << 10, "1MiB": 1 << 20, "256MiB": 256 << 20}

WEIGHT_SHAPES: dict[str, list[Shape]] = {
    "300x4KiB": [(32, 32)] * 300,
    "20x4MiB": [(1024, 1024)] * 20,
}


def step_all(on: Contestant, shapes: Sequence[Shape]) -> Job:
    """Return the job of one Adam step for a whole model."""
    return on.step(Adam(), [values_of(shape) for shape in shapes], values_of(_PERIOD, seed=1))

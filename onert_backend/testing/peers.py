"""The workloads in NumPy and in PyTorch, each in place and in the quickest way that it offers."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from onert_backend.errors import BackendUnavailableError
from onert_backend.ir.data_type import DataType, Layout
from onert_backend.ir.operand import Shape
from onert_backend.ir.optimizers import SGD, Adam, AdamW, Optimizer
from onert_backend.testing.workloads import (
    FILL_VALUE,
    Array,
    Contestant,
    Job,
    ModelTensor,
    axes_between,
    no_result,
)


class OnNumPy(Contestant):
    """NumPy, with ml_dtypes for bfloat16."""

    def fill(self, target: Array) -> Job:
        array = target.copy()
        return self._job(lambda: array.fill(FILL_VALUE), array)

    def copy(self, source: Array, data_type: DataType) -> Job:
        old = source.copy()
        new = np.zeros(source.shape, data_type.numpy)
        return self._job(lambda: np.copyto(new, old, "unsafe"), new)

    def change_layout(self, source: Array, layout: Layout, new_layout: Layout) -> Job:
        old = source.copy().transpose(axes_between(layout, new_layout))
        new = np.zeros(old.shape, old.dtype)
        return self._job(lambda: np.copyto(new, old), new)

    def accumulate(self, target: Array, source: Array) -> Job:
        total = target.copy()
        term = source.copy()
        return self._job(lambda: np.add(total, term, total), total)

    def step(self, optimizer: Optimizer, weights: Sequence[Array], gradient: Array) -> Job:
        arrays = [weight.copy() for weight in weights]
        steps = [_stepper(optimizer, w, np.resize(gradient, w.shape)) for w in arrays]

        def step_each() -> None:
            for step in steps:
                step()

        return self._job(steps[0] if len(steps) == 1 else step_each, arrays[-1])

    def allocate(self, model: Sequence[ModelTensor]) -> Job:
        zeros = partial(np.zeros, dtype=np.float32)
        return Job(lambda: _allocate_each(model, zeros), _nothing_is_queued, no_result)

    def _job(self, call: Callable[[], object], target: Array) -> Job:
        return Job(call, _nothing_is_queued, lambda: target)


class OnTorch(Contestant):
    """PyTorch, with its fused optimizers.

    Args:
        device: "cpu" or "cuda".
    """

    def __init__(self, device: str) -> None:
        import torch

        if device == "cuda" and not torch.cuda.is_available():
            raise BackendUnavailableError("PyTorch finds no CUDA device.")
        self._torch = torch
        self._device = device
        self._synchronize = torch.cuda.synchronize if device == "cuda" else _nothing_is_queued

    def fill(self, target: Array) -> Job:
        tensor = self._tensor(target)
        return self._job(lambda: tensor.fill_(FILL_VALUE), tensor)

    def copy(self, source: Array, data_type: DataType) -> Job:
        old = self._tensor(source)
        new = old.new_zeros(old.shape, dtype=getattr(self._torch, data_type))
        return self._job(lambda: new.copy_(old), new)

    def change_layout(self, source: Array, layout: Layout, new_layout: Layout) -> Job:
        old = self._tensor(source).permute(axes_between(layout, new_layout))
        new = old.new_zeros(old.shape)
        return self._job(lambda: new.copy_(old), new)

    def accumulate(self, target: Array, source: Array) -> Job:
        total = self._tensor(target)
        term = self._tensor(source)
        return self._job(lambda: total.add_(term), total)

    def step(self, optimizer: Optimizer, weights: Sequence[Array], gradient: Array) -> Job:
        tensors = [self._tensor(weight) for weight in weights]
        for tensor in tensors:
            tensor.grad = self._tensor(np.resize(gradient, tuple(tensor.shape)))
        settings: dict[str, Any]
        if isinstance(optimizer, SGD):
            settings = {"momentum": optimizer.momentum}
        else:
            settings = {"betas": (optimizer.beta1, optimizer.beta2), "eps": optimizer.epsilon}
        if isinstance(optimizer, AdamW):
            settings["weight_decay"] = optimizer.weight_decay
        kind = getattr(self._torch.optim, type(optimizer).__name__)
        fused = kind(tensors, lr=optimizer.learning_rate, fused=True, **settings)
        return self._job(fused.step, tensors[-1])

    def allocate(self, model: Sequence[ModelTensor]) -> Job:
        zeros = partial(self._torch.zeros, device=self._device)
        return Job(lambda: _allocate_each(model, zeros), self._synchronize, no_result)

    def _tensor(self, values: Array) -> Any:
        return self._torch.tensor(values, device=self._device)

    def _job(self, call: Callable[[], object], target: Any) -> Job:
        return Job(call, self._synchronize, lambda: target.float().numpy(force=True))


def _nothing_is_queued() -> None:
    """Stand in for `synchronize`, so that every contestant pays for the same calls."""


def _allocate_each(model: Sequence[ModelTensor], zeros: Callable[[Shape], object]) -> None:
    """Allocate each tensor at its first use and drop it after its last, with no plan."""
    weights = []
    activations = {}
    for index, (shape, is_weight, frees_previous) in enumerate(model):
        if is_weight:
            weights.append([zeros(shape) for _ in range(1 + Adam.variable_count)])
        else:
            activations[index] = zeros(shape)
        if frees_previous:
            activations.pop(index - 1, None)


def _stepper(optimizer: Optimizer, w: Array, g: Array) -> Callable[[], None]:
    """Return what takes a step for one weight, and allocates nothing."""
    rate = optimizer.learning_rate
    m, v, scratch = (np.zeros_like(w) for _ in range(3))
    numbers = itertools.count(1)

    def descend() -> None:
        np.subtract(w, np.multiply(g, rate, scratch), w)

    def keep_momentum(momentum: float) -> None:
        np.add(np.multiply(m, momentum, m), g, m)
        np.subtract(w, np.multiply(m, rate, scratch), w)

    def adapt(beta1: float, beta2: float, epsilon: float, decay: float) -> None:
        number = next(numbers)
        corrected_rate = rate * (1 - beta2**number) ** 0.5 / (1 - beta1**number)
        if decay:
            np.multiply(w, 1 - rate * decay, w)
        np.add(np.multiply(m, beta1, m), np.multiply(g, 1 - beta1, scratch), m)
        np.multiply(np.square(g, scratch), 1 - beta2, scratch)
        np.add(np.multiply(v, beta2, v), scratch, v)
        np.divide(m, np.add(np.sqrt(v, scratch), epsilon, scratch), scratch)
        np.subtract(w, np.multiply(scratch, corrected_rate, scratch), w)

    if isinstance(optimizer, SGD):
        return partial(keep_momentum, optimizer.momentum) if optimizer.momentum else descend
    decay = optimizer.weight_decay if isinstance(optimizer, AdamW) else 0.0
    return partial(adapt, optimizer.beta1, optimizer.beta2, optimizer.epsilon, decay)

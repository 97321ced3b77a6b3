"""Conformance: momentum, weight decay, clipping, mixed precision and `apply_all`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
from numpy.testing import assert_raises_regex

from onert_backend.backend.interface import Backend
from onert_backend.errors import StateError
from onert_backend.ir.operand import OperandInfo, Shape
from onert_backend.ir.optimizers import SGD, Adam, AdamW, Optimizer
from onert_backend.tensors.registry import TensorRegistry
from onert_backend.testing.cases import Suite, each
from onert_backend.testing.reference import Arrays, norm_of, trained
from onert_backend.testing.support import TOLERANCES, assert_holds, guarded, random_values
from onert_backend.training.builder import TensorBuilder

_SHAPES: list[Shape] = [(), (3, 0), (7,), (3, 67)]
_HALVES = ["float16", "bfloat16"]
_STEPS = 20

# The decay and epsilon are large, so that leaving one out, or misplacing it, shows.
_OPTIMIZERS: dict[str, Optimizer] = {
    "sgd": SGD(learning_rate=0.05),
    "momentum": SGD(learning_rate=0.05, momentum=0.9),
    "adam": Adam(learning_rate=0.05),
    "adamw": AdamW(learning_rate=0.05, weight_decay=0.5, epsilon=1e-2),
}
_each_optimizer = each("optimizer", _OPTIMIZERS)
_alone_and_at_once = each("at_once", {"apply": False, "apply_all": True})


@contextmanager
def _guarded_model(
    backend: Backend, optimizer: Optimizer, weights: Arrays
) -> Iterator[TensorRegistry]:
    """Yield a registry in which each tensor has an arena of its own, at an odd offset."""
    registry = TensorRegistry()
    with ExitStack() as stack:
        for index, values in enumerate(weights):
            memory = stack.enter_context(guarded(backend, values, skew=index % 2))
            weight = backend.tensor_types.trainable(memory.info)
            weight.set_buffer(memory.buffer)
            registry.set_trainable_tensor(index, weight)
            for skew, data_type in enumerate(optimizer.variables(weight.data_type).values()):
                zeros = np.zeros(values.shape, data_type)
                weight.append_opt_var(stack.enter_context(guarded(backend, zeros, skew=skew)))
            gradient = random_values(values.shape, optimizer.gradient_type_for(weight.data_type))
            registry.set_gradient_tensor(index, stack.enter_context(guarded(backend, gradient)))
        yield registry


@contextmanager
def _built_model(
    backend: Backend, optimizer: Optimizer, weights: Arrays, *, whole_gradients: bool = True
) -> Iterator[TensorRegistry]:
    registry = TensorRegistry()
    with TensorBuilder(registry, backend, optimizer=optimizer) as builder:
        for index, values in enumerate(weights):
            info = OperandInfo(values.shape, values.dtype, constant=True)
            builder.register_tensor_info(index, info)
            builder.register_backward_tensor_info(index, info)
            builder.notify_backward_first_use(index)
            if not whole_gradients:
                builder.notify_backward_last_use(index)
        builder.allocate()
        builder.allocate_backward()
        for index, values in enumerate(weights):
            registry.trainable_tensors[index].write(values)
        yield registry


def _weights(data_type: str, shapes: Sequence[Shape] = _SHAPES) -> Arrays:
    return [random_values(shape, data_type, seed) for seed, shape in enumerate(shapes)]


def _set_gradients(registry: TensorRegistry, step: int) -> Arrays:
    """Give every gradient random values, and return them."""
    gradients = []
    for index, tensor in enumerate(registry.gradient_tensors.values()):
        gradients.append(random_values(tensor.shape, tensor.data_type, 100 * step + index))
        tensor.write(gradients[-1])
    return gradients


def _train(
    registry: TensorRegistry, optimizer: Optimizer, count: int, *, at_once: bool
) -> list[Arrays]:
    """Take steps with random gradients, and return those."""
    steps = []
    for step in range(1, count + 1):
        steps.append(_set_gradients(registry, step))
        if at_once:
            optimizer.apply_all(registry, step=step)
            continue
        for index, weight in registry.trainable_tensors.items():
            optimizer.apply(weight, registry.gradient_tensors[index], step=step)
    return steps


def _assert_weights(registry: TensorRegistry, expected: Arrays) -> None:
    for weight, values in zip(registry.trainable_tensors.values(), expected, strict=True):
        tolerance = TOLERANCES[weight.data_type]
        np.testing.assert_allclose(weight.read().astype(float), values, tolerance, tolerance)


def _assert_norm(norm: float | None, expected: float) -> None:
    assert norm is not None
    np.testing.assert_allclose(norm, expected, TOLERANCES["float32"])


class OptimizerSuite(Suite):
    """The optimizers against PyTorch's arithmetic, one weight at a time and all at once."""

    @_alone_and_at_once
    @each("data_type", ["float32", "float64"])
    @each("name", ["momentum", "adamw"])
    def test_twenty_steps_follow_pytorch(
        self, backend: Backend, name: str, data_type: str, at_once: bool
    ) -> None:
        optimizer = _OPTIMIZERS[name]
        start = _weights(data_type)
        with _guarded_model(backend, optimizer, start) as registry:
            steps = _train(registry, optimizer, _STEPS, at_once=at_once)
            _assert_weights(registry, trained(optimizer, start, steps))

    @_each_optimizer
    def test_clipping_follows_pytorch(self, backend: Backend, optimizer: Optimizer) -> None:
        # Half of a norm of about sqrt(209) is 7.2, so some of the steps are clipped.
        start = _weights("float32")
        steps = []
        limits = {"max_norm": 7.2, "scale": 0.5}
        with _built_model(backend, optimizer, start) as registry:
            for step in range(1, _STEPS + 1):
                steps.append(_set_gradients(registry, step))
                norm = optimizer.apply_all(registry, step=step, **limits)
                _assert_norm(norm, 0.5 * norm_of(steps[-1]))
            _assert_weights(registry, trained(optimizer, start, steps, **limits))
            for gradient, values in zip(registry.gradient_tensors.values(), steps[-1], strict=True):
                assert_holds(gradient, values)

    @_each_optimizer
    def test_weights_of_all_types_are_clipped_and_updated_together(
        self, backend: Backend, optimizer: Optimizer
    ) -> None:
        start = [values for name in TOLERANCES for values in _weights(name, [(5,), (2, 19)])]
        with _guarded_model(backend, optimizer, start) as registry:
            steps = []
            for step in (1, 2):
                steps.append(_set_gradients(registry, step))
                optimizer.apply_all(registry, step=step, max_norm=5)
            expected = trained(optimizer, start, steps, max_norm=5)
            for weight, values in zip(registry.trainable_tensors.values(), expected, strict=True):
                # The norm is only as exact as the narrowest type in which a part of it is summed.
                tolerance = max(TOLERANCES[weight.data_type], TOLERANCES["float32"])
                np.testing.assert_allclose(
                    weight.read().astype(float), values, tolerance, tolerance
                )

    @_alone_and_at_once
    @each("is_counted", {"no step": False, "the run's step": True})
    def test_weight_that_joins_late_counts_its_own_steps(
        self, backend: Backend, is_counted: bool, at_once: bool
    ) -> None:
        optimizer = _OPTIMIZERS["adamw"]
        start = _weights("float32", [(7,), (2, 5)])
        with _built_model(backend, optimizer, start) as registry:
            steps = []
            for number in range(1, 8):
                steps.append(_set_gradients(registry, number))
                step = number if is_counted else None
                joined = (0, 1) if number > 4 else (0,)
                if at_once and len(joined) == 2:
                    optimizer.apply_all(registry, step=step)
                    continue
                for index in joined:
                    weight = registry.trainable_tensors[index]
                    optimizer.apply(weight, registry.gradient_tensors[index], step=step)
            early = trained(optimizer, start[:1], [step[:1] for step in steps])
            late = trained(optimizer, start[1:], [step[1:] for step in steps[4:]])
            _assert_weights(registry, early + late)

    def test_norm_of_halves_does_not_overflow(self, backend: Backend) -> None:
        with _guarded_model(backend, SGD(), _weights("float16", [(1031,)])) as registry:
            registry.gradient_tensors[0].fill(60_000)
            _assert_norm(SGD().apply_all(registry, max_norm=1), 60_000 * 1031**0.5)

    @_alone_and_at_once
    @each("half", _HALVES)
    @_each_optimizer
    def test_master_weights_keep_steps_too_small_for_a_half(
        self, backend: Backend, optimizer: Optimizer, half: str, at_once: bool
    ) -> None:
        optimizer = replace(optimizer, learning_rate=1e-4, master_weights=True)
        start = _weights(half)
        with _guarded_model(backend, optimizer, start) as registry:
            expected = trained(optimizer, start, _train(registry, optimizer, 3, at_once=at_once))
            for weight, values in zip(registry.trainable_tensors.values(), expected, strict=True):
                master = weight.opt_vars[-1].read()
                np.testing.assert_allclose(master, values, 1e-6, 1e-6)
                assert_holds(weight, master.astype(weight.data_type.numpy))

    @each("half", _HALVES)
    def test_weight_that_the_host_sets_overrules_its_master_copy(
        self, backend: Backend, half: str
    ) -> None:
        optimizer = SGD(learning_rate=0.25, master_weights=True)
        with _built_model(backend, optimizer, _weights(half, [(9,)])) as registry:
            weight = registry.trainable_tensors[0]
            registry.gradient_tensors[0].fill(1)
            optimizer.apply_all(registry)
            weight.fill(8)
            optimizer.apply_all(registry)
            assert_holds(weight, np.full(9, 7.75, weight.data_type.numpy))

    @_alone_and_at_once
    @each("half", _HALVES)
    @_each_optimizer
    def test_float32_weights_take_16_bit_gradients(
        self, backend: Backend, optimizer: Optimizer, half: str, at_once: bool
    ) -> None:
        optimizer = replace(optimizer, gradient_type=half)
        start = _weights("float32")
        with _built_model(backend, optimizer, start) as registry:
            assert {tensor.data_type for tensor in registry.gradient_tensors.values()} == {half}
            steps = _train(registry, optimizer, 2, at_once=at_once)
            _assert_weights(registry, trained(optimizer, start, steps))

    def test_gradients_that_share_bytes_are_refused(self, backend: Backend) -> None:
        start = _weights("float32", [(3, 7)] * 2)
        with _built_model(backend, Adam(), start, whole_gradients=False) as registry:
            _set_gradients(registry, 1)
            with assert_raises_regex(StateError, "share bytes"):
                Adam().apply_all(registry)
            for weight, values in zip(registry.trainable_tensors.values(), start, strict=True):
                assert_holds(weight, values)

    def test_apply_all_follows_a_tensor_to_new_memory(self, backend: Backend) -> None:
        optimizer = SGD(learning_rate=1)
        ones = np.ones(5, np.float32)
        with _guarded_model(backend, optimizer, [ones]) as registry:
            gradient = registry.gradient_tensors[0]
            gradient.fill(2)
            optimizer.apply_all(registry)
            with guarded(backend, 4 * ones) as elsewhere:
                gradient.set_buffer(elsewhere.buffer)
                optimizer.apply_all(registry)
            with assert_raises_regex(StateError, "closed"):
                optimizer.apply_all(registry)
            assert_holds(registry.trainable_tensors[0], -5 * ones)

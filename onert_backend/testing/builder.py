"""Conformance: the replay, the builder, the optimizers and checkpoints."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.testing import assert_raises, assert_raises_regex
from numpy.typing import NDArray

from onert_backend.api import plan, replay
from onert_backend.backend.interface import Backend
from onert_backend.errors import PlanError, StateError
from onert_backend.ir.operand import OperandInfo, Shape
from onert_backend.ir.optimizers import SGD, Adam, Optimizer
from onert_backend.planning.problem import Problem
from onert_backend.tensors.registry import TensorRegistry
from onert_backend.testing.cases import Suite, each
from onert_backend.testing.reference import trained
from onert_backend.testing.support import SHAPES, TOLERANCES, assert_holds, guarded, random_values
from onert_backend.training.builder import TensorBuilder
from onert_backend.training.checkpoint import load_checkpoint, save_checkpoint

_OPTIMIZERS = {"sgd": SGD(learning_rate=0.5), "adam": Adam(learning_rate=0.5)}


def _trained(optimizer: Optimizer, w: NDArray[Any], gradients: list[NDArray[Any]]) -> NDArray[Any]:
    return trained(optimizer, [w], [[gradient] for gradient in gradients])[0]


def _one_weight(
    backend: Backend, shape: Shape, optimizer: Optimizer, *, share: bool = False
) -> tuple[TensorRegistry, TensorBuilder]:
    registry = TensorRegistry()
    info = OperandInfo(shape, "float32", constant=True)
    builder = TensorBuilder(registry, backend, optimizer=optimizer, share=share)
    builder.register_tensor_info(0, info)
    builder.register_backward_tensor_info(0, info)
    builder.notify_backward_first_use(0)
    builder.allocate()
    builder.allocate_backward()
    return registry, builder


class BuilderSuite(Suite):
    """The replay, the builder, the optimizers and checkpoints."""

    def test_replay_passes_a_plan_and_fails_a_collision(self, backend: Backend) -> None:
        problem = Problem([0, 1, 2, 3, 0], [2, 3, 4, 5, 1], [65, 47, 1000, 3, 0])
        replay(problem, plan(problem, planner="wic").offsets, backend=backend)
        with assert_raises_regex(PlanError, "collide"):
            replay(problem, [0, 64, 111, 0, 0], backend=backend)

    @each("data_type", list(TOLERANCES))
    @each("optimizer", _OPTIMIZERS)
    def test_optimizer_follows_its_formula_within_its_tensors(
        self, backend: Backend, optimizer: Optimizer, data_type: str
    ) -> None:
        for shape in SHAPES:
            start, *gradients = (random_values(shape, data_type, seed) for seed in range(3))
            zeros = np.zeros(shape, "float64" if data_type == "float64" else "float32")
            with (
                guarded(backend, start) as memory,
                guarded(backend, start, skew=0) as gradient,
                guarded(backend, zeros, skew=2) as m,
                guarded(backend, zeros, skew=3) as v,
            ):
                weights = backend.tensor_types.trainable(memory.info)
                weights.set_buffer(memory.buffer)
                weights.append_opt_var(m)
                weights.append_opt_var(v)
                for step, values in enumerate(gradients, 1):
                    gradient.write(values)
                    optimizer.apply(weights, gradient, step=step)
                actual = weights.read().astype(float)
                tolerance = TOLERANCES[data_type]
                expected = _trained(optimizer, start, gradients)
                np.testing.assert_allclose(actual, expected, tolerance, tolerance)

    @each("share", [False, True])
    @each("optimizer", _OPTIMIZERS)
    def test_built_weights_train(self, backend: Backend, optimizer: Optimizer, share: bool) -> None:
        for shape in ((), (0, 3), (5,), (3, 7), (2, 3, 5, 6), (2, 1, 2, 3, 5)):
            registry, builder = _one_weight(backend, shape, optimizer, share=share)
            weights = registry.trainable_tensors[0]
            gradient = registry.gradient_tensors[0]
            start, *gradients = (random_values(shape, "float32", seed) for seed in range(4))
            with builder:
                weights.fill_buffer(start.tobytes())
                for step, values in enumerate(gradients, 1):
                    gradient.write(values)
                    optimizer.apply(weights, gradient, step=step)
                expected = _trained(optimizer, start, gradients)
                np.testing.assert_allclose(weights.read(), expected, 1e-5, 1e-5)
            with assert_raises(StateError):
                weights.read()

    @each("data_type", ["float32", "float16", "int32", "uint8"])
    def test_built_tensors_reuse_memory_and_keep_their_values(
        self, backend: Backend, data_type: str
    ) -> None:
        registry = TensorRegistry()
        info = OperandInfo((2, 3, 5, 6), data_type)
        with TensorBuilder(registry, backend) as builder:
            sizes = []
            for index in range(6):
                builder.register_tensor_info(index, info, layout="NHWC")
                builder.notify_first_use(index)
                if index:
                    builder.notify_last_use(index - 1)
                sizes.append(builder.total_size)
            assert sizes[1:] == [sizes[1]] * 5
            assert 0 <= sizes[1] - 2 * sizes[0] < backend.memory_manager().alignment
            builder.allocate()

            expected = random_values(info.shape, data_type)
            registry.non_const_tensors[0].write(expected)
            for index in range(1, 6):
                previous, tensor = (registry.non_const_tensors[i] for i in (index - 1, index))
                tensor.copy_from(previous)
                previous.fill(index)
                tensor.accumulate(previous)
                expected = expected + expected.dtype.type(index)
            with guarded(backend, np.zeros((2, 6, 3, 5), data_type), layout="NCHW") as result:
                result.copy_from(tensor)
                assert_holds(result, expected.transpose(0, 3, 1, 2))

    @each("max_shape", [None, (9, 6)])
    def test_dynamic_tensor_takes_new_shapes(
        self, backend: Backend, max_shape: Shape | None
    ) -> None:
        registry = TensorRegistry()
        with TensorBuilder(registry, backend) as builder:
            info = OperandInfo((1, 1), "float32", dynamic=True, max_shape=max_shape)
            builder.register_tensor_info(0, info)
            builder.notify_first_use(0)
            builder.allocate()
            tensor = registry.non_const_tensors[0]
            for shape in ((2, 3), (9, 6), (4, 5)):
                tensor.apply_shape(shape)
                tensor.write(values := random_values(shape, "float32"))
                assert_holds(tensor, values)
            for shape in ((5, 4), (3, 3), (3, 3), (7, 6), (0, 2), (2, 1)):
                tensor.apply_shape(shape)
                expected = values.copy()
                expected.resize(shape, refcheck=False)
                assert_holds(tensor, expected)
                tensor.write(values := random_values(shape, "float32", seed=shape[0]))

    def test_new_shape_leaves_alone_a_tensor_that_lives_earlier(self, backend: Backend) -> None:
        registry = TensorRegistry()
        with TensorBuilder(registry, backend) as builder:
            for index in (0, 1):
                builder.register_tensor_info(index, OperandInfo((2, 3), "int32", max_shape=(4, 6)))
                builder.notify_first_use(index)
                builder.notify_last_use(index)
            builder.allocate()
            earlier, later = registry.non_const_tensors.values()
            earlier.apply_shape((4, 6))
            earlier.write(values := random_values((4, 6), "int32"))
            later.apply_shape((3, 5))
            assert_holds(earlier, values)

    def test_checkpoint_restores_weights_and_variables(self, backend: Backend) -> None:
        saved, loaded = (_one_weight(backend, (3, 7), Adam())[0] for _ in range(2))
        source = saved.trainable_tensors[0]
        target = loaded.trainable_tensors[0]
        for seed, tensor in enumerate((source, *source.opt_vars)):
            tensor.write(random_values((3, 7), "float32", seed))
        with TemporaryDirectory() as folder:
            checkpoint = Path(folder, "run.safetensors")
            save_checkpoint(saved, checkpoint, step=9)
            step = load_checkpoint(loaded, checkpoint)
        assert step == 9
        for seed, tensor in enumerate((target, *target.opt_vars)):
            assert_holds(tensor, random_values((3, 7), "float32", seed))

import json
import weakref

import numpy as np
import pytest

import onert_backend as ob
from onert_backend.ir.optimizers import optimizer_from_json, optimizer_to_json
from onert_backend.testing import OptimizerSuite
from onert_backend.testing.reference import trained


@pytest.mark.parametrize("optimizer", [ob.SGD(learning_rate=0.1), ob.Adam(learning_rate=0.01)])
@pytest.mark.parametrize(
    ("data_type", "tolerance"), [("float32", 1e-5), ("float64", 1e-12), ("float16", 2e-2)]
)
def test_optimizer_matches_the_formula(cpu, optimizer, data_type, tolerance):
    registry, rng = ob.TensorRegistry(), np.random.default_rng(0)
    builder = ob.TensorBuilder(registry, cpu, optimizer=optimizer)
    builder.register_tensor_info(0, ob.OperandInfo((101,), data_type, constant=True))
    builder.allocate()
    weights, gradient = registry.get_tensor(0), cpu.allocate(808).tensor(0, 101, data_type)
    weights.write(rng.normal(size=101))

    w, m, v = weights.read().astype(float), 0, 0
    for step in range(1, 21):
        gradient.write(rng.normal(size=101))
        optimizer.apply(weights, gradient, step=step)
        g = gradient.read().astype(float)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        adam = 0.01 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (np.sqrt(v) + 1e-7)
        w -= adam if isinstance(optimizer, ob.Adam) else 0.1 * g
    np.testing.assert_allclose(weights.read(), w, rtol=0, atol=tolerance)


def built(backend, optimizer, arrays, *, frozen=(), gradients=None):
    """Return a registry of weights with these values, and a gradient for each, or for some."""
    registry = ob.TensorRegistry()
    builder = ob.TensorBuilder(registry, backend, optimizer=optimizer)
    for index, values in enumerate(arrays):
        info = ob.OperandInfo(values.shape, values.dtype, constant=True)
        builder.register_tensor_info(index, info, trainable=index not in frozen)
        if gradients is None or index in gradients:
            builder.register_backward_tensor_info(index, info)
            builder.notify_backward_first_use(index)
    builder.allocate()
    builder.allocate_backward()
    for index, values in enumerate(arrays):
        registry.trainable_tensors[index].write(values)
    for gradient in registry.gradient_tensors.values():
        gradient.fill(1)
    return registry


def ones(count=1, data_type="float32"):
    return [np.ones(4, ob.DataType(data_type).numpy)] * count


def firsts(registry):
    return [weight.read()[0] for weight in registry.trainable_tensors.values()]


@pytest.mark.parametrize("max_norm", [None, 4.5])
@pytest.mark.parametrize(
    ("ours", "name", "settings"),
    [
        (ob.AdamW(), "AdamW", {}),
        (
            ob.AdamW(learning_rate=0.05, beta1=0.8, beta2=0.9, epsilon=0.01, weight_decay=0.5),
            "AdamW",
            {"lr": 0.05, "betas": (0.8, 0.9), "eps": 0.01, "weight_decay": 0.5},
        ),
        (ob.SGD(learning_rate=0.05, momentum=0.9), "SGD", {"lr": 0.05, "momentum": 0.9}),
    ],
)
def test_reference_and_kernels_agree_with_pytorch(cpu, ours, name, settings, max_norm):
    import torch

    rng = np.random.default_rng(0)
    start, *steps = ([rng.normal(size=shape) for shape in (5, (3, 5))] for _ in range(21))
    parameters = [torch.tensor(values) for values in start]
    theirs, registry = getattr(torch.optim, name)(parameters, **settings), built(cpu, ours, start)
    for step, gradients in enumerate(steps, 1):
        for index, values in enumerate(gradients):
            parameters[index].grad = torch.tensor(values)
            registry.gradient_tensors[index].write(values)
        norm = max_norm and torch.nn.utils.clip_grad_norm_(parameters, max_norm).item()
        theirs.step()
        assert ours.apply_all(registry, step=step, max_norm=max_norm) == pytest.approx(norm)
    for index, reference in enumerate(trained(ours, start, steps, max_norm=max_norm)):
        for actual in (reference, registry.trainable_tensors[index].read()):
            np.testing.assert_allclose(actual, parameters[index].numpy(), rtol=0, atol=1e-13)


@pytest.mark.parametrize(("master_weights", "expected"), [(False, 1), (True, 0.5)])
def test_bfloat16_weight_moves_in_small_steps_only_with_a_master(cpu, master_weights, expected):
    optimizer = ob.Adam(learning_rate=5e-4, master_weights=master_weights)
    registry = built(cpu, optimizer, ones(1, "bfloat16"))
    for step in range(1, 1001):
        optimizer.apply_all(registry, step=step)
    assert firsts(registry) == [expected]


def test_optimizer_says_what_it_keeps_for_each_type():
    mixed = ob.SGD(momentum=0.9, master_weights=True, gradient_type=np.float16)
    assert mixed.variables("bfloat16") == {"momentum": "float32", "master": "float32"}
    assert mixed.variables("float64") == {"momentum": "float64"}
    assert list(ob.AdamW().variables("float16")) == ["m", "v"]
    types = [mixed.gradient_type_for(name) for name in ("float64", "float32", "bfloat16")]
    assert types == ["float64", "float16", "bfloat16"]
    counts = [o.variable_count for o in (ob.SGD, ob.SGD(), mixed, ob.Adam, ob.AdamW())]
    assert counts == [0, 0, 1, 2, 2]


@pytest.mark.parametrize(
    "optimizer",
    [
        ob.SGD(momentum=np.float32(0.5), gradient_type=ob.DataType.BFLOAT16),
        ob.Adam(learning_rate=1),
        ob.AdamW(weight_decay=0.1, master_weights=True),
    ],
)
def test_optimizer_comes_back_from_json(optimizer):
    assert optimizer_from_json(json.loads(json.dumps(optimizer_to_json(optimizer)))) == optimizer


@pytest.mark.parametrize(
    "stored",
    [
        None,
        {},
        {"name": "lion"},
        {"name": "adam", "momentum": 0.9},
        {"name": "sgd", "momentum": -1},
        {"name": "sgd", "learning_rate": 10**400},
        {"name": "sgd", "master_weights": "yes"},
        {"name": "sgd", "gradient_type": "int8"},
        {"name": "adamw", "weight_decay": float("nan")},
    ],
)
def test_bad_settings_are_refused(stored):
    with pytest.raises(ob.InvalidInputError):
        optimizer_from_json(stored)


@pytest.mark.parametrize("bad", [{"step": 0}, {"max_norm": -1}, {"max_norm": "1"}, {"scale": None}])
def test_bad_argument_changes_no_weight(cpu, bad):
    registry = built(cpu, ob.SGD(), ones())
    with pytest.raises(ob.InvalidInputError, match=next(iter(bad))):
        ob.SGD().apply_all(registry, **bad)
    assert firsts(registry) == [1]


def test_apply_all_skips_frozen_weights_and_those_with_no_gradient(cpu):
    optimizer = ob.SGD(learning_rate=0.5)
    registry = built(cpu, optimizer, ones(3), frozen=[0], gradients=[0, 1])
    assert optimizer.apply_all(registry, max_norm=float("inf")) == 2
    assert firsts(registry) == [1, 0.5, 1]

    late = cpu.allocate(16).tensor(0, 4, "float32")
    late.fill(4)
    registry.set_gradient_tensor(2, late)
    optimizer.apply_all(registry)
    assert firsts(registry) == [1, 0, -1]


def test_weight_that_steps_by_itself_leaves_the_others_their_count(cpu):
    registry = built(cpu, ob.Adam(), ones(2))
    ob.Adam().apply_all(registry)
    ob.Adam().apply(registry.trainable_tensors[1], registry.gradient_tensors[1])
    ob.Adam().apply_all(registry)
    assert firsts(registry) == pytest.approx([0.998, 0.997], abs=1e-6)


@pytest.mark.parametrize("at_once", [False, True])
def test_variables_that_the_host_restores_go_on_at_its_step(cpu, at_once):
    first, second = (built(cpu, ob.Adam(), ones()) for _ in range(2))
    for _ in range(5):
        ob.Adam().apply_all(first)
    source, target = first.trainable_tensors[0], second.trainable_tensors[0]
    for theirs, ours in zip((source, *source.opt_vars), (target, *target.opt_vars), strict=True):
        ours.copy_from(theirs)
    if at_once:
        ob.Adam().apply_all(second, step=6)
    else:
        ob.Adam().apply(target, second.gradient_tensors[0], step=6)
    assert firsts(second) == pytest.approx([0.994], abs=1e-6)


def test_weight_that_is_allocated_again_counts_from_the_start(cpu):
    registry = ob.TensorRegistry()
    builder = ob.TensorBuilder(registry, cpu, optimizer=ob.Adam())
    builder.register_tensor_info(0, ob.OperandInfo(4, "float32", constant=True))
    gradient = cpu.allocate(16).tensor(0, 4, "float32")
    gradient.fill(1)
    for _ in range(2):
        builder.allocate()
        ob.Adam().apply(registry.get_tensor(0), gradient)
        assert firsts(registry) == pytest.approx([-0.001], abs=1e-7)
        builder.deallocate()


def test_apply_all_with_no_gradient_at_all_says_so(cpu):
    with pytest.raises(ob.StateError, match="No weight has a gradient"):
        ob.SGD().apply_all(built(cpu, ob.SGD(), ones(), gradients=[]))


def test_gradient_on_another_weight_is_refused(cpu):
    registry = built(cpu, ob.SGD(), ones(2))
    registry.gradient_tensors[1].set_buffer(registry.trainable_tensors[0].buffer)
    with pytest.raises(ob.StateError, match="own memory"):
        ob.SGD().apply_all(registry)
    assert firsts(registry) == [1, 1]


def test_variables_of_another_optimizer_are_refused(cpu):
    registry = built(cpu, ob.SGD(momentum=0.9, master_weights=True), ones(1, "float16"))
    with pytest.raises(ob.StateError, match=r"\(m, v\).* has momentum, master"):
        ob.Adam().apply_all(registry)


def test_gradient_of_nan_shows_in_the_norm_and_in_every_weight_as_in_pytorch(cpu):
    registry = built(cpu, ob.SGD(), ones(2))
    registry.gradient_tensors[0].fill(np.nan)
    assert np.isnan([ob.SGD().apply_all(registry, max_norm=1), *firsts(registry)]).all()


def test_apply_checks_again_once_a_tensor_has_moved(cpu):
    registry = built(cpu, ob.Adam(), ones())
    weight, gradient = registry.trainable_tensors[0], registry.gradient_tensors[0]
    ob.Adam().apply(weight, gradient, step=1)
    weight.opt_vars[0].set_buffer(weight.opt_vars[1].buffer)
    with pytest.raises(ob.StateError, match="separate memory"):
        ob.Adam().apply(weight, gradient, step=2)


def test_steps_keep_no_memory_alive(cpu):
    registry, memory = built(cpu, ob.SGD(), ones()), np.ones(4, np.float32)
    registry.gradient_tensors[0].set_buffer(memory)
    ob.SGD().apply(registry.trainable_tensors[0], registry.gradient_tensors[0])
    ob.SGD().apply_all(registry)
    alive = weakref.ref(memory)
    del memory
    registry.gradient_tensors[0].set_buffer(bytearray(16))
    assert alive() is None


class DeviceArena(ob.Arena):
    """Memory that the host reaches only by copying."""

    def __init__(self, size):
        super().__init__(size)
        self.data = np.zeros(size, np.uint8)

    def _read(self, offset, out):
        out[:] = self.data[offset : offset + len(out)]

    def _write(self, offset, data):
        self.data[offset : offset + len(data)] = data


class DeviceBackend(ob.Backend):
    name = "device"

    def _allocate(self, size):
        return DeviceArena(size)


class TestBackendWithNoKernels(OptimizerSuite):
    @pytest.fixture
    def backend(self):
        return DeviceBackend()


def test_gradient_on_another_backend_is_fetched_for_each_step(cpu):
    optimizer = ob.SGD(learning_rate=1)
    registry = built(cpu, optimizer, ones(), gradients=[])
    registry.set_gradient_tensor(0, DeviceBackend().allocate(16).tensor(0, 4, "float32"))
    for value in (2, 5):
        registry.gradient_tensors[0].fill(value)
        optimizer.apply_all(registry)
        optimizer.apply(registry.trainable_tensors[0], registry.gradient_tensors[0])
    assert firsts(registry) == [-13]

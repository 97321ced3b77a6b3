"""The core calls every method that docs/plugins.md lets a plugin override."""

import numpy as np
import pytest

import onert_backend as ob

# Each hook, with the number of its arguments.
ARENA = {"_read": 2, "_write": 2, "_free": 0}
TENSOR = {"_fill": 1, "_copy": 1, "_convert": 1, "_permute": 2, "_accumulate": 1}
MEMORY = {"_check_arena": 1, "_bind": 1, "_stored_size": 1, "_read": 1, "_write": 1}
TRAINABLE = {"_update": 2, "_batch": 1}


@pytest.fixture
def calls():
    return {}


@pytest.fixture
def backend(calls):
    def watching(base, names):
        def watch(name):
            def hook(self, *arguments):
                calls.setdefault(base, {})[name] = len(arguments)
                return getattr(base, name)(self, *arguments)

            return hook

        return type(base.__name__, (base,), {name: watch(name) for name in names})

    arena_type = watching(ob.HostArena, ARENA)

    class Watched(ob.Backend):
        name = "watched"
        tensor_types = ob.TensorTypes(
            watching(ob.Tensor, TENSOR | MEMORY), watching(ob.TrainableTensor, TRAINABLE)
        )

        def _allocate(self, size):
            return arena_type(bytearray(size))

        def _wrap(self, memory):
            return arena_type(memory)

    return Watched()


def test_arena_and_tensor_hooks_are_called(backend, calls):
    with backend.wrap(np.zeros(64, np.float32)) as arena:
        first, second = (arena.tensor(at, (1, 2, 2, 2), "float32", layout="NHWC") for at in (0, 64))
        result = arena.tensor(128, (1, 2, 2, 2), "float16", layout="NCHW")
        first.fill(1.5)
        second.copy_from(first)
        second.accumulate(first)
        result.copy_from(second)
        assert (result.read() == 3).all()
    assert calls == {ob.HostArena: ARENA, ob.Tensor: TENSOR | MEMORY}


def test_optimizer_hooks_are_called(backend, calls):
    registry = ob.TensorRegistry()
    with ob.TensorBuilder(registry, backend, optimizer=ob.Adam()) as builder:
        builder.register_tensor_info(0, ob.OperandInfo(4, "float32", constant=True))
        builder.allocate()
        gradient = backend.allocate(16).tensor(0, 4, "float32")
        registry.set_gradient_tensor(0, gradient)
        ob.Adam().apply_all(registry)
    assert calls[ob.TrainableTensor] == TRAINABLE

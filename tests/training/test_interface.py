"""A tensor class that knows only `ITensor` and `ITrainableTensor` trains as PyTorch does."""

import numpy as np
import pytest
import torch

import onert_backend as ob


class Plain(ob.ITensor):
    layout = ob.Layout.UNKNOWN
    buffer = None

    def __init__(self, values):
        self._values = np.array(values)

    @property
    def info(self):
        return ob.OperandInfo(self._values.shape, self._values.dtype)

    def read(self):
        return self._values.copy()

    def write(self, array):
        self._values[...] = array

    def fill(self, value):
        self.write(value)

    def copy_from(self, source):
        self.write(source.read())

    def accumulate(self, source):
        self.write(self._values + source.read())


class Weight(Plain, ob.ITrainableTensor):
    def __init__(self, values, optimizer):
        super().__init__(values)
        types = optimizer.variables(self.data_type).values()
        self._variables = tuple(Plain(np.zeros(self.shape, name)) for name in types)

    @property
    def opt_vars(self):
        return self._variables

    def apply_update(self, gradient, step, scheme):
        g = step.scale * gradient.read()
        match self.opt_vars[: len(scheme.moments)]:
            case (m, v):
                m.write(step.beta1 * m.read() + step.rest1 * g)
                v.write(step.beta2 * v.read() + step.rest2 * g * g)
                direction = m.read() / (np.sqrt(v.read()) + step.epsilon)
            case (m,):
                m.write(step.beta1 * m.read() + g)
                direction = m.read()
            case ():
                direction = g
        self.write(step.keep * self.read() - step.rate * direction)


OPTIMIZERS = {
    "sgd": (ob.SGD(), lambda held: torch.optim.SGD(held, 0.01)),
    "momentum": (ob.SGD(momentum=0.9), lambda held: torch.optim.SGD(held, 0.01, 0.9)),
    "adam": (ob.Adam(epsilon=0), lambda held: torch.optim.Adam(held, eps=0)),
    "adamw": (ob.AdamW(), torch.optim.AdamW),
}


def registry_of(cpu, optimizer, arrays):
    """The first weight and its gradient are the backend's, and the others are ours."""
    registry = ob.TensorRegistry()
    builder = ob.TensorBuilder(registry, cpu, optimizer=optimizer)
    info = ob.OperandInfo(arrays[0].shape, "float64", constant=True)
    builder.register_tensor_info(0, info)
    builder.register_backward_tensor_info(0, info)
    builder.notify_backward_first_use(0)
    builder.allocate()
    builder.allocate_backward()
    registry.get_tensor(0).write(arrays[0])
    for index, values in enumerate(arrays[1:], 1):
        registry.set_trainable_tensor(index, Weight(values, optimizer))
        registry.set_gradient_tensor(index, Plain(values))
    return registry


def test_trainable_tensor_adds_exactly_two_members():
    added = ob.ITrainableTensor.__abstractmethods__ - ob.ITensor.__abstractmethods__
    assert added == {"opt_vars", "apply_update"}


@pytest.mark.parametrize("how", ["apply", "apply_all", "clipped"])
@pytest.mark.parametrize(("ours", "make_theirs"), OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_it_trains_and_resumes_as_pytorch_does(cpu, tmp_path, ours, make_theirs, how):
    rng = np.random.default_rng(0)
    start, *steps = ([rng.normal(size=shape) for shape in (4, (3, 5), 2)] for _ in range(13))
    held = [torch.tensor(values) for values in start]
    theirs = make_theirs(held)
    registry = registry_of(cpu, ours, start)
    for number, gradients in enumerate(steps):
        if number == 6:
            ob.save_checkpoint(registry, tmp_path / "checkpoint")
            registry = registry_of(cpu, ours, start)
            ob.load_checkpoint(registry, tmp_path / "checkpoint")
        for index, values in enumerate(gradients):
            held[index].grad = torch.tensor(values)
            registry.gradient_tensors[index].write(values)
        if how == "clipped":
            norm = torch.nn.utils.clip_grad_norm_(held, 4).item()
            assert ours.apply_all(registry, max_norm=4) == pytest.approx(norm)
        elif how == "apply_all":
            ours.apply_all(registry)
        else:
            for index, weight in registry.trainable_tensors.items():
                ours.apply(weight, registry.gradient_tensors[index])
        theirs.step()
    for index, expected in enumerate(held):
        np.testing.assert_allclose(registry.get_tensor(index).read(), expected, rtol=0, atol=1e-12)

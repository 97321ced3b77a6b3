"""Steps that go around PyTorch's operators, or stand between them and us, keep their bits."""

import threading
from functools import partial

import pytest
import torch
from torch.autograd.function import _SingleLevelFunction
from torch.autograd.graph import saved_tensors_hooks
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

from onert_backend.hosts.torch import planned
from tests.hosts.torch.training import (
    ACTIVATION,
    ROOMY,
    WIDTH,
    Training,
    bits,
    compare,
    stack,
)

pytestmark = pytest.mark.usefixtures("on_the_heap")


def free_until_backward(tensor, result):
    """Free a tensor's storage, and fill it again just before the result's gradient is used."""
    storage = tensor.untyped_storage()
    size, copy = storage.nbytes(), tensor.detach().clone()

    def fill(_):
        storage.resize_(size)
        tensor.data.copy_(copy)

    storage.resize_(0)
    result.register_hook(fill)
    return result


def free_a_weight(layer, x):
    return free_until_backward(layer.linear.weight, x.sin().tanh())


def free_an_activation(layer, x):
    return free_until_backward(x, x.sin().sin().sin().sin().tanh())


def give_a_weight_other_data(layer, x):
    layer.linear.bias.data = layer.linear.bias.data + 1
    with torch.no_grad():
        layer.linear.bias.mul_(0.5)
    return x.sin().tanh()


def give_a_saved_buffer_other_data(layer, x):
    result = (x * layer.norm.running_var).sin().tanh()
    layer.norm.running_var.data = layer.norm.running_var * 1.5
    return result


def give_a_saved_input_other_data(layer, x):
    result = x.sin().sin().sin().tanh()
    x.data = x.data.sign()  # The first sine's derivative uses the new data.
    return result


def give_a_saved_output_other_data(layer, x):
    result = x.sin().sin().sin().tanh()
    result.data = result.data.round()  # The derivative of tanh uses the old data.
    return result


def set_another_storage(layer, x):
    scale = torch.full((WIDTH,), 2.0)
    result = (x + scale).sin().tanh()
    scale.set_(torch.zeros(WIDTH).untyped_storage())
    return result


def write_through_numpy_to_what_was_saved(layer, x):
    result = x.sin().sin().sin().tanh()
    x.detach().numpy()[:] = 5
    return result


def write_in_inference_mode(layer, x):
    result = (x + layer.norm.running_mean).sin().tanh()
    with torch.inference_mode():
        layer.norm.running_mean.add_(1)
    return result


class ScaleWithOwnGradient(torch.autograd.Function):
    """Accumulates its weight's gradient itself, as fused kernels do."""

    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(context, gradient):
        x, weight = context.saved_tensors
        weight.grad = (gradient * x).sum(0)
        return gradient * weight, None


scale_with_own_gradient = ScaleWithOwnGradient.apply


class Doubling(torch.Tensor):
    """Its sine is another function."""

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        result = super().__torch_function__(function, types, arguments, options)
        return result * 2 if function is torch.Tensor.sin else result


class DoublingFunctions(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        return result * 2 if function is torch.Tensor.sin else result


class DoublingOperators(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        return result * 2 if function is torch.ops.aten.sin.default else result


def under(context):
    def layer(layer, x):
        with context():
            x = x.sin().tanh()
        return x.sin().sin().tanh()

    return layer


def lossy_hooks():
    return saved_tensors_hooks(lambda tensor: tensor.detach().half(), lambda saved: saved.float())


def with_a_wrapper_subclass(layer, x):
    pair = TwoTensor(torch.ones(WIDTH), torch.ones(WIDTH)).requires_grad_()
    (slope,) = torch.autograd.grad((x[0].detach() * pair).tanh().sum(), pair)
    return (x * slope.a).sin().tanh()


def slope(x):
    return torch.func.grad(lambda x: x.sin().square().sum())(x)


def forward_derivative(layer, x):
    return sum(torch.func.jvp(torch.tanh, (x.sin(),), (x,))).sin().tanh()


LAYERS = {
    "free a weight": free_a_weight,
    "free an activation": free_an_activation,
    "give a weight other data": give_a_weight_other_data,
    "give a saved buffer other data": give_a_saved_buffer_other_data,
    "give a saved input other data": give_a_saved_input_other_data,
    "give a kept input other data": lambda layer, x: give_a_saved_input_other_data(
        layer, x.cumsum(1)
    ),
    "give a saved output other data": give_a_saved_output_other_data,
    "set another storage": set_another_storage,
    "write through numpy to what was saved": write_through_numpy_to_what_was_saved,
    "write in inference mode": write_in_inference_mode,
    "custom function that needs its very weight": lambda layer, x: (
        scale_with_own_gradient(x, layer.norm.weight).sin().sin().sin().tanh()
    ),
    "subclass": lambda layer, x: (
        x.as_subclass(Doubling).sin().as_subclass(torch.Tensor).sin().sin().sin().tanh()
    ),
    "wrapper subclass": with_a_wrapper_subclass,
    "function mode": under(DoublingFunctions),
    "dispatch mode": under(DoublingOperators),
    "saved-tensor hooks": under(lossy_hooks),
    "func.grad": lambda layer, x: (x + slope(x[:64]).mean()).sin().sin().tanh(),
    "func.grad of func.grad": lambda layer, x: (
        (x + torch.func.grad(lambda x: slope(x).sum())(x[0])).sin().sin().sin().tanh()
    ),
    "func.vmap": lambda layer, x: torch.func.vmap(lambda row: row.sin().tanh())(x),
    "func.jvp": forward_derivative,
    "sparse": lambda layer, x: torch.sparse.mm(torch.eye(WIDTH).to_sparse(), x.T).T.sin().tanh(),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer_fits_with_the_same_bits(name):
    stats = compare(partial(stack, LAYERS[name], depth=6), share=0.8)
    assert stats.fits
    assert stats.extra_work > 0


def test_per_sample_gradients_keep_their_bits():
    def passes(model, inputs):
        def loss(weights, row):
            return torch.func.functional_call(model[0], weights, row).sum()

        outputs = model(inputs)
        each = torch.func.vmap(torch.func.grad(loss), (None, 0))
        gradients = each(dict(model[0].named_parameters()), inputs[:8])
        (outputs.sum() + gradients["linear.weight"].square().sum()).backward()
        return gradients["linear.weight"].detach()

    stats = compare(passes=passes)
    assert stats.fits
    assert stats.extra_work > 0


def test_batched_backward_pass_keeps_its_bits():
    def passes(model, inputs):
        backward = partial(torch.autograd.grad, model(inputs).sum(0), model[0].linear.bias)
        return torch.func.vmap(backward)(torch.eye(WIDTH)[:2])[0]

    assert compare(passes=passes).extra_work > 0


@pytest.mark.parametrize("context", [DoublingFunctions, DoublingOperators, lossy_hooks])
def test_callers_mode_or_hooks_stay_in_force(context):
    def train(capacity):
        with context():
            return Training(capacity=capacity).train().bits()

    assert train(10 * ACTIVATION) == train(None) != Training().train().bits()


def test_step_runs_inside_func_grad():
    step = planned(lambda x: x.sin().sum(), capacity=ROOMY)
    inputs = torch.randn(8)
    assert bits(torch.func.grad(step)(inputs)) == bits(inputs.cos())


def test_pytorch_is_left_as_it_was_by_steps_that_overlap_on_two_threads():
    def functions():
        owners = torch.UntypedStorage, _SingleLevelFunction, torch._C._autograd
        return [dict(vars(owner)) for owner in owners]

    def first():
        second.start()
        has_begun.wait()

    def outlast_the_first():
        has_begun.set()
        may_go_on.wait()
        slopes.append(slope(torch.zeros(1)).item())

    before, slopes = functions(), []
    has_begun, may_go_on = threading.Event(), threading.Event()
    second = threading.Thread(target=planned(outlast_the_first, capacity=ROOMY))
    planned(first, capacity=ROOMY)()
    may_go_on.set()
    second.join()
    assert (functions(), slopes) == (before, [0])
    graphs = []
    torch.compile(lambda x: x + 1, backend=lambda graph, _: graphs.append(graph) or graph)(
        torch.ones(1)
    )
    assert graphs


@torch.library.custom_op("tests::gram", mutates_args=())
def gram(x: torch.Tensor) -> torch.Tensor:
    return x.mH @ x


def in_autocast(function):
    return torch.autocast("cpu")(function)


KERNELS_THAT_CALL_OTHERS = {
    "bilinear": in_autocast(lambda x: functional.bilinear(x, x, x.expand(3, -1, -1))),
    "distances": in_autocast(lambda x: torch.cdist(x, x + 1)),
    "pinverse": in_autocast(torch.pinverse),
    "custom operator": in_autocast(lambda x: x + gram(x.detach())),
    "complex custom operator": lambda x: x * gram(torch.complex(x, x.T).detach()),
    "complex inverse": lambda x: torch.linalg.pinv(torch.complex(x, x.T)),
    "eigenvectors": lambda x: torch.linalg.eig(x).eigenvectors,
}


@pytest.mark.parametrize("capacity", [None, ROOMY])
@pytest.mark.parametrize("name", KERNELS_THAT_CALL_OTHERS)
def test_watching_does_not_change_what_a_kernel_calls(name, capacity):
    def step():
        x = torch.randn(32, 32, generator=torch.Generator()).requires_grad_()
        result = KERNELS_THAT_CALL_OTHERS[name](x)
        return bits(result, torch.autograd.grad(result.abs().sum(), x)[0].contiguous())

    assert planned(step, capacity=capacity)() == step()


def test_watching_does_not_switch_off_a_derivatives_own_check():
    def step():
        x = torch.randn(4, 4, dtype=torch.complex64, requires_grad=True)
        torch.linalg.eig(x).eigenvectors.sum().real.backward()  # It depends on an arbitrary phase.

    for each in (step, planned(step)):
        with pytest.raises(RuntimeError, match="ill-defined"):
            each()

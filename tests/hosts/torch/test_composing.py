"""Each test trains under a capacity and in plain PyTorch, and compares the bits."""

import random
from functools import partial

import peft
import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import onert_backend as ob
from onert_backend.hosts.torch import planned
from tests.hosts.torch.training import (
    ACTIVATION,
    ROOMY,
    ROWS,
    WIDTH,
    Training,
    bits,
    compare,
    mean_square,
    on_two_ranks,
    stack,
)

pytestmark = pytest.mark.usefixtures("on_the_heap")


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x, x * x)
        return x * x * x / 8

    @staticmethod
    def backward(context, gradient):
        x, square = context.saved_tensors
        return gradient * (square + 2 * x * x) / 8


class ByAddress(torch.autograd.Function):
    """Writes its result where PyTorch cannot see, as a hand-written kernel does."""

    @staticmethod
    def forward(context, x):
        result = torch.zeros_like(x)
        result.numpy()[:] = 2 * x.detach().numpy()
        return result

    @staticmethod
    def backward(context, gradient):
        return 2 * gradient


CALLS = []


@torch.library.custom_op("tests::counted_noise", mutates_args=())
def counted_noise(x: torch.Tensor) -> torch.Tensor:
    CALLS.append(None)
    return torch.full_like(x, len(CALLS) % 8)


def write_to_a_view(layer, x):
    x = x.sin() + 1
    x[:, :4] *= 2
    x[::2].zero_()
    return x.tanh()


def write_to_what_was_read(layer, x):
    result = (x + 1).sin()
    x.mul_(3)
    return result.tanh() + x


def update_a_buffer_that_was_read(layer, x):
    result = (x + layer.norm.running_mean).sin().tanh()
    layer.norm.running_mean.add_(x.detach().mean(0))
    return result


def write_through_numpy(layer, x):
    x = x + 1
    x.detach().numpy()[0] = 5
    return x.sin().tanh()


def write_through_numpy_to_what_was_read(layer, x):
    result = (x + 1).sin().tanh()
    x.detach().numpy()[:] = 5
    return result


def write_through_numpy_to_what_stays_alive(layer, x):
    result = (x + 1).sin().tanh()
    x.detach().numpy()[:] = 5
    layer.outputs = x.detach() if layer.linear.bias[0] > 0.1 else None  # in a few of the layers
    return result


def write_to_an_array_that_was_read(layer, x):
    array = torch.ones(WIDTH).numpy()
    result = (x + torch.from_numpy(array)).sin().tanh()
    array[:] = 5
    return result


def write_through_data(layer, x):
    result = x.sin().tanh()
    x.data.mul_(2)  # Autograd does not notice, and uses the new numbers.
    return result.sin()


def own_generator(layer, x):
    generator = torch.Generator().manual_seed(1)
    return (x * torch.rand(x.shape, generator=generator)).tanh()


def attention(layer, x):
    heads = x.view(-1, 2, 16, WIDTH)
    return functional.scaled_dot_product_attention(heads, heads.sin(), heads.cos()).reshape(x.shape)


def checkpointed(layer, x, *, is_reentrant):
    def inner(x):
        return functional.dropout(layer.norm(x)).tanh()

    return checkpoint(inner, x, use_reentrant=is_reentrant).sin().sin().tanh()


LAYERS = {
    "dropout": lambda layer, x: functional.dropout(x.tanh(), 0.3),
    "dropout in place": lambda layer, x: functional.dropout(x, inplace=True).tanh(),
    "own generator": own_generator,
    "random slopes": lambda layer, x: functional.rrelu(x, training=True).sin().sin().tanh(),
    "batch norm": lambda layer, x: layer.norm(x).relu_(),
    "frozen batch norm": lambda layer, x: layer.norm.eval()(x).relu_(),
    "in place": lambda layer, x: x.add_(1).mul_(2).sin().sigmoid_(),
    "write to a view": write_to_a_view,
    "write to what was read": write_to_what_was_read,
    "update a buffer that was read": update_a_buffer_that_was_read,
    "write through numpy": write_through_numpy,
    "write through numpy to what was read": write_through_numpy_to_what_was_read,
    "write through numpy to what stays alive": write_through_numpy_to_what_stays_alive,
    "write to an array that was read": write_to_an_array_that_was_read,
    "write through data": write_through_data,
    "attention": attention,
    "shapes from the data": lambda layer, x: x.sin().tanh() + x[x[:, 0] > 0].square().mean(),
    "product": lambda layer, x: x.sin().tanh() * (1 + x / 9).prod(1, keepdim=True),
    "greatest of all": lambda layer, x: x.sin().tanh() - x.max(),
    "complex": lambda layer, x: (x * (1 + 2j)).conj().exp().imag.tanh(),
    "custom function": lambda layer, x: Cube.apply(x.sin().tanh()).sin(),
    "kernel that writes by address": lambda layer, x: ByAddress.apply(x).sin().sin().tanh(),
    "checkpoint": partial(checkpointed, is_reentrant=False),
    "reentrant checkpoint": partial(checkpointed, is_reentrant=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer_fits_with_the_same_bits(name):
    stats = compare(partial(stack, LAYERS[name]), share=0.8)
    assert stats.fits
    assert stats.extra_work > 0


def in_autocast(model, inputs):
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(inputs).square().mean()
    loss.backward()
    return loss.detach()


def backward_in_autocast(model, inputs):
    with torch.autocast("cpu", torch.bfloat16):
        with torch.autocast("cpu", enabled=False):
            loss = model(inputs).square().mean()
        loss.backward()
    return loss.detach()


def backward_twice(model, inputs):
    outputs = model(inputs)
    outputs.sum().backward(retain_graph=True)
    outputs.square().sum().backward()
    return outputs.detach()[0].clone()


def gradient_penalty(model, inputs):
    inputs = inputs.requires_grad_()
    (slope,) = torch.autograd.grad(model(inputs).sum(), inputs, create_graph=True)
    slope.square().mean().backward()
    return slope.detach()[0].clone()


def accumulate(model, inputs):
    return sum(mean_square(model, half) for half in inputs.chunk(2))


def update_in_backward_hooks(model, inputs):
    def update(weight):
        weight.data.sub_(weight.grad)

    hooks = [each.register_post_accumulate_grad_hook(update) for each in model.parameters()]
    loss = mean_square(model, inputs)
    for hook in hooks:
        hook.remove()
    return loss


@pytest.mark.parametrize(
    "passes",
    [
        in_autocast,
        backward_in_autocast,
        backward_twice,
        gradient_penalty,
        accumulate,
        update_in_backward_hooks,
    ],
)
def test_loop_fits_with_the_same_bits(passes):
    stats = compare(partial(stack, depth=6), passes, share=0.8)
    assert stats.fits
    assert stats.extra_work > 0


def language_loss(model, tokens):
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    return loss.detach()


def small_gpt2():
    config = hf.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=32, n_positions=64)
    config.use_cache = False
    return hf.GPT2LMHeadModel(config)


def with_lora():
    adapters = peft.LoraConfig(
        r=2, target_modules=["c_attn"], fan_in_fan_out=True, lora_dropout=0.1
    )
    return peft.get_peft_model(small_gpt2(), adapters)


def with_own_checkpointing():
    model = small_gpt2()
    model.activation_checkpointing_enable()
    return model


TOKENS = [torch.arange(512).view(8, 64) % 31] * 3


def test_lora_fits_with_the_same_bits():
    stats = compare(with_lora, language_loss, TOKENS)
    assert stats.fits
    assert stats.extra_work > 0


def test_own_checkpointing_of_transformers_gives_the_same_bits():
    assert compare(with_own_checkpointing, language_loss, TOKENS, share=0.7).peak_bytes


def test_operator_of_another_library_is_kept_and_never_run_again():
    CALLS.clear()
    stats = compare(partial(stack, lambda layer, x: (x * counted_noise(x.detach())).sin().tanh()))
    assert stats.extra_work > 0
    assert len(CALLS) == 8 * (3 + 1 + 3)


def random_layer(seed):
    """Return a random program of reads, writes and views that autograd may or may not accept."""

    def run(layer, x):
        dice, tensors = random.Random(seed), [x]
        for _ in range(8):
            a, b = dice.choice(tensors), dice.choice(tensors)
            choices = [
                lambda a, b: a.sin(),
                lambda a, b: a * b,
                lambda a, b: a + b,
                lambda a, b: a.t().tanh().t(),
                lambda a, b: a.view(-1).view(a.shape),
                lambda a, b: a.detach(),
                lambda a, b: functional.dropout(a),
                lambda a, b: layer.norm(a),
                lambda a, b: (a + 1).add_(b),
                lambda a, b: a.add_(1),
                lambda a, b: a.data.mul_(0.5),
            ]
            tensors.append(dice.choice(choices)(a, b))
        return sum(tensors).tanh()

    return run


@pytest.mark.parametrize("seed", range(20))
def test_random_program_does_what_it_does_in_pytorch(seed):
    def outcome(capacity):
        try:
            build = partial(stack, random_layer(seed), depth=2)
            return Training(build, capacity=capacity).train([ROWS] * 2).bits()
        except RuntimeError as error:
            return str(error).partition(":")[0]

    assert outcome(8 * ACTIVATION) == outcome(None)


@pytest.mark.parametrize("capacity", [ROOMY, 1])
@pytest.mark.parametrize("victim", ["activation", "view", "weight", "input"])
def test_changing_a_saved_tensor_in_place_raises(victim, capacity):
    def passes(model, inputs):
        hidden = model[0](inputs)
        loss = model[1:](hidden).sum()
        tensors = {"activation": hidden, "view": hidden[0], "input": inputs}
        with torch.no_grad():
            tensors.get(victim, model[1].linear.weight).add_(1)
        loss.backward()

    for each in (None, capacity):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            Training(passes=passes, capacity=each).train()


def test_graph_that_outlives_its_step_can_be_differentiated():
    def gradients(wrap):
        torch.manual_seed(0)
        model = stack()
        wrap(model)(torch.randn(ROWS, WIDTH)).sum().backward()
        return bits(*(layer.linear.weight.grad for layer in model))

    assert gradients(partial(planned, capacity=6 * ACTIVATION)) == gradients(lambda step: step)


def test_training_goes_on_after_an_exception():
    losses = []

    def passes(model, inputs):
        if len(inputs) == ROWS:
            return mean_square(model, inputs)
        losses.append(model(inputs).sum())
        raise ZeroDivisionError

    def train(capacity):
        training = Training(passes=passes, capacity=capacity).train([ROWS])
        with pytest.raises(ZeroDivisionError):
            training.train([ROWS - 1])
        return training.train().bits()

    assert train(None) == train(12 * ACTIVATION)
    with pytest.raises(ob.StateError, match="a step that raised"):
        losses[-1].backward()


def counting_backend(graphs):
    return lambda graph, _: graphs.append(graph) or graph


def test_compiled_model_runs_eagerly_and_says_why(caplog):
    graphs = []

    def compiled():
        return torch.compile(stack(), backend=counting_backend(graphs))

    ours = Training(compiled, capacity=12 * ACTIVATION).train()
    assert ours.bits() == Training().train().bits()
    assert ours.step.stats.fits
    assert caplog.text.count("torch.compile") == 1
    assert not graphs
    ours.model(torch.randn(ROWS, WIDTH))
    assert graphs  # Outside the step it compiles as before.


@pytest.mark.parametrize("is_late", [False, True], ids=["beforehand", "in the first step"])
def test_model_stays_compiled_with_no_capacity(is_late):
    graphs = []
    training, compile_ = Training(), partial(torch.compile, backend=counting_backend(graphs))
    torch.compiler.reset()
    if is_late:
        training.passes = lambda model, inputs: mean_square(compile_(model), inputs)
    else:
        training.model = compile_(training.model)
    training.step = planned(training.run)
    assert training.train().bits() == Training().train().bits()
    assert graphs


def test_compiling_a_planned_step_runs_it_eagerly_and_says_why(caplog):
    ours = Training(capacity=12 * ACTIVATION)
    step, ours.step = ours.step, torch.compile(ours.step, backend="eager")
    assert ours.train().bits() == Training().train().bits()
    assert step.stats.fits
    assert caplog.text.count("Compile first") == 1


def rank_main(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(rank)
    batches = [torch.randn(ROWS, WIDTH) for _ in range(4)]

    def build():
        model = stack(lambda layer, x: functional.dropout(layer.norm(x)).tanh())
        return nn.parallel.DistributedDataParallel(model)

    ours = Training(build, capacity=14 * ACTIVATION).train(batches)
    assert ours.bits() == Training(build).train(batches).bits()
    assert ours.step.stats.fits
    assert ours.step.stats.extra_work > 0
    torch.distributed.destroy_process_group()


def test_two_ranks_fit_with_the_same_bits(tmp_path):
    assert on_two_ranks("tests.hosts.torch.test_composing", tmp_path).endswith("same")

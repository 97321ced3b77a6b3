"""Cross-entropy in strips: that it holds only the logits, and has the bits of PyTorch's own."""

import ctypes
from functools import partial

import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import onert_backend as ob
from examples.train_within import profiled
from onert_backend.hosts.torch import planned
from tests.hosts.torch.test_around_the_dispatcher import DoublingOperators
from tests.hosts.torch.training import ROOMY, ROWS, WIDTH, Training, bits

pytestmark = pytest.mark.usefixtures("on_the_heap")

CLASSES = 301  # Its rows start at every alignment.
LOGITS = 4 * ROWS * CLASSES  # bytes
BATCHES = [ROWS, ROWS - 5]  # The second ends with a shorter strip.


def classifier():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, CLASSES))


def targets_for(inputs):
    return torch.arange(len(inputs)) * 5 % CLASSES


def loss_of(logits, **options):
    return functional.cross_entropy(logits, targets_for(logits), **options)


def backward(loss):
    loss.backward()
    return loss.detach()


def simple(model, inputs, **options):
    return backward(loss_of(model(inputs), **options))


def uses_strips(step, folder):
    step.write_trace(folder / "step.csv")
    return "in_strips" in (folder / "step.csv").read_text()


def trained_with_the_same_bits(passes, capacity, build=classifier):
    expected = Training(build, passes).train(BATCHES).bits()
    ours, peak = profiled(lambda: Training(build, passes, int(capacity)).train(BATCHES))
    assert ours.bits() == expected
    return ours.step, peak


def with_targets(targets, **options):
    def passes(model, inputs):
        return backward(functional.cross_entropy(model(inputs), targets(inputs), **options))

    return passes


def each_row_weighted(model, inputs):
    losses = loss_of(model(inputs), reduction="none", ignore_index=7)
    return torch.cat([backward((losses * inputs[:, 0]).sum())[None], losses.detach()])


def in_autocast(model, inputs):
    with torch.autocast("cpu", torch.bfloat16):
        loss = loss_of(model(inputs))
    return backward(loss)


def evaluate_too(model, inputs):
    with torch.no_grad():
        before = loss_of(model(inputs))
    return before + simple(model, inputs)


def two_heads(model, inputs):
    return backward(loss_of(model(inputs)) + loss_of(model(-inputs)))


ONE_TENSOR = {
    "mean": simple,
    "sum": partial(simple, reduction="sum"),
    "no reduction": each_row_weighted,
    "ignored class": partial(simple, ignore_index=0),
    "padding": with_targets(lambda x: targets_for(x).masked_fill(x[:, 0] > 0, -100)),
    "only padding": with_targets(lambda x: torch.full((len(x),), -100), reduction="sum"),
    "module": lambda model, x: backward(nn.CrossEntropyLoss()(model(x), targets_for(x))),
    "autocast": in_autocast,
    "backward in autocast": torch.autocast("cpu", torch.bfloat16)(simple),
    "no gradient": evaluate_too,
    "two losses": two_heads,
    "accumulated": lambda model, x: simple(model, x) + simple(model, -x),
}


@pytest.mark.parametrize("name", ONE_TENSOR)
def test_step_holds_one_tensor_of_the_size_of_the_logits(name):
    capacity = 1.6 * LOGITS
    step, peak = trained_with_the_same_bits(ONE_TENSOR[name], capacity)
    assert step.stats.fits
    assert peak <= capacity
    assert step.stats.peak_bytes == pytest.approx(peak, rel=0.02)
    assert step.stats.extra_work > 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_type_keeps_its_bits(dtype, tmp_path):
    def passes(model, inputs):
        return backward(loss_of(model(inputs).to(dtype)))

    assert uses_strips(trained_with_the_same_bits(passes, 1.8 * LOGITS)[0], tmp_path)


def then(action):
    """Do something with the logits between the two passes, and return them too."""

    def passes(model, inputs):
        logits = model(inputs)
        loss = loss_of(logits)
        action(model, logits.detach())
        loss.backward()
        return logits.detach().sum(0)

    return passes


def with_a_z_loss(model, inputs):
    logits = model(inputs)
    loss = logits.logsumexp(1).square().mean() + loss_of(logits)
    del logits
    return backward(loss)


def backward_twice(model, inputs):
    loss = loss_of(model(inputs))
    loss.backward(retain_graph=True)
    return backward(3 * loss)


def gradient_penalty(model, inputs, share_of_loss):
    loss = loss_of(model(inputs), ignore_index=7)
    (slope,) = torch.autograd.grad(loss, model[0].weight, create_graph=True)
    penalty = slope.square().sum()
    return backward(penalty + share_of_loss * loss if share_of_loss else penalty)


def batched_backward(model, inputs):
    loss = loss_of(model(inputs))
    return torch.autograd.grad(loss, model[0].bias, torch.arange(3.0), is_grads_batched=True)[0]


OTHER_USES = {
    "read afterwards": then(lambda model, logits: None),
    "written": then(lambda model, logits: logits.div_(3)),
    "written through NumPy": then(lambda model, logits: logits.numpy().fill(1)),
    "their bias written": then(lambda model, logits: model[2].bias.data.add_(1)),
    "saved by another node": with_a_z_loss,
    "backward twice": backward_twice,
    "gradient penalty": partial(gradient_penalty, share_of_loss=0),
    "gradient penalty and loss": partial(gradient_penalty, share_of_loss=0.3),
    "batched backward": batched_backward,
}


@pytest.mark.parametrize("name", OTHER_USES)
def test_other_use_of_the_logits_keeps_its_bits(name, tmp_path):
    assert uses_strips(trained_with_the_same_bits(OTHER_USES[name], 2.6 * LOGITS)[0], tmp_path)


def test_logits_that_the_step_holds_take_twice_their_size():
    step, peak = trained_with_the_same_bits(OTHER_USES["read afterwards"], 2.6 * LOGITS)
    assert step.stats.fits
    assert peak <= 2.6 * LOGITS


def under(context):
    def passes(model, inputs):
        with context():
            return simple(model, inputs)

    return passes


LEFT_ALONE = {
    "class weights": partial(simple, weight=torch.linspace(1, 2, CLASSES)),
    "label smoothing": partial(simple, label_smoothing=0.1),
    "probabilities": with_targets(lambda x: torch.full((len(x), CLASSES), 1 / CLASSES)),
    "columns": lambda model, x: backward(loss_of(model(x).T)),
    "a map of classes": lambda model, x: backward(
        functional.cross_entropy(model(x).T[None], targets_for(x)[None])
    ),
    "logits that cannot be remade": lambda model, x: backward(loss_of(model(x).cumsum(1))),
    "checkpoint": lambda model, x: backward(checkpoint(loss_of, model(x), use_reentrant=False)),
    "other hooks": under(torch.autograd.graph.save_on_cpu),
    "another mode": under(DoublingOperators),
    "forward mode": under(torch.autograd.forward_ad.dual_level),
    "func.vmap": lambda model, x: backward(torch.func.vmap(loss_of)(model(x)[None]).sum()),
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_other_loss_is_left_to_pytorch(name, tmp_path):
    assert not uses_strips(trained_with_the_same_bits(LEFT_ALONE[name], 2 * LOGITS)[0], tmp_path)


def test_step_with_room_is_left_to_pytorch(tmp_path):
    step, _ = trained_with_the_same_bits(simple, ROOMY)
    assert (uses_strips(step, tmp_path), step.stats.extra_work) == (False, 0)


def test_miss_keeps_what_would_be_dearer_to_recompute_beside_the_logits():
    def build():
        wide = nn.Linear(WIDTH, 90), nn.GELU(), nn.Linear(90, WIDTH)
        return nn.Sequential(*wide, nn.Linear(WIDTH, CLASSES))

    def stats(capacity):
        return Training(build, simple, capacity).train([ROWS] * 2).step.stats

    assert not stats(int(stats(1).peak_bytes / 1.1)).fits


def test_loss_that_outlives_its_step_keeps_its_bits():
    def gradients(wrap):
        torch.manual_seed(0)
        model = classifier()

        def forward(inputs):
            logits = model(inputs)
            return logits, loss_of(logits)

        logits, loss = wrap(forward)(torch.randn(ROWS, WIDTH))
        logits.detach().zero_()
        loss.backward()
        return bits(*(weight.grad for weight in model.parameters()))

    assert gradients(partial(planned, capacity=3 * LOGITS)) == gradients(lambda step: step)


def test_unseen_write_to_the_logits_raises():
    def by_address(model, logits):
        ctypes.c_float.from_address(logits.data_ptr()).value += 1

    with pytest.raises(ob.StateError, match="came out different"):
        Training(classifier, then(by_address), 3 * LOGITS).train([ROWS])


def test_target_out_of_range_raises_as_in_pytorch():
    passes = with_targets(lambda x: targets_for(x) + 1)
    for capacity in (None, 2 * LOGITS):
        with pytest.raises(IndexError, match=f"Target {CLASSES} is out of bounds"):
            Training(classifier, passes, capacity).train([ROWS])


@pytest.mark.parametrize(("is_mixed", "share"), [(False, 0.55), (True, 0.7)])
def test_language_model_with_tied_weights_fits(is_mixed, share):
    def build():
        config = hf.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=1001, n_positions=64)
        return hf.GPT2LMHeadModel(config)

    def passes(model, tokens):
        with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
            loss = model(tokens, labels=tokens, use_cache=False).loss
        return backward(loss)

    batches = [torch.arange(512).view(8, 64)] * 2
    plain, plain_peak = profiled(lambda: Training(build, passes).train(batches))
    expected = plain.bits()
    ours = Training(build, passes, int(share * plain_peak)).train(batches)
    assert ours.model.lm_head.weight is ours.model.transformer.wte.weight
    assert ours.bits() == expected
    assert ours.step.stats.fits

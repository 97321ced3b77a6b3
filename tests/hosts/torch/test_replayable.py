"""The list of what is replayed: that it covers PyTorch's layers, and that it gives their bits."""

import random
from contextlib import ExitStack
from functools import partial

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from onert_backend.hosts.torch.recomputing import replayable
from tests.hosts.torch.test_global_state import SETTINGS, changed
from tests.hosts.torch.training import ROOMY, ROWS, Training, compare, stack

pytestmark = pytest.mark.usefixtures("on_the_heap")

SIDE = 8
SHAPE = (16, SIDE, SIDE, SIDE)


class Reshaped(nn.Module):
    """A layer that takes another shape, or several inputs."""

    def __init__(self, layer, shape, inputs=1):
        super().__init__()
        self.layer, self.shape, self.inputs = layer, shape, inputs

    def forward(self, x):
        result = self.layer(*[x.reshape(len(x), *self.shape)] * self.inputs)
        return (result[0] if isinstance(result, tuple) else result).reshape(x.shape)


def sequence(layer, inputs=1):
    return Reshaped(layer, (SIDE * SIDE, SIDE), inputs)


def halved_and_doubled(pool, mode):
    return nn.Sequential(pool, nn.Upsample(scale_factor=2, mode=mode))


# Each maps a tensor of SHAPE to another.
LAYERS = {
    "Linear": lambda: nn.Linear(SIDE, SIDE),
    "Bilinear": lambda: sequence(nn.Bilinear(SIDE, SIDE, SIDE), inputs=2),
    "weight_norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(SIDE, SIDE)),
    "spectral_norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(SIDE, SIDE)),
    "Conv1d": lambda: Reshaped(nn.Conv1d(SIDE, SIDE, 3, padding=1), (SIDE, -1)),
    "Conv2d": lambda: nn.Conv2d(SIDE, SIDE, 3, padding=1),
    "depthwise": lambda: nn.Conv2d(SIDE, SIDE, 3, padding=1, groups=SIDE, padding_mode="reflect"),
    "Conv3d": lambda: Reshaped(nn.Conv3d(2, 2, 3, padding=1), (2, 4, SIDE, SIDE)),
    "ConvTranspose2d": lambda: nn.ConvTranspose2d(SIDE, SIDE, 3, padding=1),
    "BatchNorm2d": lambda: nn.BatchNorm2d(SIDE),
    "BatchNorm2d, not affine": lambda: nn.BatchNorm2d(SIDE, affine=False),
    "BatchNorm2d, frozen": lambda: nn.BatchNorm2d(SIDE).eval(),
    "InstanceNorm2d": lambda: nn.InstanceNorm2d(SIDE, track_running_stats=True),
    "GroupNorm": lambda: nn.GroupNorm(2, SIDE),
    "LayerNorm": lambda: nn.LayerNorm(SIDE),
    "RMSNorm": lambda: nn.RMSNorm(SIDE),
    "MaxPool2d": lambda: halved_and_doubled(nn.MaxPool2d(2), "nearest"),
    "AvgPool2d": lambda: halved_and_doubled(nn.AvgPool2d(2), "bilinear"),
    "AdaptiveAvgPool2d": lambda: halved_and_doubled(nn.AdaptiveAvgPool2d(SIDE // 2), "bicubic"),
    "PixelShuffle": lambda: nn.Sequential(nn.PixelShuffle(2), nn.PixelUnshuffle(2)),
    "Fold": lambda: nn.Sequential(nn.Unfold(2, stride=2), nn.Fold(SIDE, 2, stride=2)),
    "GLU": lambda: nn.Sequential(nn.ZeroPad1d(SIDE // 2), nn.GLU()),
    "attention": lambda: sequence(nn.MultiheadAttention(SIDE, 1, batch_first=True), inputs=3),
    "encoder": lambda: Reshaped(nn.TransformerEncoderLayer(32, 2, 32, batch_first=True), (-1, 32)),
    "GRU": lambda: Reshaped(nn.GRU(64, 64, batch_first=True), (-1, 64)),
    "ReLU in place": lambda: nn.Sequential(nn.Linear(SIDE, SIDE), nn.ReLU(inplace=True)),
    "Hardswish in place": lambda: nn.Sequential(nn.Linear(SIDE, SIDE), nn.Hardswish(inplace=True)),
    "Softmax": lambda: nn.Softmax(-1),
    "LogSoftmax": lambda: nn.LogSoftmax(1),
    **{
        name: getattr(nn, name)
        for name in ("Dropout", "Dropout2d", "AlphaDropout", "ReLU6", "PReLU", "LeakyReLU", "ELU")
    },
    **{name: getattr(nn, name) for name in ("GELU", "SiLU", "Mish", "Softplus", "LogSigmoid")},
}


class Operators(TorchDispatchMode):
    """Notes the operators that make a tensor, other than a view or one that is not filled yet."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        name = function.overloadpacket.__name__
        is_view = function.is_view or name.startswith(("_unsafe_view", "unsafe_split"))
        if not (is_view or "empty" in name or torch.Tag.inplace_view in function.tags):
            self.seen.add(function)
        return function(*arguments, **options or {})


@pytest.mark.parametrize("name", LAYERS)
def test_usual_layer_calls_only_listed_operators(name):
    layer, inputs = LAYERS[name](), torch.randn(SHAPE, requires_grad=True)
    with Operators() as operators:
        layer(inputs)
    assert operators.seen
    assert [each for each in operators.seen if not replayable.is_listed(each)] == []


def test_each_listed_name_is_an_operator():
    assert [name for name in replayable.NAMES if not hasattr(torch.ops.aten, name)] == []


@pytest.mark.parametrize("name", ["cumsum", "cummax", "logcumsumexp"])
def test_operator_that_is_not_listed_is_never_run_again(name):
    def layer(layer, x):
        result = getattr(x, name)(1)
        return (result[0] if isinstance(result, tuple) else result).sin().sin().sin().tanh()

    with torch.profiler.profile() as profile:
        training = Training(partial(stack, layer), capacity=1).train([ROWS])
    with torch.profiler.profile() as roomy:
        Training(partial(stack, layer), capacity=ROOMY).train([ROWS])

    def calls(profile, name):
        return sum(event.name == f"aten::{name}" for event in profile.events())

    assert training.step.stats.extra_work > 0
    assert calls(profile, "sin") > calls(roomy, "sin")
    assert calls(profile, name) == calls(roomy, name)


class RandomBlock(nn.Module):
    """A few layers that run with some settings changed, and perhaps under autocast."""

    def __init__(self, dice):
        super().__init__()
        self.layers = nn.Sequential(*(LAYERS[name]() for name in dice.sample(sorted(LAYERS), 3)))
        self.settings = dice.sample([name for name in SETTINGS if "autocast" not in name], 4)
        self.dtype = dice.choice([None, torch.bfloat16, torch.bfloat16, torch.float16])
        self.is_residual = dice.random() < 0.5
        self.layout = dice.choice([torch.contiguous_format, torch.channels_last])

    def forward(self, x):
        with ExitStack() as contexts:
            for name in self.settings:
                contexts.enter_context(changed(name))
            contexts.enter_context(torch.autocast("cpu", self.dtype, enabled=bool(self.dtype)))
            result = self.layers(x.contiguous(memory_format=self.layout)).float().tanh()
        return x + result if self.is_residual else result


@pytest.mark.parametrize("seed", range(30))
def test_random_model_under_autocast_and_changed_settings_keeps_its_bits(seed):
    def build():
        dice = random.Random(seed)
        return nn.Sequential(nn.Conv2d(SIDE, SIDE, 1), *(RandomBlock(dice) for _ in range(4)))

    batches = list(torch.randn(2, *SHAPE, generator=torch.Generator().manual_seed(seed)))
    assert compare(build, batches=batches, share=0.6).extra_work > 0

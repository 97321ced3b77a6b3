"""That a replay runs in the state that its operator first ran in, and leaves the state alone."""

import sys
from contextlib import contextmanager, nullcontext
from functools import partial

import pytest
import torch
from torch import nn
from torch.backends import cuda, cudnn, mkldnn, nnpack
from torch.nn import functional

from tests.hosts.torch.training import (
    ACTIVATION,
    ROWS,
    WIDTH,
    Training,
    compare,
    mean_square,
    sine_that,
    stack,
)

pytestmark = pytest.mark.usefixtures("on_the_heap")


def attribute(owner, name, value):
    return partial(getattr, owner, name), partial(setattr, owner, name), value


# For each, how users read it, how they set it, and a value that is not the default.
SETTINGS = {
    "mkldnn": attribute(mkldnn, "enabled", False),
    "mkldnn deterministic": attribute(mkldnn, "deterministic", True),
    "mkldnn matmul": attribute(mkldnn.matmul, "fp32_precision", "bf16"),
    "mkldnn conv": attribute(mkldnn.conv, "fp32_precision", "bf16"),
    "all precisions": attribute(torch.backends, "fp32_precision", "tf32"),
    "nnpack": (torch._C._get_nnpack_enabled, nnpack.set_flags, False),
    "cudnn": attribute(cudnn, "enabled", False),
    "cudnn benchmark": attribute(cudnn, "benchmark", True),
    "cudnn deterministic": attribute(cudnn, "deterministic", True),
    "cublas matmul": attribute(cuda.matmul, "fp32_precision", "tf32"),
    "cublas bfloat16": attribute(cuda.matmul, "allow_bf16_reduced_precision_reduction", False),
    "cublas float16": attribute(cuda.matmul, "allow_fp16_accumulation", True),
    "deterministic": (
        torch.are_deterministic_algorithms_enabled,
        torch.use_deterministic_algorithms,
        True,
    ),
    "threads": (torch.get_num_threads, torch.set_num_threads, 3),
    "default dtype": (torch.get_default_dtype, torch.set_default_dtype, torch.float64),
    "flush denormals": (lambda: sys.float_info.min / 4 == 0, torch.set_flush_denormal, True),
    "autocast": (
        partial(torch.is_autocast_enabled, "cpu"),
        partial(torch.set_autocast_enabled, "cpu"),
        True,
    ),
    "autocast dtype": (
        partial(torch.get_autocast_dtype, "cpu"),
        partial(torch.set_autocast_dtype, "cpu"),
        torch.float16,
    ),
}


@contextmanager
def changed(name):
    get, set_, value = SETTINGS[name]
    before = get()
    set_(value)
    try:
        yield
    finally:
        set_(before)


def state():
    return {name: get() for name, (get, _, _) in SETTINGS.items()}


@pytest.mark.parametrize("where", ["forward", "backward"])
@pytest.mark.parametrize("name", SETTINGS)
def test_replay_sees_the_setting_that_its_operator_saw(name, where):
    def during(part):
        return changed(name) if part == where else nullcontext()

    def layer(layer, x):
        with during("forward"):
            return x.sin().square()

    def passes(model, inputs):
        loss = model(inputs).sum()
        with during("backward"):
            before = state()
            loss.backward()
            assert state() == before

    seen = {False: [], True: []}
    with sine_that(lambda _, is_replay: seen[is_replay].append(state())):
        Training(partial(stack, layer, depth=4), passes, 7 * ACTIVATION).train([ROWS])
    assert seen[True]
    assert all(each == seen[False][0] for each in seen[True])


def test_precision_is_still_inherited_after_a_replay():
    def layer(layer, x):
        with changed("mkldnn matmul"):
            return x.sin().tanh()

    with changed("all precisions"):
        stats = Training(partial(stack, layer), capacity=10 * ACTIVATION).train([ROWS]).step.stats
    assert stats.extra_work > 0
    assert mkldnn.matmul.fp32_precision == "none"


def convolutions(has_nnpack):
    """Some of the convolutions run with the settings changed, and so by another kernel."""

    def layer(layer, x):
        images = x.view(32, 4, 8, 8)
        kernel = layer.linear.weight.flatten()[:144].view(4, 4, 3, 3)
        with mkldnn.flags(enabled=False, allow_tf32=None), nnpack.flags(enabled=has_nnpack):
            images = functional.conv2d(images, kernel, padding=1).tanh()
        return functional.conv2d(images, kernel, padding=1).tanh().view(x.shape)

    return partial(stack, layer, depth=6)


@pytest.mark.parametrize("has_nnpack", [False, True])
def test_flags_around_part_of_the_forward_pass_keep_the_bits(has_nnpack):
    stats = compare(convolutions(has_nnpack), share=0.6)
    assert stats.fits
    assert stats.extra_work > 0


def test_denormals_that_were_flushed_are_flushed_again():
    def layer(layer, x):
        with changed("flush denormals"):
            tiny = x * 1e-38
        return (tiny * 1e38).sin().tanh()

    assert compare(partial(stack, layer)).extra_work > 0


@pytest.mark.parametrize("tracks", [True, False], ids=["with statistics", "without"])
@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_batch_norm_under_autocast_keeps_the_bits(dtype, affine, tracks):
    def build():
        norm = partial(nn.BatchNorm1d, WIDTH, affine=affine, track_running_stats=tracks)
        blocks = (nn.Sequential(nn.Linear(WIDTH, WIDTH), norm(), nn.GELU()) for _ in range(8))
        return nn.Sequential(*blocks)

    def passes(model, inputs):
        return mean_square(torch.autocast("cpu", dtype)(model.forward), inputs)

    stats = compare(build, passes, share=0.6)
    assert stats.fits
    assert stats.extra_work > 0

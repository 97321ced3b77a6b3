"""FSDP2 on two ranks: within a capacity by the allocator's count, with the plain run's weights."""

import gc
import pkgutil
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn import functional

import onert_backend as ob
from onert_backend.hosts.torch import planned, wrapper
from onert_backend.hosts.torch.recomputing import schedule
from onert_backend.hosts.torch.session import AllocatorSession
from tests.hosts.torch.training import WIDTH, Training, bits, mean_square, on_two_ranks

ROWS, HIDDEN, CLASSES = 256, 64, 100
SCRATCH = 1.06  # gloo copies what it reduces, inside its operator.


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        wide = 4 * HIDDEN
        self.layers = nn.Sequential(
            nn.LayerNorm(HIDDEN), nn.Linear(HIDDEN, wide), nn.GELU(), nn.Linear(wide, HIDDEN)
        )

    def forward(self, x):
        return x + functional.dropout(self.layers(x), 0.1)


def sharded(**options):
    """The last norm saves the last block's result, and runs while that block's weights are away."""
    blocks = [fully_shard(Block(), **options) for _ in range(6)]
    last = nn.LayerNorm(HIDDEN), nn.Linear(HIDDEN, CLASSES)
    return fully_shard(nn.Sequential(nn.Linear(WIDTH, HIDDEN), *blocks, *last), **options)


def with_loose_ends():
    """Each block keeps a graph that is never differentiated, and that depends on its weights."""
    model = sharded()
    for block in model[1:-2]:
        block.layers[2].register_forward_hook(
            lambda layer, _, result: setattr(layer, "unused", result.sin().sin().sum())
        )
    return model


def classify(model, inputs):
    loss = functional.cross_entropy(model(inputs), torch.arange(len(inputs)) % CLASSES)
    loss.backward()
    return loss.detach()


def two_forward_passes(model, inputs):
    loss = sum(model(half).square().mean() for half in inputs.chunk(2))
    loss.backward()
    return loss.detach()


IN_BFLOAT16 = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
WHOLE_UNTIL_BACKWARD = partial(sharded, reshard_after_forward=False)
# A model, its passes, and the share of the plain peak to fit in.
CASES = {
    "as usual": (sharded, classify, 0.7),
    "mixed precision": (partial(sharded, mp_policy=IN_BFLOAT16), mean_square, 0.8),
    "whole until backward": (WHOLE_UNTIL_BACKWARD, mean_square, 0.7),
    "two forward passes": (sharded, two_forward_passes, 0.7),
    "two forward passes, whole": (WHOLE_UNTIL_BACKWARD, two_forward_passes, 0.8),
    "loose ends": (with_loose_ends, mean_square, 0.7),
}


def trained(build, passes, capacity, batches):
    """Return the statistics, the bits and the peak. A profiler misses what gloo's threads free."""
    session = AllocatorSession()
    with session.step(np.empty((0, 2), np.int64)):
        training = Training(build, passes, capacity).train(batches)
    session.close()
    peak = session.counts.peak_bytes
    weights = [weight.full_tensor() for weight in training.model.parameters()]
    return capacity and training.step.stats, bits(*training.results, *weights), peak


def rank_main(rank, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    wrapper._open_arena = lambda *arguments: None
    schedule.call_in_child = lambda name, *arguments: pkgutil.resolve_name(name)(*arguments)
    gc.freeze()
    torch.manual_seed(rank)
    batches = [torch.randn(ROWS, WIDTH) for _ in range(2)]
    for name, (build, passes, share) in CASES.items():
        _, expected, plain_peak = trained(build, passes, None, batches)
        capacity = int(share * plain_peak)
        stats, ours, peak = trained(build, passes, capacity, batches)
        assert ours == expected, name
        assert stats.fits, name
        assert peak <= SCRATCH * capacity, name

    loss = planned(sharded(), capacity=1)(batches[0]).sum()
    with pytest.raises(ob.StateError, match="ended with its weights sharded"):
        loss.backward()
    torch.distributed.destroy_process_group()


def test_two_ranks_fit_with_the_plain_runs_weights(tmp_path):
    assert on_two_ranks("tests.hosts.torch.test_sharding", tmp_path).endswith("same")

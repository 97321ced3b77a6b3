"""Small training runs, to compare under a capacity and in plain PyTorch."""

import warnings
from contextlib import contextmanager

import torch
from torch import nn

from onert_backend.hosts.torch import planned
from tests.support import run_python

WIDTH, ROWS = 16, 512
ACTIVATION = 4 * WIDTH * ROWS  # bytes
ROOMY = 1 << 40


class Layer(nn.Module):
    """A linear layer, and then a function of it and its output."""

    def __init__(self, function):
        super().__init__()
        self.linear, self.norm = nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH)
        self.function = function

    def forward(self, inputs):
        return self.function(self, self.linear(inputs))


def stack(function=lambda layer, x: x.sin().tanh(), depth=8):
    return nn.Sequential(*(Layer(function) for _ in range(depth)))


def mean_square(model, inputs):
    loss = model(inputs).float().square().mean()
    loss.backward()
    return loss.detach()


def bits(*tensors):
    return [each.detach().flatten().view(torch.uint8).numpy().tobytes() for each in tensors]


@contextmanager
def sine_that(also):
    """Replace PyTorch's kernel for `sin` by one that then calls `also(result, is_replay)`."""

    def kernel(x):
        result = torch.sin(x, out=torch.empty_like(x))
        also(result, torch._C._current_graph_task_id() >= 0)
        return result

    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings(action="ignore"):
            library.impl("sin", kernel, "CPU")
        yield


def on_two_ranks(module, folder):
    """Run a module's `rank_main` in two processes. Their output ends in "same" if both pass."""
    code = f"""
import sys, torch
from {module} import rank_main
torch.multiprocessing.start_processes(rank_main, (sys.argv[1],), nprocs=2, start_method="fork")
print("same")
"""
    return run_python(code, folder / "store", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")


class Training:
    """A model from a seed. `passes` runs it forward and backward, and returns a tensor."""

    def __init__(self, build=stack, passes=mean_square, capacity=None):
        torch.manual_seed(0)
        self.model, self.passes, self.results = build(), passes, []
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.step = self.run if capacity is None else planned(self.run, capacity=capacity)

    def run(self, inputs):
        self.optimizer.zero_grad()
        result = self.passes(self.model, inputs)
        self.optimizer.step()
        return result

    def train(self, batches=(ROWS,) * 3):
        for batch in batches:
            inputs = torch.randn(batch, WIDTH) if isinstance(batch, int) else batch
            self.results.append(self.step(inputs))
        return self

    def bits(self):
        gradients = [each.grad for each in self.model.parameters() if each.grad is not None]
        state = self.model.state_dict().values()
        return bits(*self.results, *gradients, *state, torch.get_rng_state())


def compare(build=stack, passes=mean_square, batches=(ROWS,) * 3, share=0.7):
    """Train in a share of the usual peak, and return the stats. The first step has no schedule."""
    expected = Training(build, passes).train(batches).bits()
    peak = Training(build, passes, ROOMY).train(batches[:1]).step.stats.peak_bytes
    ours = Training(build, passes, int(share * peak)).train(batches)
    assert ours.bits() == expected
    return ours.step.stats

"""That a capacity holds, by PyTorch's own profiler, and what is said when it cannot."""

import re
import threading
from functools import partial

import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn.functional import alpha_dropout

import onert_backend as ob
from examples.train_within import profiled
from onert_backend.hosts.torch import planned, wrapper
from onert_backend.hosts.torch.recomputing import eviction, schedule
from tests.hosts.torch.training import (
    ACTIVATION,
    ROWS,
    WIDTH,
    Training,
    bits,
    mean_square,
    sine_that,
    stack,
)
from tests.hub import download
from tests.support import run_python

heap = pytest.mark.usefixtures("on_the_heap")

CAPACITY = 10 * ACTIVATION
SCALARS = 256  # bytes: PyTorch wraps a Python number in a tensor inside an operator
SCRATCH = 1 << 20  # bytes: attention also makes a mask inside an operator


def measured(batches, capacity, **options):
    """Return a training and its peak, with the model and the batches made under the profiler."""
    return profiled(lambda: Training(capacity=capacity, **options).train(batches))


@heap
@pytest.mark.parametrize(
    "batches",
    [[ROWS], [ROWS] * 4, [ROWS, 300, 500, 100, ROWS], [100, 300, 400, ROWS, ROWS]],
    ids=["first step", "fixed", "varying", "growing"],
)
def test_capacity_holds_on_every_step(batches, caplog):
    ours, peak = measured(batches, CAPACITY)
    our_bits = ours.bits()
    plain, plain_peak = measured(batches, None)
    assert our_bits == plain.bits()
    assert peak - SCALARS <= CAPACITY < 0.6 * plain_peak
    assert ours.step.stats.fits
    assert ours.step.stats.peak_bytes == pytest.approx(peak, rel=0.02)
    assert not caplog.text


@heap
def test_capacity_holds_when_the_operators_change():
    depths = iter([8, 8, 5, 7, 8])
    ours, peak = measured(
        [ROWS] * 5, CAPACITY, passes=lambda model, x: mean_square(model[: next(depths)], x)
    )
    assert peak - SCALARS <= CAPACITY
    assert ours.step.stats.fits


@heap
def test_capacity_counts_the_state_of_an_optimizer_that_runs_between_steps():
    def train():
        model = stack()
        optimizer = torch.optim.AdamW(model.parameters())
        step = planned(partial(mean_square, model), capacity=CAPACITY)
        for _ in range(3):
            step(torch.randn(ROWS, WIDTH))
            optimizer.step()
        return step.stats

    stats, peak = profiled(train)
    assert peak - SCALARS <= CAPACITY
    assert stats.peak_bytes == pytest.approx(peak, rel=0.02)


@heap
def test_step_with_room_recomputes_nothing():
    stats = Training(capacity="1GiB").train().step.stats
    assert (stats.fits, stats.extra_work) == (True, 0)


@heap
def test_capacity_out_of_reach_warns_once_and_goes_on_at_the_least(caplog):
    ours = Training(capacity=ACTIVATION).train([ROWS])
    _, allocated = profiled(ours.train)
    assert ours.bits() == Training().train([ROWS] * 4).bits()
    assert ours.step.stats.fits is False

    (warning,) = caplog.messages
    least = int(re.search(r"The least .*? ([\d,]+) bytes", warning)[1].replace(",", ""))
    assert allocated <= least <= 0.6 * measured([ROWS] * 2, None)[1]
    assert all(kind in warning for kind in ("weights", "optimizer state", "activations"))
    assert Training(capacity=least).train().step.stats.fits


def sizes_in(text):
    return [int(size.replace(",", "")) for size in re.findall(r"([\d,]+) bytes", text)]


MISSES = {
    "deep": partial(stack, depth=24),
    "residual": partial(stack, lambda layer, x: x + layer.norm(x).sin().tanh()),
    "masks that are made first": partial(stack, lambda layer, x: alpha_dropout(x, training=True)),
}


@heap
@pytest.mark.parametrize("name", MISSES)
def test_miss_peaks_within_a_tenth_of_the_smallest_capacity_that_fits(name):
    def stats(capacity):
        return Training(MISSES[name], capacity=capacity).train([ROWS] * 2).step.stats

    peak = stats(ACTIVATION).peak_bytes
    assert peak < 9 * ACTIVATION
    assert not stats(int(peak / 1.1)).fits


@heap
def test_miss_does_not_take_time_that_grows_with_the_square_of_the_depth(monkeypatch):
    monkeypatch.setattr(eviction, "_THRASHING_REPLAYS", 0)
    depth, replays = 40, []
    with sine_that(lambda result, is_replay: replays.append(is_replay)):
        Training(partial(stack, depth=depth), capacity=1).train([ROWS])
    at_the_least = depth**2 / 2
    assert sum(replays) < at_the_least / 2


@heap
def test_miss_gives_its_advice_in_bytes(caplog, tmp_path):
    capacity = 3 * ACTIVATION
    step = Training(capacity=capacity).train().step
    (warning,) = caplog.messages
    _, least, *_, estimate = sizes_in(warning)
    parts = int(re.search(r"over (\d+) parts", warning)[1])

    assert step.stats.peak_bytes <= least < 1.01 * step.stats.peak_bytes
    smaller = Training(capacity=capacity).train([ROWS // parts] * 2).step.stats
    assert smaller.fits
    assert estimate <= capacity

    step.write_report(tmp_path / "step.html")
    page = (tmp_path / "step.html").read_text()
    assert step.stats.peak_bytes <= int(re.search(r"capacity=(\d+)", page)[1]) <= least
    assert "though one may exist" in page


@heap
def test_miss_says_when_no_batch_would_fit(caplog):
    Training(capacity=1000).train()
    assert "no smaller one will fit" in caplog.text


@heap
def test_much_larger_need_is_warned_of_again(caplog):
    Training(capacity=ACTIVATION).train([ROWS, ROWS + 8, 2 * ROWS])
    first, second = (sizes_in(message)[1] for message in caplog.messages)
    assert second > 1.5 * first


@heap
@pytest.mark.parametrize(
    "layer",
    [partial(nn.Conv2d, 8, 8, 3, padding=1), partial(nn.BatchNorm2d, 8)],
    ids=["conv", "norm"],
)
def test_capacity_leaves_room_for_an_operators_own_copies(layer):
    def build():
        return nn.Sequential(*(nn.Sequential(layer(), nn.GELU()) for _ in range(6)))

    def passes(model, inputs):
        model(inputs).backward(inputs)  # A loss's own tensors would leave room.
        return inputs[0, 0, 0]

    batches = [torch.randn(4, 8, 32, 32)] * 3
    capacity = int(8.5 * batches[0].nbytes)
    ours, peak = measured(batches, capacity, build=build, passes=passes)
    assert ours.step.stats.fits
    assert batches[0].nbytes + peak <= capacity


@heap
@pytest.mark.parametrize("later", [[], [ROWS] * 3], ids=["last", "followed by steps that fit"])
def test_larger_batch_that_breaks_the_capacity_shows_in_the_stats_and_the_report(later, tmp_path):
    step = Training(capacity=CAPACITY).train([ROWS] * 2 + [4 * ROWS] + later).step
    assert step.stats.fits is False
    assert step.stats.peak_bytes > CAPACITY
    step.write_report(tmp_path / "step.html")
    page = (tmp_path / "step.html").read_text()
    assert "The training step does not fit" in page
    assert f"{step.stats.peak_bytes:,}" in page


@heap
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_sparse_tensor_counts(layout):
    graph = torch.ones(ROWS, ROWS).to_sparse(layout=layout)
    step = planned(lambda x: graph @ x, capacity=CAPACITY)
    step(torch.randn(ROWS, WIDTH))
    assert step.stats.fits is False
    assert step.stats.peak_bytes > (4 + 8) * ROWS * ROWS  # a value and a column for each entry


@heap
def test_step_on_a_second_thread_waits_and_is_counted():
    def work(size):
        if size == 1:
            second.start()
            second.join(0.2)
        return torch.ones(size)

    step = planned(work, capacity=CAPACITY)
    second = threading.Thread(target=step, args=(CAPACITY,))
    step(1)
    second.join()
    assert (step.stats.fits, step.stats.peak_bytes) == (False, 4 * CAPACITY)


@heap
def test_failure_of_the_planner_leaves_the_capacity_in_force(monkeypatch, caplog):
    def fail(*arguments):
        raise ob.PlanError("It was killed.")

    monkeypatch.setattr(schedule, "call_in_child", fail)
    assert measured([ROWS] * 3, CAPACITY)[1] - SCALARS <= CAPACITY
    assert "It was killed." in caplog.text


def test_capacity_needs_no_compiler(monkeypatch, caplog):
    def refuse(*arguments, **options):
        raise ob.BackendUnavailableError("There is no compiler.")

    monkeypatch.setattr(wrapper, "StepArena", refuse)
    assert Training(capacity="1GiB").train().step.stats.fits
    assert "There is no compiler." in caplog.text


@pytest.mark.parametrize("capacity", ["lots", "", "2 GiBs", -1, 0.5, 2e9, True, [1], 2**64])
def test_capacity_that_is_not_a_size_is_refused(capacity):
    with pytest.raises(ob.InvalidInputError, match=r"capacity|is not a size"):
        planned(print, capacity=capacity)


@heap
def test_decorator_takes_a_capacity():
    model = stack()

    @planned(capacity="320KiB")
    def step(inputs):
        return mean_square(model, inputs)

    step(torch.randn(ROWS, WIDTH))
    assert 0 < step.stats.peak_bytes <= 320 * 1024


def test_steps_settle_in_the_arena_and_numba_stays_out_of_the_process():
    code = """
import sys
from tests.hosts.torch.training import Training
stats = Training(capacity=int(sys.argv[1])).train([512] * 6).step.stats
print(stats.fits, 0 < stats.arena_bytes <= int(sys.argv[1]), "numba" in sys.modules)
"""
    assert run_python(code, CAPACITY).splitlines()[-1] == "True True False"


@heap
def test_distilgpt2_fine_tunes_under_a_capacity_that_plain_pytorch_exceeds():
    name = "distilbert/distilgpt2"
    download(name, "config.json")  # It skips the test if the hub is out of reach.
    text = "The arena holds every tensor of the step, and gives its pages back when it is idle. "
    tokens = hf.AutoTokenizer.from_pretrained(name)(text * 8, return_tensors="pt").input_ids

    def fine_tune(wrap):
        model = hf.AutoModelForCausalLM.from_pretrained(name, use_cache=False).train()
        tuned = [weight for key, weight in model.named_parameters() if "ln_" in key]
        model.requires_grad_(False)
        optimizer = torch.optim.Adam([weight.requires_grad_() for weight in tuned], lr=0.01)
        held = sum(weight.nbytes for weight in model.parameters())

        def step():
            optimizer.zero_grad()
            loss = model(tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
            return loss.item()

        torch.manual_seed(0)
        step = wrap(step)
        losses, allocated = profiled(lambda: [step(), step()])
        return losses, bits(*tuned), held + allocated

    capacity = 420 << 20
    *ours, peak = fine_tune(partial(planned, capacity=capacity))
    *plain, plain_peak = fine_tune(lambda step: step)
    assert ours == plain
    assert ours[0][1] != ours[0][0]
    assert peak - SCRATCH <= capacity < 0.9 * plain_peak

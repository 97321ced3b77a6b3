"""That traces and reports name a step's tensors, and count the weights and the state."""

import pytest
import torch
from torch import nn

import onert_backend as ob
from onert_backend.hosts.torch import planned
from tests.hosts.torch.training import ACTIVATION, ROWS, WIDTH, Training, mean_square, stack
from tests.support import peak_live_bytes

pytestmark = pytest.mark.usefixtures("on_the_heap")

WEIGHTS = 4 * (WIDTH * WIDTH + WIDTH)  # bytes, of one linear layer


def small():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh())


def traced(step, path):
    """Return the bytes of each buffer of a step's trace, by its id."""
    step.write_trace(path)
    problem = ob.read_trace(path)
    return dict(zip(problem.ids, problem.size.tolist(), strict=True))


def total(sizes, kind):
    return sum(size for name, size in sizes.items() if name.startswith(kind))


@pytest.mark.parametrize("capacity", [None, "1GiB"])
def test_trace_names_each_tensor_by_module_operator_and_shape(capacity, tmp_path):
    step = planned(Training(small).run, capacity=capacity)
    step(torch.randn(ROWS, WIDTH))
    sizes = traced(step, tmp_path / "step.csv")
    assert sizes["activations: 1 tanh float32[512, 16]"] == ACTIVATION
    assert sizes["gradients: 1 tanh_backward float32[512, 16]"] == ACTIVATION
    assert sizes["weights: 0.weight float32[16, 16]"] == 4 * WIDTH * WIDTH
    assert total(sizes, "weights") == WEIGHTS
    assert total(sizes, "inputs") >= ACTIVATION


def test_trace_has_the_state_of_an_optimizer_that_runs_between_steps(tmp_path):
    model = small()
    optimizer, step = torch.optim.SGD(model.parameters(), momentum=0.9), planned(mean_square)
    step(model, torch.randn(ROWS, WIDTH))
    optimizer.step()
    assert total(traced(step, tmp_path / "step.csv"), "optimizer state") == WEIGHTS


def test_trace_of_a_step_that_recomputes_is_within_its_capacity(tmp_path):
    training = Training(stack, capacity=10 * ACTIVATION).train()
    training.step.write_trace(tmp_path / "step.csv")
    problem = ob.read_trace(tmp_path / "step.csv")
    assert 5 * ACTIVATION < peak_live_bytes(problem) <= 10 * ACTIVATION


def test_report_totals_each_kind_and_says_what_it_leaves_out(tmp_path):
    Training(small, capacity="1GiB").train().step.write_report(tmp_path / "step.html")
    page = (tmp_path / "step.html").read_text()
    assert ("1 tanh" in page, "float32 512x16" in page) == (True, True)
    assert all(kind in page for kind in ("Weights", "Optimizer state", "Gradients", "Activations"))
    assert f"{2 * WEIGHTS + 2 * 4:,}" in page  # AdamW's two moments, and a count for each weight
    assert "Python, the libraries" in page


def test_report_with_no_capacity_suggests_one(tmp_path):
    step = planned(Training(small).run)
    step(torch.randn(ROWS, WIDTH))
    step.write_report(tmp_path / "step.html")
    assert "Give the step a capacity" in (tmp_path / "step.html").read_text()


def test_report_before_any_step_is_refused(tmp_path):
    with pytest.raises(ob.StateError, match="No step"):
        planned(print).write_report(tmp_path / "step.html")

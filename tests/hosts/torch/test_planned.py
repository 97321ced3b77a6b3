"""Each test runs the same training with and without the wrapper, and compares the bits."""

import json
import threading
from contextlib import suppress
from pathlib import Path

import pytest
import torch

import onert_backend as ob
from examples import torch_models
from examples.train_torch import lean_training_step, training_step
from onert_backend.hosts.torch import build, planned
from tests.hosts.torch.training import on_two_ranks
from tests.support import run_python

SAMPLE = Path(__file__).parent / "samples" / "step_v1.json"


class Run:
    """A small network and its step. `during` is called in the middle with the hidden activation."""

    def __init__(self, wrap, during=lambda run, hidden: hidden):
        torch.manual_seed(0)
        self.front = torch.nn.Sequential(
            torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Dropout()
        )
        self.back = torch.nn.Linear(64, 4)
        self.weights = [*self.front.parameters(), *self.back.parameters()]
        self.optimizer = torch.optim.AdamW(self.weights)
        self.during, self.kept, self.count = during, [], 0
        self.step = wrap(self.plain_step)

    def plain_step(self, inputs):
        self.count += 1
        loss = self.back(self.during(self, self.front(inputs))).square().mean()
        self.optimizer.zero_grad()  # Late, so that gradients live well into the next step.
        loss.backward()
        self.optimizer.step()
        return loss

    def train(self, batches):
        for batch in batches:
            with suppress(ZeroDivisionError):
                self.kept.append(
                    self.step(torch.randn(batch, 32) if isinstance(batch, int) else batch)
                )
        return self

    def bits(self):
        return [tensor.detach().numpy().tobytes() for tensor in (*self.kept, *self.weights)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The plan of an undisturbed Run with batches of 16."""
    path = tmp_path_factory.mktemp("plan") / "step.json"
    Run(lambda step: planned(step, plan_file=path)).train([16] * 2).step.close()
    return path.read_bytes()


@pytest.fixture
def compare(saved, write):
    def run(batches=(16,) * 8, plan=saved, **options):
        expected = Run(lambda step: step, **options).train(batches).bits()
        ours = Run(lambda step: planned(step, plan_file=write(plan, "step.json")), **options)
        with ours.train(batches).step:
            pass
        assert ours.bits() == expected  # after closing, so the tensors have outlived the wrapper
        return ours.step.stats

    return run


@pytest.mark.parametrize(
    ("name", "make_step"),
    [*((name, training_step) for name in torch_models.NAMES), ("BERT", lean_training_step)],
)
def test_real_model_trains_to_the_same_bits(name, make_step):
    def train(wrap):
        torch.manual_seed(0)
        model = torch_models.build(name)
        step = wrap(make_step(model))
        losses = [step(*torch_models.batch_for(name, 2, side=64)) for _ in range(10)]
        return step, losses, [value.numpy().tobytes() for value in model.state_dict().values()]

    (step, *ours), (_, *plain) = train(planned), train(lambda step: step)
    step.close()
    assert ours == plain
    assert step.stats.plans == 1
    assert step.stats.planned > 100 * step.stats.fallbacks


def rank_main(rank, store):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    for name in torch_models.NAMES:
        results = []
        for wrap in (lambda step: step, planned):
            torch.manual_seed(rank)
            model = torch.nn.parallel.DistributedDataParallel(torch_models.build(name))
            step = wrap(training_step(model))
            losses = [step(*torch_models.batch_for(name, 2, side=64)) for _ in range(10)]
            results.append(
                (losses, [weight.detach().numpy().tobytes() for weight in model.parameters()])
            )
        assert results[0] == results[1], name
        before = step.stats
        step(*torch_models.batch_for(name, 2, side=64))
        assert step.stats.planned - before.planned > 20 * (
            step.stats.fallbacks - before.fallbacks
        ), name
        step.close()
    torch.distributed.destroy_process_group()


def test_two_ranks_train_to_the_same_bits(tmp_path):
    assert on_two_ranks("tests.hosts.torch.test_planned", tmp_path).endswith("same")


def test_saved_plan_is_used_from_the_first_step_and_state_stays_out_of_it(compare):
    first, later = compare([16]), compare([16] * 6)
    state = 2 * 4 * (32 * 64 + 64 + 64 * 4 + 4)  # AdamW's two moments
    assert state <= first.fallback_bytes < state + 1024 < first.planned_bytes
    assert (later.plans, later.fallbacks - first.fallbacks) == (0, 5)  # the five losses kept


def test_smaller_last_batch_is_no_reason_to_plan_again(compare):
    stats = compare([16, 16, 16, 5] * 3)
    assert stats.plans == 0
    assert stats.improvised_bytes > 0
    assert stats.planned_bytes > 10 * stats.fallback_bytes


def test_pattern_that_changes_for_good_is_planned_again(compare):
    short, long = compare([16] * 3 + [40] * 3), compare([16] * 3 + [40] * 9)
    assert (long.plans, long.fallbacks - short.fallbacks) == (1, 6)


def test_branch_that_depends_on_the_data(compare):
    assert compare(during=lambda _, h: h.tanh() * h if h[0, :9].sum() > 2 else h).planned


def test_activation_kept_in_a_list(compare):
    def keep(run, hidden):
        run.kept.append(hidden.detach())
        return hidden

    assert compare(during=keep).planned


def test_exception_half_way(compare):
    assert compare(during=lambda run, hidden: hidden if run.count % 3 else 1 / 0).planned


def test_other_threads_allocate_and_free_our_tensors(compare):
    def hand_over(_, hidden):
        def churn(held):
            for _ in range(200):
                torch.full((16, 64), 9.0)
            held.clear()

        threading.Thread(target=churn, args=([hidden.detach()],)).start()
        return hidden

    assert compare(during=hand_over).planned


def test_data_loader_forks_its_workers_inside_the_step(compare):
    def load(_, hidden):
        loader = torch.utils.data.DataLoader(torch.arange(64.0).expand(32, 64), 16, num_workers=2)
        return hidden + sum(loader)

    assert compare([16] * 5, during=load).planned


def test_two_wrappers_nested_and_in_two_threads(saved, write):
    def wrap(step):
        return planned(
            planned(step, plan_file=write(saved, "a.json")), plan_file=write(saved, "b.json")
        )

    batches, results = [torch.randn(16, 32) for _ in range(30)], []
    for runs in ([Run(lambda step: step)], [Run(wrap), Run(wrap)]):
        for run in runs:
            run.front.eval()  # Threads would draw dropout's random numbers in any order.
        threads = [threading.Thread(target=run.train, args=(batches,)) for run in runs]
        for act in (threading.Thread.start, threading.Thread.join):
            list(map(act, threads))
        results += [run.bits() for run in runs]
    assert results[0] == results[1] == results[2]
    assert all(run.step.__wrapped__.stats.planned > 1000 for run in runs)


def test_plan_whose_tables_are_all_wrong_corrupts_nothing(compare, saved):
    document = json.loads(saved)
    for table in document["torch_step"].values():
        table[1::2] = [[0, 64, 3, -9, 2**62][k % 5] for k in range(len(table) // 2)]
    assert compare(plan=json.dumps(document)).plans == 1


@pytest.mark.parametrize("length", [0, 300])
def test_damaged_plan_file_is_kept_aside_and_replaced(compare, saved, tmp_path, caplog, length):
    assert compare(plan=saved[:length]).plans == 1
    assert (tmp_path / "step.json.unusable").read_bytes() == saved[:length]
    assert (ob.load_plan(tmp_path / "step.json").size > 0, "planned again" in caplog.text) == (
        True,
        True,
    )


def test_version_1_opens_whole(write):
    with planned(
        lambda: (torch.empty(1000), torch.empty(24))[0].numel(),
        plan_file=write(SAMPLE.read_bytes()),
    ) as step:
        step()
    assert (step.stats.arena_bytes, step.stats.planned, step.stats.fallbacks) == (4128, 2, 0)


def test_decorated_method_gets_its_instance():
    class Scaler:
        factor = 3

        @planned
        def step(self, inputs):
            return (inputs * self.factor).tolist()

    assert Scaler().step(torch.ones(2)) == [3, 3]
    assert Scaler().step.stats == Scaler.step.stats
    Scaler().step.close()


def test_recorded_step_is_a_trace(saved, write, tmp_path):
    with planned(print, plan_file=write(saved, "step.json")) as step:
        step.write_trace(tmp_path / "step.csv")
    assert ob.plan(ob.read_trace(tmp_path / "step.csv")).size == step.stats.arena_bytes
    with planned(print) as step, pytest.raises(ob.StateError, match="two steps"):
        step.write_trace(tmp_path / "step.csv")


def test_closing_restores_the_allocator_and_the_process_exits_cleanly_without_numba():
    code = """
import sys
from tests.hosts.torch.test_planned import Run, planned
from onert_backend.hosts.torch.session import shim
run = Run(planned).train([16] * 4)
run.step.close()
print(shim().shim_is_installed(), end=" ")  # The gradients are still in the arena.
run.train([16])
print(shim().shim_is_installed(), "numba" in sys.modules)
left_open = Run(planned).train([16] * 4)
"""
    assert run_python(code).splitlines()[-1] == "True False False"


@pytest.mark.parametrize(
    ("compiler", "advice"), [("no-such-compiler", "apt-get install g"), ("false", "known to work")]
)
def test_compiler_trouble_says_how_to_mend_it(monkeypatch, tmp_path, compiler, advice):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(ob.BackendUnavailableError, match=advice):
        build.load_shim()

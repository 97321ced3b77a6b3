"""Loops whose steps differ. Each runs with and without the wrapper, and the bits are compared."""

import itertools
import random

import pytest
import torch
import transformers as hf

from onert_backend.errors import PlanError
from onert_backend.hosts.torch import arena, planned

LONGEST = 48


def language_model():
    torch.manual_seed(0)
    sizes = {"vocab_size": 500, "n_positions": LONGEST, "n_embd": 64, "n_layer": 2, "n_head": 2}
    return hf.GPT2LMHeadModel(hf.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def bits(model):
    return [weight.detach().numpy().tobytes() for weight in model.parameters()]


class Watched:
    """A planned step that keeps its stats after each call."""

    def __init__(self, step):
        self.step, self.history = planned(step), []

    def __call__(self, *arguments, **options):
        result = self.step(*arguments, **options)
        self.history.append(self.step.stats)
        return result

    def share(self, field, steps):
        """Return a field's share of the bytes that the last steps allocated."""
        start, end = vars(self.history[-steps - 1]), vars(self.history[-1])
        total = sum(end[name] - start[name] for name in ("planned_bytes", "fallback_bytes"))
        return (end[field] - start[field]) / total


@pytest.fixture(autouse=True)
def one_thread():
    """These steps are too small to share, and threads that wait for each other take longer."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def compare(train):
    """Run `train(model, wrap)`, which returns its step, both ways. Return the planned step."""
    plain = language_model()
    train(plain, lambda step: step)
    model = language_model()
    watched = train(model, Watched)
    watched.step.close()
    assert bits(model) == bits(plain)
    assert not watched.step.stats.stepped_aside
    return watched


def own_loop(lengths, *, accumulate=1, between=lambda model: None):
    def train(model, wrap):
        optimizer, count = torch.optim.AdamW(model.parameters()), itertools.count(1)

        @wrap
        def step(tokens):
            model(tokens, labels=tokens).loss.backward()
            if next(count) % accumulate == 0:
                optimizer.step()
                optimizer.zero_grad()

        for length in lengths:
            step(torch.randint(500, (4, length)))
            between(model)
        return step

    return train


@pytest.mark.parametrize(
    "lengths",
    [[8, 8, *random.Random(0).choices(range(8, LONGEST), k=18)], [32, 16, 48, 48, 16] * 4],
    ids=["varying, the shortest first", "buckets"],
)
def test_lengths_that_vary_are_served_from_the_arena(lengths):
    step = compare(own_loop(lengths))
    assert step.share("fallback_bytes", steps=10) < 0.01
    assert step.step.stats.plans == 1


def test_steps_that_accumulate_and_steps_that_update_are_served_from_the_arena():
    step = compare(own_loop([LONGEST] * 21, accumulate=3))
    assert step.share("fallback_bytes", steps=9) < 0.01
    assert step.step.stats.plans == 1


def test_evaluation_between_steps_leaves_the_plan_alone():
    @torch.no_grad()
    def evaluate(model):
        model(torch.randint(500, (16, LONGEST)))

    step = compare(own_loop([LONGEST] * 20, between=evaluate))
    assert (step.share("improvised_bytes", steps=15), step.step.stats.plans) == (0, 1)


@pytest.mark.parametrize("accumulate", [2, 4])
def test_trainer_settles_in_the_arena(tmp_path, accumulate):
    def train(model, wrap):
        rows = [{"input_ids": row, "labels": row} for row in torch.randint(500, (80, LONGEST))]
        arguments = hf.TrainingArguments(
            tmp_path,
            per_device_train_batch_size=4,
            gradient_accumulation_steps=accumulate,
            num_train_epochs=1,
            eval_strategy="steps",
            eval_steps=2,
            save_steps=4,
            use_cpu=True,
        )
        trainer = hf.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:8])
        trainer.training_step = wrap(trainer.training_step)
        trainer.train()
        return trainer.training_step

    step = compare(train)
    assert step.share("fallback_bytes", steps=12) < 0.01
    assert step.share("improvised_bytes", steps=12) < 0.01
    assert step.step.stats.plans == 1


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda: torch.empty(1000, device="meta"), "allocate nothing on the CPU"),
        (lambda: torch.ones(100_000), "hardly reuse any memory"),
    ],
)
def test_arena_that_does_not_help_steps_aside_and_says_so_once(caplog, work, cause):
    with planned(work) as step:
        kept = [step() for _ in range(40)]
    assert (step.stats.stepped_aside, step.stats.arena_bytes) == (True, 0)
    assert [cause in record.message for record in caplog.records] == [True]
    assert all(tensor.is_meta or (tensor == 1).all() for tensor in kept)


def test_arena_steps_aside_if_planning_keeps_failing(caplog, monkeypatch):
    def fail(*logs):
        raise PlanError("The planner was killed.")

    monkeypatch.setattr(arena, "plan_step", fail)
    with planned(lambda: torch.ones(1000).sum().item()) as step:
        assert [step() for _ in range(40)] == [1000] * 40
    assert step.stats.stepped_aside
    assert "its steps could not be planned" in caplog.records[-1].message

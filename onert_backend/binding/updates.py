"""The steps of a run that are not the host's: summing derivatives and updating weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Real

from onert_backend.binding.tensors import ModelTensors
from onert_backend.errors import InvalidInputError
from onert_backend.ir.optimizers import Optimizer
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.program import Instruction, Phase, present
from onert_backend.training.counting import CountingRegistry


class Updates:
    """Updates each weight at its step or, if the plan accumulates, all at once every few runs."""

    def __init__(self, registry: CountingRegistry, plan: ModelPlan, tensors: ModelTensors) -> None:
        self._registry, self._tensors, self._period = registry, tensors.placed, plan.accumulate

    def check_clipping(self, max_norm: float | None) -> None:
        """Refuse a `max_norm` before the run has changed anything."""
        if max_norm is None:
            return
        if self._period is None:
            raise InvalidInputError(
                "Clipping needs all the gradients at once, and this plan does not keep them. "
                "Plan with an optimizer and accumulate=1, or more."
            )
        if not (isinstance(max_norm, Real) and max_norm > 0):
            raise InvalidInputError(f"max_norm must be a positive number, not {max_norm!r}.")

    @contextmanager
    def one_run(
        self, optimizer: Optimizer | None, max_norm: float | None
    ) -> Iterator[Callable[[Instruction], None]]:
        """Yield the function that takes a step, and count the run if the block succeeds."""
        registry = self._registry
        # A run that fails leaves a part of itself in the sums, so the next one starts them anew.
        summed, registry.summed = registry.summed, 0
        if self._period and not summed:
            for gradient in registry.gradient_tensors.values():
                gradient.fill(0)

        yield partial(self._take, optimizer)

        if optimizer is None:
            return
        if self._period and summed + 1 < self._period:
            registry.summed = summed + 1
            return
        if self._period:
            scale = 1 / self._period
            optimizer.apply_all(registry, step=registry.step + 1, max_norm=max_norm, scale=scale)
        registry.step += 1

    def _take(self, optimizer: Optimizer | None, step: Instruction) -> None:
        if step.phase is Phase.ACCUMULATE:
            term, total = (self._tensors[value] for value in present(step.inputs, step.updates))
            total.accumulate(term)
        elif step.phase is Phase.UPDATE and optimizer and not self._period:
            gradient, weight, *_ = present(step.inputs, step.updates)
            trainable = self._registry.trainable_tensors[weight.operand]
            optimizer.apply(trainable, self._tensors[gradient], step=self._registry.step + 1)

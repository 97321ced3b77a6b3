"""The steps of a run that are not the host's: summing derivatives and updating weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Real

from onert_backend.binding.tensors import ModelTensors
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.optimizers import Optimizer
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.program import Instruction, Phase, present
from onert_backend.training.model_registry import ModelRegistry


class Updates:
    """Updates each weight at its step or, if the plan accumulates, all at once every few runs."""

    def __init__(self, registry: ModelRegistry, plan: ModelPlan, tensors: ModelTensors) -> None:
        self._registry = registry
        self._tensors = tensors.placed
        self._accumulates = plan.accumulate is not None
        self._weights = [registry.trainable_tensors[weight.operand] for weight in plan.weights]

    def check_clipping(self, max_norm: float | None) -> None:
        """Refuse a `max_norm` before the run has changed anything."""
        if max_norm is None:
            return
        if not self._accumulates:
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
        runs = registry.summed + 1
        # A run that fails leaves a part of itself in the sums, so the next one starts them anew.
        registry.summed = 0
        if self._accumulates and runs == 1:
            for gradient in registry.gradient_tensors.values():
                gradient.fill(0)
        # Setting the model's step back must not set back a weight's own count.
        number = 1 + max([registry.step, *(weight.step_count for weight in self._weights)])

        yield partial(self._take, optimizer, number)

        if optimizer is None:
            return
        if runs < registry.period:
            registry.summed = runs
            return
        if self._accumulates:
            scale = 1 / registry.period
            self._update(
                partial(optimizer.apply_all, registry, step=number, max_norm=max_norm, scale=scale)
            )
        registry.step += 1
        registry.is_half_updated = False

    def _take(self, optimizer: Optimizer | None, number: int, step: Instruction) -> None:
        if step.phase is Phase.ACCUMULATE:
            term, total = (self._tensors[value] for value in present(step.inputs, step.updates))
            total.accumulate(term)
        elif step.phase is Phase.UPDATE and optimizer and not self._accumulates:
            gradient, value, *_ = present(step.inputs, step.updates)
            weight = self._registry.trainable_tensors[value.operand]
            if not weight.is_frozen:
                self._update(partial(optimizer.apply, weight, self._tensors[gradient], step=number))

    def _update(self, apply: Callable[[], object]) -> None:
        was_half_updated = self._registry.is_half_updated
        self._registry.is_half_updated = True
        try:
            apply()
        except (InvalidInputError, StateError):  # An optimizer refuses before it changes anything.
            self._registry.is_half_updated = was_half_updated
            raise

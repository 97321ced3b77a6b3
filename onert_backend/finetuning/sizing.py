"""Finding the quickest way to train within a capacity.

With no batch given, that is the largest up to the usual one. Recomputing is tried only if that
would be small. A batch that is given is kept: by recomputing, or else by accumulating the
gradients of several runs, or else by both.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from onert_backend._values import format_bytes
from onert_backend.errors import CapacityError
from onert_backend.fitting.limits import Limits
from onert_backend.fitting.placing import place_model
from onert_backend.fitting.request import Request
from onert_backend.ir.graph import Graph, Role
from onert_backend.operators.interface import OperatorSet
from onert_backend.program.batch import smallest_batch, with_batch
from onert_backend.program.inference import is_folded
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.pipeline import ModelOptions
from onert_backend.program.weights import choose_weights

USUAL_BATCH = 32
_SMALL_BATCH = 8


class Sizing(NamedTuple):
    """A plan, and the samples to each update. A run of the plan may have room for more.

    Attributes:
        parts: The bytes that count against the capacity, by what they hold.
    """

    plan: ModelPlan
    batch: int
    parts: dict[str, int]

    @property
    def size(self) -> int:
        return sum(self.parts.values())


class Sizer:
    """Plans one model for one set of operators."""

    def __init__(self, graph: Graph, options: ModelOptions, operators: OperatorSet) -> None:
        self._graph = graph
        self._options = replace(options, runtime=operators.runtime)
        self._operators = operators
        self._least = smallest_batch(graph)
        chosen = choose_weights(graph, train_last=options.train_last, patterns=options.weights)
        trained = {constant.operand for constant in chosen if constant.trains}
        self._constants = sum(
            operand.size
            for index, operand in enumerate(graph.operands)
            if operand.role is not Role.ACTIVATION and index not in trained
        )

    def choose(self, capacity: int | None, batch: int | None, samples: int) -> Sizing:
        """Return a way to train, or raise a CapacityError that gives the least that would do."""
        wanted = min(batch or USUAL_BATCH, samples)
        ways = self._at_the_batch if batch else self._up_to_the_batch
        if found := next(filter(None, ways(wanted, capacity)), None):
            return found
        # The search for the smallest plan is another, and may succeed where those have not.
        tightest = [(wanted, 1), (wanted, -(-wanted // self._least))] if batch else [(1, 1)]
        smallest = min(
            (self._planned(*each, True, None) for each in dict.fromkeys(tightest)),
            key=lambda sizing: sizing.size,
        )
        if capacity is None or smallest.size <= capacity:
            return smallest
        raise CapacityError(
            f"Training needs a capacity of at least {format_bytes(smallest.size)}, and "
            f"{format_bytes(capacity)} was given. {self._advice(smallest)}".strip(),
            best=smallest.plan,
        )

    def _at_the_batch(self, batch: int, capacity: int | None) -> Iterator[Sizing | None]:
        for recomputes in (False, True):
            yield self._fitted(batch, 1, recomputes, capacity)
        counts = sorted({-(-batch // rows) for rows in range(self._least, batch)})
        for recomputes in (False, True):
            yield self._first([(batch, runs) for runs in counts], recomputes, capacity)

    def _up_to_the_batch(self, most: int, capacity: int | None) -> Iterator[Sizing | None]:
        yield self._fitted(most, 1, False, capacity)
        batches = [(batch, 1) for batch in range(most, min(self._least, most) - 1, -1)]
        plain = self._first(batches[1:], False, capacity)
        if plain is None or plain.batch < _SMALL_BATCH:
            larger = batches[: most - plain.batch] if plain else batches
            yield self._first(larger, True, capacity)
        yield plain

    def _first(
        self, ways: list[tuple[int, int]], recomputes: bool, capacity: int | None
    ) -> Sizing | None:
        """Return the first that fits of some batches and runs, which need less and less."""
        fitted = cache(lambda way: self._fitted(way[0], way[1], recomputes, capacity))
        first = bisect_left(ways, True, key=lambda way: fitted(way) is not None)
        return fitted(ways[first]) if first < len(ways) else None

    def _fitted(
        self, batch: int, runs: int, recomputes: bool, capacity: int | None
    ) -> Sizing | None:
        try:
            return self._planned(batch, runs, recomputes, capacity)
        except CapacityError:
            return None

    def _planned(self, batch: int, runs: int, recomputes: bool, capacity: int | None) -> Sizing:
        rows = max(-(-batch // runs), self._least)
        graph = with_batch(self._graph, rows, needs_shapes=True)
        running = (op for op in graph.subgraphs[0].operations if not is_folded(graph, op))
        kernels = (self._operators.kernel_for(graph, operation) for operation in running)
        temporaries = max(kernel.temporaries for kernel in kernels)
        options = replace(
            self._options, batch=rows, accumulate=runs if runs > 1 else None, recompute=recomputes
        )
        request = Request(limits=Limits(capacity=capacity), options=options)
        plan = place_model(graph, request, self._constants + temporaries)
        parts = {"arena": plan.size, "constants": self._constants, "temporaries": temporaries}
        return Sizing(plan, batch, {name: size for name, size in parts.items() if size})

    def _advice(self, smallest: Sizing) -> str:
        options = self._options
        cheaper = []
        if options.train_last != 1:
            cheaper.append("--train-last 1")
        if options.optimizer and options.optimizer.variable_count:
            cheaper.append("--optimizer sgd")
        if smallest.batch > 1:
            cheaper.append("--batch 1")
        return f"To need less, try {' or '.join(cheaper)}." if cheaper else ""

"""Quick estimates of what a stage needs on a target, to choose the few that are worth planning.

The peak counts the bytes that are live at once, which a plan can at best reach.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from onert_backend import Graph, Operation, Role
from onert_backend.targets import ModelOptions, Reuse, Runtime, multiply_accumulates
from onert_backend_tflm.builds import ALIGNMENT, Build, aligned
from onert_backend_tflm.kernels.needs import needs_of, needs_with
from onert_backend_tflm.tiling.layers import ROWS, Layer
from onert_backend_tflm.tiling.sketch import NewOperator, Numbers, Share, Tile
from onert_backend_tflm.tiling.stages import operand_of, unwired
from onert_backend_tflm.tiling.striding import STRIDED, striding_tail
from onert_backend_tflm.tiling.timing import Effort, effort_in, effort_of

_WORTH_STRIDING = 0.9  # Of what a stage's slices could save, so much comes from the large ones.


class Cost(NamedTuple):
    """The head while a stage runs, and what it adds in tail, arithmetic and instructions."""

    peak: int
    tail: int
    work: int
    time: float


class _OperatorCost(NamedTuple):
    """What one operator takes.

    Attributes:
        slack: If its output can lie on an input that dies, the bytes of the smaller of the two
            that still cannot be shared.
    """

    tail: int
    scratch: int
    slack: int | None
    work_per_value: int
    effort: Effort


@dataclass(eq=False, slots=True)
class _Buffer:
    """A tile with memory of its own, and each (time, start, end) at which its bytes are used."""

    size: int
    uses: list[tuple[int, int, int]] = field(default_factory=list)


class Estimator:
    """Costs for one graph on one target.

    Attributes:
        live: The head while each of the graph's own operations runs.
    """

    def __init__(self, graph: Graph, build: Build, runtime: Runtime, options: ModelOptions) -> None:
        self._graph = graph
        self._build = build
        self._runtime = runtime
        self._options = options
        main = graph.subgraphs[0]
        self._originals = list(map(self._original, main.operations))
        self._kernels: dict[object, _OperatorCost | None] = {}
        self._strided_efforts: dict[int, Effort] = {}
        self._striding_tail = striding_tail(build)

        count = len(main.operations)
        births = dict.fromkeys(main.inputs, -1)
        self._deaths = dict.fromkeys(main.inputs, -1)
        for position, operation in enumerate(main.operations):
            births |= dict.fromkeys(operation.outputs, position)
            self._deaths |= dict.fromkeys(operation.given_inputs + operation.outputs, position)
        self._deaths |= dict.fromkeys(main.outputs + main.inputs * options.keep_inputs, count)
        changes = [0] * (count + 2)
        for index, birth in births.items():
            changes[birth + 1] += self._bytes_of(index)
            changes[self._deaths[index] + 1] -= self._bytes_of(index)
        self._before = list(accumulate(changes))  # the bytes live just before each operation
        self.live = [self._live_at(*each) for each in enumerate(main.operations)]

    def floor(self, layers: Sequence[Layer]) -> int:
        """Return a peak that no way to cut some layers can go below."""
        output = self._bytes_of(layers[-1].output)
        # At the end, the output lies beside all its parts.
        return max(self._before[layers[0].position], self._before[layers[-1].position + 1] + output)

    def costs(self, layers: Sequence[Layer], steps: Sequence[NewOperator]) -> list[Cost]:
        """Return what it costs to replace layers by steps, and then to stride the large slices.

        The list is empty if the target cannot run the steps.
        """
        kernels = []
        for step in steps:
            if (kernel := self._kernel(step)) is None:
                return []
            kernels.append(kernel)
        constants = {
            part for step in steps for part in step.inputs if type(part) in (Numbers, Share)
        }
        replaced = {part.operand for part in constants if isinstance(part, Share)}
        tensors = len(steps) + len(constants) - len(layers) - len(replaced)
        tail = tensors * self._build.records.tensor
        work = 0
        time = 0.0
        savings = []
        for step, kernel in zip(steps, kernels, strict=True):
            values = math.prod(step.output.shape)
            tail += kernel.tail
            work += kernel.work_per_value * values
            time += kernel.effort.of(values)
            if step.type == "SLICE":
                savings.append(kernel.effort.of(values) - self._strided(step.output).of(values))
        for layer in layers:
            kernel = self._originals[layer.position]
            values = math.prod(self._graph.operands[layer.output].shape)
            tail -= kernel.tail
            work -= kernel.work_per_value * values
            time -= kernel.effort.of(values)
        plain = Cost(self._peak(layers, steps, kernels), tail, max(work, 0), time)
        saved = list(accumulate(sorted((each for each in savings if each > 0), reverse=True)))
        if not saved:
            return [plain]
        count = bisect_left(saved, _WORTH_STRIDING * saved[-1]) + 1
        strided_tail = tail + count * self._striding_tail
        return [plain, plain._replace(tail=strided_tail, time=time - saved[count - 1])]

    def _strided(self, tile: Tile) -> Effort:
        if tile.operand not in self._strided_efforts:
            tensor = self._graph.operands[tile.operand]
            self._strided_efforts[tile.operand] = effort_of(STRIDED, [tensor], tensor, self._build)
        return self._strided_efforts[tile.operand]

    def _peak(
        self, layers: Sequence[Layer], steps: Sequence[NewOperator], kernels: list[_OperatorCost]
    ) -> int:
        born, freed = self._births_and_deaths(steps, layers[-1].position)
        live = peak = self._before[layers[0].position]
        for step, kernel, new, dead in zip(steps, kernels, born, freed, strict=True):
            shared = 0
            source = step.inputs[0]
            if kernel.slack is not None and isinstance(source, Tile) and dead >= source.size:
                shared = max(0, min(source.size, new) - kernel.slack)
            peak = max(peak, live + new + kernel.scratch - shared)
            live += new - dead
        return peak

    def _births_and_deaths(
        self, steps: Sequence[NewOperator], last: int
    ) -> tuple[list[int], list[int]]:
        """Return the bytes that each step is the first to use, and those that it is the last to."""
        homes: dict[Tile, tuple[_Buffer, int]] = {}
        blocks = []
        born = [0] * len(steps)
        freed = [0] * len(steps)
        for time, (kind, inputs, output, _, _) in enumerate(steps):
            for tile in inputs:
                if not isinstance(tile, Tile):
                    continue
                if tile not in homes:  # It was there before the stage.
                    homes[tile] = _Buffer(tile.size), 0
                    if self._deaths[tile.operand] <= last:
                        blocks.append(homes[tile][0])
                block, start = homes[tile]
                size = tile.size
                if kind == "SLICE" and self._options.in_place and tile.shape[0] == 1:
                    start += (output.top - tile.top) * tile.size // tile.shape[ROWS]
                    size = output.size
                    if start % ALIGNMENT == 0:
                        homes[output] = block, start
                block.uses.append((time, start, start + size))
            if output not in homes:
                born[time] = size = aligned(output.size)
                homes[output] = _Buffer(size, [(time, 0, size)]), 0
                blocks.append(homes[output][0])

        for block in blocks:  # Going back in time, the span of the bytes still needed only grows.
            low = block.size
            high = 0
            needed = 0
            for time, start, end in reversed(block.uses):
                low, high = min(low, start), max(high, aligned(end))
                freed[time] += high - low - needed
                needed = high - low
        return born, freed

    def _kernel(self, step: NewOperator) -> _OperatorCost | None:
        """Return what a step takes. Its height matters only to the scratch of esp-nn's kernels."""
        position = step.layer and step.layer.position
        _, height, _, depth = step.output.shape
        known_height = height if self._build.kernels.is_esp_nn else None
        key = step.type, position, step.option, step.output.operand, depth, known_height
        if key not in self._kernels:
            self._kernels[key] = self._new_kernel(step)
        return self._kernels[key]

    def _new_kernel(self, step: NewOperator) -> _OperatorCost | None:
        graph = self._graph
        inputs = [None if part is None else operand_of(graph, part) for part in step.inputs]
        operation = unwired(step)
        output = operand_of(graph, step.output)
        needs = needs_with(operation, inputs, [output], self._build)
        if needs.refusal:
            return None
        scratch = sum(map(aligned, needs.scratch))
        effort = effort_of(operation, inputs, output, self._build)
        if step.layer:
            original = self._originals[step.layer.position]
            return original._replace(tail=needs.tail, scratch=scratch, effort=effort)
        slides = step.type == "PAD" and self._options.overlap
        row = step.output.size // step.output.shape[ROWS]
        return _OperatorCost(needs.tail, scratch, row if slides else None, 0, effort)

    def _original(self, operation: Operation) -> _OperatorCost:
        graph = self._graph
        slack = None
        access = self._runtime.access(graph, operation)
        sizes = [self._bytes_of(index) for index in operation.given_inputs]
        if access.reuse is not Reuse.NONE and self._bytes_of(operation.outputs[0]) in sizes:
            slack = 0
        elif access.lead is not None and self._options.overlap:
            growth = self._bytes_of(operation.outputs[0]) - sizes[0]
            slack = max(0, access.lead - max(0, growth))
        tail = needs_of(graph, operation, self._build).tail
        scratch = sum(map(aligned, access.scratch))
        values = sum(math.prod(graph.operands[index].shape) for index in operation.outputs)
        work = multiply_accumulates(graph, operation) // (values or 1)
        return _OperatorCost(tail, scratch, slack, work, effort_in(graph, operation, self._build))

    def _live_at(self, position: int, operation: Operation) -> int:
        kernel = self._originals[position]
        new = sum(map(self._bytes_of, operation.outputs))
        dying = [self._bytes_of(i) for i in operation.given_inputs if self._deaths[i] == position]
        shared = 0 if kernel.slack is None else min(max(dying, default=0), new) - kernel.slack
        return self._before[position] + new + kernel.scratch - max(0, shared)

    def _bytes_of(self, index: int) -> int:
        operand = self._graph.operands[index]
        return aligned(operand.size) if operand.role is Role.ACTIVATION else 0

"""Computing a run of layers one strip of rows at a time.

Each strip makes some rows of the last layer's output. Going back through the layers tells which
rows of every other tensor that takes. Windows overlap, so neighbouring strips need some of the same
rows, and those are either computed again or kept.
"""

import enum
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from onert_backend import Graph
from onert_backend_tflm.tiling.layers import ROWS, Layer
from onert_backend_tflm.tiling.reading import Reading, reading_of
from onert_backend_tflm.tiling.sketch import Input, NewOperator, Sketch, Tile, paddings_of

MAX_STRIPS = 32

_NO_ROWS = range(0)


class KeptRows(enum.Enum):
    """The tensors whose shared rows are kept. Those of the others are computed again."""

    NONE = "recomputed"
    NARROW = "partly kept"  # those that a layer makes larger, as in a bottleneck block
    ALL = "kept"


class Strips(NamedTuple):
    """A way to cut a run of layers by rows. `reading_of` explains `crops`.

    Attributes:
        first_height: That of the first strip, in percent of the last's. It runs while its
            source is still whole, so it has least room.
    """

    parts: int
    keeps: KeptRows
    crops: bool
    first_height: int = 100

    def sketch(self, graph: Graph, layers: Sequence[Layer]) -> list[NewOperator] | None:
        """Return the steps that replace the layers, or None if they cannot be cut like this."""
        tasks = _tasks(graph, layers, self)
        return None if tasks is None else _Drawing(graph, tasks).steps(layers[-1].output)

    def __str__(self) -> str:
        return f"{self.parts} strips, with shared rows {self.keeps.value}"


class _Rows(NamedTuple):
    """What one strip wants of one layer: rows kept from before, and then fresh ones."""

    layer: Layer
    kept: range
    fresh: range
    reading: Reading | None  # None with no fresh rows


def kept_tensors(graph: Graph, layers: Sequence[Layer], keeps: KeptRows) -> set[int]:
    """Return the tensors inside a run whose shared rows are kept."""
    inner = {layer.output for layer in layers[:-1]}
    if keeps is not KeptRows.NARROW:
        return inner if keeps is KeptRows.ALL else set()
    return inner.intersection(
        image
        for layer in layers
        for image in layer.images
        if not layer.margins and graph.operands[image].size < graph.operands[layer.output].size
    )


def _tasks(graph: Graph, layers: Sequence[Layer], strips: Strips) -> list[list[_Rows]] | None:
    """Return each strip's tasks, in the order that they run."""
    output = layers[-1].output
    keepable = kept_tensors(graph, layers, strips.keeps)
    height = graph.operands[output].shape[ROWS]
    if not 2 <= strips.parts <= MAX_STRIPS:
        return None
    # Heights grow evenly from the first strip to the last.
    growth = 100 - strips.first_height
    steps = strips.parts - 1
    shares = list(accumulate(strips.first_height * steps + growth * k for k in range(strips.parts)))
    edges = [0, *(height * share // shares[-1] for share in shares)]
    if len(set(edges)) < len(edges):
        return None
    held: dict[int, range] = {}
    all_tasks = []
    for top, bottom in pairwise(edges):
        needs = {output: range(top, bottom)}
        tasks = []
        for layer in reversed(layers):
            if (wanted := needs.get(layer.output)) is None:
                continue
            kept = _NO_ROWS
            fresh = wanted
            if layer.output in keepable:
                if wanted.start in (before := held.get(layer.output, _NO_ROWS)):
                    kept = range(wanted.start, before.stop)
                    fresh = range(before.stop, wanted.stop)
                held[layer.output] = range(wanted.start, max(wanted.stop, kept.stop))
            reading = None
            if fresh:
                image_height = graph.operands[layer.images[0]].shape[ROWS]
                reading = reading_of(layer, fresh, image_height, crops=strips.crops)
                if reading is None:
                    return None
                for image in layer.images:
                    needs[image] = _spanning(reading.read, needs.get(image, reading.read))
            tasks.append(_Rows(layer, kept, fresh, reading))
        all_tasks.append(tasks[::-1])
    return all_tasks


def _spanning(one: range, other: range) -> range:
    return range(min(one.start, other.start), max(one.stop, other.stop))


class _Drawing:
    """Turns tasks into steps."""

    def __init__(self, graph: Graph, tasks: list[list[_Rows]]) -> None:
        self._sketch = Sketch(graph)
        self._tasks = tasks
        self._current: dict[int, Tile] = {}
        self._carried: dict[int, Tile] = {}
        kept: dict[int, list[range]] = {}
        for strip in tasks:
            for task in strip:
                kept.setdefault(task.layer.output, []).append(task.kept)
        self._kept_next: dict[int, Iterator[range]] = {
            tensor: iter(rows[1:]) for tensor, rows in kept.items()
        }

    def steps(self, output: int) -> list[NewOperator]:
        results = []
        for strip in self._tasks:
            for task in strip:
                self._run(task)
            results.append(self._sketch.sliced(self._current[output], strip[-1].fresh))
        return self._sketch.finish(results, ROWS)

    def _run(self, task: _Rows) -> None:
        sketch = self._sketch
        tensor = task.layer.output
        if task.reading is None:
            tile = self._carried[tensor]
        else:
            tile = self._computed(task.layer, task.reading)
            if task.kept:
                tile = sketch.joined([self._carried[tensor], sketch.sliced(tile, task.fresh)])
        self._current[tensor] = tile
        # Cut off at once, so that the runtime too sees the rest of the tile die.
        if rows := next(self._kept_next[tensor], _NO_ROWS):
            self._carried[tensor] = sketch.sliced(tile, rows)

    def _computed(self, layer: Layer, reading: Reading) -> Tile:
        sketch = self._sketch
        operation = layer.operation
        parts: dict[int | None, Input] = {}
        for image in layer.images:
            part = sketch.sliced(self._current.get(image) or sketch.whole(image), reading.read)
            if layer.window and reading.margins:
                part = sketch.padded(part, reading.margins)
            parts[image] = part
        if layer.margins and reading.margins:
            parts[operation.inputs[1]] = paddings_of(reading.margins)
        inputs = tuple([parts.get(index, index) for index in operation.inputs])
        tile = sketch.tile(layer.output, reading.made)
        sketch.steps.append(NewOperator(operation.type, inputs, tile, layer, reading.padding))
        return tile

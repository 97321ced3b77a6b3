"""Finding the sets of stages that promise the smallest arenas.

A tiled model's head is the largest peak of any stage, while their tails and arithmetic add up. So
the search first lists the stages that could help. Then, for each of many caps on the head, it finds
the cheapest ways through the model that stay under the cap.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from operator import attrgetter
from typing import NamedTuple, TypeVar

from onert_backend import Graph
from onert_backend_tflm.tiling.channels import Groups
from onert_backend_tflm.tiling.costs import Cost, Estimator
from onert_backend_tflm.tiling.layers import Layer, layers_of
from onert_backend_tflm.tiling.stages import Stage, is_closed, readers_of
from onert_backend_tflm.tiling.strips import KeptRows, Strips, kept_tensors

_T = TypeVar("_T")

MAX_LAYERS = 24  # in one stage

_PART_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28)
_PATIENCE = 2  # Rows divide unevenly, so one more part may not help where two more do.
_CAP_STEP = 1.005
_MAX_REFINED = 6  # routes
_FIRST_HEIGHTS = (30, 45, 60, 75, 90, 100)
_BELOW_FLOOR = 0.9  # The floor is found before stages are refined.
_MAX_SKETCHED = 1_500_000  # steps in all, which bounds the time on any model


class PricedStage(NamedTuple):
    """A stage, and what it costs."""

    stage: Stage
    cost: Cost


class Route(NamedTuple):
    """Stages that lie apart, with their added tail and work, and the head of the whole model."""

    tail: int
    work: int
    peak: int
    stages: tuple[Stage, ...]

    @property
    def size(self) -> int:
        """The arena, less the tail of the untiled model."""
        return self.peak + self.tail


class StageSearch:
    """The search on one graph, within a limit on the extra multiply-accumulates."""

    def __init__(self, graph: Graph, estimator: Estimator, max_work: float) -> None:
        self._graph = graph
        self._estimator = estimator
        self._max_work = max_work
        self._layers = layers_of(graph)
        self._readers = readers_of(graph)
        self._options: dict[range, list[PricedStage]] = {}
        self._sketched = 0
        pairs = zip(estimator.live, self._layers, strict=True)
        # No route has a lower head. It rises as operators turn out to be hard to shrink.
        self._floor = max((live for live, layer in pairs if layer is None), default=0)

    def explore(self) -> Iterator[float]:
        """List stages, the largest operators' first. Yield the share done, to allow a stop."""
        live = self._estimator.live
        for position in sorted(range(len(live)), key=lambda k: -live[k]):
            if live[position] <= self._floor:
                return
            peaks = [live[position]]
            for span, layers in self._runs_through(position):
                if self._sketched > _MAX_SKETCHED:
                    return
                if span not in self._options:
                    self._options[span] = self._options_for(layers)
                    yield self._floor / live[position]
                peaks += (option.cost.peak for option in self._options[span])
            self._floor = max(self._floor, min(peaks))

    def refined_routes(self, room: int) -> list[Route]:
        """Return `routes`, and more in which the best ones' strips have uneven heights."""
        even = self.routes(room)
        best = sorted(even, key=lambda route: route.size)[:_MAX_REFINED]
        stages = {(_span(s.layers), s.cut): s for route in best for s in route.stages}
        for (span, _), stage in stages.items():
            self._options[span] = _unbeaten([*self._options[span], *self._variations(stage)])
        # Uneven strips leave less slack, and may pack worse than they promise.
        return _distinct(self.routes(room) + even)

    def _variations(self, stage: Stage) -> Iterator[PricedStage]:
        """Yield a stage with strips of uneven heights. That is too slow to try on every stage."""
        layers, cut = stage
        if isinstance(cut, Strips):
            styles = self._styles(layers)
            for fewer, height, keeps in product((-1, 0, 1, 2), _FIRST_HEIGHTS, styles):
                varied = Strips(cut.parts - fewer, keeps, cut.crops, height)
                if cost := self._cost(layers, varied):
                    yield PricedStage(Stage(layers, varied), cost)

    def _cost(self, layers: tuple[Layer, ...], cut: Strips | Groups) -> Cost | None:
        steps = cut.sketch(self._graph, layers)
        self._sketched += len(steps or layers)
        cost = self._estimator.cost(layers, steps) if steps else None
        return cost if cost and cost.work <= self._max_work else None

    def routes(self, room: int) -> list[Route]:
        """Return the cheapest routes under each cap that can give the smallest, or fit `room`."""
        live = self._estimator.live
        cap = max(self._floor * _BELOW_FLOOR, 1)
        peaks = sorted({*live, *(o.cost.peak for each in self._options.values() for o in each)})
        found: list[Route] = []
        smallest = max(live, default=0)
        tried = 0
        while tried < len(peaks) and cap <= max(smallest, room) * _CAP_STEP:
            if (allowed := bisect_right(peaks, cap)) > tried:
                routes = self._routes_under(cap)
                tried = allowed
                found += routes
                smallest = min([smallest, *(route.size for route in routes)])
            cap *= _CAP_STEP
        return _distinct(found)

    def _runs_through(self, position: int) -> Iterator[tuple[range, tuple[Layer, ...]]]:
        """Yield each run of layers that includes an operation and can be a stage."""
        for start in range(position, max(-1, position - MAX_LAYERS), -1):
            run: tuple[Layer, ...] = ()
            for layer in self._layers[start : start + MAX_LAYERS]:
                if layer is None:
                    break
                run += (layer,)
                span = _span(run)
                is_known = span in self._options
                if position in span and (is_known or is_closed(self._graph, run, self._readers)):
                    yield span, run

    def _options_for(self, layers: tuple[Layer, ...]) -> list[PricedStage]:
        """Return the ways to cut a run that no other way beats."""
        whole = max(self._estimator.live[layer.position] for layer in layers)
        if self._estimator.floor(layers) >= whole:
            return []
        options = list(self._ever_finer(layers, Groups, whole))
        for keeps, crops in product(self._styles(layers), (True, False)):
            options += self._ever_finer(layers, partial(Strips, keeps=keeps, crops=crops), whole)
        return _unbeaten(options)

    def _styles(self, layers: tuple[Layer, ...]) -> list[KeptRows]:
        """Return the ways to treat shared rows that differ for these layers."""
        styles: dict[frozenset[int], KeptRows] = {}
        for keeps in (KeptRows.NONE, KeptRows.ALL, KeptRows.NARROW):
            styles.setdefault(frozenset(kept_tensors(self._graph, layers, keeps)), keeps)
        return list(styles.values())

    def _ever_finer(
        self, layers: tuple[Layer, ...], cut_into: Callable[[int], Strips | Groups], whole: int
    ) -> Iterator[PricedStage]:
        """Cut into more and more parts, while the head falls by more than the tail grows."""
        floor = max(self._floor, self._estimator.floor(layers))
        smallest = whole
        failures = 0
        for parts in _PART_COUNTS:
            cut = cut_into(parts)
            cost = self._cost(layers, cut)
            if cost and cost.peak + cost.tail < smallest:
                yield PricedStage(Stage(layers, cut), cost)
                smallest = cost.peak + cost.tail
                failures = 0
                if cost.peak <= floor:
                    return
            elif (failures := failures + 1) == _PATIENCE:
                return

    def _routes_under(self, cap: float) -> list[Route]:
        """Return the routes under a cap that no other beats in both tail and work."""
        live = self._estimator.live
        leaving: dict[int, list[tuple[int, PricedStage]]] = {}
        for span, options in self._options.items():
            if max(live[span.start : span.stop]) > cap:
                within = _front((o for o in options if o.cost.peak <= cap), lambda o: o.cost)
                leaving.setdefault(span.start, []).extend((span.stop, o) for o in within)

        arriving = {0: [Route(0, 0, 0, ())]}
        for position, peak in enumerate(live):
            for route in _front(arriving.pop(position, ()), lambda route: route):
                if peak <= cap:
                    onward = route._replace(peak=max(route.peak, peak))
                    arriving.setdefault(position + 1, []).append(onward)
                for stop, (stage, cost) in leaving.get(position, ()):
                    if (work := route.work + cost.work) <= self._max_work:
                        tail = route.tail + cost.tail
                        head = max(route.peak, cost.peak)
                        onward = Route(tail, work, head, (*route.stages, stage))
                        arriving.setdefault(stop, []).append(onward)
        return _front(arriving.get(len(live), ()), lambda route: route)


def _span(layers: tuple[Layer, ...]) -> range:
    return range(layers[0].position, layers[-1].position + 1)


def _distinct(routes: list[Route]) -> list[Route]:
    return list({(route.tail, route.work, route.peak): route for route in routes}.values())


def _unbeaten(options: list[PricedStage]) -> list[PricedStage]:
    return [one for one in options if not any(_beats(other.cost, one.cost) for other in options)]


def _beats(one: Cost, other: Cost) -> bool:
    """Return whether any route would be better with one cost than with the other."""
    saves = one.tail + max(0, one.peak - other.peak) <= other.tail
    return saves and one.work <= other.work and one != other


def _front(items: Iterable[_T], cost_of: Callable[[_T], Cost | Route]) -> list[_T]:
    """Return the items that no other beats in both tail and work, the least tail first."""
    front: list[_T] = []
    for item in sorted(items, key=lambda item: attrgetter("tail", "work", "peak")(cost_of(item))):
        if not front or cost_of(item).work < cost_of(front[-1]).work:
            front.append(item)
    return front

"""Finding the sets of stages that promise the smallest arenas.

A tiled model's head is the largest peak of any stage, while their tails and arithmetic add up. So
the search first lists the stages that could help. Then, for each of many caps on the head, it finds
the cheapest ways through the model that stay under the cap.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from operator import attrgetter
from typing import NamedTuple

from onert_backend import Graph
from onert_backend_tflm.tiling.channels import Groups
from onert_backend_tflm.tiling.costs import Cost, Estimator
from onert_backend_tflm.tiling.layers import Layer, layers_of
from onert_backend_tflm.tiling.stages import Stage, is_closed, readers_of
from onert_backend_tflm.tiling.strips import KeptRows, Strips, kept_tensors

MAX_LAYERS = 24  # in one stage

_PART_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28)
_PATIENCE = 2  # Rows divide unevenly, so one more part may not help where two more do.
_CAP_STEP = 1.005
_TIME_GRAIN = 0.004  # of the model's time. Routes that differ by less are taken as equally fast.
_MAX_REFINED = 6  # routes
_FIRST_HEIGHTS = (30, 45, 60, 75, 90, 100)
_BELOW_FLOOR = 0.9  # The floor is found before stages are refined.
_FOR_TIME = 1.1  # A route so much larger than the smallest may still win by being faster.
# Work is only a limit, so routes are told apart by these shares of it.
_WORK_LEVELS = (0, 1 / 4, 1 / 2, 3 / 4, 1)
_MAX_SKETCHED = 1_100_000  # steps in all, which bounds the time on any model
# A model with more large operators than this is crowded. Its stages are shorter, so that the search
# still reaches them all, and coarser, since the tail of one is paid again for each of the others.
_UNCROWDED = 37
_MIN_LONGEST = 4


class PricedStage(NamedTuple):
    """A stage, and what it costs."""

    stage: Stage
    cost: Cost


class Route(NamedTuple):
    """Stages that lie apart, with their added tail, work and time, and the whole model's head."""

    tail: int
    work: int
    time: float
    peak: int
    stages: tuple[Stage, ...]

    @property
    def size(self) -> int:
        """The arena, less the tail of the untiled model."""
        return self.peak + self.tail


class StageSearch:
    """The search on one graph.

    Args:
        max_work: The limit on the extra multiply-accumulates.
        total_time: The instructions of the graph as it is.
    """

    def __init__(
        self, graph: Graph, estimator: Estimator, max_work: float, total_time: float
    ) -> None:
        self._graph = graph
        self._estimator = estimator
        self._max_work = max_work
        self._work_levels = [share * max_work for share in _WORK_LEVELS]
        self._time_grain = _TIME_GRAIN * total_time
        self._layers = layers_of(graph)
        self._readers = readers_of(graph)
        self._options: dict[range, list[PricedStage]] = {}
        self._sketched = 0
        pairs = zip(estimator.live, self._layers, strict=True)
        # No route has a lower head. It rises as operators turn out to be hard to shrink.
        self._floor = max((live for live, layer in pairs if layer is None), default=0)
        self._crowding = _crowding(estimator.live, self._floor)
        self._longest = max(int(MAX_LAYERS / self._crowding), _MIN_LONGEST)

    def explore(self) -> Iterator[float]:
        """List stages, the largest operators' first. Yield the share done, to allow a stop."""
        live = self._estimator.live
        least_tail = 0.0  # of any route that tiles all the operators so far
        for position in sorted(range(len(live)), key=lambda k: -live[k]):
            if live[position] <= self._floor or self._floor + least_tail > max(live):
                return
            peaks = [live[position]]
            tails_per_layer: list[float] = []
            for span, layers in self._runs_through(position):
                if self._sketched > _MAX_SKETCHED:
                    return
                if span not in self._options:
                    self._options[span] = self._options_for(layers)
                    yield self._floor / live[position]
                peaks += (option.cost.peak for option in self._options[span])
                tails_per_layer += (option.cost.tail / len(span) for option in self._options[span])
            self._floor = max(self._floor, min(peaks))
            least_tail += min(tails_per_layer, default=0)

    def refined_routes(self, room: int, score: Callable[[Route], float]) -> list[Route]:
        """Return `routes`, and more in which the best ones' strips have uneven heights."""
        even = self.routes(room)
        smallest = sorted(even, key=lambda route: route.size)[:_MAX_REFINED]
        best = smallest + sorted(even, key=score)[:_MAX_REFINED]
        stages = {(_span(s.layers), s.cut): s for route in best for s in route.stages}
        for (span, _), stage in stages.items():
            self._options[span] = self._unbeaten([*self._options[span], *self._variations(stage)])
        # Uneven strips leave less slack, and may pack worse than they promise.
        return _distinct(self.routes(room) + even)

    def _variations(self, stage: Stage) -> Iterator[PricedStage]:
        """Yield a stage with strips of uneven heights. That is too slow to try on every stage."""
        layers, cut = stage
        if isinstance(cut, Strips):
            styles = self._styles(layers)
            for fewer, height, keeps in product((-1, 0, 1, 2), _FIRST_HEIGHTS, styles):
                varied = Strips(cut.parts - fewer, keeps, cut.crops, height)
                yield from self._priced(Stage(layers, varied)) or ()

    def _priced(self, stage: Stage) -> list[PricedStage] | None:
        """Return a stage at each of its costs, the least tail first. None if a kernel refuses."""
        steps = stage.cut.sketch(self._graph, stage.layers)
        self._sketched += len(steps or stage.layers)
        costs = self._estimator.costs(stage.layers, steps) if steps else []
        if steps and not costs:
            return None
        return [PricedStage(stage, cost) for cost in costs if cost.work <= self._max_work]

    def routes(self, room: int) -> list[Route]:
        """Return the cheapest routes under each cap that can give the smallest, or fit `room`."""
        live = self._estimator.live
        cap = max(self._floor * _BELOW_FLOOR, 1)
        peaks = sorted({*live, *(o.cost.peak for each in self._options.values() for o in each)})
        found: list[Route] = []
        smallest = max(live, default=0)
        tried = 0
        while tried < len(peaks) and cap <= (bound := max(smallest * _FOR_TIME, room)):
            if (allowed := bisect_right(peaks, cap)) > tried:
                routes = self._routes_under(cap, bound - cap / _CAP_STEP)
                tried = allowed
                found += routes
                smallest = min([smallest, *(route.size for route in routes)])
            cap *= _CAP_STEP
        return _distinct(found)

    def _runs_through(self, position: int) -> Iterator[tuple[range, tuple[Layer, ...]]]:
        """Yield each run of layers that includes an operation and can be a stage."""
        for start in range(position, max(-1, position - self._longest), -1):
            run: tuple[Layer, ...] = ()
            for layer in self._layers[start : start + self._longest]:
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
        return self._unbeaten(options)

    def _unbeaten(self, options: list[PricedStage]) -> list[PricedStage]:
        unbeaten: list[PricedStage] = []
        for option in sorted(
            options, key=lambda each: (each.cost.peak + each.cost.tail, each.cost)
        ):
            if not any(self._beats(other.cost, option.cost) for other in unbeaten):
                unbeaten.append(option)
        return unbeaten

    def _beats(self, one: Cost, other: Cost) -> bool:
        """Return whether any route would be as good with one cost as with the other."""
        is_as_small = one.tail + max(0, one.peak - other.peak) <= other.tail
        is_as_fast = one.time <= other.time + self._time_grain
        return is_as_small and is_as_fast and one.work <= other.work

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
        smallest: float = whole
        failures = 0
        for parts in _PART_COUNTS:
            options = self._priced(Stage(layers, cut_into(parts)))
            if options is None:  # Smaller parts may take another kernel.
                continue
            cost = options[0].cost if options else None
            if cost and (size := cost.peak + self._crowding * cost.tail) < smallest:
                yield from options
                smallest = size
                failures = 0
                if cost.peak <= floor:
                    return
            elif (failures := failures + 1) == _PATIENCE:
                return

    def _routes_under(self, cap: float, max_tail: float) -> list[Route]:
        """Return the routes under a cap that no other beats in tail, work and time."""
        live = self._estimator.live
        spans: dict[int, list[range]] = {}
        for span in self._options:
            spans.setdefault(span.start, []).append(span)
        arriving = {0: [Route(0, 0, 0, 0, ())]}
        for position, peak in enumerate(live):
            if position not in arriving:
                continue
            legs_from_here = [
                (span.stop, leg)
                for span in spans.get(position, ())
                for leg in self._legs(span, cap)
            ]
            if peak <= cap:
                legs_from_here.append((position + 1, Route(0, 0, 0, peak, ())))
            for route in self._front(arriving.pop(position)):
                for stop, leg in legs_from_here:
                    tail = route.tail + leg.tail
                    work = route.work + leg.work
                    if tail <= max_tail and work <= self._max_work:
                        time = route.time + leg.time
                        head = max(route.peak, leg.peak)
                        onward = Route(tail, work, time, head, route.stages + leg.stages)
                        arriving.setdefault(stop, []).append(onward)
        return self._front(arriving.get(len(live), ()))

    def _legs(self, span: range, cap: float) -> list[Route]:
        """Return the best ways to bring a run of layers under a cap, if it is above."""
        if max(self._estimator.live[span.start : span.stop]) <= cap:
            return []
        return self._front(
            Route(cost.tail, cost.work, cost.time, cost.peak, (stage,))
            for stage, cost in self._options[span]
            if cost.peak <= cap
        )

    def _front(self, routes: Iterable[Route]) -> list[Route]:
        """Return the routes that halve the work of all with less tail, or beat their time."""
        front = []
        least_work = math.inf
        fastest = [math.inf] * len(_WORK_LEVELS)  # so far, at each level of work or below it
        for route in sorted(routes, key=attrgetter("tail", "work", "time", "peak")):
            level = bisect_left(self._work_levels, route.work)
            if 2 * route.work < least_work or route.time + self._time_grain < fastest[level]:
                front.append(route)
                least_work = min(least_work, route.work)
                fastest[level:] = (min(time, route.time) for time in fastest[level:])
        return front


def _crowding(live: list[int], floor: int) -> float:
    """Return how many times too many operators are large, given the head at each. At least 1."""
    threshold = max(floor, max(live, default=0) // 2)
    return max(sum(size > threshold for size in live) / _UNCROWDED, 1)


def _span(layers: tuple[Layer, ...]) -> range:
    return range(layers[0].position, layers[-1].position + 1)


def _distinct(routes: list[Route]) -> list[Route]:
    return list({route[:-1]: route for route in routes}.values())

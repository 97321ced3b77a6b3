"""Choosing between a model and its tiled forms, by planning those that promise most."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, islice
from typing import NamedTuple

from onert_backend import Graph, Progress
from onert_backend.targets import compacted
from onert_backend_tflm.arena.offline_plan import with_offline_plan
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import Build
from onert_backend_tflm.planning.record import Record, read_record, with_record
from onert_backend_tflm.planning.shrinking import allowed_sharing, obstacle_to_planning, shrunk
from onert_backend_tflm.request import DEFAULT_EXTRA_WORK, MicroRequest
from onert_backend_tflm.tiling.costs import Estimator
from onert_backend_tflm.tiling.folding import folded
from onert_backend_tflm.tiling.layers import total_work
from onert_backend_tflm.tiling.search import Route, StageSearch
from onert_backend_tflm.tiling.stages import Stage, tiled
from onert_backend_tflm.tiling.striding import savings_of, striding_tail, with_strided_slices
from onert_backend_tflm.tiling.timing import total_instructions
from onert_backend_tflm.tiling.upright import stood_upright, turnable_windows
from onert_backend_tflm.verdict import Tiling

_MAX_PLANNED = 6  # routes, for each goal
_MAX_PLANNED_OPERATORS = 1800  # in all, after which each goal gets one route
_MARGIN = 0.005  # of the time. To save less, no further route is planned.
_SHARE_TO_EXPLORE = 0.6  # of the time and of the progress. The rest is for planning.

# With no capacity, some extra time is free: as much as the limit on work, at least 10%, and 5% more
# where stock operators must do the copying. Beyond that, 1% more time must save 1% of the RAM.
_TIME_FOR_COPIES = 0.05


class Candidate(NamedTuple):
    """A model with its plan, the arena that it needs, and how it was tiled, if it was."""

    graph: Graph
    size: int
    tiling: Tiling | None = None

    @property
    def extra_time(self) -> float:
        return self.tiling.extra_time if self.tiling else 0


def best_form(graph: Graph, request: MicroRequest, wanted: int | None = None) -> Candidate:
    """Return the fastest form that fits the capacity, and the smallest if none does.

    With no capacity, weigh size against time. If that gives more than `wanted` bytes, size wins.
    """
    small = shrunk(graph, request)
    untouched = Candidate(small, predict(small, request.build).size)
    room = request.room
    is_small_enough = room is not None and untouched.size <= room
    if not request.tile or is_small_enough or obstacle_to_tiling(graph, request.build):
        return untouched
    if request.deadline.is_over(Progress(size=untouched.size, floor=0, used=0)):
        return untouched
    # Starting from the planned order, a second run searches the very same graph.
    chooser = _Chooser(untouched, request)
    if room is not None:
        return chooser.fastest(room) or chooser.smallest()
    balanced = chooser.balanced()
    return balanced if wanted is None or balanced.size <= wanted else chooser.smallest()


def obstacle_to_tiling(graph: Graph, build: Build) -> str | None:
    """Say why a model must keep its operators, if it must."""
    arena = predict(graph, build)
    record = read_record(graph)
    if record and record.extra_work is not None:
        return "it is tiled already. For other limits, start from the original"
    if "model_control_dependencies" in graph.metadata:
        return "its metadata names operators by their positions"
    return obstacle_to_planning(arena)


class _Chooser:
    def __init__(self, untouched: Candidate, request: MicroRequest) -> None:
        self._untouched = self._smallest = untouched
        self._request = request
        self._build = request.build
        plain = _with_fixed_shapes(with_offline_plan(untouched.graph, None))
        upright = stood_upright(plain)
        self._graph = compacted(folded(upright))
        self._turned = turnable_windows(plain)
        self._folded = _operation_count(upright) - _operation_count(self._graph)
        self._work = total_work(self._graph)
        self._tail = predict(self._graph, request.build).tail
        self._time = total_instructions(self._graph, request.build)
        stock = request.with_tables_in_flash(False).build
        self._time_before = max(total_instructions(plain, stock), 1)
        self._sharing = allowed_sharing(request)
        self._planned: dict[object, Candidate] = {}
        self._routes = self._found_routes((request.room or 0) - self._tail)

    def fastest(self, room: int) -> Candidate | None:
        """Return the fastest form that is found to fit."""
        fitting: list[Candidate] = []
        shortfall = 0  # A route that just misses tells how far its like will miss.

        def is_promising(route: Route) -> bool:
            is_faster = all(self._extra_time(route) < form.extra_time - _MARGIN for form in fitting)
            return is_faster and self._estimate(route) + shortfall <= room

        def add(form: Candidate) -> None:
            if form.size <= room:
                fitting.append(self._hastened(form, room, lambda _, extra_time: extra_time))

        by_time = sorted(self._routes, key=lambda route: (route.time, route.size))
        for route in self._few(filter(is_promising, by_time)):
            form = self._candidate(route)
            add(form)
            shortfall = max(shortfall, (predict(form.graph, self._build).head - route.peak) // 2)
        if not fitting or any(map(is_promising, by_time)) or shortfall:
            add(self.smallest())  # It leaves the most room for strided slices.
        return min(fitting, key=lambda form: form.extra_time, default=None)

    def balanced(self) -> Candidate:
        """Return the form with the best score."""
        best = self._untouched

        def is_promising(route: Route) -> bool:
            return self._route_score(route) < self._score(best.size, best.extra_time)

        for route in self._few(filter(is_promising, self._one_of_each_kind(self._route_score))):
            form = self._hastened(self._candidate(route), best.size * 2, self._score)
            best = min(best, form, key=lambda each: self._score(each.size, each.extra_time))
        return best

    def smallest(self) -> Candidate:
        """Return the smallest form, however slow."""
        by_size = self._one_of_each_kind(self._estimate)
        for route in self._few(r for r in by_size if self._estimate(r) < self._smallest.size):
            self._candidate(route)
        return self._smallest

    def _one_of_each_kind(self, score: Callable[[Route], float]) -> Iterable[Route]:
        """Return the best route of each kind, the best first."""
        kinds: dict[object, Route] = {}
        for route in sorted(self._routes, key=lambda route: (score(route), route.time)):
            kinds.setdefault(_kind(route), route)
        return kinds.values()

    def _score(self, size: int, extra_time: float) -> float:
        free_time = max(self._request.max_extra_work, DEFAULT_EXTRA_WORK)
        free_time += 0 if self._build.tables_in_flash else _TIME_FOR_COPIES
        return size * (1 + max(0, extra_time - free_time))

    def _route_score(self, route: Route) -> float:
        return self._score(self._estimate(route), self._extra_time(route))

    def _extra_time(self, route: Route) -> float:
        return (self._time + route.time) / self._time_before - 1

    def _found_routes(self, room: int) -> list[Route]:
        request = self._request
        left = request.deadline.left()
        started = request.deadline.elapsed
        estimator = Estimator(self._graph, self._build, self._sharing, request.options)
        max_work = request.max_extra_work * self._work
        search = StageSearch(self._graph, estimator, max_work, self._time)
        for done in search.explore():
            spent = request.deadline.elapsed - started
            is_late = left is not None and spent > _SHARE_TO_EXPLORE * left
            if self._is_over(_SHARE_TO_EXPLORE * done) or is_late:
                return search.routes(room)
        return search.refined_routes(room, self._route_score)

    def _hastened(
        self, form: Candidate, room: int, score: Callable[[int, float], float]
    ) -> Candidate:
        """Turn as many of a form's largest slices into strided ones as scores best, and fits."""
        if form.tiling is None:
            return form
        savings = savings_of(form.graph, self._build, self._sharing)
        times = [
            form.extra_time - saved / self._time_before
            for saved in accumulate(savings.values(), initial=0.0)
        ]
        growth = striding_tail(self._build)
        counts = [count for count in range(len(times)) if form.size + count * growth <= room]
        best = min(counts, key=lambda k: score(form.size + k * growth, times[k]), default=0)
        for count in range(best, 0, -1):  # The new constants take a few bytes more.
            graph = with_strided_slices(form.graph, list(savings)[:count])
            if (size := predict(graph, self._build).size) <= room:
                return Candidate(graph, size, replace(form.tiling, extra_time=times[count]))
        return form

    def _few(self, routes: Iterator[Route]) -> Iterator[Route]:
        """Yield the first few routes, or fewer if they are large or time is up."""
        for number, route in enumerate(islice(routes, _MAX_PLANNED)):
            done = _SHARE_TO_EXPLORE + (1 - _SHARE_TO_EXPLORE) * number / _MAX_PLANNED
            planned = sum(_operation_count(form.graph) for form in self._planned.values())
            if (self._is_over(done) and planned) or (number and planned > _MAX_PLANNED_OPERATORS):
                return
            yield route

    def _is_over(self, done: float) -> bool:
        return self._request.deadline.is_over(
            Progress(size=self._smallest.size, floor=0, used=done)
        )

    def _estimate(self, route: Route) -> int:
        return route.size + self._tail

    def _candidate(self, route: Route) -> Candidate:
        key = tuple((layers[0].position, len(layers), cut) for layers, cut in route.stages)
        if key not in self._planned:
            form = self._planned[key] = self._planned_route(route)
            if form.size < self._smallest.size:
                self._smallest = form
        return self._planned[key]

    def _planned_route(self, route: Route) -> Candidate:
        build = self._build
        graph = compacted(tiled(self._graph, route.stages))
        tiling = Tiling(
            folded=self._folded,
            turned=self._turned,
            stages=tuple(map(_described, route.stages)),
            extra_work=max(0, total_work(graph) - self._work) / max(1, self._work),
            extra_time=total_instructions(graph, build) / self._time_before - 1,
        )
        is_rewritten = tiling.folded or tiling.turned or tiling.stages
        if obstacle_to_planning(predict(graph, build)) or not is_rewritten:
            return self._untouched
        marked = with_record(graph, Record(target=None, extra_work=tiling.extra_work))
        planned = shrunk(marked, self._request)
        arena = predict(planned, build)
        return self._untouched if arena.refusals else Candidate(planned, arena.size, tiling)


def _with_fixed_shapes(graph: Graph) -> Graph:
    """Close the open dimensions. Strips and folded padding are right for one size only."""
    operands = tuple(replace(operand, open_axes=()) for operand in graph.operands)
    return replace(graph, operands=operands)


def _operation_count(graph: Graph) -> int:
    return len(graph.subgraphs[0].operations)


def _kind(route: Route) -> object:
    """Return what routes have in common that pack alike, so that only one is worth planning."""
    return route.peak, *((type(stage.cut), stage.cut.parts) for stage in route.stages)


def _described(stage: Stage) -> str:
    """Say how a stage is cut. Its operators are numbered as in the file that was read."""
    origins = (layer.operation.origin for layer in stage.layers)
    first, *others = sorted(origin.position for origin in origins if origin)
    operators = f"operators {first} to {others[-1]}" if others else f"operator {first}"
    return f"{operators} in {stage.cut}"

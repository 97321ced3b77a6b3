"""Choosing between a model and its tiled forms, by planning those that promise most."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from onert_backend import Graph, Progress
from onert_backend.targets import compacted
from onert_backend_tflm.arena.offline_plan import with_offline_plan
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import Build
from onert_backend_tflm.planning.record import Record, read_record, with_record
from onert_backend_tflm.planning.shrinking import allowed_sharing, obstacle_to_planning, shrunk
from onert_backend_tflm.request import MicroRequest
from onert_backend_tflm.tiling.costs import Estimator
from onert_backend_tflm.tiling.folding import folded
from onert_backend_tflm.tiling.layers import total_work
from onert_backend_tflm.tiling.search import Route, StageSearch
from onert_backend_tflm.tiling.stages import Stage, tiled
from onert_backend_tflm.verdict import Tiling

_MAX_PLANNED = 6  # routes, for each goal
_SHARE_TO_EXPLORE = 0.6  # of the time and of the progress. The rest is for planning.


class Candidate(NamedTuple):
    """A model with its plan, the arena that it needs, and how it was tiled, if it was."""

    graph: Graph
    size: int
    tiling: Tiling | None = None


def best_form(graph: Graph, request: MicroRequest) -> Candidate:
    """Return the form with the least extra work that fits the capacity, or else the smallest."""
    small = shrunk(graph, request)
    untouched = Candidate(small, predict(small, request.build).size)
    capacity = request.limits.capacity
    room = 0 if capacity is None else capacity - request.limits.reserve
    if not request.tile or untouched.size <= room or obstacle_to_tiling(graph, request.build):
        return untouched
    # Starting from the planned order, a second run searches the very same graph.
    return _Chooser(untouched, request).best(room)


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
        self._graph = compacted(
            folded(_with_fixed_shapes(with_offline_plan(untouched.graph, None)))
        )
        self._work = total_work(self._graph)
        self._tail = predict(self._graph, request.build).tail
        self._planned: dict[int, Candidate] = {}

    def best(self, room: int) -> Candidate:
        routes = self._routes(room)
        shortfall = 0  # A route that just misses tells how far its like will miss.
        by_work = sorted(routes, key=lambda route: (route.work, route.size))
        for route in self._few(r for r in by_work if self._estimate(r) + shortfall <= room):
            form = self._candidate(route)
            if form.size <= room:
                return form
            shortfall = max(shortfall, (form.size - self._estimate(route)) // 2)

        lightest = {_kind(route): route for route in sorted(routes, key=lambda route: -route.tail)}
        by_size = sorted(lightest.values(), key=lambda route: (route.size, route.work))
        for route in self._few(r for r in by_size if self._estimate(r) < self._smallest.size):
            self._candidate(route)
        fitting = [form for form in self._planned.values() if form.size <= room]
        return min(fitting, key=_extra_work, default=self._smallest)

    def _routes(self, room: int) -> list[Route]:
        request = self._request
        left = self._request.deadline.left()
        started = self._request.deadline.elapsed
        sharing = allowed_sharing(request)
        estimator = Estimator(self._graph, self._build, sharing, request.options)
        search = StageSearch(self._graph, estimator, request.max_extra_work * self._work)
        for done in search.explore():
            spent = request.deadline.elapsed - started
            is_late = left is not None and spent > _SHARE_TO_EXPLORE * left
            if self._is_over(_SHARE_TO_EXPLORE * done) or is_late:
                return search.routes(room - self._tail)
        return search.refined_routes(room - self._tail)

    def _few(self, routes: Iterator[Route]) -> Iterator[Route]:
        """Yield the first few routes. Once time is up, yield one only if none was planned."""
        for number, route in enumerate(islice(routes, _MAX_PLANNED)):
            done = _SHARE_TO_EXPLORE + (1 - _SHARE_TO_EXPLORE) * number / _MAX_PLANNED
            if self._is_over(done) and self._planned:
                return
            yield route

    def _is_over(self, done: float) -> bool:
        return self._request.deadline.is_over(
            Progress(size=self._smallest.size, floor=0, used=done)
        )

    def _estimate(self, route: Route) -> int:
        return route.size + self._tail

    def _candidate(self, route: Route) -> Candidate:
        if id(route) not in self._planned:
            form = self._planned[id(route)] = self._planned_route(route)
            if form.size < self._smallest.size:
                self._smallest = form
        return self._planned[id(route)]

    def _planned_route(self, route: Route) -> Candidate:
        untouched = self._untouched.graph
        build = self._build
        graph = compacted(tiled(self._graph, route.stages))
        tiling = Tiling(
            folded=len(untouched.subgraphs[0].operations)
            - len(self._graph.subgraphs[0].operations),
            stages=tuple(map(_described, route.stages)),
            extra_work=max(0, total_work(graph) - self._work) / max(1, self._work),
        )
        if predict(graph, build).refusals or not (tiling.folded or tiling.stages):
            return self._untouched
        marked = with_record(graph, Record(target=None, extra_work=tiling.extra_work))
        planned = shrunk(marked, self._request)
        return Candidate(planned, predict(planned, build).size, tiling)


def _with_fixed_shapes(graph: Graph) -> Graph:
    """Close the open dimensions. Strips and folded padding are right for one size only."""
    operands = tuple(replace(operand, open_axes=()) for operand in graph.operands)
    return replace(graph, operands=operands)


def _extra_work(form: Candidate) -> float:
    return form.tiling.extra_work if form.tiling else 0


def _kind(route: Route) -> object:
    """Return what routes have in common that pack alike, so that only one is worth planning."""
    return route.peak, *((type(stage.cut), stage.cut.parts) for stage in route.stages)


def _described(stage: Stage) -> str:
    """Say how a stage is cut. Its operators are numbered as in the file that was read."""
    origins = (layer.operation.origin for layer in stage.layers)
    first, *others = sorted(origin.position for origin in origins if origin)
    operators = f"operators {first} to {others[-1]}" if others else f"operator {first}"
    return f"{operators} in {stage.cut}"

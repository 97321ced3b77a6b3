"""Choosing the form of a model that needs the smallest whole arena on a target."""

from contextlib import suppress
from dataclasses import replace

from onert_backend import Graph, PlanError
from onert_backend.targets import Runtime
from onert_backend_tflm.arena.offline_plan import OFFLINE_PLAN, with_offline_plan
from onert_backend_tflm.arena.prediction import Prediction, predict
from onert_backend_tflm.planning.offsets import proven_plan, runtime_of, with_best_offsets
from onert_backend_tflm.planning.record import Record, read_record, with_record
from onert_backend_tflm.request import MicroRequest


def obstacle_to_planning(arena: Prediction) -> str | None:
    """Say why a plan of ours could not be trusted to help a model, if it could not."""
    if lasting := [each for each in arena.refusals if not each.depends_on_plan]:
        return str(lasting[0]).removesuffix(".")
    if arena.unknown:
        return f"we do not know the scratch of {', '.join(arena.unknown)}, which needs gaps"
    return None


def shrunk(graph: Graph, request: MicroRequest) -> Graph:
    """Return the model with the best safe plan, which may be its own or the runtime's."""
    if obstacle_to_planning(predict(graph, request.build)):
        return graph
    options = replace(request.options, runtime=allowed_sharing(request))
    if "model_control_dependencies" in graph.metadata:  # They name operators by position.
        options = replace(options, reorder=False)

    ours = with_best_offsets(graph, options, request.deadline)
    candidates = [graph, ours, with_offline_plan(graph, None)]  # On a tie, the first wins.
    predicted = [(predict(candidate, request.build), candidate) for candidate in candidates]
    ranked = sorted(predicted, key=lambda pair: (pair[0].size, pair[0].head))
    if all(arena.refusals for arena, _ in ranked):  # No plan leaves room for a kernel's overrun.
        return graph
    best = _first_safe(ranked, options.runtime, options.keep_inputs)
    return with_record(best, _record_for(best, request))


def allowed_sharing(request: MicroRequest) -> Runtime:
    """Return what a plan may count on, be it ours or the model's own."""
    in_place = request.options.in_place
    return runtime_of(request.build, in_place=in_place, portable=request.is_portable)


def _record_for(graph: Graph, request: MicroRequest) -> Record | None:
    old = read_record(graph)
    extra_work = old.extra_work if old else None
    if OFFLINE_PLAN in graph.metadata and not request.is_portable:
        keep_inputs = request.options.keep_inputs
        return Record(target=request.build.name, keep_inputs=keep_inputs, extra_work=extra_work)
    return None if extra_work is None else Record(target=None, extra_work=extra_work)


def _first_safe(
    ranked: list[tuple[Prediction, Graph]], runtime: Runtime, keep_inputs: bool
) -> Graph:
    """Return the first model that is proven. The runtime itself checks no offset."""
    for arena, candidate in ranked:
        with suppress(PlanError):
            if not arena.refusals:
                proven_plan(candidate, arena, runtime, keep_inputs=keep_inputs)
                return candidate
    raise PlanError("No plan was found that the runtime takes, and that keeps the inputs.")

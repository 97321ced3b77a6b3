"""Fitting a trace, or a model in a runtime that takes any plan."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.fitting.advice import Alternative, advised, with_options
from onert_backend.fitting.facts import details_of
from onert_backend.fitting.placing import largest_batch, place_model
from onert_backend.fitting.request import Request
from onert_backend.fitting.verdict import Fit, parts_of
from onert_backend.ir.graph import Graph
from onert_backend.ir.optimizers import SGD
from onert_backend.planning.plan import Plan
from onert_backend.planning.problem import Problem
from onert_backend.program.batch import smallest_batch
from onert_backend.program.model_plan import ModelPlan

_ONLY_THE_TRACE = (
    "Only the trace's buffers are counted. Weights and optimizer state come on top, unless the "
    "trace lists them."
)


def fit_trace(problem: Problem, request: Request, unknown: str | None = None) -> Fit:
    """Return the verdict on some buffers, with advice. `unknown` is as on a Fit."""

    def attempt(request: Request) -> Fit:
        fit = _judged(lambda request: request.place(problem), request)
        return replace(fit, unknown=unknown)

    fit = attempt(request)
    notes = (_ONLY_THE_TRACE,) if request.limits.is_set and not unknown else ()
    fit = replace(fit, notes=notes, details=details_of(fit, request))
    return advised(fit, request, list(_other_planners(request)), attempt)


def fit_model(graph: Graph, request: Request, overhead: int = 0, target: str = "") -> Fit:
    """Return the verdict on a model, with advice. A named `target` needs its `overhead` too."""

    def attempt(request: Request) -> Fit:
        return _judged(lambda request: place_model(graph, request, overhead), request, overhead)

    fit = attempt(request)
    assert isinstance(fit.plan, ModelPlan)
    fit = replace(fit, notes=fit.plan.notes, details=details_of(fit, request, target))
    alternatives = [*_other_options(request), *_other_planners(request)]
    if fit.fits is False and request.options.batch and request.limits.capacity is not None:
        alternatives += _smaller_batch(graph, request, overhead)
    return advised(fit, request.with_options(batch=_batch_of(fit.plan)), alternatives, attempt)


def _judged(place: Callable[[Request], Plan], request: Request, overhead: int = 0) -> Fit:
    proven = True
    try:
        plan = place(request)
    except CapacityError as error:
        plan = error.best
        proven = error.proven
    state = plan.state_size if isinstance(plan, ModelPlan) else 0
    parts = parts_of(plan.size, state=state, runtime=overhead, reserve=request.limits.reserve)
    fit = Fit(parts=parts, plan=plan, limits=request.limits, proven=proven)
    if fit.fits is False and request.limits.pools and state + overhead:
        return replace(fit, proven=False)  # Those bytes could lie in another pool.
    # A search ends once the capacity is ruled out. Finish it, to tell by how much it misses.
    is_cut_short = fit.fits is False and proven and request.limits.capacity is not None
    if is_cut_short and request.planner == "auto" and not plan.optimal:
        smallest = place(request.without_capacity().with_options(batch=_batch_of(plan)))
        if smallest.size < plan.size:
            return replace(fit, plan=smallest, parts=parts | {"tensors": smallest.size})
    return fit


def _batch_of(plan: Plan) -> int | None:
    return plan.batch if isinstance(plan, ModelPlan) else None


def _other_planners(request: Request) -> Iterator[Alternative[Request]]:
    if request.planner != "auto":
        price = "planning takes longer"
        yield Alternative("--planner auto", price, lambda old: replace(old, planner="auto"))


def _other_options(request: Request) -> Iterator[Alternative[Request]]:
    options = request.options
    if not options.in_place:
        price = "your kernels must accept an output that lies on its input"
        yield with_options("--in-place", price, in_place=True)
    if not options.reorder:
        price = "your runtime must run the operators in the plan's order"
        yield with_options("--reorder", price, reorder=True)
    if options.keep_inputs:
        price = "a run overwrites its inputs"
        yield with_options("without --keep-inputs", price, combines=False, keep_inputs=False)
    if options.optimizer is None:
        return
    if not options.recompute:
        yield with_options("--recompute", "some activations are computed twice", recompute=True)
    if options.optimizer.variable_count:
        price = "it may learn more slowly"
        yield with_options("--optimizer sgd", price, combines=False, optimizer=SGD())
    if options.train_last != 1:
        price = "only the last layer learns"
        yield with_options("--train-last 1", price, combines=False, train_last=1)


def _smaller_batch(graph: Graph, request: Request, overhead: int) -> Iterator[Alternative[Request]]:
    with suppress(CapacityError, InvalidInputError):
        most = request.options.batch or 1
        batch = largest_batch(graph, request, overhead, smallest_batch(graph), most).batch
        price = "each run takes fewer samples"
        yield with_options(f"--batch {batch}", price, combines=False, batch=batch)

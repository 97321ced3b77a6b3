"""Fitting a trace, or a model in any runtime. Only tensors are counted."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.fitting.advice import Lever, advised
from onert_backend.fitting.job import Job
from onert_backend.fitting.verdict import Fit, Training, parts_of
from onert_backend.ir.graph import Graph
from onert_backend.ir.optimizers import SGD
from onert_backend.planning.budget import Progress
from onert_backend.planning.problem import Problem
from onert_backend.program.batch import smallest_batch, stored_batch
from onert_backend.program.model_plan import AnyPlan, ModelPlan
from onert_backend.program.pipeline import lower

_MAX_BATCH = 2**24
_PACKING_TRIES = 4
_BATCH_CUT_SHORT = "Time ran out in the search for the largest batch. A larger one may fit."
_ONLY_THE_TRACE = (
    "Only the trace's buffers are counted. Weights and optimizer state come on top, unless the "
    "trace lists them."
)
_NEEDS_TARGET = "A microcontroller needs more than this. For its whole arena, give --target."


def fit_trace(problem: Problem, job: Job) -> Fit:
    """Return the verdict on some buffers, with advice."""

    def attempt(job: Job) -> Fit:
        return _judged(lambda job: job.place(problem), job)

    fit = replace(attempt(job), notes=(_ONLY_THE_TRACE,) if job.limits.is_set else ())
    return advised(fit, job, list(_planner_levers(job)), attempt)


def fit_model(graph: Graph, job: Job) -> Fit:
    """Return the verdict on a model, with advice."""

    def attempt(job: Job) -> Fit:
        return _judged(lambda job: place_model(graph, job, graph.state_size), job)

    fit = attempt(job)
    fit = replace(fit, is_largest_batch=_seeks_batch(job) and fit.ok)
    if graph.format == "tflite" and job.options.optimizer is None:
        fit = replace(fit, notes=(*fit.notes, _NEEDS_TARGET))
    levers = [*_model_levers(job), *_planner_levers(job)]
    if fit.fits is False and job.options.batch and job.limits.capacity is not None:
        levers += _smaller_batch(graph, job)
    return advised(fit, job.with_options(batch=fit.plan.batch), levers, attempt)


def place_model(graph: Graph, job: Job, state: int = 0) -> ModelPlan:
    """Plan a model within the limits, or raise a CapacityError whose `best` is a ModelPlan.

    Training with a capacity and no batch takes the largest batch that fits.
    """
    if not isinstance(graph, Graph):
        raise InvalidInputError(f"Expected a Graph, not {graph!r}. For a file, use load_model.")
    if _seeks_batch(job):
        return _largest_batch(graph, job, state, stored_batch(graph), _MAX_BATCH)
    room = job.limits.room(state)
    for tries_left in reversed(range(_PACKING_TRIES)):
        lowering = lower(graph, job.options, job.deadline, room=room)
        try:
            return lowering.placed(job.place(lowering.problem, state))
        except CapacityError as error:
            miss = error
        # If the peak was low enough and only the packing was not, recompute a little more.
        if not (job.options.recompute and room and lowering.peak <= room):
            break
        lost = max(miss.best.size - lowering.peak, room // 50)
        room = max(0, lowering.peak - lost) if tries_left > 1 else 0
    miss.best = lowering.placed(miss.best)
    miss.proven &= not job.options.recompute
    raise miss


def _seeks_batch(job: Job) -> bool:
    options = job.options
    return job.limits.capacity is not None and options.optimizer is not None and not options.batch


def _largest_batch(graph: Graph, job: Job, state: int, least: int, most: int) -> ModelPlan:
    """Double the batch until it does not fit, and then bisect, for as long as there is time."""
    fitting, too_large = least, most + 1
    best = place_model(graph, job.with_options(batch=fitting), state)
    refusal: tuple[str, ...] = ()
    while too_large - fitting > 1:
        if job.deadline.is_over(Progress(size=best.size, floor=0, used=0)):
            return replace(best, notes=(*best.notes, _BATCH_CUT_SHORT))
        batch = min(2 * fitting, (fitting + too_large) // 2)
        try:
            best, fitting = place_model(graph, job.with_options(batch=batch), state), batch
        except CapacityError:
            too_large, refusal = batch, ()
        except InvalidInputError as error:
            # A model may take only so many samples, as where it looks each one up in a table.
            too_large, refusal = batch, (str(error),)
    return replace(best, notes=(*best.notes, *refusal))


def _judged(place: Callable[[Job], AnyPlan], job: Job) -> Fit:
    try:
        plan, fits, proven = place(job), True, True
    except CapacityError as error:
        plan, fits = error.best, False
        state_could_move = bool(job.limits.pools and plan.state_size)
        proven = error.proven and not state_could_move
        if proven:
            plan = _smallest(plan, place, job)
    return Fit(
        fits=fits if job.limits.is_set else None,
        parts=parts_of(plan.size, state=plan.state_size, reserve=job.limits.reserve),
        plan=plan,
        notes=plan.notes,
        proven=proven,
        limits=job.limits,
        options=job.options,
        training=_training(plan, job),
    )


def _smallest(miss: AnyPlan, place: Callable[[Job], AnyPlan], job: Job) -> AnyPlan:
    """Finish a search that ended once the capacity was ruled out, to tell by how much it misses."""
    if miss.optimal or job.planner != "auto" or job.limits.capacity is None:
        return miss
    plan = place(job.without_capacity().with_options(batch=miss.batch))
    return plan if plan.size < miss.size else miss


def _training(plan: AnyPlan, job: Job) -> Training | None:
    optimizer = job.options.optimizer
    if optimizer is None:
        return None
    has_momentum = isinstance(optimizer, SGD) and optimizer.momentum
    return Training(
        optimizer="SGD with momentum" if has_momentum else type(optimizer).__name__,
        batch=plan.batch,
        accumulate=job.options.accumulate,
        recomputed=tuple(step.label for step in plan.steps if step.phase == "recompute"),
        extra_work=plan.extra_work,
    )


def _planner_levers(job: Job) -> Iterator[Lever]:
    if job.planner != "auto":
        yield Lever("--planner auto", "planning takes longer", lambda j: replace(j, planner="auto"))


def _model_levers(job: Job) -> Iterator[Lever]:
    options = job.options
    if not options.in_place:
        price = "your kernels must accept an output that lies on its input"
        yield Lever("--in-place", price, lambda job: job.with_options(in_place=True))
    if not options.reorder:
        price = "your runtime must run the operators in the plan's order"
        yield Lever("--reorder", price, lambda job: job.with_options(reorder=True))
    if options.keep_inputs:
        yield DROP_INPUTS
    if options.optimizer is None:
        return
    if not options.recompute:
        price = "some activations are computed twice"
        yield Lever("--recompute", price, lambda job: job.with_options(recompute=True))
    if options.optimizer.variable_count:
        yield Lever(
            "--optimizer sgd",
            "it may learn more slowly",
            lambda job: job.with_options(optimizer=SGD()),
            combines=False,
        )
    if options.train_last != 1:
        yield Lever(
            "--train-last 1",
            "only the last layer learns",
            lambda job: job.with_options(train_last=1),
            combines=False,
        )


def _smaller_batch(graph: Graph, job: Job) -> Iterator[Lever]:
    with suppress(CapacityError, InvalidInputError):
        least, most = smallest_batch(graph), job.options.batch or 1
        batch = _largest_batch(graph, job, graph.state_size, least, most).batch
        yield Lever(
            f"--batch {batch}",
            "each run takes fewer samples",
            lambda job: job.with_options(batch=batch),
            combines=False,
        )


DROP_INPUTS = Lever(
    "without --keep-inputs",
    "a run overwrites its inputs",
    lambda job: job.with_options(keep_inputs=False),
    combines=False,
)

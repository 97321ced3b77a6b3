"""Planning a model within its limits, at the largest batch that fits if that is left open."""

from dataclasses import replace

from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.fitting.request import Request
from onert_backend.ir.graph import Graph
from onert_backend.planning.budget import Progress
from onert_backend.program.batch import stored_batch
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.pipeline import lower

_MAX_BATCH = 2**24
_PACKING_TRIES = 4
_BATCH_CUT_SHORT = "Time ran out in the search for the largest batch. A larger one may fit."


def place_model(graph: Graph, request: Request, overhead: int = 0) -> ModelPlan:
    """Plan a model, or raise a CapacityError whose `best` is a ModelPlan.

    Its state and the runtime's `overhead` count against the limits too.
    """
    if not isinstance(graph, Graph):
        raise InvalidInputError(f"Expected a Graph, not {graph!r}. For a file, use load_model.")
    if seeks_batch(request):
        return largest_batch(graph, request, overhead, stored_batch(graph), _MAX_BATCH)
    beside = graph.state_size + overhead
    room = request.limits.room(beside)
    for tries_left in reversed(range(_PACKING_TRIES)):
        lowering = lower(graph, request.options, request.deadline, room=room)
        try:
            return lowering.placed(request.place(lowering.problem, beside))
        except CapacityError as error:
            miss = error
        # If the peak was low enough and only the packing was not, recompute a little more.
        if not (request.options.recompute and room and lowering.peak <= room):
            break
        lost = max(miss.best.size - lowering.peak, room // 50)
        room = max(0, lowering.peak - lost) if tries_left > 1 else 0
    miss.best = lowering.placed(miss.best)
    miss.proven &= not request.options.recompute
    raise miss


def seeks_batch(request: Request) -> bool:
    """Return whether a request is to train in a capacity, with no batch given."""
    is_training = request.options.optimizer is not None
    return is_training and request.limits.capacity is not None and not request.options.batch


def largest_batch(
    graph: Graph, request: Request, overhead: int, least: int, most: int
) -> ModelPlan:
    """Double the batch until it does not fit, and then bisect, for as long as there is time."""
    fitting = least
    too_large = most + 1
    best = place_model(graph, request.with_options(batch=fitting), overhead)
    refusal: tuple[str, ...] = ()
    while too_large - fitting > 1:
        if request.deadline.is_over(Progress(size=best.size, floor=0, used=0)):
            return replace(best, notes=(*best.notes, _BATCH_CUT_SHORT))
        batch = min(2 * fitting, (fitting + too_large) // 2)
        try:
            best = place_model(graph, request.with_options(batch=batch), overhead)
            fitting = batch
        except (CapacityError, InvalidInputError) as error:
            too_large = batch
            # A model may take only so many samples, as where it looks each one up in a table.
            refusal = (str(error),) if isinstance(error, InvalidInputError) else ()
    return replace(best, notes=(*best.notes, *refusal))

"""Finding what a user can do next, by trying each lever on the same input."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from onert_backend.errors import InvalidInputError
from onert_backend.fitting.job import Job
from onert_backend.fitting.verdict import Advice, Fit
from onert_backend.planning.budget import Progress


class Lever(NamedTuple):
    """One change to a job, and how to tell a user of it.

    Attributes:
        combines: Whether to try it together with the others. One that changes the result does not.
    """

    option: str
    price: str
    pull: Callable[[Job], Job]
    combines: bool = True


def advised(fit: Fit, job: Job, levers: Sequence[Lever], attempt: Callable[[Job], Fit]) -> Fit:
    """Add each lever that lowers the size, if this is a miss or advice was asked for."""
    if not (fit.fits is False or job.wants_advice):
        return fit
    base = job.without_capacity()
    combinable = [lever for lever in levers if lever.combines]
    trials = [*levers, _together(combinable)] if combinable[1:] else list(levers)

    found: list[Advice] = []
    for number, lever in enumerate(trials):
        if job.deadline.is_over(Progress(size=fit.size, floor=0, used=number / len(trials))):
            fit = replace(fit, notes=(*fit.notes, "Time ran out before every option was tried."))
            break
        try:
            reached = attempt(lever.pull(base))
        except InvalidInputError:  # This lever does not apply to this model.
            continue
        # All the levers together are worth telling only if they beat each one alone.
        alone = [each.size for each in found if each.option in lever.option]
        to_beat = alone if fit.obstacle else [fit.size, *alone]
        if reached.obstacle is None and all(reached.size < size for size in to_beat):
            capacity = job.limits.capacity
            fits = reached.fits if capacity is None else reached.size <= capacity
            found.append(
                Advice(option=lever.option, size=reached.size, fits=fits, price=lever.price)
            )
    return replace(fit, advice=sorted(found, key=lambda each: each.size), sought_advice=True)


def _together(levers: Sequence[Lever]) -> Lever:
    return Lever(
        " ".join(lever.option for lever in levers),
        "; ".join(lever.price for lever in levers),
        lambda job: reduce(lambda pulled, lever: lever.pull(pulled), levers, job),
    )

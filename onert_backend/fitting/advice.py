"""Finding what a user can do next, by trying each alternative on the same input."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Generic, NamedTuple, TypeVar

from onert_backend.errors import InvalidInputError
from onert_backend.fitting.request import Request
from onert_backend.fitting.verdict import Advice, Fit
from onert_backend.planning.budget import Progress

_Request = TypeVar("_Request", bound=Request)
_Fit = TypeVar("_Fit", bound=Fit)

_CUT_SHORT = "Time ran out before every option was tried."
_NOTHING_HELPS = "No option was found that saves memory."


class Alternative(NamedTuple, Generic[_Request]):
    """One change to a request, and how to tell a user of it.

    Attributes:
        combines: Whether to try it together with the others. One that changes the result does not.
    """

    option: str
    price: str
    apply: Callable[[_Request], _Request]
    combines: bool = True


def with_options(
    option: str, price: str, *, combines: bool = True, **changes: object
) -> Alternative[_Request]:
    """Return the alternative that changes some of the model options."""
    return Alternative(option, price, lambda request: request.with_options(**changes), combines)


def advised(
    fit: _Fit,
    request: _Request,
    alternatives: Sequence[Alternative[_Request]],
    attempt: Callable[[_Request], Fit],
) -> _Fit:
    """Add each alternative that helps, if this is a miss or advice was asked for."""
    if not (fit.fits is False or request.wants_advice):
        return fit
    combinable = [each for each in alternatives if each.combines]
    trials = [*alternatives, _together(combinable)] if combinable[1:] else alternatives

    found = list(fit.advice)
    remarks = []
    for number, trial in enumerate(trials):
        if request.deadline.is_over(Progress(size=fit.size, floor=0, used=number / len(trials))):
            remarks = [_CUT_SHORT]
            break
        try:
            reached = attempt(trial.apply(request.without_capacity()))
        except InvalidInputError:  # It does not apply to this model.
            continue
        # All of them together are worth telling only if they beat each one alone.
        to_beat = [each.size for each in found if each.option in trial.option]
        to_beat += [] if fit.obstacle else [fit.size]
        if not reached.obstacle and all(reached.size < size for size in to_beat):
            fits = replace(reached, limits=request.limits).fits
            found.append(
                Advice(option=trial.option, size=reached.size, fits=fits, price=trial.price)
            )
    if not (found or remarks):
        remarks = [_NOTHING_HELPS]
    found.sort(key=lambda each: each.size)
    notes = (note for note in fit.notes if note not in (_NOTHING_HELPS, _CUT_SHORT))
    return replace(fit, advice=found, notes=(*notes, *remarks))


def _together(alternatives: Sequence[Alternative[_Request]]) -> Alternative[_Request]:
    return Alternative(
        " ".join(each.option for each in alternatives),
        "; ".join(each.price for each in alternatives),
        lambda request: reduce(lambda changed, each: each.apply(changed), alternatives, request),
    )

"""An allocator's history as a problem. PyTorch's profiler and its snapshot each record one.

Time is the order of the events, from 1. What was there before them is born at 0.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from onert_backend._files import StrPath
from onert_backend._values import format_bytes
from onert_backend.errors import InvalidInputError
from onert_backend.planning.problem import Problem

_logger = logging.getLogger(__name__)

EARLIER = "from before the trace"
UNNAMED = "allocation"


class Trace(NamedTuple):
    """The buffers of a trace, and what its file tells beyond them.

    Attributes:
        lacks_weights: Whether it is known to leave out some buffers that came before it.
        unknown: Why the run needs more than these buffers, as a sentence.
        notes: What was assumed or not counted, as sentences.
    """

    problem: Problem
    lacks_weights: bool = False
    unknown: str | None = None
    notes: tuple[str, ...] = ()


class Change(NamedTuple):
    """An allocation or, with a negative size, a release.

    Attributes:
        address: None if the file has none. A release is then of the latest buffer of its size.
        maker: What asked for it.
        is_refused: Whether the device was out of memory.
    """

    address: int | None
    size: int
    maker: str = UNNAMED
    is_refused: bool = False


class Lifetime(NamedTuple):
    """One buffer. It is live from `lower` and dead at `upper`."""

    lower: int
    upper: int
    size: int
    maker: str


def chosen_device(devices: Sequence[str], wanted: str | None, path: StrPath) -> str:
    """Return the device asked for, or else the only one, or else the only one beside the CPU."""
    if wanted is not None:
        matches = [name for name in devices if wanted.lower() in (name, name.partition(":")[0])]
    else:
        matches = [name for name in devices if name != "cpu"] or list(devices)
    if len(matches) != 1:
        raise InvalidInputError(
            f"{path} has memory on {', '.join(devices)}. Choose one with --device."
        )
    if wanted is None and len(devices) > 1:
        _logger.warning(
            "%s: only %s is planned. For the rest, give --device cpu.", path, matches[0]
        )
    return matches[0]


def lifetimes_of(changes: Sequence[Change]) -> list[Lifetime]:
    """Pair each allocation with its release. One that lacks the other lives to that end."""
    end = len(changes) + 1
    fatal = _fatal_refusal(changes)
    lifetimes: list[Lifetime] = []
    at_address: dict[int, list[int]] = defaultdict(list)  # positions of live buffers
    of_size: dict[int, list[int]] = defaultdict(list)
    for time, change in enumerate(changes, 1):
        if change.is_refused:
            if change is fatal:
                lifetimes.append(Lifetime(time, time + 1, change.size, f"{change.maker}, refused"))
            continue
        has_address = change.address is not None
        live = of_size[abs(change.size)] if change.address is None else at_address[change.address]
        # An address that is handed out again was released, even if the file missed that.
        if live and (change.size < 0 or has_address):
            released = live.pop()
            lifetimes[released] = lifetimes[released]._replace(upper=time)
        elif change.size < 0:
            lifetimes.append(Lifetime(0, time, -change.size, EARLIER))
        if change.size > 0:
            live.append(len(lifetimes))
            lifetimes.append(Lifetime(time, end, change.size, change.maker))
    return lifetimes


def problem_of(lifetimes: Sequence[Lifetime], alignment: int) -> Problem:
    """Return the buffers, each named after its maker."""
    return Problem(
        [each.lower for each in lifetimes],
        [each.upper for each in lifetimes],
        [each.size for each in lifetimes],
        ids=(f"{each.maker} #{number}" for number, each in enumerate(lifetimes)),
        alignment=alignment,
    )


def out_of_memory(changes: Sequence[Change]) -> str | None:
    """Say that the run's need is unknown, if it ended for want of memory."""
    fatal = _fatal_refusal(changes)
    return fatal and (
        f"The run ended out of memory, asking for {format_bytes(fatal.size)}. That is counted, "
        "and what the run would have needed after it is not. Record one with a smaller batch."
    )


def reserved_note(reserved: int) -> tuple[str, ...]:
    """Say what a GPU's caching allocator took from the device, if that is known."""
    note = (
        f"PyTorch's caching allocator reserved up to {format_bytes(reserved)} in this run. The "
        "plan is for one arena in its place. The driver's own memory is in neither."
    )
    return (note,) if reserved > 0 else ()


def _fatal_refusal(changes: Sequence[Change]) -> Change | None:
    """Return the last request, if it was refused. A run that went on did without the bytes."""
    last = next((change for change in reversed(changes) if change.size > 0), None)
    return last if last and last.is_refused else None

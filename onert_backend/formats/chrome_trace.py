"""The Chrome trace that `torch.profiler` writes, as a problem.

With `profile_memory=True` it has an event for each allocation and each release. Their order is the
problem's time, and a buffer is named after the operator that was running when it was made.
"""

import json
import logging
from bisect import bisect_right
from collections import defaultdict
from typing import Any, NamedTuple

from onert_backend._files import StrPath
from onert_backend.errors import InvalidInputError
from onert_backend.planning.problem import Problem

_logger = logging.getLogger(__name__)

_ALIGNMENT = 64  # what PyTorch's kernels may assume
_DEVICE_TYPES = {0: "cpu", 1: "cuda", 6: "hip", 12: "xpu", 13: "mps"}  # as c10 numbers them
_EARLIER = "from before the trace"
_HOW_TO_RECORD = (
    "Record one step inside `with torch.profiler.profile(profile_memory=True) as profile:`, and "
    'then call `profile.export_chrome_trace("trace.json")`.'
)


class _MemoryEvent(NamedTuple):
    """An allocation, or with a negative size a release."""

    time: float
    address: int
    size: int
    thread: object
    total: int | None  # what the allocator then held, if the trace says


class Trace(NamedTuple):
    """The buffers of a trace, and whether it is known to leave out some that came before it."""

    problem: Problem
    lacks_weights: bool = False


class _OperatorEvent(NamedTuple):
    start: float
    end: float
    name: str


def parse_chrome_trace(data: bytes, path: StrPath, device: str | None) -> Trace:
    """Return the buffers of one device. `path` names the file in messages."""
    try:
        # The profiler copies names from the program as they are, be they valid JSON text or not.
        document = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not valid JSON: {error}.") from None
    events = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(events, list):
        raise InvalidInputError(f'{path} has no "traceEvents". {_HOW_TO_RECORD}')
    try:
        changes = _changes_by_device(events)
        calls = _outermost_calls(events)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InvalidInputError(f"{path} has a damaged event: {error!r}.") from None
    if not changes:
        raise InvalidInputError(f"{path} has no memory events. {_HOW_TO_RECORD}")
    chosen = _chosen(sorted(changes), device, path)
    in_order = sorted(changes[chosen], key=lambda change: change.time)
    held = _held_at_the_start(in_order)
    # The CPU's allocator counts only what it handed out while a profiler was running.
    return Trace(_problem(in_order, calls, held), lacks_weights=chosen == "cpu" and not held)


def _held_at_the_start(changes: list[_MemoryEvent]) -> int:
    first = changes[0]
    return 0 if first.total is None else max(0, first.total - first.size)


def _changes_by_device(events: list[Any]) -> dict[str, list[_MemoryEvent]]:
    changes = defaultdict(list)
    for event in events:
        if event.get("name") == "[memory]":
            facts = event["args"]
            kind = int(facts["Device Type"])
            number = int(facts["Device Id"])
            device = _DEVICE_TYPES.get(kind, f"type{kind}") + (f":{number}" if kind else "")
            total = facts.get("Total Allocated")
            change = _MemoryEvent(
                time=float(event["ts"]),
                address=int(facts["Addr"]),
                size=int(facts["Bytes"]),
                thread=str(event.get("tid")),
                total=None if total is None else int(total),
            )
            changes[device].append(change)
    return changes


def _outermost_calls(events: list[Any]) -> dict[object, list[_OperatorEvent]]:
    """Return each thread's operators in order, without those that other operators call."""
    operators = [event for event in events if event.get("cat") == "cpu_op"]
    calls = defaultdict[object, list[_OperatorEvent]](list)
    for event in sorted(operators, key=lambda event: (float(event["ts"]), -float(event["dur"]))):
        start = float(event["ts"])
        earlier = calls[str(event.get("tid"))]
        if not earlier or earlier[-1].end <= start:
            name = event["name"].removeprefix("autograd::engine::evaluate_function: ")
            earlier.append(_OperatorEvent(start, start + float(event["dur"]), name))
    return calls


def _chosen(devices: list[str], wanted: str | None, path: StrPath) -> str:
    """Return the device asked for, or else the only one, or else the only one beside the CPU."""
    if wanted is not None:
        matches = [name for name in devices if wanted.lower() in (name, name.partition(":")[0])]
    else:
        matches = [name for name in devices if name != "cpu"] or devices
    if len(matches) != 1:
        raise InvalidInputError(
            f"{path} has memory on {', '.join(devices)}. Choose one with --device."
        )
    if wanted is None and len(devices) > 1:
        _logger.warning(
            "%s: only %s is planned. For the rest, give --device cpu.", path, matches[0]
        )
    return matches[0]


def _problem(
    changes: list[_MemoryEvent], calls: dict[object, list[_OperatorEvent]], held: int
) -> Problem:
    """Return a buffer for each allocation, and one for what was `held` and is never released."""
    upper: list[int] = []
    sizes: list[int] = []
    lower = []
    names = []
    live: dict[int, int] = {}  # the buffer at each address
    for time, change in enumerate(changes, 1):
        # An address that is handed out again was released, even if the profiler missed that.
        released = live.pop(change.address, None)
        if released is not None:
            upper[released] = time
        if change.size > 0:
            live[change.address] = len(sizes)
            lower.append(time)
            upper.append(len(changes) + 1)
            names.append(_maker(change, calls.get(change.thread, [])))
        elif change.size < 0 and released is None:
            lower.append(0)
            upper.append(time)
            names.append(_EARLIER)
            held += change.size
        else:
            continue
        sizes.append(abs(change.size))
    if held > 0:
        lower.append(0)
        upper.append(len(changes) + 1)
        sizes.append(held)
        names.append(_EARLIER)
    ids = (f"{name} #{number}" for number, name in enumerate(names))
    return Problem(lower, upper, sizes, ids=ids, alignment=_ALIGNMENT)


def _maker(change: _MemoryEvent, calls: list[_OperatorEvent]) -> str:
    latest = bisect_right(calls, change.time, key=lambda call: call.start) - 1
    return calls[latest].name if latest >= 0 and change.time <= calls[latest].end else "allocation"

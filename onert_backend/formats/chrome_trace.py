"""The Chrome trace that `torch.profiler` writes, as a problem.

With `profile_memory=True` it has an event for each allocation and each release. A buffer is named
after the operator that was running when it was made.

Older profilers differ. That of torch 1.9 gives a memory event no address and no totals, and files
operators under "Operator". Some count `record_function`'s ranges as operators, or write N/A bare.
"""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from typing import Any, NamedTuple

from onert_backend._files import StrPath
from onert_backend.errors import InvalidInputError
from onert_backend.formats.allocations import (
    EARLIER,
    UNNAMED,
    Change,
    Lifetime,
    Trace,
    chosen_device,
    lifetimes_of,
    out_of_memory,
    problem_of,
    reserved_note,
)

_ALIGNMENT = 64  # what PyTorch's kernels may assume
_DEVICE_TYPES = {0: "cpu", 1: "cuda", 6: "hip", 12: "xpu", 13: "mps"}  # as c10 numbers them
_REFUSAL = "[OutOfMemory]"
_BARE_NOT_AVAILABLE = re.compile(r'(?<=": )N/A(?=\s*[,}])')
_OPERATOR_NAME = re.compile(r"::|Backward\d*$")
_HOW_TO_RECORD = (
    "Record one step inside `with torch.profiler.profile(profile_memory=True) as profile:`, and "
    'then call `profile.export_chrome_trace("trace.json")`.'
)
_NO_ADDRESSES = (
    "This profiler wrote no addresses, so each release was paired with the latest allocation of "
    "its size. The peak is exact, but the offsets may not be safe for the real tensors."
)


class _MemoryEvent(NamedTuple):
    """A change, and what the allocator then had in use and reserved, if the trace says."""

    time: float
    change: Change
    allocated: int | None
    reserved: int


class _OperatorEvent(NamedTuple):
    start: float
    end: float
    name: str


def parse_chrome_trace(data: bytes, path: StrPath, device: str | None) -> Trace:
    """Return the buffers of one device. `path` names the file in messages."""
    # The profiler copies names from the program as they are, be they valid JSON text or not.
    text = _BARE_NOT_AVAILABLE.sub("null", data.decode("utf-8-sig", "replace"))
    try:
        document = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not valid JSON: {error}.") from None
    events = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(events, list):
        raise InvalidInputError(f'{path} has no "traceEvents". {_HOW_TO_RECORD}')
    try:
        by_device = _memory_events(events, _outermost_calls(events))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InvalidInputError(f"{path} has a damaged event: {error!r}.") from None
    if not by_device:
        raise InvalidInputError(f"{path} has no memory events. {_HOW_TO_RECORD}")
    chosen = chosen_device(sorted(by_device), device, path)
    return _trace(sorted(by_device[chosen], key=lambda event: event.time), chosen)


def _trace(events: list[_MemoryEvent], device: str) -> Trace:
    changes = [event.change for event in events]
    lifetimes = lifetimes_of(changes)
    held = _held_at_the_start(events[0])
    never_released = held - sum(each.size for each in lifetimes if each.lower == 0)
    if never_released > 0:
        lifetimes.append(Lifetime(0, len(changes) + 1, never_released, EARLIER))
    notes = reserved_note(max(event.reserved for event in events))
    if any(change.address is None and not change.is_refused for change in changes):
        notes += (_NO_ADDRESSES,)
    # The CPU's allocator counts only what it handed out while a profiler was running.
    lacks_weights = not held if device == "cpu" else events[0].allocated is None
    return Trace(problem_of(lifetimes, _ALIGNMENT), lacks_weights, out_of_memory(changes), notes)


def _held_at_the_start(first: _MemoryEvent) -> int:
    if first.allocated is None:
        return 0
    return max(0, first.allocated - (0 if first.change.is_refused else first.change.size))


def _memory_events(
    events: list[Any], calls: dict[str, list[_OperatorEvent]]
) -> dict[str, list[_MemoryEvent]]:
    """Return each device's events, in the file's order."""
    by_device = defaultdict(list)
    for event in events:
        if event.get("name") not in ("[memory]", _REFUSAL):
            continue
        facts = event["args"]
        kind = int(facts["Device Type"])
        number = int(facts["Device Id"])
        device = _DEVICE_TYPES.get(kind, f"type{kind}") + (f":{number}" if kind else "")
        time = float(event["ts"])
        change = Change(
            address=_optional(facts, "Addr"),
            size=int(facts["Bytes"]),
            maker=_running_at(time, calls.get(str(event.get("tid")), [])),
            is_refused=event["name"] == _REFUSAL,
        )
        allocated = _optional(facts, "Total Allocated")
        reserved = _optional(facts, "Total Reserved") or 0
        by_device[device].append(_MemoryEvent(time, change, allocated, reserved))
    return by_device


def _optional(facts: dict[str, Any], key: str) -> int | None:
    return None if facts.get(key) is None else int(facts[key])


def _outermost_calls(events: list[Any]) -> dict[str, list[_OperatorEvent]]:
    """Return each thread's operators in order, without those that other operators call."""
    operators = [event for event in events if event.get("cat") in ("cpu_op", "Operator")]
    if any(map(_shows_ranges_as_operators, operators)):
        operators = [event for event in operators if _OPERATOR_NAME.search(event["name"])]
    calls = defaultdict[str, list[_OperatorEvent]](list)
    for event in sorted(operators, key=lambda event: (float(event["ts"]), -float(event["dur"]))):
        start = float(event["ts"])
        earlier = calls[str(event.get("tid"))]
        if not earlier or earlier[-1].end <= start:
            name = event["name"].removeprefix("autograd::engine::evaluate_function: ")
            earlier.append(_OperatorEvent(start, start + float(event["dur"]), name))
    return calls


def _shows_ranges_as_operators(operator: dict[str, Any]) -> bool:
    """Whether an event is of an older profiler, in whose trace one range may cover a whole step."""
    return bool(operator["cat"] == "Operator" or operator["name"].startswith("ProfilerStep#"))


def _running_at(time: float, calls: list[_OperatorEvent]) -> str:
    latest = bisect_right(calls, time, key=lambda call: call.start) - 1
    return calls[latest].name if latest >= 0 and time <= calls[latest].end else UNNAMED

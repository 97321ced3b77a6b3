"""The snapshot that `torch.cuda.memory._dump_snapshot` writes, as a problem.

It is a pickle of dicts, lists, numbers and text, which `torch.cuda.memory._snapshot` describes.
"segments" has the blocks of the caching allocator as they were at the dump. "device_traces" has
each device's latest events, from whenever the recording began.
"""

import io
import itertools
import operator
import pickle
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any, NoReturn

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

# c10's kMinBlockSize. An event has the size that was asked for, and a block is a multiple of this.
_GRANULE = 512
_RESERVING = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}

_OPERATOR_FRAME = re.compile(r"(?:at::_ops|torch::autograd::generated)::(\w+)::(?:call|apply)\b")
_PYTHON_FILE = re.compile(r"\.py$|^<")
_TORCH_FILE = re.compile(r"[/\\]torch[/\\]")

_HOW_TO_RECORD = (
    "Call `torch.cuda.memory._record_memory_history()`, run a step, and then call "
    '`torch.cuda.memory._dump_snapshot("snapshot.pickle")`.'
)
_NO_HISTORY = (
    "The snapshot has no history, so it shows what was live at the dump, and not the peak. "
    + _HOW_TO_RECORD
)

_Record = dict[str, Any]


class _PlainDataUnpickler(pickle.Unpickler):
    """A pickle can call only what it looks up by name, so this one can call nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        named = f"{module}.{name}"
        raise pickle.UnpicklingError(
            f"it names {named[:100]!r}, and a snapshot names no class or function. Nothing was run"
        )


def parse_cuda_snapshot(data: bytes, path: StrPath, device: str | None) -> Trace:
    """Return the buffers of one device. `path` names the file in messages."""
    try:
        snapshot = _PlainDataUnpickler(io.BytesIO(data)).load()
    except Exception as error:  # The docs of pickle set no bound on what damage raises.
        cause = str(error) or type(error).__name__
        raise InvalidInputError(f"{path} is not a whole snapshot of memory: {cause}.") from None
    if not isinstance(snapshot, dict) or not {"segments", "device_traces"} & snapshot.keys():
        raise InvalidInputError(f"{path} is a pickle, but not a snapshot. {_HOW_TO_RECORD}")
    try:
        events, segments = _by_device(snapshot)
        devices = sorted({*events, *segments})
        if not devices:
            raise InvalidInputError(f"{path} has no memory in it. {_HOW_TO_RECORD}")
        chosen = chosen_device(devices, device, path)
        return _trace(events.get(chosen, []), segments.get(chosen, []))
    except InvalidInputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InvalidInputError(f"{path} has a damaged entry: {error!r}.") from None


def _by_device(snapshot: _Record) -> tuple[dict[str, list[_Record]], dict[str, list[_Record]]]:
    """Return the events and the segments of each device that has any."""
    traced = {
        number: events
        for number, events in enumerate(snapshot.get("device_traces", ()))
        # The dump itself is an event, on a device that was never used too.
        if any(event["action"] != "snapshot" for event in events)
    }
    usual = min(traced, default=0)  # PyTorch writes a segment's device, but does not document it.
    segments = defaultdict(list)
    for segment in snapshot.get("segments", ()):
        segments[f"cuda:{_natural(segment.get('device', usual))}"].append(segment)
    return {f"cuda:{number}": events for number, events in traced.items()}, segments


def _trace(events: list[_Record], segments: list[_Record]) -> Trace:
    actions = {event["action"] for event in events}
    has_history = not actions.isdisjoint({"alloc", "oom"})
    # A block that another stream still uses is taken until its release is complete.
    release = "free_completed" if "free_completed" in actions else "free_requested"
    recorded = list(_changes(events, release)) if has_history else []
    earlier, later = _untold_blocks(recorded, segments)
    changes = recorded + later
    lasting = [Lifetime(0, len(changes) + 1, block.size, block.maker) for block in earlier]
    return Trace(
        problem_of(lasting + lifetimes_of(changes), _GRANULE),
        unknown=out_of_memory(changes) if has_history else _NO_HISTORY,
        notes=reserved_note(_most_reserved(events, segments)),
    )


def _untold_blocks(
    changes: list[Change], segments: list[_Record]
) -> tuple[list[Change], list[Change]]:
    """Return the blocks in use at the dump from before the recording, and from after it stopped.

    Neither has an event of its own. The later ones lie at an address that an event released.
    """
    last_sizes = {change.address: change.size for change in changes}
    earlier = []
    later = []
    for address, block in _blocks_in_use(segments):
        size = _rounded(block.get("requested_size") or block["size"])
        maker = _maker(block.get("frames") or ())
        if address not in last_sizes:
            earlier.append(Change(address, size, maker or EARLIER))
        elif last_sizes[address] < 0:
            later.append(Change(address, size, maker or UNNAMED))
    return earlier, later


def _changes(events: list[_Record], release: str) -> Iterator[Change]:
    for event in events:
        if event["action"] == release:
            yield Change(_natural(event["addr"]), -_rounded(event["size"]))
        elif event["action"] in ("alloc", "oom"):
            is_refused = event["action"] == "oom"
            address = None if is_refused else _natural(event["addr"])
            maker = _maker(event.get("frames") or ()) or UNNAMED
            yield Change(address, _rounded(event["size"]), maker, is_refused)


def _blocks_in_use(segments: list[_Record]) -> Iterator[tuple[int, _Record]]:
    """Yield each with its address. Blocks lie end to end, and in torch 2.0 do not say where."""
    for segment in segments:
        address = _natural(segment["address"])
        for block in segment["blocks"]:
            address = _natural(block.get("address", address))
            if block["state"] != "inactive":
                yield address, block
            address += _natural(block["size"])


def _most_reserved(events: list[_Record], segments: list[_Record]) -> int:
    """Return the most that the segments came to, going back in time from the dump."""
    at_the_dump = sum(_natural(segment["total_size"]) for segment in segments)
    growth = (
        _RESERVING[event["action"]] * _natural(event["size"])
        for event in reversed(events)
        if event["action"] in _RESERVING
    )
    return max(itertools.accumulate(growth, operator.sub, initial=at_the_dump))


def _maker(frames: Any) -> str:
    """Return "linear at model.py:42", so far as a stack tells. Its innermost frame is the first.

    That is the operator that Python called, and the nearest line that is not PyTorch's own.
    """
    called = ""
    place = ""
    for frame in frames:
        if frame["line"] and _PYTHON_FILE.search(frame["filename"]):
            is_torch = _TORCH_FILE.search(frame["filename"])
            if not (place and is_torch):
                place = f"{PureWindowsPath(frame['filename']).name}:{_natural(frame['line'])}"
                called = called or frame["name"]
            if not is_torch:
                break
        elif not place and (match := _OPERATOR_FRAME.match(frame["name"])):
            called = match[1]
    return f"{called} at {place}" if place else called


def _rounded(size: Any) -> int:
    return -(-_natural(size) // _GRANULE) * _GRANULE


def _natural(number: Any) -> int:
    if not isinstance(number, int) or not 0 <= number < 2**64:
        raise ValueError("a size, an address or a line is not a whole number from 0")
    return number

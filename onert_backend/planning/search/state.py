"""The records that the search works on, and how they stand before anything is placed.

`backtracking` explains the terms. Buffers are numbered in the order of their starts.
"""

from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.planning.packers.regions import Region
from onert_backend.planning.sections import FREE, Buffers

Records: TypeAlias = NDArray[np.record]

PLACED = INT64_MAX  # as a buffer's low, and as the floor of a section with nothing left to place

# An attempt gives up when it has no room to note what it must undo. The trails take 96 MB at most.
_DECISIONS_PER_BUFFER = 256
_MAX_LOW_CHANGES = 4_000_000
_MAX_FLOOR_CHANGES = 2_000_000


def _record(**fields: DTypeLike) -> np.dtype[np.record]:
    layout = np.dtype(list(fields.items()), align=True)
    return cast("np.dtype[np.record]", np.dtype((np.record, layout)))


BUFFER = _record(
    low=np.int64,  # the lowest offset that it can still get, or PLACED
    floating=np.bool_,  # whether it must come to rest on a buffer that is not placed yet
)
SECTION = _record(
    floor=np.int64,  # the least low of its buffers
    lowest=np.int64,  # a buffer whose low that is
    remaining=np.int64,  # the bytes still to be placed in it, with their padding
)
DECISION = _record(
    buffer=np.int64,
    floats=np.bool_,  # False if the buffer was placed: floating it is then still to be tried
    low_changes=np.int64,  # how long the two trails were before it
    floor_changes=np.int64,
    changed_start=np.int64,  # the sections of the buffers that it changed
    changed_end=np.int64,
    reason_start=np.int64,  # the sections that justify it
    reason_end=np.int64,
)
COUNTERS = _record(
    depth=np.int64,  # the decisions in force
    low_changes=np.int64,  # the entries in use on the two trails
    floor_changes=np.int64,
    steps=np.int64,  # all the decisions made, the undone ones too
    work=np.int64,  # in about the time of one array access
)

# The entries of the trails: what a buffer or a section held before a change.
LOW_CHANGE = _record(low=np.int64, buffer=np.int32, floating=np.bool_)
FLOOR_CHANGE = _record(floor=np.int64, section=np.int32, lowest=np.int32)


class SectionIndex(NamedTuple):
    """Which buffers live in each section, and the room that they take. It never changes."""

    born: Int64Array  # the first buffer that starts at or after each section
    live: Int64Array  # the buffers of section 0, then those of section 1, and so on
    first: Int64Array  # where each section's buffers begin in `live`
    padded: Int64Array  # each buffer's size, with the padding that alignment forces above it
    overhang: Int64Array  # for each section, the padding that its top buffer may do without


class Guide(NamedTuple):
    """What one attempt aims for, and tries first."""

    capacity: int
    priority: NDArray[np.float64]  # of each buffer
    failures: NDArray[np.float64]  # of each section; it grows


class State(NamedTuple):
    """How far one attempt has come, and its way back."""

    buffers: Records  # BUFFER
    sections: Records  # SECTION, with one more as a wall after the last
    offsets: Int64Array  # of the buffers that are placed
    decisions: Records  # DECISION, the oldest first
    low_trail: Records  # LOW_CHANGE, the oldest first
    floor_trail: Records  # FLOOR_CHANGE, the oldest first
    counters: Records  # a single COUNTERS, in an array so that the kernel can change it
    candidates: Int64Array  # scratch, for each section


class Opening(NamedTuple):
    """The buffers and sections with nothing placed."""

    buffers: Records
    sections: Records

    def new_state(self, max_steps: int) -> State:
        """Return the state that an attempt of up to `max_steps` decisions starts from."""
        count, sections = len(self.buffers), len(self.sections)
        depth = min(max_steps, _DECISIONS_PER_BUFFER * count)
        # One decision changes each buffer and each section once at most.
        return State(
            buffers=self.buffers.copy(),
            sections=self.sections.copy(),
            offsets=np.empty(count, np.int64),
            decisions=np.empty(depth, DECISION),
            low_trail=np.empty(min(depth * count, _MAX_LOW_CHANGES), LOW_CHANGE),
            floor_trail=np.empty(min(depth * sections, _MAX_FLOOR_CHANGES), FLOOR_CHANGE),
            counters=np.zeros(1, COUNTERS),
            candidates=np.zeros(sections, np.int64),
        )


def index_sections(buffers: Buffers) -> SectionIndex:
    """List the buffers of each section."""
    # Short buffers come first: they most often lie on the floor, which ends a scan.
    short_first = np.argsort(buffers.end - buffers.start, kind="stable")
    starts = buffers.start[short_first]
    lengths = buffers.end[short_first] - starts

    # Write out each pair of a buffer and a section that it lives in, then sort them by section.
    first_pair = np.cumsum(lengths) - lengths
    pair_buffer = np.repeat(short_first, lengths)
    pair_section = np.arange(lengths.sum()) + np.repeat(starts - first_pair, lengths)
    narrow = np.min_scalar_type(buffers.sections)  # NumPy sorts up to 16 bits in linear time.
    by_section = np.argsort(pair_section.astype(narrow), kind="stable")

    edges = np.arange(buffers.sections + 1)
    live = pair_buffer[by_section]
    first = np.searchsorted(pair_section[by_section], edges)
    padding = -buffers.size % np.gcd.reduce(buffers.alignment)
    return SectionIndex(
        born=np.searchsorted(buffers.start, edges),
        live=live,
        first=first,
        padded=buffers.size + padding,
        overhang=np.maximum.reduceat(padding[live], first[:-1]),
    )


def opening_of(region: Region, index: SectionIndex) -> Opening:
    """Rest each buffer on the ground, or on its pin."""
    low = _first_lows(region)
    buffers = np.zeros(len(low), BUFFER)
    buffers["low"] = low

    from_floor = np.argsort(low, kind="stable")
    rank = np.argsort(from_floor)
    lowest = from_floor[np.minimum.reduceat(rank[index.live], index.first[:-1])]
    sections = np.zeros(region.buffers.sections + 1, SECTION)
    sections["floor"] = np.append(low[lowest], PLACED)
    sections["lowest"][:-1] = lowest
    sections["remaining"][:-1] = region.buffers.load(index.padded)
    return Opening(buffers, sections)


def _first_lows(region: Region) -> Int64Array:
    buffers = region.buffers
    # Of the stretches between these edges, every second one is a lifetime.
    edges = np.column_stack((buffers.start, buffers.end)).ravel()
    highest_ground = np.maximum.reduceat(np.append(region.ground, 0), edges)[::2]
    on_ground = highest_ground + -highest_ground % buffers.alignment
    return np.where(buffers.pin == FREE, on_ground, buffers.pin)

"""The records that backtracking works on, and each change to them with the way to undo it.

Between decisions, all of these hold:

1. Buffers are numbered in the order of their starts.
2. A buffer's `min_offset` is the lowest offset that it can still get, or PLACED. It is aligned, is
   above every placed buffer that it meets, and only rises until a decision is undone.
3. A section's `floor` is the least `min_offset` in it, and `lowest` is a buffer that has it.
4. A section's `remaining` is the padded bytes of its unplaced buffers.
5. Each change to (2) or (3) leaves the old value on a trail. One decision changes each buffer and
   each section once at most.

Here `b` is the number of a buffer, and `s` that of a section.
"""

from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.jit import step
from onert_backend.planning.packers.regions import PlanRegion
from onert_backend.planning.sections import FREE, Buffers

Records: TypeAlias = NDArray[np.record]

PLACED = INT64_MAX  # as a `min_offset`, and as the floor of a section with nothing left to place
NONE = -1  # as the number of a buffer or a section

# An attempt gives up when it has no room to note what it must undo. The trails take 96 MB at most.
_DECISIONS_PER_BUFFER = 256
_MAX_BUFFER_CHANGES = 4_000_000
_MAX_SECTION_CHANGES = 2_000_000


def _record(**fields: DTypeLike) -> np.dtype[np.record]:
    layout = np.dtype(list(fields.items()), align=True)
    return cast("np.dtype[np.record]", np.dtype((np.record, layout)))


BUFFER = _record(
    min_offset=np.int64,
    postponed=np.bool_,  # whether it must come to rest on a buffer that is not placed yet
)
SECTION = _record(floor=np.int64, lowest=np.int64, remaining=np.int64)
DECISION = _record(
    buffer=np.int64,
    postpones=np.bool_,  # False if the buffer was placed: postponing it is then still to be tried
    buffer_changes=np.int64,  # how long the two trails were before it
    section_changes=np.int64,
    changed_start=np.int64,  # the sections of the buffers that it changed
    changed_end=np.int64,
    reason_start=np.int64,  # the sections that justify it
    reason_end=np.int64,
)
COUNTERS = _record(
    depth=np.int64,  # the decisions in force
    buffer_changes=np.int64,  # the entries in use on the two trails
    section_changes=np.int64,
    steps=np.int64,  # all the decisions made, the undone ones too
    work=np.int64,  # in about the time of one array access
)
BUFFER_CHANGE = _record(min_offset=np.int64, buffer=np.int32, postponed=np.bool_)
SECTION_CHANGE = _record(floor=np.int64, section=np.int32, lowest=np.int32)


class SectionRange(NamedTuple):
    """The sections `[start, end)`."""

    start: int
    end: int


class SectionIndex(NamedTuple):
    """Which buffers live in each section, and the room that they take. It never changes."""

    born: Int64Array  # the first buffer that starts at or after each section (1)
    live: Int64Array  # the buffers of section 0, then those of section 1, and so on
    first: Int64Array  # where each section's buffers begin in `live`
    padded: Int64Array  # each buffer's size, with the padding that alignment forces above it
    overhang: Int64Array  # for each section, the padding that its top buffer may do without


class SearchState(NamedTuple):
    """What one attempt aims for and tries first, how far it has come, and its way back."""

    capacity: int
    priority: NDArray[np.float64]  # of each buffer
    failures: NDArray[np.float64]  # of each section; it grows
    buffers: Records  # BUFFER
    sections: Records  # SECTION, with one more as a wall after the last
    offsets: Int64Array  # of the buffers that are placed
    decisions: Records  # DECISION, the oldest first
    buffer_trail: Records  # BUFFER_CHANGE, the oldest first
    section_trail: Records  # SECTION_CHANGE, the oldest first
    counters: Records  # a single COUNTERS, in an array so that the kernel can change it
    candidates: Int64Array  # scratch, for each section


class InitialState:
    """A region with nothing placed: each buffer rests on the ground, or on its pin."""

    def __init__(self, region: PlanRegion) -> None:
        self.index = _index_of(region.buffers)
        min_offset = _on_the_ground(region)
        self.buffers = np.zeros(len(min_offset), BUFFER)
        self.buffers["min_offset"] = min_offset

        from_floor = np.argsort(min_offset, kind="stable")
        rank = np.argsort(from_floor)
        lowest = from_floor[np.minimum.reduceat(rank[self.index.live], self.index.first[:-1])]
        self.sections = np.zeros(region.buffers.sections + 1, SECTION)
        self.sections["floor"] = np.append(min_offset[lowest], PLACED)
        self.sections["lowest"][:-1] = lowest
        self.sections["remaining"][:-1] = region.buffers.load(self.index.padded)

    def start(
        self,
        capacity: int,
        priority: NDArray[np.float64],
        failures: NDArray[np.float64],
        max_steps: int,
    ) -> SearchState:
        """Return the state of a new attempt of up to `max_steps` decisions."""
        depth = min(max_steps, _DECISIONS_PER_BUFFER * len(self.buffers))
        buffer_changes = min(depth * len(self.buffers), _MAX_BUFFER_CHANGES)  # (5)
        section_changes = min(depth * len(self.sections), _MAX_SECTION_CHANGES)
        return SearchState(
            capacity=capacity,
            priority=priority,
            failures=failures,
            buffers=self.buffers.copy(),
            sections=self.sections.copy(),
            offsets=np.empty(len(self.buffers), np.int64),
            decisions=np.empty(depth, DECISION),
            buffer_trail=np.empty(buffer_changes, BUFFER_CHANGE),
            section_trail=np.empty(section_changes, SECTION_CHANGE),
            counters=np.zeros(1, COUNTERS),
            candidates=np.zeros(len(self.sections), np.int64),
        )


def _index_of(buffers: Buffers) -> SectionIndex:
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


def _on_the_ground(region: PlanRegion) -> Int64Array:
    buffers = region.buffers
    # Of the stretches between these edges, every second one is a lifetime.
    edges = np.column_stack((buffers.start, buffers.end)).ravel()
    highest_ground = np.maximum.reduceat(np.append(region.ground, 0), edges)[::2]
    on_ground = highest_ground + -highest_ground % buffers.alignment
    return np.where(buffers.pin == FREE, on_ground, buffers.pin)


@step
def set_min_offset(state: SearchState, b: int, min_offset: int, postponed: bool) -> None:
    buffer = state.buffers[b]
    old = state.buffer_trail[state.counters[0].buffer_changes]
    state.counters[0].buffer_changes += 1
    old.buffer = b
    old.min_offset, buffer.min_offset = buffer.min_offset, min_offset
    old.postponed, buffer.postponed = buffer.postponed, postponed


@step
def set_floor(state: SearchState, s: int, floor: int, lowest: int) -> None:
    section = state.sections[s]
    old = state.section_trail[state.counters[0].section_changes]
    state.counters[0].section_changes += 1
    old.section = s
    old.floor, section.floor = section.floor, floor
    old.lowest, section.lowest = section.lowest, lowest


@step
def undo_changes(state: SearchState, buffer_changes: int, section_changes: int) -> None:
    """Restore the old values, the newest first, until the trails are only so long (5)."""
    counters = state.counters[0]
    for k in range(counters.buffer_changes - 1, buffer_changes - 1, -1):
        old_buffer = state.buffer_trail[k]
        state.buffers[old_buffer.buffer].min_offset = old_buffer.min_offset
        state.buffers[old_buffer.buffer].postponed = old_buffer.postponed
    for k in range(counters.section_changes - 1, section_changes - 1, -1):
        old_section = state.section_trail[k]
        state.sections[old_section.section].floor = old_section.floor
        state.sections[old_section.section].lowest = old_section.lowest
    counters.buffer_changes = buffer_changes
    counters.section_changes = section_changes


@step
def add_remaining(state: SearchState, lifetime: SectionRange, size: int) -> None:
    """Keep (4) as a buffer is placed, with minus its size, or taken back."""
    for s in range(lifetime.start, lifetime.end):
        state.sections[s].remaining += size


@step
def is_out_of_room(state: SearchState) -> bool:
    """Return whether one more decision might not fit on the stack or on a trail (5)."""
    counters = state.counters[0]
    return bool(
        counters.depth == len(state.decisions)
        or counters.buffer_changes + len(state.buffers) > len(state.buffer_trail)
        or counters.section_changes + len(state.sections) > len(state.section_trail)
    )


@step
def count_work(state: SearchState, work: int) -> None:
    state.counters[0].work += work

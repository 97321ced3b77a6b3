"""Depthwise convolutions and pools, on tiles.

The work is counted in blocks of eight channels, through the batch. Each is done a strip of output
rows at a time. In a tile, a window starts at its pixel's *origin*, and each tap is an *offset* on.
"""

import math
from typing import NamedTuple

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import Floats, Indices, entry, is_given
from onert_backend_cpu_numba.operators.loops.lanes import LANES, Lanes, load, splat, store, where
from onert_backend_cpu_numba.operators.loops.patches import Axis, position
from onert_backend_cpu_numba.operators.loops.runs import clamp_run, fill_run, unclamp_run
from onert_backend_cpu_numba.operators.loops.tiles import (
    Band,
    Block,
    read_band,
    read_pixels,
    write_band,
    write_pixels,
)

AT_ONCE = 4  # pixels, whose sums do not wait for each other
_IN_CACHE = 64  # pixels, which every tap passes over before the next ones


class Windows(NamedTuple):
    """A layer, and how it is tiled.

    Attributes:
        is_largest: Whether a window gives its largest value, and not a weighted sum.
        origins: For each pixel of a strip, and `AT_ONCE` more.
        shares: For a mean, what the sum at each pixel of the output is multiplied by.
    """

    channels: int
    rows: Axis
    columns: Axis
    channels_last: bool
    is_largest: bool
    is_clamped: bool
    low: float
    high: float
    strip_rows: int
    tile_width: int
    origins: Indices
    offsets: Indices
    shares: Floats


class Scratch(NamedTuple):
    """A thread's own memory.

    Attributes:
        gradient: Laid out as the filters are.
        strip, other_strip: A vector for each of `origins`.
    """

    tile: Floats
    strip: Floats
    other_tile: Floats
    other_strip: Floats
    gradient: Floats


@entry
def slide(
    windows: Windows, y: Floats, x: Floats, filters: Floats, scratch: Scratch, start: int, stop: int
) -> None:
    """Compute some blocks. For each, `filters` has a vector for every tap, and one for the bias."""
    rows = windows.rows
    width = windows.columns.out_size
    blocks = -(-windows.channels // LANES)
    padding = -math.inf if windows.is_largest else 0.0
    for sample in range(start // blocks, -(-stop // blocks)):
        for row in range(0, rows.out_size, windows.strip_rows):
            band = _band(windows, row)
            count = min(windows.strip_rows, rows.out_size - row) * width
            for k in range(max(start - sample * blocks, 0), min(stop - sample * blocks, blocks)):
                read_band(scratch.tile, band, _of_input(windows, x, sample, k), rows.size, padding)
                if windows.is_largest:
                    for pixel in range(count):
                        window = scratch.tile + windows.origins[pixel]
                        store(scratch.strip + pixel * LANES, _largest(window, windows.offsets))
                else:
                    _correlate(
                        windows, scratch.strip, scratch.tile, _nth(windows, filters, k), count
                    )
                if is_given(windows.shares):
                    _share_out(scratch.strip, windows.shares + row * width, count)
                if windows.is_clamped:
                    clamp_run(scratch.strip, windows.low, windows.high, count * LANES)
                write_pixels(_of_output(windows, y, sample, k), scratch.strip, row * width, count)


@entry
def derive(
    windows: Windows,
    dx: Floats,
    dy: Floats,
    y: Floats,
    x: Floats,
    filters: Floats,
    scratch: Scratch,
    start: int,
    stop: int,
) -> None:
    """Set `dx` in some blocks, and the gradient to what they add to it. Either may be None."""
    rows = windows.rows
    width = windows.columns.out_size
    blocks = -(-windows.channels // LANES)
    padding = -math.inf if windows.is_largest else 0.0
    given = scratch.strip
    if is_given(scratch.gradient):
        fill_run(scratch.gradient, 0, blocks * (len(windows.offsets) + 1) * LANES)
    for sample in range(start // blocks, -(-stop // blocks)):
        begun = 0  # the rows of `dx` that earlier strips have written
        for row in range(0, rows.out_size, windows.strip_rows):
            band = _band(windows, row)
            count = min(windows.strip_rows, rows.out_size - row) * width
            for k in range(max(start - sample * blocks, 0), min(stop - sample * blocks, blocks)):
                read_pixels(given, _of_output(windows, dy, sample, k), row * width, count)
                if windows.is_clamped:
                    outputs = scratch.other_strip
                    read_pixels(outputs, _of_output(windows, y, sample, k), row * width, count)
                    unclamp_run(given, outputs, windows.low, windows.high, count * LANES)
                if is_given(windows.shares):
                    _share_out(given, windows.shares + row * width, count)
                if is_given(x):
                    image = _of_input(windows, x, sample, k)
                    read_band(scratch.tile, band, image, rows.size, padding)
                if is_given(scratch.gradient):
                    sums = _nth(windows, scratch.gradient, k)
                    _add_to_gradient(windows, sums, given, scratch.tile, count, is_given(x))
                if not is_given(dx):
                    continue
                target = _of_input(windows, dx, sample, k)
                read_band(scratch.other_tile, band, target, begun, 0.0)
                if windows.is_largest:
                    _pass_to_largest(windows, scratch.other_tile, given, scratch.tile, count)
                else:
                    _scatter(windows, scratch.other_tile, given, _nth(windows, filters, k), count)
                write_band(target, scratch.other_tile, band, rows.size)
            begun = min(band.top + band.height, rows.size)


@step
def _band(windows: Windows, row: int) -> Band:
    """Return the rows under a strip's windows, and any after them that the next strip skips."""
    rows = windows.rows
    past = min(row + windows.strip_rows, rows.out_size)
    top = position(rows, row, 0)
    next_top = position(rows, past, 0) if past < rows.out_size else rows.size
    bottom = max(position(rows, past - 1, rows.taps - 1) + 1, next_top)
    return Band(top, bottom - top, windows.columns.before, windows.columns.size, windows.tile_width)


@step
def _block(windows: Windows, tensor: Floats, plane: int, sample: int, k: int) -> Block:
    start = tensor + sample * plane * windows.channels
    channels = min(windows.channels - k * LANES, LANES)
    if windows.channels_last:
        return Block(start + k * LANES, channels, windows.channels, windows.channels_last)
    return Block(start + k * LANES * plane, channels, plane, windows.channels_last)


@step
def _of_input(windows: Windows, tensor: Floats, sample: int, k: int) -> Block:
    return _block(windows, tensor, windows.rows.size * windows.columns.size, sample, k)


@step
def _of_output(windows: Windows, tensor: Floats, sample: int, k: int) -> Block:
    return _block(windows, tensor, windows.rows.out_size * windows.columns.out_size, sample, k)


@step
def _nth(windows: Windows, filters: Floats, k: int) -> Floats:
    return filters + k * (len(windows.offsets) + 1) * LANES


@step
def _correlate(windows: Windows, strip: Floats, tile: Floats, filters: Floats, count: int) -> None:
    origins = windows.origins
    taps = len(windows.offsets)
    for pixel in range(0, count, AT_ONCE):
        first = tile + origins[pixel]
        second = tile + origins[pixel + 1]
        third = tile + origins[pixel + 2]
        fourth = tile + origins[pixel + 3]
        a = b = c = d = load(filters + taps * LANES)
        for tap in range(taps):
            offset = windows.offsets[tap]
            weights = load(filters + tap * LANES)
            a += weights * load(first + offset)
            b += weights * load(second + offset)
            c += weights * load(third + offset)
            d += weights * load(fourth + offset)
        results = strip + pixel * LANES
        store(results, a)
        store(results + LANES, b)
        store(results + 2 * LANES, c)
        store(results + 3 * LANES, d)


@step
def _add_to_gradient(
    windows: Windows, sums: Floats, given: Floats, tile: Floats, count: int, has_input: bool
) -> None:
    origins = windows.origins
    taps = len(windows.offsets)
    for start in range(0, count, _IN_CACHE):
        stop = min(start + _IN_CACHE, count)
        in_fours = stop - stop % AT_ONCE
        for tap in range(taps if has_input else 0):
            under = tile + windows.offsets[tap]
            a = b = c = d = splat(0)
            for pixel in range(start, in_fours, AT_ONCE):
                dy = given + pixel * LANES
                a += load(dy) * load(under + origins[pixel])
                b += load(dy + LANES) * load(under + origins[pixel + 1])
                c += load(dy + 2 * LANES) * load(under + origins[pixel + 2])
                d += load(dy + 3 * LANES) * load(under + origins[pixel + 3])
            for pixel in range(in_fours, stop):
                a += load(given + pixel * LANES) * load(under + origins[pixel])
            _add(sums + tap * LANES, (a + b) + (c + d))
        bias = splat(0)
        for pixel in range(start, stop):
            bias += load(given + pixel * LANES)
        _add(sums + taps * LANES, bias)


@step
def _scatter(windows: Windows, tile: Floats, given: Floats, filters: Floats, count: int) -> None:
    for start in range(0, count, _IN_CACHE):
        for tap in range(len(windows.offsets)):
            under = tile + windows.offsets[tap]
            weights = load(filters + tap * LANES)
            for pixel in range(start, min(start + _IN_CACHE, count)):
                _add(under + windows.origins[pixel], weights * load(given + pixel * LANES))


@step
def _largest(window: Floats, offsets: Indices) -> Lanes:
    largest = load(window)
    for offset in offsets:
        values = load(window + offset)
        largest = where(values == values, where(values > largest, values, largest), values)
    return largest


@step
def _pass_to_largest(windows: Windows, dx: Floats, given: Floats, x: Floats, count: int) -> None:
    """Give each window's derivative to the first of its largest values, as PyTorch does."""
    for pixel in range(count):
        origin = windows.origins[pixel]
        largest = _largest(x + origin, windows.offsets)
        unclaimed = load(given + pixel * LANES)
        for offset in windows.offsets:
            is_largest = load(x + origin + offset) == largest
            _add(dx + origin + offset, where(is_largest, unclaimed, 0))
            unclaimed = where(is_largest, 0, unclaimed)


@step
def _share_out(strip: Floats, shares: Floats, count: int) -> None:
    for pixel in range(count):
        store(strip + pixel * LANES, load(strip + pixel * LANES) * shares[pixel])


@step
def _add(target: Floats, values: Lanes) -> None:
    store(target, load(target) + values)

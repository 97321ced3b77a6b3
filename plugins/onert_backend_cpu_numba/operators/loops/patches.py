"""Between an image and its patches: a matrix with a row for each output pixel.

A patch lists a window's values in the order of a filter's. Only some *units* of it are made at a
time: rows of the window if the channels come last, and channels if they come first. The matrix is
stored as the image is, so that copying moves runs. Gathering may write a vector past each run, and
goes in an order that mends this. It needs a vector to spare after each stored row.
"""

from typing import NamedTuple

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.loops.lanes import LANES, between, evens, load_some, store
from onert_backend_cpu_numba.operators.loops.matrices import Matrix
from onert_backend_cpu_numba.operators.loops.runs import add_run


class Axis(NamedTuple):
    """How a window moves along the rows or the columns."""

    size: int
    out_size: int
    taps: int
    stride: int
    dilation: int
    before: int


class Image(NamedTuple):
    """A batch of images, and the windows on it."""

    channels: int
    group_channels: int
    rows: Axis
    columns: Axis
    channels_last: bool


@step
def position(axis: Axis, window: int, tap: int) -> int:
    """Return where a tap of a window lies, which may be in the padding."""
    return window * axis.stride + tap * axis.dilation - axis.before


@step
def transfer(
    patches: Matrix, values: Floats, image: Image, group: int, pixel: int, unit: int, gathers: bool
) -> None:
    """Fill the patches that start at a pixel and a unit, or else add them back to the image."""
    rows = image.rows
    columns = image.columns
    plane = rows.size * columns.size
    done = 0
    while done < patches.rows:  # a row of the output at a time
        line, column = divmod(pixel + done, columns.out_size)
        sample, row = divmod(line, rows.out_size)
        count = min(columns.out_size - column, patches.rows - done)
        start = values + sample * plane * image.channels
        if image.channels_last:
            part = Matrix(patches.values + done * patches.stride, count, *patches[2:])
            source = start + group * image.group_channels
            _transfer_pixels(part, source, image, row, column, unit, gathers)
        else:
            part = Matrix(patches.values + done, count, *patches[2:])
            source = start + (group * image.group_channels + unit) * plane
            _transfer_planes(part, source, image, row, column, gathers)
        done += count


@step
def _transfer_pixels(
    patches: Matrix, values: Floats, image: Image, row: int, column: int, unit: int, gathers: bool
) -> None:
    columns = image.columns
    depth = image.group_channels
    unit_length = columns.taps * depth
    are_adjacent = columns.dilation == 1 and depth == image.channels
    run_taps = columns.taps if are_adjacent else 1
    for done in range(0, patches.columns, unit_length):
        y = position(image.rows, row, unit + done // unit_length)
        width = columns.size if 0 <= y < image.rows.size else 0
        line = values + y * columns.size * image.channels
        for tap in range(0, columns.taps, run_taps):
            for k in range(patches.rows):
                x = position(columns, column + k, tap)
                run = patches.values + k * patches.stride + done + tap * depth
                source = line + x * image.channels
                start = max(-x, 0) * depth
                stop = min(width - x, run_taps) * depth
                if gathers:
                    _gather_run(run, source, start, stop, run_taps * depth)
                else:
                    add_run(source + start, run + start, stop - start)


@step
def _transfer_planes(
    patches: Matrix, values: Floats, image: Image, row: int, column: int, gathers: bool
) -> None:
    rows = image.rows
    columns = image.columns
    count = patches.rows
    taps = rows.taps * columns.taps
    for row_tap in range(rows.taps):
        y = position(rows, row, row_tap)
        width = columns.size if 0 <= y < rows.size else 0
        for column_tap in range(columns.taps):
            x = position(columns, column, column_tap)
            start = max(-(x // columns.stride), 0)
            stop = min(-((x - width) // columns.stride), count)
            run = patches.values + (row_tap * columns.taps + column_tap) * patches.stride
            source = values + y * columns.size + x
            for _ in range(patches.columns // taps):
                if gathers:
                    _gather_spaced(run, source, columns.stride, start, stop, count)
                else:
                    _add_spaced(source, run, columns.stride, start, stop)
                run = run + taps * patches.stride
                source = source + rows.size * columns.size


@step
def _gather_run(run: Floats, source: Floats, start: int, stop: int, length: int) -> None:
    """Copy the values from `start` up to `stop`, with zeros around them."""
    for i in range(0, length, LANES):
        store(run + i, load_some(source + i, between(start - i, stop - i)))


@step
def _gather_spaced(
    run: Floats, source: Floats, stride: int, start: int, stop: int, length: int
) -> None:
    if stride == 1:
        _gather_run(run, source, start, stop, length)
    elif stride == 2:
        for i in range(0, length, LANES):
            low = 2 * (start - i)
            high = 2 * (stop - i) - 1
            first = load_some(source + 2 * i, between(low, high))
            second = load_some(source + 2 * i + LANES, between(low - LANES, high - LANES))
            store(run + i, evens(first, second))
    else:
        for i in range(length):
            run[i] = source[i * stride] if start <= i < stop else 0


@step
def _add_spaced(target: Floats, run: Floats, stride: int, start: int, stop: int) -> None:
    if stride == 1:
        add_run(target + start, run + start, stop - start)
    else:
        for i in range(start, stop):
            target[i * stride] += run[i]

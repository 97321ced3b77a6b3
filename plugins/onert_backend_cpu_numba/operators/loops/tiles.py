"""Moving eight channels of an image to and from a tile, which has a vector for each pixel.

A window that keeps to its own channel then costs the same in both layouts, however narrow the
image is, and its padding is really there.
"""

from typing import NamedTuple

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.loops.lanes import LANES, splat, store, transpose
from onert_backend_cpu_numba.operators.loops.runs import load_first, store_first


class Block(NamedTuple):
    """Up to eight channels of one sample.

    Attributes:
        stride: How far apart the pixels are if the channels come last, and else the channels.
    """

    values: Floats
    channels: int
    stride: int
    channels_last: bool


class Band(NamedTuple):
    """The rows of an image that a tile holds. `top` may lie in the padding."""

    top: int
    height: int
    before: int  # the columns of padding on the left
    image_width: int
    width: int


@step
def read_pixels(tile: Floats, block: Block, first: int, count: int) -> None:
    values, channels, stride, channels_last = block
    if channels_last:
        for k in range(count):
            store(tile + k * LANES, load_first(values + (first + k) * stride, channels))
    elif channels == LANES and count >= LANES:
        for start in range(0, count, LANES):
            k = min(start, count - LANES)  # The last square may overlap the one before.
            transpose(tile + k * LANES, LANES, values + first + k, stride)
    else:
        for k in range(count):
            for channel in range(LANES):
                source = values + min(channel, channels - 1) * stride + first
                tile[k * LANES + channel] = source[k]


@step
def write_pixels(block: Block, tile: Floats, first: int, count: int) -> None:
    values, channels, stride, channels_last = block
    if channels_last:
        for k in range(count):
            store_first(
                values + (first + k) * stride, load_first(tile + k * LANES, LANES), channels
            )
    elif channels == LANES and count >= LANES:
        for start in range(0, count, LANES):
            k = min(start, count - LANES)
            transpose(values + first + k, stride, tile + k * LANES, LANES)
    else:
        for channel in range(channels):
            for k in range(count):
                values[channel * stride + first + k] = tile[k * LANES + channel]


@step
def read_band(tile: Floats, band: Band, block: Block, rows: int, padding: float) -> None:
    """Fill a tile from those of its rows that are among an image's first few. Pad the rest."""
    for k in range(band.height):
        line = tile + k * band.width * LANES
        taken = band.image_width if 0 <= band.top + k < rows else 0
        for column in range(band.before):
            store(line + column * LANES, splat(padding))
        read_pixels(line + band.before * LANES, block, (band.top + k) * band.image_width, taken)
        for column in range(band.before + taken, band.width):
            store(line + column * LANES, splat(padding))


@step
def write_band(block: Block, tile: Floats, band: Band, rows: int) -> None:
    """Write the part of a tile that lies in an image of so many rows."""
    for row in range(max(band.top, 0), min(band.top + band.height, rows)):
        line = tile + ((row - band.top) * band.width + band.before) * LANES
        write_pixels(block, line, row * band.image_width, band.image_width)

"""Which rows a layer must read to make some rows of its output, and how it is then padded."""

from functools import lru_cache
from typing import NamedTuple

from onert_backend_tflm.kernels.window import Axis
from onert_backend_tflm.tiling.layers import Layer, Margins


class Reading(NamedTuple):
    """One way to run a layer on a strip.

    Attributes:
        made: The rows that come out. Only the wanted ones among them are sure to be right.
        padding: "SAME" or "VALID", for a layer with a window.
        margins: The zeros that a PAD must add.
    """

    read: range
    made: range
    padding: str | None = None
    margins: Margins | None = None


def reading_of(layer: Layer, wanted: range, height: int, *, crops: bool) -> Reading | None:
    """Return how a layer makes some rows from images of a given height, if it can.

    Args:
        crops: Where a convolution needs padding, use SAME and drop the rows that come out wrong.
            That saves a padded copy of the strip, and costs the arithmetic of those rows.
    """
    if layer.margins:
        return _of_pad(layer.margins, wanted, height)
    if layer.window is None:
        return Reading(wanted, wanted)
    rows, columns = layer.window.rows, layer.window.columns
    reading = _of_window(rows, columns, wanted, crops or not layer.can_be_padded)
    return None if reading and len(reading.read) == 1 and layer.fails_on_one_row else reading


def _of_pad(margins: Margins, wanted: range, height: int) -> Reading | None:
    start, stop = wanted.start - margins.top, wanted.stop - margins.top
    read = range(max(start, 0), min(stop, height))
    added = margins._replace(top=read.start - start, bottom=stop - read.stop)
    return Reading(read, wanted, margins=added) if read else None


@lru_cache(maxsize=1 << 16)
def _of_window(rows: Axis, columns: Axis, wanted: range, crops: bool) -> Reading | None:
    start = wanted.start * rows.stride - rows.padding
    stop = (wanted.stop - 1) * rows.stride - rows.padding + rows.reach
    read = range(max(start, 0), min(stop, rows.size))
    margins = Margins(read.start - start, stop - read.stop, columns.padding, columns.end_padding)
    if not any(margins):
        return Reading(read, wanted, "VALID")
    cropped = _with_same_padding(rows, wanted, read)
    if crops or (cropped and (cropped.read, cropped.made) == (read, wanted)):
        return cropped
    return Reading(read, wanted, "VALID", margins)


def _with_same_padding(rows: Axis, wanted: range, needed: range) -> Reading | None:
    """Add the fewest rows with which SAME puts a strip's windows where the whole image has them.

    How much SAME pads depends on the height, so with a stride not every strip lines up.
    """
    for added in range(2 * rows.stride + rows.reach):
        for above in range(added + 1):
            read = range(needed.start - above, needed.stop + added - above)
            if read.start < 0 or read.stop > rows.size:
                continue
            strip = rows._replace(size=len(read))
            first, misfit = divmod(read.start - strip.padding + rows.padding, rows.stride)
            made = range(first, first + strip.out_size)
            if not misfit and made.start <= wanted.start and wanted.stop <= made.stop:
                return Reading(read, made, "SAME")
    return None

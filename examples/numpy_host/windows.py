"""Where a sliding window lies on an NHWC image."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

Region = tuple[slice, slice, slice]


class Tap(NamedTuple):
    """One cell of a window: the input pixels that it visits, and the outputs that they feed."""

    row: int
    column: int
    source: Region
    target: Region


def taps(
    options: Mapping[str, Any],
    window: tuple[int, ...],
    source: tuple[int, ...],
    target: tuple[int, ...],
) -> list[Tap]:
    """Return a window's taps, given the shapes of the input and the output.

    Each tap stops at the edge of the image, so that nobody needs a padded copy of it.
    """
    top, left = options.get("pads", (None, None))[:2]
    down = options["stride_h"], options.get("dilation_h", 1), top
    across = options["stride_w"], options.get("dilation_w", 1), left
    rows = _along(window[0], source[1], target[1], *down)
    cols = _along(window[1], source[2], target[2], *across)
    batch = slice(None)
    return [
        Tap(row, column, (batch, from_rows, from_cols), (batch, to_rows, to_cols))
        for (row, from_rows, to_rows), (column, from_cols, to_cols) in product(rows, cols)
    ]


def _along(
    window: int, source: int, target: int, stride: int, dilation: int, padding: int | None
) -> Iterator[tuple[int, slice, slice]]:
    if padding is None:  # The sizes imply it. TFLite puts the odd pixel of it at the far end.
        reach = (target - 1) * stride + (window - 1) * dilation + 1
        padding = max(reach - source, 0) // 2
    for cell in range(window):
        shift = cell * dilation - padding
        if inside := [k for k in range(target) if 0 <= k * stride + shift < source]:
            first, last = inside[0], inside[-1]
            visited = slice(first * stride + shift, last * stride + shift + 1, stride)
            yield cell, visited, slice(first, last + 1)

"""Layers whose windows keep to one channel: depthwise convolutions and pools."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onert_backend import operators as layers
from onert_backend.operators import UNCLAMPED, Kernel, Sliding, Views
from onert_backend_cpu_numba.operators.convolutions import axis_of, padded
from onert_backend_cpu_numba.operators.loops import windows
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.loops.lanes import LANES
from onert_backend_cpu_numba.operators.work_sharing import shares_of
from onert_backend_cpu_numba.threads import in_parallel

_TILE_PIXELS = 1024
_LEAST_ROWS = 4  # of a strip, since the rows under its edge are read twice


class _Tiled(Kernel):
    """Its scratch holds the filters, and then each thread's own."""

    def __init__(self, layer: layers.Convolution | layers.Pooling, threads: int) -> None:
        rows = layer.rows
        columns = layer.columns
        self._layer = layer
        self._blocks = -(-layer.channels // LANES)
        self._taps = rows.taps * columns.taps
        last_window = (columns.out_size - 1) * columns.stride
        self._tile_width = max(columns.before + columns.size, last_window + columns.reach)
        fitting = max(_TILE_PIXELS // (self._tile_width * rows.stride), _LEAST_ROWS)
        self._strip_rows = -(-rows.out_size // -(-rows.out_size // fitting))

        self._filters = padded(self._blocks * (self._taps + 1) * LANES)
        tile_rows = self._strip_rows * rows.stride + rows.reach
        self._tile = padded(tile_rows * self._tile_width * LANES)
        self._strip = padded((self._strip_rows * columns.out_size + windows.AT_ONCE) * LANES)
        values = 2 * layer.batch * layer.channels * rows.size * columns.size
        self._shares = shares_of(layer.batch * self._blocks, values, threads)
        self._forward_room = self._tile + self._strip
        self._backward_room = 2 * self._forward_room + self._filters
        self.scratch = 4 * (self._filters + len(self._shares) * self._forward_room)
        self.backward_scratch = 4 * (self._filters + len(self._shares) * self._backward_room)

    def _slide(self, y: Floats, x: Floats, scratch: Floats) -> None:
        def work(k: int) -> None:
            tile = scratch + (self._filters + k * self._forward_room)
            own: Any = tile, tile + self._tile, None, None, None
            share = self._shares[k]
            windows.slide(self._windows, y, x, scratch, own, share.start, share.stop)

        in_parallel(work, len(self._shares))

    def _derive(self, tensors: Views, scratch: Floats, *, has_gradient: bool) -> list[Floats]:
        """Given `dx`, `dy`, `y` and `x`, fill `dx`, and return each thread's gradient."""
        starts = (self._filters + k * self._backward_room for k in range(len(self._shares)))
        gradients = [scratch + start for start in starts]

        def work(k: int) -> None:
            tile = gradients[k] + self._filters
            other = tile + self._forward_room
            gradient = gradients[k] if has_gradient else None
            own: Any = tile, tile + self._tile, other, other + self._tile, gradient
            dx, dy, y, x = tensors
            share = self._shares[k]
            windows.derive(self._windows, dx, dy, y, x, scratch, own, share.start, share.stop)

        in_parallel(work, len(self._shares))
        return gradients

    def _table(self, floats: Floats) -> NDArray[Any]:
        """Return the filters or a gradient by block, then by tap or bias, and then by lane."""
        shape = self._blocks, self._taps + 1, LANES
        return floats.array[: self._blocks * shape[1] * LANES].reshape(shape)

    @cached_property
    def _windows(self) -> windows.Windows:
        layer = self._layer
        rows = layer.rows
        columns = layer.columns

        def grid(height: int, down: int, width: int, across: int) -> NDArray[np.int64]:
            starts = np.arange(height, dtype=np.int64) * down * self._tile_width
            return LANES * np.add.outer(starts, np.arange(width) * across).ravel()

        origins = grid(self._strip_rows, rows.stride, columns.out_size, columns.stride)
        is_largest = isinstance(layer, layers.Pooling) and layer.is_largest
        shares = np.empty(0, np.float32)
        if isinstance(layer, layers.Pooling) and not is_largest:
            counts = np.outer(*(_counted(axis, layer.counts_padding) for axis in (rows, columns)))
            shares = (1 / counts.clip(1)).astype(np.float32).ravel()
        return windows.Windows(
            channels=layer.channels,
            rows=axis_of(rows),
            columns=axis_of(columns),
            channels_last=layer.channels_last,
            is_largest=is_largest,
            is_clamped=layer.clamp != UNCLAMPED,
            low=layer.clamp.low,
            high=layer.clamp.high,
            strip_rows=self._strip_rows,
            tile_width=self._tile_width,
            origins=np.pad(origins, (0, windows.AT_ONCE)),
            offsets=grid(rows.taps, rows.dilation, columns.taps, columns.dilation),
            shares=Floats(shares),
        )


def _counted(axis: Sliding, counts_padding: bool) -> NDArray[Any]:
    """Return how many taps of each window count towards its mean."""
    starts = np.arange(axis.out_size) * axis.stride - axis.before
    taps = np.add.outer(starts, np.arange(axis.taps) * axis.dilation)
    is_counted = (
        taps < axis.size + axis.after if counts_padding else (taps >= 0) & (taps < axis.size)
    )
    return is_counted.sum(axis=1)


class Pooling(_Tiled):
    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        self._set_filters(scratch)
        self._slide(outputs[0], inputs[0], scratch)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        self._set_filters(scratch)
        x = inputs[0] if self._windows.is_largest else None
        tensors = input_derivatives[0], output_derivatives[0], outputs[0], x
        self._derive(tensors, scratch, has_gradient=False)

    def _set_filters(self, scratch: Floats) -> None:
        table = self._table(scratch)
        table[:, :-1] = 1
        table[:, -1] = 0


class Depthwise(_Tiled):
    """A convolution with one filter for each channel."""

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        self._set_filters(scratch, *inputs[1:])
        self._slide(outputs[0], inputs[0], scratch)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        dx, *wanted = input_derivatives
        if dx:
            self._set_filters(scratch, inputs[1])
        x = inputs[0] if wanted[0] else None
        tensors = dx, output_derivatives[0], outputs[0], x
        first, *others = self._derive(tensors, scratch, has_gradient=any(wanted))
        if not any(wanted):
            return
        total = self._table(first)
        for other in others:
            total += self._table(other)
        for in_table, in_tensor in self._matched(total, *wanted):
            in_tensor[...] = in_table

    def _set_filters(self, scratch: Floats, weights: Floats, bias: Floats | None = None) -> None:
        table = self._table(scratch)
        table.fill(0)
        for in_table, in_tensor in self._matched(table, weights, bias):
            in_table[...] = in_tensor

    def _matched(
        self, table: NDArray[Any], weights: Floats | None, bias: Floats | None = None
    ) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Return views of the same values in a table and in the tensors, by channel and by tap."""
        channels = self._layer.channels
        by_channel = table.transpose(0, 2, 1)
        parts = []
        if weights:
            is_last = isinstance(self._layer, layers.Convolution) and self._layer.filters_last
            stored = weights.array.reshape((channels, -1), order="F" if is_last else "C")
            parts.append((by_channel[..., :-1], stored))
        if bias:
            parts.append((by_channel[..., -1:], bias.array[:, None]))
        full, rest = divmod(channels, LANES)
        pairs = []
        for blocks, stored in parts:
            pairs.append((blocks[:full], stored[: full * LANES].reshape(blocks[:full].shape)))
            if rest:
                pairs.append((blocks[full, :rest], stored[full * LANES :]))
        return pairs

"""Cutting a convolution into strips, and sharing those between threads."""

from functools import cached_property
from typing import Any

import numpy as np

from onert_backend import operators as layers
from onert_backend.operators import UNCLAMPED, Kernel, Sliding, Views
from onert_backend_cpu_numba.operators.loops import strips
from onert_backend_cpu_numba.operators.loops.floats import Floats, Indices
from onert_backend_cpu_numba.operators.loops.lanes import LANES
from onert_backend_cpu_numba.operators.loops.patches import Axis, Image
from onert_backend_cpu_numba.operators.work_sharing import (
    MULTIPLICATIONS_PER_VALUE,
    even_ranges,
    shares_of,
)
from onert_backend_cpu_numba.threads import in_parallel

_CACHED_VALUES = 48 * 1024  # of a strip's patches or its results, so that they stay in the L2 cache
_LEAST_PIXELS = 256  # BLAS packs the weights again for each strip.
_CHUNK = 320  # values of a patch: as deep as BLAS goes at once
# With no more weights, each thread sums a gradient of its own. With more, each takes some filters.
_MOST_COPIED_WEIGHTS = 160 * 1024
_FILTER_GRAIN = 16


def axis_of(sliding: Sliding) -> Axis:
    return Axis(*(getattr(sliding, name) for name in Axis._fields))


def padded(count: int) -> int:
    """Round a count of values up to whole cache lines."""
    return -(-count // (2 * LANES)) * 2 * LANES


class Convolution(Kernel):
    def __init__(self, layer: layers.Convolution, threads: int) -> None:
        self._layer = layer
        self._threads = threads
        self._plane = layer.rows.out_size * layer.columns.out_size
        group_channels = layer.channels // layer.groups
        taps = layer.rows.taps * layer.columns.taps
        depth = group_channels * taps
        self._weight_count = layer.filters * depth
        per_pixel = layer.groups * depth + self._weight_count // MULTIPLICATIONS_PER_VALUE
        self._work = layer.batch * self._plane * per_pixel
        self._samples = shares_of(layer.batch, self._work, threads)

        axes = layer.rows, layer.columns
        is_pointwise = all(axis == Sliding(axis.size, axis.size) for axis in axes)
        unit_length = layer.columns.taps * group_channels if layer.channels_last else taps
        units = depth // unit_length
        chunk = -(-units // -(-depth // _CHUNK)) * unit_length
        self._pixels = max(_CACHED_VALUES // max(chunk, layer.filters), _LEAST_PIXELS)
        longest = self._longest_strip()
        is_staged = not layer.channels_last and longest > self._plane
        staging = padded(layer.filters * (longest + 2 * LANES)) if is_staged else 0
        patches = (longest + 2 * LANES) * (chunk + 2 * LANES)
        self._room = padded(staging + (patches if is_staged or not is_pointwise else 0))
        rows, columns = map(axis_of, axes)
        self._geometry = strips.Geometry(
            image=Image(layer.channels, group_channels, rows, columns, layer.channels_last),
            filters=layer.filters,
            groups=layer.groups,
            filters_last=layer.filters_last,
            is_pointwise=is_pointwise,
            is_clamped=layer.clamp != UNCLAMPED,
            low=layer.clamp.low,
            high=layer.clamp.high,
            unit_length=unit_length,
            chunk=chunk,
            staging=staging,
        )

        group_filters = layer.filters // layer.groups
        self._filters: list[range] = []
        if self._weight_count > _MOST_COPIED_WEIGHTS and len(self._samples) > 1:
            self._filters = shares_of(group_filters, self._work, threads, grain=_FILTER_GRAIN)
        self._copy = padded(layer.filters) + (0 if self._filters else padded(self._weight_count))
        self._copies_start = max(len(self._samples), len(self._filters)) * self._room
        most_strips = layer.batch * -(-self._plane // self._pixels)
        self.scratch = 4 * self._room * len(shares_of(most_strips, self._work, threads))
        self.backward_scratch = 4 * (self._copies_start + (len(self._samples) - 1) * self._copy)

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        operands = _operands(inputs)
        bounds = self._forward_bounds

        def work(k: int) -> None:
            own = scratch + k * self._room
            strips.convolve(self._geometry, bounds[k], outputs[0], operands, own)

        in_parallel(work, len(bounds))

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        operands = _operands(inputs)
        wanted = _operands(input_derivatives)
        first = wanted._replace(weights=None) if self._filters else wanted  # type: ignore[arg-type]
        parts = [first, *(self._copy_of(first, scratch, k) for k in range(len(self._samples) - 1))]

        def derive(k: int, bounds: Indices, y: Floats | None, part: Views, filters: range) -> None:
            tensors = output_derivatives[0], y, operands, part, scratch + k * self._room
            strips.derive(self._geometry, bounds, *tensors, filters.start, len(filters))  # type: ignore[arg-type]

        every = range(self._layer.filters // self._layer.groups)
        in_parallel(lambda k: derive(k, self._bounds[k], outputs[0], parts[k], every), len(parts))
        for part in parts[1:]:
            for total, term in zip(first[1:], part[1:], strict=True):
                if total:
                    total.array += term.array[: total.array.size]
        if self._filters and wanted.weights:
            only = None, wanted.weights, None
            shares = self._filters
            in_parallel(lambda k: derive(k, self._all_bounds, None, only, shares[k]), len(shares))

    def _copy_of(self, wanted: strips.Operands, scratch: Floats, number: int) -> strips.Operands:
        """Return where another thread puts its terms of the gradients."""
        bias = scratch + self._copies_start + number * self._copy
        weights = bias + padded(self._layer.filters)
        return strips.Operands(wanted.image, wanted.weights and weights, wanted.bias and bias)

    def _longest_strip(self) -> int:
        if self._plane > self._pixels:
            return max(map(len, self._strips_of_a_sample()))
        return min(self._pixels // self._plane, max(map(len, self._samples))) * self._plane

    def _strips_of_a_sample(self) -> list[range]:
        width = self._layer.columns.out_size
        grain = width if 4 * width <= self._pixels else LANES
        return even_ranges(self._plane, -(-self._plane // self._pixels), grain=grain)

    @cached_property
    def _bounds(self) -> list[Indices]:
        """For each thread's samples, where its strips start, and where the last one ends."""
        plane = self._plane
        bounds = []
        for samples in self._samples:
            if plane > self._pixels:
                within = [strip.start for strip in self._strips_of_a_sample()]
                starts = [sample * plane + start for sample in samples for start in within]
            else:
                runs = even_ranges(len(samples), -(-len(samples) // (self._pixels // plane)))
                starts = [samples[run.start] * plane for run in runs]
            bounds.append(np.array([*starts, samples.stop * plane], np.int64))
        return bounds

    @cached_property
    def _all_bounds(self) -> Indices:
        return np.unique(np.concatenate(self._bounds))

    @cached_property
    def _forward_bounds(self) -> list[Indices]:
        """No two strips write the same output, so threads may share a sample."""
        bounds = self._all_bounds
        shares = shares_of(len(bounds) - 1, self._work, self._threads)
        return [bounds[share.start : share.stop + 1] for share in shares]


def _operands(views: Views) -> strips.Operands:
    bias: Any = views[2] if views[2:] else None
    return strips.Operands(views[0], views[1], bias)

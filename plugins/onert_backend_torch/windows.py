"""Convolutions and pools. PyTorch allocates their results, so they take a few samples at a time."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional

from onert_backend import operators as layers
from onert_backend.operators import Kernel, Sliding, Views
from onert_backend_torch.common import aten, bytes_of, clamp, put, unclamp

_BYTES_AT_A_TIME = 32 << 20


class _Windowed(Kernel):
    """Sees every image as NCHW, and pads it so that the windows cover it exactly."""

    def __init__(self, layer: layers.Convolution | layers.Pooling, filters: int) -> None:
        self._layer = layer
        self._axes = layer.rows, layer.columns
        self._input = layer.channels, layer.rows.size, layer.columns.size
        self._output = filters, layer.rows.out_size, layer.columns.out_size
        self._margins = *_margins(layer.columns), *_margins(layer.rows)
        self._strides = [axis.stride for axis in self._axes]
        self._dilations = [axis.dilation for axis in self._axes]
        sample = bytes_of(self._input, self._output)
        self._at_a_time = min(max(_BYTES_AT_A_TIME // sample, 1), layer.batch)
        self.temporaries = 3 * self._at_a_time * sample

    def _parts(self) -> Iterator[slice]:
        starts = range(0, self._layer.batch, self._at_a_time)
        return (slice(start, start + self._at_a_time) for start in starts)

    def _images(self, flat: Any, sample: tuple[int, ...]) -> Any:
        channels, *plane = sample
        if self._layer.channels_last:
            return flat.view(-1, *plane, channels).movedim(-1, 1)
        return flat.view(-1, *sample)

    def _unpadded(self, padded: Any) -> Any:
        return functional.pad(padded, [-margin for margin in self._margins])


def _margins(axis: Sliding) -> tuple[int, int]:
    covered = (axis.out_size - 1) * axis.stride + axis.reach
    return axis.before, max(covered - axis.before - axis.size, 0)


class Convolution(_Windowed):
    def __init__(self, layer: layers.Convolution) -> None:
        super().__init__(layer, layer.filters)
        self._groups = layer.groups
        self._filters_last = layer.filters_last
        self._filter = layer.channels // layer.groups, layer.rows.taps, layer.columns.taps
        self.temporaries += 2 * bytes_of((layer.filters, *self._filter))
        self._padding = [0, 0]
        if all(before >= after for before, after in map(_margins, self._axes)) and all(
            (axis.size + 2 * axis.before - axis.reach) // axis.stride + 1 == axis.out_size
            for axis in self._axes
        ):  # PyTorch pads evenly by itself, with no copy.
            self._padding = [axis.before for axis in self._axes]
            self._margins = 0, 0, 0, 0

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        x, weights, bias, *_ = *inputs, None
        x = self._images(x, self._input)
        y = self._images(outputs[0], self._output)
        settings = self._strides, self._padding, self._dilations, self._groups
        for part in self._parts():
            y[part] = torch.conv2d(
                self._padded(x[part]), self._as_filters(weights), bias, *settings
            )
        clamp(outputs[0], self._layer.clamp)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        dx, gradient, bias_gradient, *_ = *input_derivatives, None
        unclamp(output_derivatives[0], outputs[0], self._layer.clamp)
        dy = self._images(output_derivatives[0], self._output)
        if bias_gradient is not None:
            put(bias_gradient, dy.sum((0, 2, 3)))
        if dx is None and gradient is None:
            return
        # Of a factor that is not kept, only the shape is needed, which its derivative has too.
        x = self._images(dx if inputs[0] is None else inputs[0], self._input)
        weights = self._as_filters(gradient if inputs[1] is None else inputs[1])
        settings = self._strides, self._padding, self._dilations, False, [0, 0], self._groups
        wanted = [dx is not None, gradient is not None, False]
        if gradient is not None:
            gradient.zero_()
        for part in self._parts():
            tensors = dy[part], self._padded(x[part]), weights
            image, term, _ = aten.convolution_backward(*tensors, None, *settings, wanted)
            if dx is not None:
                cropped = self._unpadded(image) if any(self._margins) else image
                self._images(dx, self._input)[part] = cropped
            if gradient is not None:
                self._as_filters(gradient).add_(term)

    def _padded(self, x: Any) -> Any:
        return functional.pad(x, self._margins) if any(self._margins) else x

    def _as_filters(self, flat: Any) -> Any:
        if self._filters_last:
            return flat.view(*self._filter, -1).movedim(-1, 0)
        return self._images(flat, self._filter)


class Pooling(_Windowed):
    def __init__(self, layer: layers.Pooling) -> None:
        super().__init__(layer, layer.channels)
        self._pool = layer
        self._taps = [axis.taps for axis in self._axes]

    def forward(self, inputs: Views, outputs: Views, scratch: Any) -> None:
        x = self._images(inputs[0], self._input)
        y = self._images(outputs[0], self._output)
        for part in self._parts():
            y[part] = self._pooled(x[part])
        clamp(outputs[0], self._layer.clamp)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Any,
    ) -> None:
        unclamp(output_derivatives[0], outputs[0], self._layer.clamp)
        dy = self._images(output_derivatives[0], self._output)
        dx = self._images(input_derivatives[0], self._input)
        # The derivative of a mean is the same for any input.
        x = self._images(inputs[0], self._input) if self._pool.is_largest else dx.zero_()
        for part in self._parts():
            _, derivative_of = torch.func.vjp(self._pooled, x[part])
            (dx[part],) = derivative_of(dy[part])

    def _pooled(self, x: Any) -> Any:
        if self._pool.is_largest:
            padded = functional.pad(x, self._margins, value=-math.inf)
            return functional.max_pool2d(padded, self._taps, self._strides, 0, self._dilations)
        counted = x.new_ones((1, 1, *self._input[1:]))
        margins = list(self._margins)
        if self._pool.counts_padding:  # but not what a last window reaches past it
            stated = [margin for axis in self._axes[::-1] for margin in (axis.before, axis.after)]
            counted = functional.pad(counted, stated, value=1)
            margins = [needed - had for needed, had in zip(margins, stated, strict=True)]
        counts = self._summed(functional.pad(counted, margins))
        return self._summed(functional.pad(x, self._margins)) / counts.clamp(min=1)

    def _summed(self, padded: Any) -> Any:
        if self._dilations == [1, 1]:
            return functional.avg_pool2d(padded, self._taps, self._strides, divisor_override=1)
        channels = padded.shape[1]
        ones = padded.new_ones((channels, 1, *self._taps))
        return torch.conv2d(padded, ones, None, self._strides, 0, self._dilations, channels)

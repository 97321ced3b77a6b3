"""Batch norm, a channel at a time."""

import math
from typing import NamedTuple

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import Floats, entry, is_given
from onert_backend_cpu_numba.operators.loops.lanes import LANES, between, splat, total, where
from onert_backend_cpu_numba.operators.loops.runs import load_first, store_first, sum_of_run


class Norm(NamedTuple):
    """A layer's shape, around its channels, and its settings."""

    samples: int
    channels: int
    plane: int
    epsilon: float
    is_training: bool
    momentum: float


class Inputs(NamedTuple):
    x: Floats
    scale: Floats
    shift: Floats
    mean: Floats
    variance: Floats


@entry
def normalize(
    norm: Norm,
    y: Floats,
    running_mean: Floats,
    running_variance: Floats,
    inputs: Inputs,
    start: int,
    stop: int,
) -> None:
    for channel in range(start, stop):
        mean, variance = _statistics(norm, inputs, channel)
        gain = inputs.scale[channel] / math.sqrt(variance + norm.epsilon)
        shift = inputs.shift[channel]
        for sample in range(norm.samples):
            first = (sample * norm.channels + channel) * norm.plane
            for i in range(first, first + norm.plane, LANES):
                left = first + norm.plane - i
                store_first(y + i, (load_first(inputs.x + i, left) - mean) * gain + shift, left)
        if is_given(running_mean):
            kept = norm.momentum
            running_mean[channel] = kept * inputs.mean[channel] + (1 - kept) * mean
            running_variance[channel] = kept * inputs.variance[channel] + (1 - kept) * variance


@entry
def derive(
    norm: Norm,
    dx: Floats,
    scale_gradient: Floats,
    shift_gradient: Floats,
    dy: Floats,
    inputs: Inputs,
    start: int,
    stop: int,
) -> None:
    """Fill those of the three derivatives that are given."""
    for channel in range(start, stop):
        mean, variance = _statistics(norm, inputs, channel)
        spread = math.sqrt(variance + norm.epsilon)
        gain = inputs.scale[channel] / spread
        plain_sum = 0.0
        weighted_sum = 0.0
        for sample in range(norm.samples):
            first = (sample * norm.channels + channel) * norm.plane
            plain = splat(0)
            weighted = splat(0)
            for i in range(first, first + norm.plane, LANES):
                left = first + norm.plane - i
                given = load_first(dy + i, left)
                plain += given
                weighted += given * (load_first(inputs.x + i, left) - mean)
                if is_given(dx):
                    store_first(dx + i, given * gain, left)
            plain_sum += total(plain)
            weighted_sum += total(weighted)
        if is_given(scale_gradient):
            scale_gradient[channel] = weighted_sum / spread
        if is_given(shift_gradient):
            shift_gradient[channel] = plain_sum
        if is_given(dx) and norm.is_training:  # Each value also moves the statistics.
            share = gain / (norm.samples * norm.plane)
            slope = share * weighted_sum / spread**2
            _subtract_line(norm, dx, inputs.x, channel, mean, share * plain_sum, slope)


@step
def _statistics(norm: Norm, inputs: Inputs, channel: int) -> tuple[float, float]:
    """Return the mean and the variance that a channel is normalized by."""
    if not norm.is_training:
        return inputs.mean[channel], inputs.variance[channel]
    count = norm.samples * norm.plane
    mean = 0.0
    variance = 0.0
    for sample in range(norm.samples):
        first = (sample * norm.channels + channel) * norm.plane
        mean += sum_of_run(inputs.x + first, norm.plane) / count
    for sample in range(norm.samples):
        first = (sample * norm.channels + channel) * norm.plane
        squares = splat(0)
        for i in range(0, norm.plane, LANES):
            left = norm.plane - i
            distance = where(between(0, left), load_first(inputs.x + first + i, left) - mean, 0)
            squares += distance * distance
        variance += total(squares) / count
    return mean, variance


@step
def _subtract_line(
    norm: Norm, dx: Floats, x: Floats, channel: int, mean: float, level: float, slope: float
) -> None:
    for sample in range(norm.samples):
        first = (sample * norm.channels + channel) * norm.plane
        for i in range(first, first + norm.plane, LANES):
            left = first + norm.plane - i
            line = level + slope * (load_first(x + i, left) - mean)
            store_first(dx + i, load_first(dx + i, left) - line, left)

"""Softmax, and the losses. A *fibre* is the values along the axis of the classes."""

import math
from typing import NamedTuple

import numpy as np

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import Floats, entry


class Fibres(NamedTuple):
    """How long a fibre is, and how far apart its values lie."""

    length: int
    stride: int


class Softmax(NamedTuple):
    fibres: Fibres
    is_log: bool
    beta: float


@entry
def apply(softmax: Softmax, y: Floats, x: Floats, start: int, stop: int) -> None:
    for fibre in range(start, stop):
        places = _places(softmax.fibres, fibre)
        level = _log_sum_exp(x, places, softmax.beta)
        for i in places:
            logarithm = np.float64(softmax.beta) * x[i] - level
            y[i] = logarithm if softmax.is_log else math.exp(logarithm)


@entry
def derive(softmax: Softmax, dx: Floats, dy: Floats, y: Floats, start: int, stop: int) -> None:
    for fibre in range(start, stop):
        places = _places(softmax.fibres, fibre)
        pull = 0.0
        for i in places:
            pull += dy[i] if softmax.is_log else dy[i] * y[i]
        for i in places:
            slope = dy[i] - math.exp(y[i]) * pull if softmax.is_log else y[i] * (dy[i] - pull)
            dx[i] = softmax.beta * slope


@entry
def cross_entropy(
    fibres: Fibres, derivative: Floats, logits: Floats, label: Floats, count: int, scale: float
) -> float:
    """Return the sum over the first few fibres, and fill `scale` times its derivative there."""
    loss = 0.0
    for fibre in range(count):
        places = _places(fibres, fibre)
        level = _log_sum_exp(logits, places, 1.0)
        mass = 0.0
        for i in places:
            mass += label[i]
            loss += label[i] * (level - logits[i])
        for i in places:
            derivative[i] = scale * (mass * math.exp(logits[i] - level) - label[i])
    return loss


@entry
def binary_cross_entropy(
    fibres: Fibres, derivative: Floats, logits: Floats, label: Floats, count: int, scale: float
) -> float:
    loss = 0.0
    for i in range(count):
        logit = np.float64(logits[i])
        loss += (logit + abs(logit)) / 2 - logit * label[i] + math.log1p(math.exp(-abs(logit)))
        derivative[i] = scale * (1 / (1 + math.exp(-logit)) - label[i])
    return loss


@entry
def squared_error(
    fibres: Fibres, derivative: Floats, output: Floats, label: Floats, count: int, scale: float
) -> float:
    loss = 0.0
    for i in range(count):
        error = output[i] - label[i]
        loss += error * error
        derivative[i] = 2 * scale * error
    return loss


@step
def _places(fibres: Fibres, fibre: int) -> range:
    outer, inner = divmod(fibre, fibres.stride)
    first = outer * fibres.length * fibres.stride + inner
    return range(first, first + fibres.length * fibres.stride, fibres.stride)


@step
def _log_sum_exp(x: Floats, places: range, beta: float) -> float:
    largest = -math.inf
    for i in places:
        largest = max(largest, np.float64(beta) * x[i])
    exponentials = 0.0
    for i in places:
        exponentials += math.exp(np.float64(beta) * x[i] - largest)
    return largest + math.log(exponentials)

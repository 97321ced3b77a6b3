"""Functions whose derivative follows from their output, each with the formula that shows it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional


class Activation(NamedTuple):
    forward: Callable
    backward: Callable  # from the output and its derivative, to the input's derivative


def _clamp(low, high):
    return Activation(lambda x: x.clamp(low, high), lambda y, dy: dy * ((low < y) & (y < high)))


RELU = _clamp(0, torch.inf)
RELU6 = _clamp(0, 6)
RELU_N1_TO_1 = _clamp(-1, 1)
RELU_0_TO_1 = _clamp(0, 1)
SIGMOID = Activation(torch.sigmoid, lambda y, dy: dy * y * (1 - y))
HARD_SIGMOID = Activation(functional.hardsigmoid, lambda y, dy: dy * ((y > 0) & (y < 1)) / 6)
TANH = Activation(torch.tanh, lambda y, dy: dy * (1 - y**2))
EXP = Activation(torch.exp, lambda y, dy: dy * y)
SQRT = Activation(torch.sqrt, lambda y, dy: dy / (2 * y))
RSQRT = Activation(torch.rsqrt, lambda y, dy: -dy * y**3 / 2)
RECIPROCAL = Activation(torch.reciprocal, lambda y, dy: -dy * y**2)
ELU = Activation(functional.elu, lambda y, dy: dy * torch.where(y > 0, 1, y + 1))
SOFTMAX = Activation(lambda x: x.softmax(-1), lambda y, dy: y * (dy - (dy * y).sum(-1, True)))
LOG_SOFTMAX = Activation(lambda x: x.log_softmax(-1), lambda y, dy: dy - y.exp() * dy.sum(-1, True))

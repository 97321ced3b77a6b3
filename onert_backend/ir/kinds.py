"""The kinds of tensor in training, and the indices that name them."""

import enum
from collections.abc import Hashable
from typing import TypeAlias

Index: TypeAlias = Hashable
"""An operand's number or, for a disposable or layer-scope tensor, a pair with the operation's."""


class TensorKind(enum.StrEnum):
    """What a tensor holds."""

    NON_CONST = "non_const"  # an activation
    TRAINABLE = "trainable"  # a weight, with its optimizer variables
    BACK_PROP = "back_prop"  # the loss's derivative for an activation
    GRADIENT = "gradient"  # the loss's derivative for a weight
    DISPOSABLE = "disposable"  # one writer's share of a back-prop tensor
    LAYER_SCOPE = "layer_scope"  # an operator's scratch


FORWARD_KINDS = (TensorKind.NON_CONST, TensorKind.TRAINABLE)
BACKWARD_KINDS = tuple(kind for kind in TensorKind if kind not in FORWARD_KINDS)

"""The log-softmax of a cross-entropy, and its derivative, a strip of rows at a time.

1. Each strip goes through PyTorch's own kernels, which treat each row alone. So the bits are those
   of the whole.
2. CUDA's kernels sum a row in an order that depends on its address modulo 16 bytes. A strip starts
   at a multiple of 8 rows, so that each row keeps that.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch

from onert_backend.hosts.torch.recomputing.global_state import GlobalState

_STRIPS = 64
_ROW_MULTIPLE = 8  # (2)
_SCRATCH_STRIPS = 3
_NO_REDUCTION = 0


def scratch_shape(logits: torch.Tensor) -> tuple[int, int, int]:
    """Return the shape of the scratch memory that both passes need: so many strips."""
    rows, classes = logits.shape
    strip_rows = _ROW_MULTIPLE * math.ceil(rows / _STRIPS / _ROW_MULTIPLE)
    return _SCRATCH_STRIPS, strip_rows, classes


class TargetLogProbabilities(NamedTuple):
    """Maps logits to a column: each row's log-softmax at its target. An ignored row gives zero.

    Attributes:
        dtype: That in which the log-softmax is computed.
        state: That of the forward pass, in which the backward pass computes the log-softmax again.
    """

    ignore_index: int
    dtype: torch.dtype
    state: GlobalState

    def forward(
        self, logits: torch.Tensor, targets: torch.Tensor, scratch: torch.Tensor
    ) -> torch.Tensor:
        losses = logits.new_empty(len(logits), dtype=self.dtype)
        for rows, (first, second, _) in _strips(len(logits), scratch):
            log_softmax = self._log_softmax(logits[rows], spare=first, out=second)
            losses[rows], _ = torch.ops.aten.nll_loss_forward(
                log_softmax, targets[rows], None, _NO_REDUCTION, self.ignore_index
            )
        return losses.neg_().unsqueeze(1)

    def backward_(
        self,
        logits: torch.Tensor,
        targets: torch.Tensor,
        upstream: torch.Tensor,
        scratch: torch.Tensor,
    ) -> None:
        """Overwrite the logits with their gradient, given that of the column."""
        for rows, (first, second, third) in _strips(len(logits), scratch):
            log_softmax = self._log_softmax(logits[rows], spare=first, out=second)
            spread = torch.ops.aten.nll_loss_backward.grad_input(
                *self._spreading(log_softmax, targets[rows], upstream[rows]), grad_input=first
            )
            out = logits[rows] if logits.dtype == self.dtype else third
            torch._log_softmax_backward_data(spread, log_softmax, 1, self.dtype, out=out)
            if out is third:
                logits[rows] = third

    def spread(
        self, log_softmax: torch.Tensor, targets: torch.Tensor, upstream: torch.Tensor
    ) -> torch.Tensor:
        """Return the whole gradient of the log-softmax, given that of the column."""
        return torch.ops.aten.nll_loss_backward(*self._spreading(log_softmax, targets, upstream))

    def _spreading(
        self, log_softmax: torch.Tensor, targets: torch.Tensor, upstream: torch.Tensor
    ) -> tuple[object, ...]:
        """Return the arguments of `nll_loss_backward`."""
        unused_total = log_softmax.new_ones(())
        of_losses = -upstream.squeeze(1)
        return of_losses, log_softmax, targets, None, _NO_REDUCTION, self.ignore_index, unused_total

    def _log_softmax(
        self, strip: torch.Tensor, *, spare: torch.Tensor, out: torch.Tensor
    ) -> torch.Tensor:
        with self.state.restored():
            cast = strip if strip.dtype == self.dtype else spare.copy_(strip)
            return torch._log_softmax(cast, 1, False, out=out)


def _strips(rows: int, scratch: torch.Tensor) -> Iterator[tuple[slice, torch.Tensor]]:
    """Yield each strip's rows, and as many rows of each strip of the scratch memory."""
    strip_rows = scratch.shape[1]
    for start in range(0, rows, strip_rows):
        yield slice(start, start + strip_rows), scratch[:, : rows - start]

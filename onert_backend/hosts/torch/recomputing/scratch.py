"""The memory that some of the CPU's operators take while they run, beside their results.

These are estimates, checked against PyTorch's profiler. Room is left for them where values can be
dropped, but they are no part of a step's peak, and never make a step miss its capacity.
"""

from typing import Any

import torch

from onert_backend.hosts.torch.dispatching import unwatched
from onert_backend.hosts.torch.recorder import OperatorCall

_GATES = 4
_FOR_THREADS = 32 * 1024  # oneDNN's room to add up several threads' parts of a small gradient


def scratch_bytes(call: OperatorCall, result_bytes: int) -> int:
    """Return the scratch memory of a call, or 0 if none is known."""
    match call.function.overloadpacket.__name__, call.arguments:
        case "convolution", (inputs, weights, *settings):
            # The copy of the input is freed before the result is copied back.
            copies = max(inputs.nbytes, result_bytes) + weights.nbytes
            return copies if _is_copied(inputs, weights, settings) else 0
        case "convolution_backward", (upstream, inputs, weights, _, *settings, _):
            copies = upstream.nbytes + inputs.nbytes + weights.nbytes + _FOR_THREADS
            return copies if _is_copied(inputs, weights, [None, *settings]) else 0
        case "native_batch_norm_backward", (_, inputs, *_) if inputs.is_cpu:
            return inputs.nbytes
        case "mkldnn_rnn_layer" | "mkldnn_rnn_layer_backward", (inputs, first, second, *_):
            steps, batch, _ = inputs.shape
            gates = steps * batch * _GATES * second.shape[1] * torch.float32.itemsize
            return gates + 2 * (first.nbytes + second.nbytes)
    return 0


@unwatched()
def _is_copied(inputs: torch.Tensor, weights: torch.Tensor, settings: list[Any]) -> bool:
    """oneDNN convolves copies in a layout of its own, unless the channels come last."""
    if not (inputs.is_cpu and inputs.is_contiguous()):
        return False
    try:
        backend = torch._C._select_conv_backend(inputs, weights, *settings)
    except RuntimeError:  # The real call is about to raise too.
        return False
    return backend == torch._C._ConvBackend.Mkldnn

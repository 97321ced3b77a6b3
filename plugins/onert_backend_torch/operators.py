"""The set, and its losses. No value but the loss ever leaves the tensors' device."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

import onert_backend as ob
from onert_backend import operators as layers
from onert_backend.operators import Criterion, Kernel, LossKind
from onert_backend_torch import elementwise, normalizations, products, rearranging, windows

_LEGACY_DEFAULT_STREAM = 1  # the driver's handle for the stream that PyTorch starts on

_KERNELS: dict[type, Callable[[Any], Kernel]] = {
    layers.Activation: elementwise.Activation,
    layers.Arithmetic: elementwise.Arithmetic,
    layers.BatchNorm: normalizations.BatchNorm,
    layers.Clip: elementwise.Clip,
    layers.Conversion: rearranging.Conversion,
    layers.Convolution: windows.Convolution,
    layers.LayerNorm: normalizations.LayerNorm,
    layers.Literal: rearranging.Literal,
    layers.Pooling: windows.Pooling,
    layers.Product: products.Product,
    layers.Rearrangement: rearranging.Rearrangement,
    layers.Reduction: elementwise.Reduction,
    layers.Softmax: normalizations.Softmax,
}


class TorchOperators(ob.OperatorSet):
    """Works on any backend whose tensors PyTorch takes through DLPack."""

    @property
    def kernels(self) -> Mapping[type, Callable[[Any], Kernel]]:
        return _KERNELS

    def loss(self, criterion: Criterion, output: Any, label: Any, derivative: Any) -> float:
        counted = criterion.counted
        derivative = derivative.view(criterion.shape)
        output = output.view(criterion.shape)[:counted]
        label = label.view(criterion.shape)[:counted]
        if criterion.kind is LossKind.CROSS_ENTROPY:
            logarithms = output.log_softmax(1)
            terms = -label * logarithms
            slopes = logarithms.exp() * label.sum(1, keepdim=True) - label
        elif criterion.kind is LossKind.BINARY_CROSS_ENTROPY:
            terms = torch.nn.functional.softplus(output) - output * label
            slopes = output.sigmoid() - label
        else:
            terms = (output - label).square()
            slopes = 2 * (output - label)
        torch.mul(slopes, criterion.scale, out=derivative[:counted])
        derivative[counted:].zero_()
        return criterion.scale * float(terms.sum())

    def view(self, tensor: ob.Tensor) -> Any:
        try:
            return torch.from_dlpack(tensor).view(-1)
        except (BufferError, ob.InvalidInputError) as error:
            raise ob.InvalidInputError(
                f"PyTorch cannot work on this backend's tensors: {error} Train on cpu-numba, or on "
                "cuda-numba with a GPU."
            ) from None

    @contextmanager
    def running(self, backend: ob.Backend) -> Iterator[None]:
        """Compute in plain float32, with the same bits each time, in the backend's own order."""
        with ExitStack() as contexts:
            contexts.enter_context(torch.no_grad())
            contexts.enter_context(torch.autocast("cpu", enabled=False))
            if (queue := getattr(backend, "cuda_queue", None)) is not None:
                ordinal, handle = queue
                if handle == _LEGACY_DEFAULT_STREAM:
                    stream = torch.cuda.default_stream(ordinal)
                else:
                    stream = torch.cuda.ExternalStream(handle, ordinal)
                exact = torch.backends.cudnn.flags(
                    enabled=True, deterministic=True, allow_tf32=False
                )
                contexts.enter_context(torch.cuda.stream(stream))
                contexts.enter_context(torch.autocast("cuda", enabled=False))
                contexts.enter_context(exact)
            yield

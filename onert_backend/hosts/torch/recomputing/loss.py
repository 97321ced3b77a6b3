"""Cross-entropy that holds only the logits, where PyTorch's holds three tensors of their size.

1. It stands in only when memory is short, and only for calls that are known to keep their bits.
2. It computes each row's log-probability in `strips`. PyTorch's own `nll_loss` then reduces that
   column, in the same order as it would have reduced the whole.
3. PyTorch would not have saved the logits, so they are saved as a snapshot, which no write reaches.
   The backward pass overwrites that with their gradient.
4. A backward pass that is not an ordinary one, such as one that is differentiated in turn, gets the
   whole log-softmax after all.
"""

import math
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.autograd import forward_ad

from onert_backend.hosts.torch.dispatching import unwatched
from onert_backend.hosts.torch.recomputing import rules
from onert_backend.hosts.torch.recomputing.estimates import wait_for_devices
from onert_backend.hosts.torch.recomputing.eviction import EvictionPolicy
from onert_backend.hosts.torch.recomputing.global_state import GlobalState
from onert_backend.hosts.torch.recomputing.saved_tensors import SavedTensor, SavedTensorHooks
from onert_backend.hosts.torch.recomputing.strips import TargetLogProbabilities, scratch_shape
from onert_backend.hosts.torch.recomputing.values import StorageValue
from onert_backend.hosts.torch.record import STRIPS_NAME
from onert_backend.hosts.torch.recorder import Recorder
from onert_backend.hosts.torch.storages import storage_of

_BACKWARD_NAME = "log_softmax_backward_in_strips"

_DEVICES = ("cpu", "cuda")  # whose kernels have been read
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_WHOLE_TENSORS = 3  # beside the logits: the log-softmax, its gradient, and theirs
_LEAST_ROWS = 32  # With fewer, the scratch memory is as large as the logits.
_LEAST_BYTES = 1 << 16
_MEAN = 1
_IGNORED = -1


class LossInStrips:
    """The cross-entropies of one step."""

    def __init__(self, recorder: Recorder, policy: EvictionPolicy, hooks: SavedTensorHooks) -> None:
        self.is_running = True
        self._recorder = recorder
        self._policy = policy
        self._hooks = hooks
        # They are needed beside the logits' gradient, where there is least room to recompute them.
        self._inputs_of_logits = weakref.WeakSet[StorageValue]()

    def cross_entropy(
        self,
        logits: Any,
        targets: Any,
        class_weights: Any = None,
        reduction: int = _MEAN,
        ignore_index: int = -100,
        label_smoothing: float = 0,
    ) -> torch.Tensor | None:
        """Return what `aten::cross_entropy_loss` would, or None to leave the call to PyTorch."""
        is_simple = class_weights is None and not label_smoothing and type(ignore_index) is int
        if not (is_simple and _is_ordinary_pass() and _are_rows_of_classes(logits, targets)):
            return None
        dtype = _computing_dtype(logits)
        self._hooks.release_inputs()
        self._policy.review_shared()
        if not self._policy.is_short_of(_WHOLE_TENSORS * logits.numel() * dtype.itemsize):
            return None
        snapshot = None
        if torch.is_grad_enabled() and logits.requires_grad:
            snapshot = self._hooks.snapshot(logits)
            if snapshot is None:
                return None
            self._spare_inputs(snapshot)
        ignored = (targets == ignore_index).long() * _IGNORED
        column, _ = StripsNode.apply(logits, targets, ignore_index, dtype, snapshot, self)
        return torch._C._nn.nll_loss(column, ignored, None, reduction, _IGNORED)  # (2)

    def forward(
        self, function: TargetLogProbabilities, logits: torch.Tensor, targets: torch.Tensor
    ) -> torch.Tensor:
        """Return the column, as one operator of the step."""
        column_bytes = len(logits) * function.dtype.itemsize
        with self._scratch(logits, function.dtype, beside=column_bytes) as scratch:
            self._recorder.storages.touch(logits)
            column = function.forward(logits, targets, scratch)
            self._recorder.count(STRIPS_NAME, [column, scratch])
        return column

    def backward(
        self,
        function: TargetLogProbabilities,
        logits: torch.Tensor,
        targets: torch.Tensor,
        upstream: torch.Tensor,
    ) -> torch.Tensor:
        """Turn logits that nothing else can see into their gradient, as one operator."""
        with self._scratch(logits, function.dtype) as scratch:
            function.backward_(logits, targets, upstream, scratch)
            self._recorder.storages.forget(logits.untyped_storage())
            self._recorder.count(_BACKWARD_NAME, [logits, scratch])
        return logits

    def fill(self, snapshot: SavedTensor, forward_seconds: float) -> None:
        """Bring the logits back, for their log-softmax to be computed again."""
        self._spare_inputs(snapshot)
        self._hooks.fill_snapshot(snapshot)
        self._policy.work.repeated_in_strips += forward_seconds

    def _spare_inputs(self, snapshot: SavedTensor) -> None:
        recipe = snapshot.value and snapshot.value.recipe
        self._inputs_of_logits = weakref.WeakSet(recipe.reads if recipe else ())

    @contextmanager
    def _scratch(
        self, logits: torch.Tensor, dtype: torch.dtype, beside: int = 0
    ) -> Iterator[torch.Tensor]:
        """Make room for scratch memory and some bytes beside it, and time the work done there."""
        shape = scratch_shape(logits)
        sizes = math.prod(shape) * dtype.itemsize, beside
        room = sum(self._recorder.storages.counted(size, logits.device) for size in sizes)
        self._policy.make_room(room, self._inputs_of_logits)
        wait_for_devices([logits])
        started = time.perf_counter()
        with unwatched(), torch._C._DisableAutocast():
            yield logits.new_empty(shape, dtype=dtype)
        self._policy.note_load()
        wait_for_devices([logits])
        self._policy.work.total += time.perf_counter() - started


class StripsNode(torch.autograd.Function):  # type: ignore[misc]
    """Gives the column, and a stand-in for the log-softmax that takes no memory.

    By rule 4, a second derivative flows back through the stand-in. It then joins the column's
    before the log-softmax is differentiated, as it does in PyTorch.
    """

    @staticmethod
    def forward(
        context: Any,
        logits: torch.Tensor,
        targets: torch.Tensor,
        ignore_index: int,
        dtype: torch.dtype,
        snapshot: SavedTensor | None,
        step: LossInStrips,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        function = TargetLogProbabilities(ignore_index, dtype, GlobalState.now())
        started = time.perf_counter()
        column = step.forward(function, logits, targets)
        context.seconds = time.perf_counter() - started
        # Adding a negative zero changes no bit.
        stand_in = torch.full((), -0.0, dtype=dtype, device=logits.device).expand_as(logits)
        context.set_materialize_grads(False)
        context.save_for_backward(targets, stand_in)
        context.function = function
        context.snapshot = snapshot
        context.step = weakref.ref(step)
        return column, stand_in

    @staticmethod
    def backward(context: Any, upstream: Any, of_log_softmax: Any) -> tuple[Any, ...]:
        if upstream is None and of_log_softmax is None:
            return (None,) * 6
        targets, stand_in = context.saved_tensors
        function = context.function
        step = context.step()
        is_in_step = step is not None and step.is_running
        context.snapshot.check()
        if is_in_step:
            step.fill(context.snapshot, context.seconds)
        logits = context.snapshot.tensor
        is_retained = torch._C._autograd._get_current_graph_task_keep_graph()
        if not is_retained:
            del context.snapshot

        is_ordinary = is_in_step and _is_ordinary_pass() and not torch.is_grad_enabled()
        if is_ordinary and of_log_softmax is None and storage_of(upstream) is not None:
            logits = logits.clone() if is_retained else logits
            return step.backward(function, logits, targets, upstream), *(None,) * 5

        # Rule 4. Autograd casts the result to the type of the logits.
        log_softmax = torch._log_softmax(logits.to(function.dtype), 1, False)
        del logits
        if torch.is_grad_enabled():
            log_softmax = log_softmax + stand_in
        total = of_log_softmax
        if upstream is not None:
            spread = function.spread(log_softmax, targets, upstream)
            total = spread if total is None else total + spread
        return torch._log_softmax_backward_data(total, log_softmax, 1, function.dtype), *(None,) * 5


def _is_ordinary_pass() -> bool:
    """Whether nothing but autograd and our own dispatch mode would have seen the operators."""
    return (
        torch._C._len_torch_dispatch_stack() == 1
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
        and not torch.jit.is_tracing()
    )


def _are_rows_of_classes(logits: Any, targets: Any) -> bool:
    """Whether there are enough dense rows of logits to be worth cutting, and a class for each."""
    tensors = logits, targets
    if not all(isinstance(each, torch.Tensor) and rules.is_plain(each) for each in tensors):
        return False
    return (
        logits.dim() == 2
        and logits.dtype in _DTYPES
        and logits.device.type in _DEVICES
        and logits.is_contiguous()
        and rules.fills_storage(logits)
        and len(logits) >= _LEAST_ROWS
        and logits.nbytes >= _LEAST_BYTES
        and targets.shape == logits.shape[:1]
        and targets.dtype == torch.int64
        and targets.device == logits.device
    )


def _computing_dtype(logits: torch.Tensor) -> torch.dtype:
    """Autocast widens the logits on the CPU. On CUDA it widens only their log-softmax's result."""
    is_widened = logits.is_cpu and torch.is_autocast_enabled("cpu")
    return torch.promote_types(logits.dtype, torch.float32) if is_widened else logits.dtype

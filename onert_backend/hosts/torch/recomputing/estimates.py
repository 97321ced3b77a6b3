"""How many bytes a call will allocate, known before it runs, and how long it takes."""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch

from onert_backend.hosts.torch.dispatching import unwatched
from onert_backend.hosts.torch.recomputing.rules import ReplayRule, device_of, is_plain
from onert_backend.hosts.torch.recomputing.scratch import scratch_bytes
from onert_backend.hosts.torch.recorder import OperatorCall, mapped, results_in
from onert_backend.hosts.torch.storages import StorageTracker

_MAX_ESTIMATES = 1 << 13
_SAMPLES = 4  # of a call's time. The least counts, since the first pays for setting up.


@dataclass(slots=True)
class CallEstimate:
    """What is known of one operator on tensors of certain shapes.

    Attributes:
        size: The bytes of its results.
        scratch: Those that it is known to take beside them while it runs.
    """

    size: int
    scratch: int = 0
    seconds: float = math.inf
    samples: int = 0

    def measure(self, perform: Callable[[OperatorCall], Any], call: OperatorCall) -> Any:
        """Perform a call, and time it unless that has been done often enough."""
        if self.samples >= _SAMPLES:
            return perform(call)
        wait_for_devices(call.tensors)
        started = time.perf_counter()
        result = perform(call)
        wait_for_devices(call.tensors)
        self.seconds = min(self.seconds, time.perf_counter() - started)
        self.samples += 1
        return result


class CallEstimates:
    """Remembers the latest estimates."""

    def __init__(self, storages: StorageTracker) -> None:
        self._storages = storages
        self._known: dict[Hashable, CallEstimate] = {}

    def of(self, call: OperatorCall, rule: ReplayRule) -> CallEstimate:
        """Return the estimate for a call. Its `seconds` are known once it has been measured."""
        if rule.is_elementwise or not rule.allocates:  # Their scalars may change with each step.
            key = call.function, _key(call.tensors)
        else:
            key = call.function, _key((*call.arguments, *call.options.values()))
        estimate = self._known.get(key)
        if estimate is None:
            if len(self._known) >= _MAX_ESTIMATES:
                del self._known[next(iter(self._known))]
            estimate = self._first_estimate(call, rule)
            self._known[key] = estimate
        return estimate

    def _first_estimate(self, call: OperatorCall, rule: ReplayRule) -> CallEstimate:
        sizes = _predicted_sizes(call) if rule.allocates else []
        if rule.workspace:
            sizes.append(rule.workspace.size(call.arguments))
        device = device_of(call)
        size = sum(self._storages.counted(each, device) for each in sizes)
        is_plain_aten = call.function.namespace == "aten" and all(map(is_plain, call.tensors))
        return CallEstimate(size, scratch_bytes(call, size) if is_plain_aten else 0)


def _key(item: Any) -> Hashable:
    if isinstance(item, torch.Tensor):
        return item.dtype if item.is_nested else (item.dtype, item.shape, item.is_cpu)
    if isinstance(item, (list, tuple)):
        return tuple(map(_key, item))
    return item if isinstance(item, (int, float, torch.dtype, torch.device)) else None


@unwatched()
def _predicted_sizes(call: OperatorCall) -> list[int]:
    """Run a call on tensors that have no data. Failing that, guess that it copies its inputs."""
    if call.function.namespace == "aten":
        try:
            options = {name: mapped(_without_data, item) for name, item in call.options.items()}
            if any(each.name == "device" for each in call.function._schema.arguments):
                options["device"] = "meta"
            result = call.function(*mapped(_without_data, call.arguments), **options)
            return [tensor.untyped_storage().nbytes() for tensor in results_in(result)]
        except Exception:  # The shapes depend on the data, or the real call is about to raise too.
            pass
    return [call.input_bytes]


def _without_data(item: Any) -> Any:
    if isinstance(item, torch.Tensor):
        return torch.empty_strided(item.shape, item.stride(), dtype=item.dtype, device="meta")
    return None if isinstance(item, torch.Generator) else item


def wait_for_devices(tensors: list[torch.Tensor]) -> None:
    """Wait until the devices that some tensors are on have done their work."""
    for device in {each.device for each in tensors if not (each.is_cpu or each.is_meta)}:
        torch.get_device_module(device).synchronize(device)

"""All that a call's bits depend on beside its arguments: global settings and random generators."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch


class _Setting(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]


def _precision(backend: str, operation: str) -> _Setting:
    return _Setting(
        partial(torch._C._get_fp32_precision_getter, backend, operation),
        partial(torch._C._set_fp32_precision_setter, backend, operation),
    )


_SETTINGS = (
    _Setting(torch.is_grad_enabled, torch._C._set_grad_enabled),
    _Setting(torch.get_default_dtype, torch.set_default_dtype),
    _Setting(torch.get_num_threads, torch.set_num_threads),
    _Setting(torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled),
    _Setting(torch._C._get_cudnn_enabled, torch._C._set_cudnn_enabled),
    _Setting(torch._C._get_cudnn_benchmark, torch._C._set_cudnn_benchmark),
    _Setting(torch._C._get_cudnn_deterministic, torch._C._set_cudnn_deterministic),
    *(_precision(backend, kind) for backend in ("mkldnn", "cuda") for kind in ("matmul", "conv")),
)

Conditions = list[tuple[_Setting, Any]]


def present_conditions() -> Conditions:
    """Return the settings as they are now."""
    return [(setting, setting.get()) for setting in _SETTINGS]


def generator_condition(generator: Any, device: torch.device) -> tuple[_Setting, Any]:
    """Return the state of a generator, or with None that of a device's own."""
    if generator is None and device.type != "cpu":
        module = torch.get_device_module(device)
        setting = _Setting(
            partial(module.get_rng_state, device), partial(module.set_rng_state, device=device)
        )
    else:
        generator = generator or torch.default_generator
        setting = _Setting(generator.get_state, generator.set_state)
    return setting, setting.get()


@contextmanager
def restored(conditions: Conditions) -> Iterator[None]:
    """Run below autograd and autocast, as an operator first did, and in its conditions."""
    with ExitStack() as stack:
        stack.enter_context(torch._C._AutoDispatchBelowADInplaceOrView())
        stack.enter_context(torch._C._DisableAutocast())
        for setting, then in conditions:
            now = setting.get()
            if isinstance(now, torch.Tensor) or now != then:
                stack.callback(setting.set, now)
                setting.set(then)
        yield

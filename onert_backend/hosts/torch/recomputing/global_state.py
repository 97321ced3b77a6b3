"""All that an operator's bits depend on beside its arguments, and going back to it for a replay.

1. A replay runs in the state that its operator first ran in.
2. Afterwards the state is what it was before the replay.

The flags are those of PyTorch's `ATen/Context.h` that a kernel reads. Those that choose between
operators, such as attention's, have had their effect before we see the operator.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, Self

import torch

from onert_backend.hosts.torch.dispatching import DispatchKeys

_FLAGS = """
    blas_preferred_backend cpu_allow_fp16_reduced_precision_reduction cublas_allow_fp16_accumulation
    cublas_allow_bf16_reduced_precision_reduction cublas_allow_fp16_reduced_precision_reduction
    cudnn_benchmark cudnn_depthwise_kernel cudnn_deterministic cudnn_enabled miopen_immediate
    mkldnn_deterministic mkldnn_enabled nnpack_enabled onednn_allow_tf32 sm_carveout_experimental
"""
# Each inherits from the more general ones, which therefore come first.
_PRECISIONS = (
    ("generic", "all"),
    *((backend, kind) for backend in ("mkldnn", "cuda") for kind in ("all", "matmul", "conv")),
)


class _Setting(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]


def _flag(name: str) -> _Setting:
    def set_flag(value: Any) -> None:
        parts = value if isinstance(value, tuple) else (value,)
        getattr(torch._C, f"_set_{name}")(*parts)

    return _Setting(getattr(torch._C, f"_get_{name}"), set_flag)


def _precision(backend: str, kind: str) -> _Setting:
    get = partial(torch._C._get_fp32_precision_getter, backend, kind)

    def set_precision(value: str) -> None:
        # Setting the value that it inherits would cut it off from later changes.
        torch._C._set_fp32_precision_setter(backend, kind, "none")
        if get() != value:
            torch._C._set_fp32_precision_setter(backend, kind, value)

    return _Setting(get, set_precision)


def _autocast_dtype(device: str) -> _Setting:
    return _Setting(
        partial(torch.get_autocast_dtype, device), partial(torch.set_autocast_dtype, device)
    )


def _get_determinism() -> tuple[bool, bool]:
    is_on = torch._C._get_deterministic_algorithms()
    return is_on, torch._C._get_deterministic_algorithms_warn_only()


def _set_determinism(value: tuple[bool, bool]) -> None:
    is_on, only_warns = value
    torch._C._set_deterministic_algorithms(is_on, warn_only=only_warns)


def _flushes_denormals() -> bool:
    """PyTorch cannot be asked, but the processor's mode applies to Python's floats too."""
    return sys.float_info.min / 2 == 0


_SETTINGS = (
    _Setting(torch.is_grad_enabled, torch._C._set_grad_enabled),
    _Setting(torch.get_default_dtype, torch.set_default_dtype),
    _Setting(torch.get_num_threads, torch.set_num_threads),
    _Setting(_flushes_denormals, torch.set_flush_denormal),
    _Setting(_get_determinism, _set_determinism),
    *map(_autocast_dtype, ("cpu", "cuda")),
    *(_flag(name) for name in _FLAGS.split() if hasattr(torch._C, f"_get_{name}")),
    *(_precision(backend, kind) for backend, kind in _PRECISIONS),
)


def _generator(generator: torch.Generator | None, device: torch.device) -> _Setting:
    """Return the state of a generator, or with None that of a device's own."""
    if generator is None and device.type != "cpu":
        module = torch.get_device_module(device)
        return _Setting(
            partial(module.get_rng_state, device), partial(module.set_rng_state, device=device)
        )
    generator = generator or torch.default_generator
    return _Setting(generator.get_state, generator.set_state)


class GlobalState(NamedTuple):
    """The dispatcher's keys, which say whether autocast is on, and a value for each setting."""

    keys: DispatchKeys
    settings: tuple[_Setting, ...]
    values: list[Any]

    @classmethod
    def now(cls) -> Self:
        return cls(DispatchKeys.now(), _SETTINGS, [setting.get() for setting in _SETTINGS])

    def with_generator(self, generator: torch.Generator | None, device: torch.device) -> Self:
        """Add the generator that a random operator is about to draw from."""
        setting = _generator(generator, device)
        return self._replace(
            settings=(*self.settings, setting), values=[*self.values, setting.get()]
        )

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Go back to this state for a while, unseen by any dispatch mode."""
        with ExitStack() as stack:
            for setting, then in zip(self.settings, self.values, strict=True):
                now = setting.get()
                is_generator = isinstance(now, torch.Tensor)
                if is_generator or now != then:
                    stack.callback(setting.set, now)
                    setting.set(then)
            with self.keys.applied(), torch._C._DisableTorchDispatch():
                yield

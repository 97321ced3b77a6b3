"""Building the files in `cl/` for the types that they are used with, and launching them."""

import threading
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

# One group size for all launches, as some drivers compile a kernel again for each new one.
_GROUP_SIZE = 256
# Some drivers count work-items in 32 bits. Past this, each takes several values.
_MAX_WORK_ITEMS = 1 << 30


class Element(NamedTuple):
    """A data type in OpenCL C: see `cl/prelude.cl`."""

    c_type: str
    load: str = "unchanged"
    store: str = "unchanged"


class Variant(NamedTuple):
    """A file, with the types to build it for."""

    file: str
    target: Element
    source: Element

    @property
    def is_wide(self) -> bool:
        """Whether `real_t` is a double, and not a float."""
        return self.target.c_type == "double"


class Programs:
    """The kernels of one device in one context, each built at its first use."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.context = context
        self.device = device
        self._kernels: dict[Variant, dict[str, cl.Kernel]] = {}
        self._declared: set[int] = set()  # the kernels whose arguments pyopencl has been told
        # A kernel's arguments are state, shared by all threads from setting until enqueueing.
        self._lock = threading.Lock()

    def build(self, variant: Variant) -> dict[str, cl.Kernel]:
        """Return a variant's kernels by name."""
        with self._lock:
            if variant not in self._kernels:
                program = cl.Program(self.context, _read("prelude.cl") + _read(variant.file))
                program.build(self._options(variant), devices=[self.device])
                self._kernels[variant] = {k.function_name: k for k in program.all_kernels()}
            return self._kernels[variant]

    def launch(
        self, queue: cl.CommandQueue, kernel: cl.Kernel, count: int, arguments: Sequence[Any]
    ) -> None:
        """Enqueue a kernel with enough work-items for a loop of `count` turns."""
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device)
        group = min(_GROUP_SIZE, limit, self.device.max_work_item_sizes[0])
        items = min(count, _MAX_WORK_ITEMS)
        with self._lock:
            if kernel.int_ptr not in self._declared:
                # Undeclared, pyopencl tries each value as every kind of OpenCL object first.
                kernel.set_scalar_arg_dtypes([_declaration(argument) for argument in arguments])
                self._declared.add(kernel.int_ptr)
            kernel(queue, (items + -items % group,), (group,), *arguments)

    def _options(self, variant: Variant) -> list[str]:
        options = [f"-Dreal_t={'double' if variant.is_wide else 'float'}"]
        for role, element in (("target", variant.target), ("source", variant.source)):
            options += [
                f"-D{role}_t={element.c_type}",
                f"-Dload_{role}={element.load}",
                f"-Dstore_{role}={element.store}",
            ]
        if self.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        return options


def _declaration(argument: Any) -> np.dtype[np.void] | None:
    """Return plain bytes for a number or a struct, and None for a buffer."""
    return np.dtype(np.void) if isinstance(argument, np.ndarray | np.generic) else None


def _read(file: str) -> str:
    return (resources.files("onert_backend_gpu_cl") / "cl" / file).read_text(encoding="utf-8")

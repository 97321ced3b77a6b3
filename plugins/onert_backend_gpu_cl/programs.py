"""Building the files in `cl/` for the types that they are used with, and launching them."""

import enum
import threading
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from onert_backend_gpu_cl.storage import BHWC, TEXEL_CHANNELS

# Some drivers count work-items in 32 bits. Past this, each takes several runs.
_MAX_WORK_ITEMS = 1 << 30


class Element(NamedTuple):
    """A data type in OpenCL C: see `cl/prelude.cl`."""

    c_type: str
    load: str = "unchanged"
    store: str = "unchanged"


class Walk(enum.StrEnum):
    """The files that say which values a work-item takes."""

    DENSE = "walk_dense.cl"
    TEXELS = "walk_texels.cl"


class Variant(NamedTuple):
    """A file, with the walk, the types and any more options to build it for."""

    file: str
    walk: Walk
    target: Element
    source: Element
    options: tuple[str, ...] = ()

    @property
    def is_wide(self) -> bool:
        """Whether `real_t` is a double, and not a float."""
        return self.target.c_type == "double"


class Grain(NamedTuple):
    """How finely a kind of device likes its work cut."""

    lanes: int  # the values in a pack of the dense walk
    run: int  # the packs, or blocks, that a work-item takes in a row
    group: int  # the same for all launches, as some drivers compile again for each new size


# On a GPU neighbouring work-items should touch neighbouring bytes, up to 16 each. A CPU runs them
# one after another, so there each should be a long loop over vectors.
GPU_GRAIN = Grain(lanes=4, run=1, group=256)
CPU_GRAIN = Grain(lanes=8, run=512, group=1)


class Kernel:
    """A built kernel. Its arguments are state, which all threads share."""

    def __init__(self, kernel: cl.Kernel, device: cl.Device, group: int) -> None:
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
        self.name: str = kernel.function_name
        self._kernel = kernel
        self._group = (min(group, limit, device.max_work_item_sizes[0]),)
        self._is_declared = False
        self._last_token: object = None  # of the launch whose arguments it has
        self._lock = threading.Lock()

    def items_for(self, runs: int, most: int | None = None) -> tuple[int]:
        """Return the work-items, in whole groups, for a `FOR_EACH` of so many runs."""
        (group,) = self._group
        groups = min(-(-runs // group), (most or _MAX_WORK_ITEMS) // group)
        return (groups * group,)

    def enqueue(self, queue: cl.CommandQueue, launch: "Launch") -> None:
        with self._lock:
            if self._last_token is not launch.token:
                self._set_arguments(launch)
            cl.enqueue_nd_range_kernel(queue, self._kernel, launch.items, self._group)

    def _set_arguments(self, launch: "Launch") -> None:
        if not self._is_declared:
            # Untold, pyopencl tries each value as every kind of OpenCL object first.
            kinds = [np.void if isinstance(each, bytes) else None for each in launch.arguments]
            self._kernel.set_scalar_arg_dtypes(kinds)
            self._is_declared = True
        self._last_token = None  # in case only some get set
        self._kernel.set_args(*launch.arguments)
        self._last_token = launch.token


class Launch:
    """A kernel with its work-items and its arguments, to be enqueued any number of times.

    Attributes:
        arguments: Each is a buffer, None for a null pointer, or the bytes of any other value.
        token: Stands for this launch, and keeps none of its buffers alive.
    """

    __slots__ = ("arguments", "items", "kernel", "token")

    def __init__(self, kernel: Kernel, items: tuple[int], arguments: tuple[Any, ...]) -> None:
        self.kernel = kernel
        self.items = items
        self.arguments = arguments
        self.token = object()

    def ending_with(self, *arguments: Any) -> "Launch":
        """Return a launch that has other values for the last arguments."""
        return Launch(self.kernel, self.items, self.arguments[: -len(arguments)] + arguments)


class Programs:
    """The kernels of one device in one context, each built at its first use."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.context = context
        self.device = device
        self._is_gpu = bool(device.type & cl.device_type.GPU)
        self._grain = GPU_GRAIN if self._is_gpu else CPU_GRAIN
        self._kernels: dict[Variant, dict[str, Kernel]] = {}
        self._building = threading.Lock()

    def build(self, variant: Variant) -> dict[str, Kernel]:
        """Return a variant's kernels by name."""
        with self._building:
            if variant not in self._kernels:
                source = "".join(map(_read, ("prelude.cl", variant.walk, variant.file)))
                program = cl.Program(self.context, source)
                program.build(self._options(variant), devices=[self.device])
                self._kernels[variant] = {
                    kernel.function_name: Kernel(kernel, self.device, self._grain.group)
                    for kernel in program.all_kernels()
                }
            return self._kernels[variant]

    def lanes(self, walk: Walk) -> int:
        """Return the values in a pack."""
        return self._grain.lanes if walk is Walk.DENSE else TEXEL_CHANNELS

    def runs_of(self, packs: int) -> int:
        """Return the runs that hold some packs, or blocks, as `cl/prelude.cl` counts them."""
        return -(-packs // self._grain.run)

    def runs_in(self, shape: BHWC, walk: Walk) -> int:
        """Return the runs that cover a shape."""
        return self.runs_of(-(-TEXEL_CHANNELS * shape.texels // self.lanes(walk)))

    def _options(self, variant: Variant) -> list[str]:
        options = [
            "-w",  # Clang warns of each vector wider than the CPU's, and pyopencl relays it.
            f"-DLANES={self.lanes(variant.walk)}",
            f"-DIS_GPU={int(self._is_gpu)}",
            f"-DRUN={self._grain.run}",
            f"-Dreal_t={'double' if variant.is_wide else 'float'}",
            *variant.options,
        ]
        for role, element in (("target", variant.target), ("source", variant.source)):
            options += [
                f"-D{role}_t={element.c_type}",
                f"-Dload_{role}={element.load}",
                f"-Dstore_{role}={element.store}",
            ]
        if self.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        return options


def ulongs(*numbers: int) -> bytes:
    """Return the argument for one `ulong`, or for a struct of them."""
    return np.array(numbers, np.uint64).tobytes()


def _read(file: str) -> str:
    return (resources.files("onert_backend_gpu_cl") / "cl" / file).read_text(encoding="utf-8")

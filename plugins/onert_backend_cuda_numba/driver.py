"""Calls to the CUDA driver, with its failures turned into our errors."""

from functools import cache
from typing import Any

from cuda.bindings import driver as api

import onert_backend as ob

_SUCCESS = api.CUresult.CUDA_SUCCESS
_OUT_OF_MEMORY = api.CUresult.CUDA_ERROR_OUT_OF_MEMORY


def call(name: str, *arguments: Any) -> Any:
    """Call the driver, and return its one result or a tuple of them."""
    returned = getattr(api, name)(*arguments)
    status = returned[0]
    if status == _SUCCESS:
        return returned[1] if len(returned) == 2 else returned[1:]
    if status == _OUT_OF_MEMORY:
        raise ob.CapacityError(f"The GPU ran out of memory in {name}. Free some, and try again.")
    raise ob.OnertBackendError(
        f"{name} failed with {status.name}. CUDA may report an earlier kernel's fault late: "
        "to find it, run again with CUDA_LAUNCH_BLOCKING=1."
    )


def start() -> None:
    """Load the driver, or raise BackendUnavailableError."""
    needed = api.CUDA_VERSION // 1000
    advice = f"Install an NVIDIA driver for CUDA {needed} or later, or use cpu-numba."
    try:
        (status,) = api.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise ob.BackendUnavailableError(f"cuda-numba found no NVIDIA driver. {advice}") from error
    if status != _SUCCESS:
        raise ob.BackendUnavailableError(
            f"cuda-numba found no usable GPU ({status.name}). Check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES. Start child processes with spawn, as CUDA cannot be forked."
        )
    if (found := call("cuDriverGetVersion") // 1000) < needed:
        raise ob.BackendUnavailableError(f"The NVIDIA driver is for CUDA {found}. {advice}")


def current_ordinal() -> int:
    """Return the GPU that this thread is using, or 0 if it is using none."""
    return int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0


def capability_of(ordinal: int) -> tuple[int, int]:
    """Return a GPU's compute capability, as major and minor."""
    device = call("cuDeviceGet", ordinal)
    names = api.CUdevice_attribute
    return (
        call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
        call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device),
    )


@cache
def primary_context(ordinal: int) -> Any:
    """Return the context that Numba, PyTorch and CuPy share. It is kept until the process ends."""
    status, context = api.cuDevicePrimaryCtxRetain(call("cuDeviceGet", ordinal))
    if status != _SUCCESS:
        raise ob.BackendUnavailableError(
            f"cuda-numba cannot use GPU {ordinal} ({status.name}). See in nvidia-smi whether it "
            "is full or reserved for another process, or choose another with device=."
        )
    return context


class Using:
    """Makes a GPU current in the thread that enters, and then gives the host back what it had."""

    def __init__(self, ordinal: int) -> None:
        self._context = primary_context(ordinal)

    def __enter__(self) -> None:
        call("cuCtxPushCurrent", self._context)

    def __exit__(self, *exception: object) -> None:
        call("cuCtxPopCurrent")


def order_streams(*, first: int, then: int) -> None:
    """Make one stream wait for what another has queued, without blocking the host."""
    if first == then:
        return
    event = call("cuEventCreate", api.CUevent_flags.CU_EVENT_DISABLE_TIMING)
    try:
        call("cuEventRecord", event, first)
        call("cuStreamWaitEvent", then, event, 0)
    finally:
        call("cuEventDestroy", event)


def ordinal_of(address: int) -> int | None:
    """Return the GPU that an address belongs to, or None if CUDA does not know it."""
    attribute = api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = api.cuPointerGetAttribute(attribute, address)
    return int(ordinal) if status == _SUCCESS else None

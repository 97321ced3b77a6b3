"""Finding a device that works, or taking the host's."""

import os
import weakref
from contextlib import suppress
from functools import cache
from typing import Any

import pyopencl as cl

import onert_backend as ob
from onert_backend_gpu_cl.device import Device
from onert_backend_gpu_cl.kernels import PROBE
from onert_backend_gpu_cl.programs import Programs

_INSTALL = (
    "Install your GPU vendor's OpenCL driver or, to run on the CPU, PoCL "
    "(on Debian and Ubuntu: apt install pocl-opencl-icd)."
)


def open_device(context: Any, queue: Any) -> Device:
    """Return a device in the host's context and queue, making whichever is None."""
    _check_options(context, queue)
    if queue is not None:
        return Device(queue, _first_working([queue.device], queue.context))
    programs = _default_programs() if context is None else _first_working(context.devices, context)
    device = Device(cl.CommandQueue(programs.context, programs.device), programs)
    # A driver that is still at work when the process exits can crash it, as PoCL does.
    weakref.finalize(device, _drain, device.queue, os.getpid())
    return device


def _drain(queue: cl.CommandQueue, owner: int) -> None:
    if os.getpid() == owner:  # A forked child lacks the driver's threads, and would wait for ever.
        with suppress(cl.Error):
            queue.finish()


def _check_options(context: Any, queue: Any) -> None:
    if not isinstance(context, cl.Context | None):
        raise ob.InvalidInputError(f"context= takes a pyopencl.Context, not {context!r}.")
    if not isinstance(queue, cl.CommandQueue | None):
        raise ob.InvalidInputError(f"queue= takes a pyopencl.CommandQueue, not {queue!r}.")
    if queue is None:
        return
    if context is not None and queue.context != context:
        raise ob.InvalidInputError("The queue belongs to another context. Pass only the queue.")
    if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        raise ob.InvalidInputError(
            "gpu_cl runs operations in the order given, which an out-of-order queue does not. "
            "Pass an in-order queue, or only the context."
        )


@cache
def _default_programs() -> Programs:
    """Choose a device once, so that backends share a context and build each kernel once."""
    devices = _installed_devices()
    if not devices:
        raise ob.BackendUnavailableError(f"gpu_cl found no OpenCL device. {_INSTALL}")
    return _first_working(devices, None)


def _installed_devices() -> list[cl.Device]:
    # OpenCL reports "there are none" as an error, for platforms and for devices.
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    devices = []
    for platform in platforms:
        with suppress(cl.Error):
            devices += platform.get_devices()
    return devices


def _first_working(devices: list[cl.Device], context: cl.Context | None) -> Programs:
    """Try GPUs first. A driver may list a device and yet have no compiler, so build a kernel."""
    failures = []
    for device in sorted(devices, key=lambda device: not device.type & cl.device_type.GPU):
        try:
            programs = Programs(context or cl.Context([device]), device)
            programs.build(PROBE)
        except cl.Error as error:
            failures.append(f"{device.name}: {error}")
        else:
            return programs
    raise ob.BackendUnavailableError(
        "\n".join((f"gpu_cl found no OpenCL device that can build kernels. {_INSTALL}", *failures))
    )

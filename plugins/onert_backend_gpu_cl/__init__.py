"""gpu_cl: arenas and textures on an OpenCL device. Importing this does not load pyopencl."""

from collections.abc import Callable, Iterator
from typing import Any

import onert_backend as ob
from onert_backend_gpu_cl.reserver import Reservation
from onert_backend_gpu_cl.storage import (
    BHWC,
    Precision,
    StorageLayout,
    StorageType,
    TensorDescriptor,
)

__all__ = ["BHWC", "Precision", "Reservation", "StorageLayout", "StorageType", "TensorDescriptor"]


@ob.hookimpl
def onert_register_backends() -> Iterator[tuple[str, Callable[..., ob.Backend]]]:
    yield "gpu_cl", _open_backend


def _open_backend(
    *,
    context: Any = None,
    queue: Any = None,
    precision: Precision | str = Precision.F32,
    storage_type: StorageType | str = StorageType.BUFFER,
) -> ob.Backend:
    precision = Precision(precision)
    storage_type = StorageType(storage_type)
    try:
        import pyopencl  # noqa: F401
    except ImportError as error:
        raise ob.BackendUnavailableError(
            f'gpu_cl needs pyopencl ({error}). Install the extra: pip install ".[opencl]"'
        ) from error

    from onert_backend_gpu_cl.backend import ClBackend
    from onert_backend_gpu_cl.driver import open_device

    return ClBackend(open_device(context, queue), precision, storage_type)

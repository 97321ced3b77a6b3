"""The driver's calls, on host memory, for testing everything but the kernels."""

import ctypes
import threading

from cuda.bindings import driver

CAPACITY = 1 << 20
STREAM_OF_GPU_1 = 0x111

_STATUS = driver.CUresult
_OK = (_STATUS.CUDA_SUCCESS,)


class _Thread(threading.local):
    def __init__(self):
        self.contexts = [0]  # GPU n has the context n + 1.


class FakeDriver:
    """Two GPUs. As with the real driver, most calls fail in a thread that has no context."""

    def __init__(self):
        self.thread = _Thread()
        self.blocks = {}  # by address: its GPU and its bytes
        self.waits = []  # the stream that waits, and the one that it waits for
        self.capabilities = [(9, 0), (9, 0)]
        self.busy = set()  # the GPUs that another process has to itself
        self.launches = []
        self.parameter_count = 0  # how many of each launch's to record
        self._recorded = None

    def __getattr__(self, name):
        real = getattr(driver, name)
        if not name.startswith("cu"):
            return real
        calls = self._free_calls() | (self._context_calls() if self.thread.contexts[-1] else {})
        return calls.get(name, lambda *_: (_STATUS.CUDA_ERROR_INVALID_CONTEXT,))

    def _free_calls(self):
        contexts = self.thread.contexts
        return {
            "cuInit": lambda flags: _OK,
            "cuDriverGetVersion": lambda: (*_OK, driver.CUDA_VERSION),
            "cuDeviceGetCount": lambda: (*_OK, 2),
            "cuDeviceGet": lambda ordinal: (*_OK, ordinal),
            "cuDevicePrimaryCtxRetain": self._retain,
            "cuDeviceGetAttribute": self._capability,
            "cuCtxGetCurrent": lambda: (*_OK, contexts[-1]),
            "cuCtxPushCurrent": lambda context: contexts.append(context) or _OK,
        }

    def _context_calls(self):
        contexts = self.thread.contexts
        return {
            "cuCtxPopCurrent": lambda: (*_OK, contexts.pop()),
            "cuCtxGetDevice": lambda: (*_OK, contexts[-1] - 1),
            "cuCtxSynchronize": lambda: _OK,
            "cuStreamGetCtx": lambda s: (*_OK, 2 if s == STREAM_OF_GPU_1 else contexts[-1]),
            "cuStreamSynchronize": lambda stream: _OK,
            "cuStreamWaitEvent": lambda s, event, flags: (
                self.waits.append((s, self._recorded)) or _OK
            ),
            "cuEventCreate": lambda flags: (*_OK, 1),
            "cuEventRecord": lambda event, stream: setattr(self, "_recorded", stream) or _OK,
            "cuEventDestroy": lambda event: _OK,
            "cuMemAlloc": self._allocate,
            "cuMemFree": lambda address: self.blocks.pop(address) and _OK,
            "cuMemGetInfo": lambda: (*_OK, CAPACITY, CAPACITY),
            "cuMemsetD8Async": lambda to, byte, size, stream: ctypes.memset(to, byte, size) and _OK,
            "cuMemcpyHtoDAsync": _copy,
            "cuMemcpyDtoHAsync": _copy,
            "cuMemcpyDtoDAsync": _copy,
            "cuPointerGetAttribute": self._ordinal_of,
            "cuLaunchKernel": self._launch,
        }

    def _launch(self, function, *arguments):
        *shape, stream, parameters, extra = arguments
        pointers = (ctypes.c_void_p * self.parameter_count).from_address(parameters)
        values = b"".join(ctypes.string_at(pointer, 8) for pointer in pointers)
        self.launches.append((function, shape, stream, values, extra))
        return _OK

    def _retain(self, device):
        if device in self.busy:
            return _STATUS.CUDA_ERROR_DEVICE_UNAVAILABLE, None
        return *_OK, device + 1

    def _capability(self, attribute, device):
        major, minor = self.capabilities[device]
        return *_OK, {"MAJOR": major, "MINOR": minor}[attribute.name.rpartition("_")[2]]

    def _allocate(self, size):
        if not 0 < size <= CAPACITY:
            error = _STATUS.CUDA_ERROR_OUT_OF_MEMORY if size else _STATUS.CUDA_ERROR_INVALID_VALUE
            return error, None
        block = ctypes.create_string_buffer(b"\xff" * size, size + 16)
        self.blocks[ctypes.addressof(block)] = self.thread.contexts[-1] - 1, block
        return *_OK, ctypes.addressof(block)

    def _ordinal_of(self, attribute, address):
        for start, (ordinal, block) in self.blocks.items():
            if start <= address < start + len(block):
                return *_OK, ordinal
        return _STATUS.CUDA_ERROR_INVALID_VALUE, None


def _copy(target, source, size, stream):
    ctypes.memmove(target, source, size)
    return _OK

"""A NumPy model of the stored layout, and a way to see what is really stored."""

import time

import numpy as np
import pytest

import onert_backend as ob

IMAGE_TYPES = ["TEXTURE_3D", "TEXTURE_2D", "TEXTURE_ARRAY", "IMAGE_BUFFER"]
STORAGE_TYPES = [*IMAGE_TYPES, "BUFFER"]


def values_of(shape, data_type="float32", seed=0):
    """Values that are never zero, unlike the padding, and that a half cannot hold exactly."""
    values = np.random.default_rng(seed).uniform(1, 100, shape)
    return np.asarray(values).astype(ob.DataType(data_type).numpy)


def texels_of(values, storage_type):
    """Lay BHWC values out as [depth, height, width, 4]."""
    b, h, w, c = values.shape
    sliced = np.pad(values, [(0, 0)] * 3 + [(0, -c % 4)]).reshape(b, h, w, -1, 4)
    if storage_type == "TEXTURE_2D":
        return sliced.transpose(1, 3, 2, 0, 4).reshape(1, -1, w * b, 4)
    return sliced.transpose(3, 1, 2, 0, 4).reshape(-1, h, w * b, 4)


def assert_stores(backend, tensor, values):
    """Read the OpenCL object as a host would, and compare it with the model."""
    import pyopencl as cl

    expected = texels_of(values, tensor.descriptor.storage_type)
    actual = np.empty(expected.shape, expected.dtype)
    if tensor.cl_buffer is None:
        region = expected.shape[2::-1]
        cl.enqueue_copy(backend.queue, actual, tensor.cl_memory, origin=(0, 0, 0), region=region)
    else:
        cl.enqueue_copy(backend.queue, actual, tensor.cl_buffer, src_offset=tensor.cl_offset)
    assert actual.tobytes() == expected.tobytes()


def built(backend, info, **options):
    """Return an allocated tensor, from a manager of its own."""
    manager = backend.memory_manager()
    tensor = manager.build_tensor(0, info, **options)
    manager.start_lifetime(0)
    manager.allocate()
    return tensor


def dense(backend, values, **options):
    tensor = backend.allocate(values.nbytes).tensor(0, values.shape, values.dtype, **options)
    tensor.write(values)
    return tensor


def assert_only_we_hold(objects):
    """A driver's thread may drop its references just after it reports a command as done."""
    for _ in range(1000):
        if all(memory.reference_count == 1 for memory in objects):
            return
        time.sleep(0.01)
    pytest.fail("an OpenCL object was not released")

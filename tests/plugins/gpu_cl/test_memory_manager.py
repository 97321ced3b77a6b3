"""Shapes, the fallback of storage types, the reserver, reuse and freeing."""

import itertools

import numpy as np
import pytest

import onert_backend as ob
from onert_backend_gpu_cl import BHWC, Precision, StorageType
from onert_backend_gpu_cl.limits import Extent
from tests.plugins.gpu_cl.support import (
    IMAGE_TYPES,
    STORAGE_TYPES,
    assert_only_we_hold,
    built,
    values_of,
)

INFO = ob.OperandInfo((2, 3, 5, 6), "float32")
STORED_BYTES = 2 * 3 * 5 * 8 * 4
EXTENTS = {
    "TEXTURE_3D": Extent(10, 3, 2),
    "TEXTURE_2D": Extent(10, 6),
    "TEXTURE_ARRAY": Extent(10, 3, 2),
    "IMAGE_BUFFER": Extent(60),
}


def storage_for(backend, info, wanted):
    tensor = backend.memory_manager().build_tensor(0, info, storage_type=wanted)
    return tensor.descriptor.storage_type


def limit(backend, storage_type, **changes):
    backend.image_limits[storage_type] = backend.image_limits[storage_type]._replace(**changes)


def one_of_each(backend):
    manager = backend.memory_manager()
    tensors = [manager.build_tensor(name, INFO, storage_type=name) for name in STORAGE_TYPES]
    for name in STORAGE_TYPES:
        manager.start_lifetime(name)
    return manager, tensors


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((), (1, 1, 1, 1)),
        ((2,), (2, 1, 1, 1)),
        ((2, 3), (2, 1, 1, 3)),
        ((2, 3, 5), (2, 1, 3, 5)),
        ((2, 3, 5, 7), (2, 3, 5, 7)),
        ((2, 3, 4, 5, 7), (6, 4, 5, 7)),
    ],
)
def test_shape_becomes_bhwc(backend, shape, expected):
    assert built(backend, ob.OperandInfo(shape, "float32")).bhwc == expected


def test_options_are_enums_or_names_in_any_case(open_backend):
    backend = open_backend(precision="f16", storage_type=StorageType.TEXTURE_2D)
    assert built(backend, INFO).descriptor == ("float16", "TEXTURE_2D", "BHWC")
    tensor = built(backend, INFO, precision=Precision.F32, storage_type="image_buffer")
    assert tensor.descriptor == ("float32", "IMAGE_BUFFER", "BHWC")
    with pytest.raises(ob.InvalidInputError, match="Use one of: F32, F16, F32_F16"):
        open_backend(precision="F8")


def test_storage_falls_back_in_order_as_the_limits_tighten(backend):
    for storage_type, extent in EXTENTS.items():
        limit(backend, storage_type, extent=extent)
        assert storage_for(backend, INFO, "TEXTURE_3D") == storage_type
        limit(backend, storage_type, extent=extent._replace(width=extent.width - 1))
    assert storage_for(backend, INFO, "TEXTURE_3D") == "BUFFER"


@pytest.mark.parametrize(
    ("wanted", "extent", "expected"),
    [
        ("TEXTURE_3D", Extent(10, 3, 1), "TEXTURE_2D"),
        ("TEXTURE_2D", Extent(10, 5), "TEXTURE_ARRAY"),
        ("TEXTURE_ARRAY", Extent(10, 2, 2), "IMAGE_BUFFER"),
    ],
)
def test_height_and_depth_are_limited_too(backend, wanted, extent, expected):
    limit(backend, wanted, extent=extent)
    assert storage_for(backend, INFO, wanted) == expected


def test_storage_falls_back_when_the_format_is_unsupported(backend):
    limit(backend, "TEXTURE_2D", data_types={ob.DataType.FLOAT16})
    assert storage_for(backend, INFO, "TEXTURE_2D") == "TEXTURE_ARRAY"
    backend.image_limits.clear()
    assert storage_for(backend, INFO, "TEXTURE_2D") == "BUFFER"


def test_storage_falls_back_at_the_limit_of_the_real_device(backend):
    width = backend.queue.device.image2d_max_width
    widest, wider = (ob.OperandInfo(b, "float32") for b in (width, width + 1))
    assert storage_for(backend, widest, "TEXTURE_2D") == "TEXTURE_2D"
    assert storage_for(backend, wider, "TEXTURE_2D") == "IMAGE_BUFFER"


@pytest.mark.parametrize(
    "info",
    [
        ob.OperandInfo((0, 4), "float32"),
        ob.OperandInfo((2, 4), "int64"),
        ob.OperandInfo((2, 4), "int4"),
        ob.OperandInfo((2, 4), "float32", dynamic=True),
    ],
)
def test_what_no_image_can_hold_goes_in_a_buffer(backend, info):
    assert storage_for(backend, info, "TEXTURE_3D") == "BUFFER"


def test_reserver_records_tensors_and_hands_out_the_next_free_id(backend):
    manager = backend.memory_manager()
    for index in (7, 2, ("conv", 0)):
        manager.build_tensor(index, INFO, precision="F16")
    reserver = manager.reserver
    assert reserver[2] == (BHWC(2, 3, 5, 6), ("float16", "BUFFER", "BHWC"))
    assert (reserver.add(reserver[2]), reserver.next_id) == (8, 9)
    assert list(reserver) == [7, 2, ("conv", 0), 8]


def test_capacity_counts_buffers_and_images(backend):
    manager, _ = one_of_each(backend)
    assert manager.capacity == 5 * STORED_BYTES
    assert [plan.size for plan in manager.plans] == [STORED_BYTES]


@pytest.mark.parametrize("storage_type", IMAGE_TYPES)
def test_smaller_tensor_reuses_an_image_of_its_format(open_backend, storage_type):
    manager = open_backend(storage_type=storage_type).memory_manager()
    infos = [ob.OperandInfo((1, 2, 3, 3), "float32"), INFO, ob.OperandInfo((1, 4), "int32")]
    small, large, integers = (manager.build_tensor(*entry) for entry in enumerate(infos))
    for index in range(3):
        manager.start_lifetime(index)
        manager.finish_lifetime(index)
    manager.allocate()
    assert small.cl_memory is large.cl_memory is not integers.cl_memory
    assert manager.capacity == STORED_BYTES + 16


def test_tensors_that_live_together_keep_their_values(backend):
    rng, manager = np.random.default_rng(0), backend.memory_manager()
    tensors, live, events = {}, [], []
    for index, storage_type in zip(range(80), itertools.cycle(STORAGE_TYPES), strict=False):
        info = ob.OperandInfo(rng.integers(1, 7, 4), "float32")
        tensors[index] = manager.build_tensor(index, info, storage_type=storage_type)
        manager.start_lifetime(index)
        live.append(index)
        events.append(("birth", index))
        if len(live) > 8:
            manager.finish_lifetime(dead := live.pop(rng.integers(len(live))))
            events.append(("death", dead))
    manager.allocate()
    for event, index in events:
        values = values_of(tensors[index].shape, seed=index)
        if event == "birth":
            tensors[index].write(values)
        else:
            np.testing.assert_array_equal(tensors[index].read(), values)


def test_deallocate_releases_every_object_and_allows_another_allocate(backend, cl):
    manager, tensors = one_of_each(backend)
    manager.allocate()
    watched = [cl.MemoryObject.from_int_ptr(tensor.cl_memory.int_ptr) for tensor in tensors]
    manager.deallocate()
    backend.synchronize()
    assert_only_we_hold(watched)
    for tensor in tensors:
        with pytest.raises(ob.StateError, match="closed"):
            _ = tensor.cl_memory
    manager.allocate()
    assert not any(tensor.read().any() for tensor in tensors)


def test_failure_to_create_an_image_leaks_nothing(backend, cl, monkeypatch):
    create_image, watched = cl.create_image, []

    def create_two(context, *arguments, **options):
        if len(watched) == 2:
            cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 60)  # fails as a full device does
        image = create_image(context, *arguments, **options)
        watched.append(cl.MemoryObject.from_int_ptr(image.int_ptr))
        return image

    monkeypatch.setattr(cl, "create_image", create_two)
    manager, tensors = one_of_each(backend)
    with pytest.raises(ob.CapacityError, match=r"out of memory while creating a TEXTURE_ARRAY"):
        manager.allocate()
    assert not manager.is_allocated
    assert [tensor.buffer for tensor in tensors] == [None] * 5
    assert_only_we_hold(watched)

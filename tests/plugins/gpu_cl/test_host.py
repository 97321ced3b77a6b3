"""Working in the host's context, queue and memory."""

import numpy as np
import pytest

import onert_backend as ob
from tests.plugins.gpu_cl.support import built, dense, texels_of, values_of

SAMPLE_ROW = """
kernel void sample_row(read_only IMAGE image, global float4 *row) {
    const int x = get_global_id(0);
    row[x] = read_imagef(image, POSITION);
}
"""


def test_backend_takes_the_hosts_context_and_queue(open_backend, backend, cl):
    context = cl.Context([backend.queue.device])
    queue = cl.CommandQueue(context)
    assert open_backend(context=context).queue.context == context
    hosted = open_backend(queue=queue)
    assert (hosted.context, hosted.queue) == (context, queue)

    array = cl.array.to_device(queue, np.arange(8, dtype="float32"))
    with hosted.wrap(array[3:6]) as arena:
        tensor = arena.tensor(4, 2, "float32")
        tensor.accumulate(tensor)
        assert (tensor.cl_memory, tensor.cl_offset) == (array.base_data, 16)
    np.testing.assert_array_equal(array.get(), [0, 1, 2, 3, 8, 10, 6, 7])


def test_unusable_context_or_queue_is_refused(open_backend, backend, cl):
    with pytest.raises(ob.InvalidInputError, match=r"takes a pyopencl\.Context"):
        open_backend(context=0)
    with pytest.raises(ob.InvalidInputError, match="another context"):
        open_backend(context=cl.Context([backend.queue.device]), queue=backend.queue)
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(ob.InvalidInputError, match="in-order queue"):
        open_backend(queue=cl.CommandQueue(backend.context, properties=unordered))


def test_overlap_between_a_buffer_and_its_sub_buffer_is_seen(backend, cl):
    step = backend.queue.device.mem_base_addr_align // 8
    buffer = cl.Buffer(backend.context, cl.mem_flags.READ_WRITE, 4 * step)
    whole, tail = backend.wrap(buffer), backend.wrap(buffer.get_sub_region(step, 3 * step))
    source, target = (arena.tensor(0, 3 * step, "uint8") for arena in (whole, tail))
    source.write(values := values_of(3 * step, "uint8"))
    target.copy_from(source)
    np.testing.assert_array_equal(whole.tensor(step, 3 * step, "uint8").read(), values)


@pytest.mark.parametrize("share", [False, True])
def test_host_can_make_a_sub_buffer_of_every_built_tensor(backend, cl, share):
    registry = ob.TensorRegistry()
    with ob.TensorBuilder(registry, backend, optimizer=ob.Adam(), share=share) as builder:
        for index in range(6):
            info = ob.OperandInfo((1, 4 * index + 4), "float32", constant=index < 3)
            builder.register_tensor_info(index, info)
            builder.notify_first_use(index)
        builder.allocate()
        weights = registry.trainable_tensors.values()
        variables = [variable for weight in weights for variable in weight.opt_vars]
        for seed, tensor in enumerate((*weights, *variables, *registry.non_const_tensors.values())):
            tensor.write(values := values_of(tensor.shape, seed=seed))
            own = tensor.cl_memory.get_sub_region(tensor.cl_offset, values.nbytes)
            cl.enqueue_copy(backend.queue, seen := np.empty_like(values), own)
            np.testing.assert_array_equal(seen, values)


def test_unusable_memory_is_refused(backend, cl):
    foreign = cl.Context([backend.queue.device])
    for memory, reason in [
        (np.zeros(4), "wraps a pyopencl Buffer"),
        (cl.Buffer(foreign, cl.mem_flags.READ_WRITE, 16), "another OpenCL context"),
        (cl.Buffer(backend.context, cl.mem_flags.READ_ONLY, 16), "READ_WRITE"),
        (cl.array.empty(backend.queue, 8, "float32")[::2], "not contiguous"),
    ]:
        with pytest.raises(ob.InvalidInputError, match=reason):
            backend.wrap(memory)


def test_arena_tensor_is_dense_whatever_the_options(open_backend, cl):
    backend = open_backend(precision="F16", storage_type="TEXTURE_2D")
    tensor, raw = dense(backend, values := values_of((2, 3))), np.empty((2, 3), "float32")
    cl.enqueue_copy(backend.queue, raw, tensor.cl_memory)
    np.testing.assert_array_equal(raw, values)


def test_plain_tensor_in_our_arena_is_a_valid_source(backend):
    values = values_of(5)
    plain, target = ob.Tensor(ob.OperandInfo(5, "float32")), dense(backend, values)
    plain.set_buffer(dense(backend, values).buffer)
    target.accumulate(plain)
    np.testing.assert_array_equal(target.read(), 2 * values)


@pytest.mark.parametrize(
    ("storage_type", "image", "position", "row"),
    [
        ("TEXTURE_2D", "image2d_t", "(int2)(x, 3)", (0, 3)),
        ("TEXTURE_3D", "image3d_t", "(int4)(x, 2, 1, 0)", (1, 2)),
        ("TEXTURE_ARRAY", "image2d_array_t", "(int4)(x, 2, 1, 0)", (1, 2)),
        ("IMAGE_BUFFER", "image1d_buffer_t", "x + 50", (1, 2)),
    ],
)
def test_hosts_kernel_samples_the_image(backend, cl, storage_type, image, position, row):
    values = values_of((2, 3, 5, 6))
    tensor = built(backend, ob.OperandInfo(values.shape, "float32"), storage_type=storage_type)
    tensor.write(values)
    result = dense(backend, np.zeros((10, 4), "float32"))
    source = SAMPLE_ROW.replace("IMAGE", image).replace("POSITION", position)
    kernel = cl.Kernel(cl.Program(backend.context, source).build(), "sample_row")
    kernel(backend.queue, (10,), None, tensor.cl_memory, result.cl_memory)
    np.testing.assert_array_equal(result.read(), texels_of(values, storage_type)[row])

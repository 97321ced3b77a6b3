"""What a host would write by hand on gpu_cl's queue: one line of OpenCL C for each operation."""

import numpy as np
import pyopencl as cl

from onert_backend.testing.workloads import FILL_VALUE, Job, OnBackend, axes_between

SOURCE = """
#define I get_global_id(0)
kernel void fill(global float *to) { to[I] = VALUE; }
kernel void accumulate(global float *to, global const float *of) { to[I] += of[I]; }
kernel void to_half(global half *to, global const float *of) {
    vstore_half8_rte(vload8(I, of), I, to);
}

#define IMAGE (get_global_id(1) * get_global_size(0) * CHANNELS)
#define PLANAR (IMAGE + c * get_global_size(0) + I)
#define INTERLEAVED (IMAGE + I * CHANNELS + c)
kernel void to_NCHW(global float *to, global const float *of) {
    for (int c = 0; c < CHANNELS; c++) to[PLANAR] = of[INTERLEAVED];
}
kernel void to_NHWC(global float *to, global const float *of) {
    for (int c = 0; c < CHANNELS; c++) to[INTERLEAVED] = of[PLANAR];
}
"""


class OnPlainKernels(OnBackend):
    """A work-item for each value, for each eight halves, or for each pixel.

    The arguments are set once, so a call does nothing but enqueue.
    """

    def __init__(self, backend):
        super().__init__(backend)
        self.queue = backend.queue

    def fill(self, target):
        return self.launch("fill", (target.size,), target)

    def accumulate(self, target, source):
        return self.launch("accumulate", (target.size,), target, source)

    def copy(self, source, data_type):
        assert data_type == "float16"
        return self.launch("to_half", (source.size // 8,), np.zeros_like(source, "float16"), source)

    def change_layout(self, source, layout, new_layout):
        n, h, w, c = (source.shape[layout.index(axis)] for axis in "NHWC")
        target = np.zeros(source.transpose(axes_between(layout, new_layout)).shape, source.dtype)
        return self.launch(f"to_{new_layout}", (h * w, n), target, source, channels=c)

    def launch(self, name, items, *arrays, channels=1):
        options = [f"-DVALUE={FILL_VALUE}f", f"-DCHANNELS={channels}"]
        kernel = cl.Kernel(cl.Program(self.queue.context, SOURCE).build(options), name)
        tensors = [self.tensor(array) for array in arrays]
        kernel.set_args(*(tensor.cl_memory for tensor in tensors))
        return Job(
            lambda: cl.enqueue_nd_range_kernel(self.queue, kernel, items, None),
            self.queue.finish,
            lambda: tensors[0].read(),  # Naming them all keeps them all alive.
        )

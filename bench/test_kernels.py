"""Each operation on each available backend, through the public API, beside NumPy in place."""

import timeit

import ml_dtypes
import numpy as np
import pytest

import onert_backend as ob

SIZES = {"4 KiB": 4 << 10, "1 MiB": 1 << 20, "256 MiB": 256 << 20}

# How many times faster than NumPy cpu-numba must be, at each size.
TARGETS = {
    "fill": (0.5, 0.9, 1.3),
    "copy": (0.5, 0.9, 1.3),
    "to float16": (0.5, 4, 4),
    "to bfloat16": (0.5, 1.5, 1.5),
    "NHWC to NCHW, 64 channels": (0.5, 1.3, 1.3),
    "NCHW to NHWC, 64 channels": (0.5, 1.3, 1.3),
    "NHWC to NCHW, 3 channels": (0.5, 1.3, 1.3),
    "NCHW to NHWC, 3 channels": (0.5, 1.3, 1.3),
    "accumulate": (0.5, 0.8, 0.9),
    "SGD": (0.5, 1, 1),
    "momentum": (0.5, 1, 1),
    "Adam": (0.5, 3, 3),
    "AdamW": (0.5, 3, 3),
}

OPTIMIZERS = {
    "SGD": ob.SGD(),
    "momentum": ob.SGD(momentum=0.9),
    "Adam": ob.Adam(),
    "AdamW": ob.AdamW(),
}


def pair(backend, shape, data_type="float32", layout="UNKNOWN"):
    """Return a tensor and an array of the same random values, away from the subnormals."""
    array = (1 + np.random.default_rng(0).random(shape, np.float32)).astype(data_type)
    tensor = backend.allocate(array.nbytes).tensor(0, shape, array.dtype, layout=layout)
    tensor.write(array)
    return tensor, array


def layout_change(backend, name, count):
    source, _, target, channels, _ = name.replace(",", "").split()
    pixels = count // int(channels)
    batch = max(1, pixels // 65536)
    sizes = {"N": batch, "H": pixels // batch // 16, "W": 16, "C": int(channels)}
    (s, a), (t, b) = (
        pair(backend, [sizes[k] for k in order], layout=order) for order in (source, target)
    )
    view = a.transpose([source.index(axis) for axis in target])
    return lambda: t.copy_from(s), lambda: np.copyto(b, view)


def optimizer_step(backend, name, count):
    (memory, w), (gradient, g), (mean, m), (square, v) = (pair(backend, count) for _ in range(4))
    weights, scratch = backend.tensor_types.trainable(memory.info), np.empty_like(w)
    weights.set_buffer(memory.buffer)
    optimizer = OPTIMIZERS[name]
    for variable in (mean, square)[: optimizer.variable_count]:
        weights.append_opt_var(variable)

    def numpy_sgd():
        np.subtract(w, np.multiply(g, 1e-2, out=scratch), out=w)

    def numpy_adam():
        np.add(np.multiply(m, 0.9, out=m), np.multiply(g, 0.1, out=scratch), out=m)
        np.multiply(np.square(g, out=scratch), 0.001, out=scratch)
        np.add(np.multiply(v, 0.999, out=v), scratch, out=v)
        np.divide(m, np.add(np.sqrt(v, out=scratch), 1e-7, out=scratch), out=scratch)
        np.subtract(w, np.multiply(scratch, 1e-3, out=scratch), out=w)

    def numpy_momentum():
        np.add(np.multiply(m, 0.9, out=m), g, out=m)
        np.subtract(w, np.multiply(m, 1e-2, out=scratch), out=w)

    def numpy_adamw():
        np.multiply(w, 1 - 1e-5, out=w)
        numpy_adam()

    peers = {"SGD": numpy_sgd, "momentum": numpy_momentum, "Adam": numpy_adam, "AdamW": numpy_adamw}
    return lambda: optimizer.apply(weights, gradient, step=9), peers[name]


def contestants(backend, name, count):
    """Return our operation and NumPy's, on `count` float32 values."""
    if "channels" in name:
        return layout_change(backend, name, count)
    if name in OPTIMIZERS:
        return optimizer_step(backend, name, count)
    data_type = {"to float16": np.float16, "to bfloat16": ml_dtypes.bfloat16}.get(name, np.float32)
    (s, a), (t, b) = pair(backend, count), pair(backend, count, data_type)
    if name == "fill":
        return lambda: t.fill(0.5), lambda: b.fill(0.5)
    if name == "accumulate":
        return lambda: t.accumulate(s), lambda: np.add(b, a, out=b)
    return lambda: t.copy_from(s), lambda: np.copyto(b, a, casting="unsafe")


@pytest.fixture(scope="module")
def rows():
    return {}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize(
    "device", [status.name for status in ob.list_backends() if status.available]
)
def test_kernel(benchmark, record, rows, device, name, size):
    backend = ob.get_backend(device)
    ours, numpy = contestants(backend, name, SIZES[size] // 4)
    calls, numpy_seconds = max(1, min(500, (16 << 20) // SIZES[size])), []

    def our_round():
        for _ in range(calls):
            ours()
        backend.synchronize()

    def numpy_round():  # Taking turns gives both the same share of any noise.
        numpy_seconds.append(timeit.timeit(numpy, number=calls))

    benchmark.group = f"kernels at {size}"
    benchmark.pedantic(our_round, setup=numpy_round, rounds=25 if calls > 1 else 3, warmup_rounds=1)
    speed_up = min(numpy_seconds) / benchmark.stats["min"]
    if (device, name) not in rows:
        rows[device, name] = {"backend": device, "operation": name, **dict.fromkeys(SIZES, "")}
        record("Kernels: times faster than NumPy", rows[device, name])
    rows[device, name][size] = f"{speed_up:.2f}"
    assert device != "cpu-numba" or speed_up >= TARGETS[name][list(SIZES).index(size)]

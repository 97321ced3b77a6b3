"""`apply_all` on cpu-numba, beside PyTorch's fused Adam and beside the memory's bandwidth."""

import math
import time
import timeit

import numpy as np
import pytest
import torch

import onert_backend as ob

VWW = "mlperf_vww_f32"
GENERATED = {
    "300 of 1,024 values": [(1024,)] * 300,
    "20 of 1,048,576 values": [(1 << 20,)] * 20,
}
TARGETS = {VWW: 5, "300 of 1,024 values": 5, "20 of 1,048,576 values": 1}  # times faster

# A step reads the weight, the gradient and both moments, and writes all but the gradient.
ADAM_BYTES_PER_VALUE = 7 * 4
LEAD_IN_SECONDS = 0.05  # PyTorch's threads spin for some milliseconds after their work.


def weight_shapes(model):
    graph = ob.load_model(model)
    weights = [o for o in graph.operands if o.role is ob.Role.CONSTANT and o.data_type == "float32"]
    return [weight.shape for weight in weights]


def contestants(shapes):
    """Return our registry and PyTorch's parameters, with the same weights and gradients."""
    registry, rng, parameters = ob.TensorRegistry(), np.random.default_rng(0), []
    builder = ob.TensorBuilder(registry, ob.get_backend("cpu-numba"), optimizer=ob.Adam())
    for index, shape in enumerate(shapes):
        info = ob.OperandInfo(shape, "float32", constant=True)
        builder.register_tensor_info(index, info)
        builder.register_backward_tensor_info(index, info)
        builder.notify_backward_first_use(index)
    builder.allocate()
    builder.allocate_backward()
    for index, shape in enumerate(shapes):
        values, gradient = rng.standard_normal((2, *shape), np.float32)
        registry.trainable_tensors[index].write(values)
        registry.gradient_tensors[index].write(gradient)
        parameters.append(torch.tensor(values))
        parameters[-1].grad = torch.tensor(gradient)
    return registry, parameters


def seconds_of(job, calls):
    """Time a job once its own threads are awake, and those of the job before have gone to sleep."""
    settled = time.perf_counter() + LEAD_IN_SECONDS
    while time.perf_counter() < settled:
        job()
    return timeit.timeit(job, number=calls) / calls


def fastest(jobs, calls):
    """Return each job's best seconds. Taking turns gives all the same share of any noise."""
    rounds = [[seconds_of(job, calls) for job in jobs] for _ in range(40)]
    return np.min(rounds, axis=0)


@pytest.mark.parametrize("name", TARGETS)
def test_apply_all(request, record, name):
    if name == VWW:
        shapes = weight_shapes(request.getfixturevalue("shared") / f"models/{VWW}.tflite")
    else:
        shapes = GENERATED[name]
    count = sum(map(math.prod, shapes))
    registry, parameters = contestants(shapes)
    adam, fused = ob.Adam(), torch.optim.Adam(parameters, fused=True)

    def one_by_one():
        for index, weight in registry.trainable_tensors.items():
            adam.apply(weight, registry.gradient_tensors[index], step=9)

    # The bandwidth is that of the fastest addition in place over as much memory, ours or PyTorch's.
    arena = ob.get_backend("cpu-numba").allocate(16 * count)
    total, term = (arena.tensor(8 * count * k, 2 * count, "float32") for k in range(2))
    term.fill(1)
    torch_total, torch_term = torch.from_dlpack(total), torch.from_dlpack(term)
    jobs = (
        lambda: adam.apply_all(registry, step=9),
        lambda: adam.apply_all(registry, step=9, max_norm=1),
        one_by_one,
        fused.step,
        lambda: total.accumulate(term),
        lambda: torch_total.add_(torch_term),
    )
    ours, clipped, singly, theirs, *additions = fastest(jobs, calls=max(1, 2_000_000 // count))
    moved, bandwidth = ADAM_BYTES_PER_VALUE * count / ours, 3 * total.total_size / min(additions)
    record(
        "One Adam step in float32, in microseconds",
        {
            "weights": f"{name}'s {len(shapes)}" if name == VWW else name,
            "apply_all": round(ours * 1e6),
            "with clipping": round(clipped * 1e6),
            "apply for each": round(singly * 1e6),
            "PyTorch, fused": round(theirs * 1e6),
            "times faster": f"{theirs / ours:.1f}",
            "GB/s": f"{moved / 1e9:.0f}",
            "share of bandwidth": f"{moved / bandwidth:.0%}",
        },
    )
    assert theirs / ours >= TARGETS[name]

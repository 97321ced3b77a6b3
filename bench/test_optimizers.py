"""`apply_all` on cpu-numba, beside PyTorch's fused Adam and beside the memory's bandwidth."""

import math

import pytest

import onert_backend as ob
from bench.support import fastest
from onert_backend.testing.peers import OnTorch
from onert_backend.testing.workloads import (
    OPERATIONS,
    WEIGHT_SHAPES,
    OnBackend,
    step_all,
    values_of,
)

VWW = "mlperf_vww_f32"
TARGETS = {VWW: 5, "300x4KiB": 5, "20x4MiB": 1}  # times faster

# A step reads the weight, the gradient and both moments, and writes all but the gradient.
ADAM_BYTES_PER_VALUE = 7 * 4
LEAD_IN_SECONDS = 0.05  # PyTorch's threads spin for some milliseconds after their work.


def weight_shapes(model):
    graph = ob.load_model(model)
    weights = [o for o in graph.operands if o.role is ob.Role.CONSTANT and o.data_type == "float32"]
    return [weight.shape for weight in weights]


def other_ways(on, shapes):
    """Return the jobs of a step with clipping, and of a step for each weight in turn."""
    adam = ob.Adam()
    registry = on.weights(adam, [values_of(shape) for shape in shapes], values_of(99))

    def one_by_one():
        for index, weight in registry.trainable_tensors.items():
            adam.apply(weight, registry.gradient_tensors[index])

    last = registry.trainable_tensors[len(shapes) - 1]
    return on.job(lambda: adam.apply_all(registry, max_norm=1), last), on.job(one_by_one, last)


@pytest.mark.parametrize("name", TARGETS)
def test_apply_all(request, record, name):
    if name == VWW:
        shapes = weight_shapes(request.getfixturevalue("shared") / f"models/{VWW}.tflite")
    else:
        shapes = WEIGHT_SHAPES[name]
    count = sum(map(math.prod, shapes))
    contestants = cpu, _ = OnBackend(ob.get_backend("cpu-numba")), OnTorch("cpu")

    # The bandwidth is that of the fastest addition in place over as much memory, ours or PyTorch's.
    term_bytes = 8 * count
    jobs = (
        *(step_all(on, shapes) for on in contestants),
        *other_ways(cpu, shapes),
        *(OPERATIONS["accumulate"](on, term_bytes) for on in contestants),
    )
    ours, theirs, clipped, singly, *additions = fastest(
        jobs, calls=max(1, 2_000_000 // count), rounds=40, lead_in=LEAD_IN_SECONDS
    )
    moved = ADAM_BYTES_PER_VALUE * count / ours
    bandwidth = 3 * term_bytes / min(additions)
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

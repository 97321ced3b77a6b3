"""How the builder's time grows with the number of tensors."""

import timeit

import pytest

import onert_backend as ob


def build(count, share):
    """A forward pass that keeps every fourth activation, with a weight for every tenth."""
    backend = ob.get_backend("cpu-numba")
    builder = ob.TensorBuilder(ob.TensorRegistry(), backend, optimizer=ob.Adam(), share=share)
    for index in range(count):
        info = ob.OperandInfo((1 + index * 7 % 64, 4), "float32", constant=index % 10 == 9)
        builder.register_tensor_info(index, info)
        builder.notify_first_use(index)
        if index % 4:
            builder.notify_last_use(index - 1)
    builder.allocate()


@pytest.mark.parametrize("share", [False, True])
def test_builder_scales(record, share):
    small, large = (
        min(
            timeit.repeat(lambda n=n: build(n, share), "import gc; gc.enable()", number=1, repeat=3)
        )
        for n in (10_000, 100_000)
    )
    row = {"share": str(share), "10,000, s": f"{small:.2f}", "100,000, s": f"{large:.2f}"}
    record("Registering, notifying and allocating", row | {"ratio": f"{large / small:.1f}"})
    assert large <= 15 * small

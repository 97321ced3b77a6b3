import numpy as np
import pytest

import onert_backend as ob


@pytest.mark.parametrize("optimizer", [ob.SGD(learning_rate=0.1), ob.Adam(learning_rate=0.01)])
@pytest.mark.parametrize(
    ("data_type", "tolerance"), [("float32", 1e-5), ("float64", 1e-12), ("float16", 2e-2)]
)
def test_optimizer_matches_the_formula(cpu, optimizer, data_type, tolerance):
    registry, rng = ob.TensorRegistry(), np.random.default_rng(0)
    builder = ob.TensorBuilder(registry, cpu, optimizer=optimizer)
    builder.register_tensor_info(0, ob.OperandInfo((101,), data_type, constant=True))
    builder.allocate()
    weights, gradient = registry.get_tensor(0), cpu.allocate(808).tensor(0, 101, data_type)
    weights.write(rng.normal(size=101))

    w, m, v = weights.read().astype(float), 0, 0
    for step in range(1, 21):
        gradient.write(rng.normal(size=101))
        optimizer.apply(weights, gradient, step=step)
        g = gradient.read().astype(float)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        adam = 0.01 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (np.sqrt(v) + 1e-7)
        w -= adam if isinstance(optimizer, ob.Adam) else 0.1 * g
    np.testing.assert_allclose(weights.read(), w, rtol=0, atol=tolerance)

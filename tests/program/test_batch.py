"""A model at another batch, where its shapes can only be scaled."""

import numpy as np
import pytest

import onert_backend as ob
from tests.tflite_builder import ModelBuilder


def test_empty_tensor_takes_the_batch(write):
    builder = ModelBuilder()
    inputs = [builder.input((1, 4)), builder.input((1, 0))]
    y = builder.op("CONCATENATION", inputs, builder.tensor((1, 4)), "ConcatenationOptions", axis=1)
    graph = ob.load_model(write(builder.finish(y), "model.tflite"))
    with ob.bind(ob.plan_model(graph, batch=3), graph) as model:
        assert [tensor.shape for tensor in model.inputs] == [(3, 4), (3, 0)]


def test_product_of_the_batch_with_itself_is_not_scaled(write):
    builder = ModelBuilder()
    x = builder.input((2, 4))
    y = builder.op("FULLY_CONNECTED", [x, x, -1], builder.tensor((2, 2)), "FullyConnectedOptions")
    graph = ob.load_model(write(builder.finish(y), "model.tflite"))
    with pytest.raises(ob.InvalidInputError, match="multiplies the batch by itself"):
        ob.plan_model(graph, batch=8)


@pytest.mark.parametrize(("axes", "binds"), [((0, 2, 1), True), ((1, 0, 2), False)])
def test_batch_that_leaves_the_first_axis_is_planned_and_not_bound(write, axes, binds):
    builder = ModelBuilder()
    x = np.zeros((1, 5, 4), np.float32)
    inputs = [builder.input(x.shape), builder.constant(np.int32(axes))]
    y = builder.op("TRANSPOSE", inputs, builder.tensor(x.transpose(axes).shape))
    graph = ob.load_model(write(builder.finish(y), "model.tflite"))
    plan = ob.plan_model(graph, batch=3)
    assert plan.size == 2 * 3 * x.nbytes
    if binds:
        assert ob.bind(plan, graph).outputs[0].shape == (3, 4, 5)
    else:
        with pytest.raises(ob.InvalidInputError, match="moves the first axis"):
            ob.bind(plan, graph)

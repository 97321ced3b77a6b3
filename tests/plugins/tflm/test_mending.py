"""Models that LiteRT runs and TFLite Micro gets wrong: a no, and then a repair by `optimize`."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import onert_backend as ob
from tests.plugins.tflm.test_firmware import outputs
from tests.tflite_builder import ModelBuilder

RNG = np.random.default_rng(0)


def in_litert(path, values):
    kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], values)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tobytes()


def custom(builder, name, source):
    output = builder.op("CUSTOM", [source], builder.tensor(builder.shape(source)))
    builder.model.operatorCodes[-1].customCode = name
    return output


def stale_reshape(before=None, after=None):
    """Six rows come out, and the file says one."""
    builder = ModelBuilder()
    source = builder.input((1, 6, 8), shapeSignature=[-1, 6, 8])
    inputs = [before(builder, source) if before else source, builder.constant(np.int32([-1, 8]))]
    rows = builder.op("RESHAPE", inputs, builder.tensor((1, 8), shapeSignature=[-1, 8]))
    negated = builder.op("NEG", [rows], builder.tensor((1, 8), shapeSignature=[-1, 8]))
    return builder.finish(after(builder, negated) if after else negated)


def stale_concatenation():
    builder = ModelBuilder()
    source = builder.input((1, 6, 8))
    joined = builder.tensor((1, 6, 8))
    builder.op("CONCATENATION", [source] * 3, joined, "ConcatenationOptions", axis=0)
    return builder.finish(joined)


def space_to_batch(padding, stored_batch):
    builder = ModelBuilder()
    source = builder.input((1, 6, 8), "int8", 0.5)
    block, paddings = np.int32([2]), np.int32([[padding, padding]])
    inputs = [source, builder.constant(block), builder.constant(paddings)]
    output = builder.tensor((stored_batch, 3 + padding, 8), "int8", 0.5)
    for tensor in (source, output):
        builder.graph.tensors[tensor].quantization.zeroPoint = [7]
    return builder.finish(builder.op("SPACE_TO_BATCH_ND", inputs, output))


@pytest.mark.parametrize(
    ("model", "plain_size", "culprit"),
    [
        (stale_reshape(), 192 + 192, "RESHAPE"),
        (stale_concatenation(), 192 + 576, "CONCATENATION"),
        (space_to_batch(0, 1), 48 + 48, "SPACE_TO_BATCH_ND"),
        (space_to_batch(2, 2), 48 + 80, "SPACE_TO_BATCH_ND"),
        (space_to_batch(2, 1), 48 + 80, "SPACE_TO_BATCH_ND"),
    ],
    ids=["reshape", "concatenation", "dilation", "padding", "dilation and padding"],
)
def test_model_never_fits_until_optimize_has_mended_it(cli, write, model, plain_size, culprit):
    source, small = write(model, "m.tflite"), write("", "s.tflite")
    assert ob.fit(source).size == plain_size
    status, out, _ = cli("plan", source, "--target", "cortex-m4", "--capacity", "1MiB")
    assert (status, f"cannot run {culprit}" in out, "optimize: " in out) == (1, True, True)
    assert cli("check", source).status == 1

    assert ob.optimize(source, small, target="reference64").ok
    assert ob.fit(small, target="reference64", capacity="1MiB").fits
    values = RNG.integers(-99, 99, (1, 6, 8)).astype(ob.load_model(source).operands[0].data_type)
    assert outputs(small, values) == in_litert(source, values)


def test_shapes_are_mended_past_operators_that_litert_does_not_take(write):
    def refused(builder, source):  # Its second input would be the axes.
        return builder.op("REVERSE_V2", [source, source], builder.tensor((1, 6, 8)))

    for before in (lambda builder, source: custom(builder, "Mine", source), refused):
        graph = ob.load_model(write(stale_reshape(before), "m.tflite"))
        assert graph.operands[-1].shape == (6, 8)


def test_stale_shape_that_reaches_a_custom_operator_is_refused(write):
    model = stale_reshape(after=lambda builder, source: custom(builder, "Mine", source))
    with pytest.raises(ob.InvalidInputError, match="cannot be followed through Mine"):
        ob.load_model(write(model, "m.tflite"))


@pytest.mark.parametrize("options", [(), ("--reserve", "1MiB", "--capacity", "1GiB")])
def test_flex_operator_never_fits(cli, write, options):
    builder = ModelBuilder()
    model = write(builder.finish(custom(builder, "FlexErfc", builder.input((4,)))), "m.tflite")
    for command in (("plan", model), ("optimize", model, "-o", model.with_name("s.tflite"))):
        status, out, _ = cli(*command, "--target", "cortex-m4", *options)
        assert (status, "Flex operator needs all of TensorFlow" in out) == (1, True)

"""Guards that only an unusual model reaches."""

from dataclasses import replace

import numpy as np
import pytest

import onert_backend as ob
from onert_backend_tflm.tiling import choosing
from onert_backend_tflm.tiling.folding import folded
from tests.plugins.tflm.test_firmware import chain, with_offsets
from tests.plugins.tflm.vision_networks import VALID, Network, bottlenecks, read
from tests.tflite_builder import ModelBuilder, make, pack, unpack


@pytest.mark.parametrize(("state_offset", "status"), [(64, 0), (32, 1)])
def test_state_in_the_head_must_have_its_bytes_to_itself(cli, write, state_offset, status):
    builder = ModelBuilder()
    terms = [builder.input((8,)), builder.tensor((8,), isVariable=True)]
    model = builder.finish(builder.op("ADD", terms, builder.tensor((8,)), "AddOptions"))
    outcome = cli("check", write(with_offsets(model, 0, state_offset, 32), "m.tflite"))
    assert (outcome.status, 'The state "t1" is overwritten' in outcome.err) == (
        status,
        bool(status),
    )


@pytest.mark.parametrize(("height", "types"), [(3, ["CONV_2D"]), (1, ["PAD", "CONV_2D"])])
def test_pad_is_not_folded_into_a_convolution_that_helium_would_then_get_wrong(height, types):
    net = Network(0, "int8")
    padded = net.pad(net.start((1, height, 12, 4)), (0, 1), (1, 2))
    model = net.finish(net.window("CONV_2D", padded, (1, 5), (2, 2), padding=VALID))
    assert [op.type for op in folded(read(model)).subgraphs[0].operations] == types


def test_operators_keep_their_order_where_metadata_names_them_by_position(write, tmp_path):
    builder = ModelBuilder()
    source = builder.input((1, 8))
    wide = [builder.tensor((64, 8)), builder.tensor((64, 8))]
    for tensor in wide:
        builder.op("BROADCAST_TO", [source, builder.constant(np.int32([64, 8]))], tensor)
    axis = builder.constant(np.int32([0]))
    sums = [builder.op("SUM", [x, axis], builder.tensor((8,)), "ReducerOptions") for x in wide]
    model = unpack(builder.finish(*sums, chain(builder, source, "NEG")))

    def order():
        small = tmp_path / "s.tflite"
        assert ob.optimize(write(pack(model), "m.tflite"), small, target="cortex-m4").ok
        return [op.type for op in ob.load_model(small).subgraphs[0].operations]

    as_stored = ["BROADCAST_TO", "BROADCAST_TO", "SUM", "SUM", "NEG"]
    assert order() != as_stored
    model.metadata = [make("Metadata", name="model_control_dependencies", buffer=1)]
    assert order() == as_stored


def test_tiled_model_that_the_runtime_would_refuse_is_not_taken(write, tmp_path, monkeypatch):
    def with_a_missing_kernel(graph, stages):
        graph = tiled(graph, stages)
        (main,) = graph.subgraphs
        operations = [
            replace(op, options={"activation": "RELU"}) if op.type == "CONCATENATION" else op
            for op in main.operations
        ]
        return replace(graph, subgraphs=(replace(main, operations=tuple(operations)),))

    tiled = choosing.tiled
    monkeypatch.setattr(choosing, "tiled", with_a_missing_kernel)
    model = write(bottlenecks(), "m.tflite")
    fit = ob.optimize(model, tmp_path / "s.tflite", target="cortex-m4", tile=True)
    assert (fit.ok, "CONCATENATION" in fit.firmware.operators) == (True, False)

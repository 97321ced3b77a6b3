"""`optimize --tile`, held to the real interpreter."""

import json
import math

import pytest

import onert_backend as ob
from onert_backend_tflm import probe
from onert_backend_tflm.tiling import choosing as tiling
from tests.plugins.tflm.vision_networks import (
    Network,
    bottlenecks,
    outputs_of,
    random_network,
    with_a_shifted_slice,
)
from tests.tflite_builder import dense_model, make, pack, unpack

MODEL = bottlenecks()


@pytest.fixture
def model(write):
    return write(MODEL, "model.tflite")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.tflite"


@pytest.fixture
def unchecked(monkeypatch):
    """As if tflite-micro were not installed. These tests run the result themselves."""
    monkeypatch.setattr(probe, "is_available", lambda: False)


def work_in(data):
    """Count the multiply-accumulates from the file itself."""
    model, work = unpack(data), 0
    (graph,) = model.subgraphs
    for operator in graph.operators:
        code = model.operatorCodes[operator.opcodeIndex].builtinCode
        if code in (3, 4):  # CONV_2D and DEPTHWISE_CONV_2D
            weights, output = (
                graph.tensors[k].shape for k in (operator.inputs[1], *operator.outputs)
            )
            work += int(math.prod(output[:3])) * int(math.prod(weights))
    return work


def test_the_user_is_told_what_tiling_did(cli, model, out):
    status, text, _ = cli("optimize", model, "-o", out, "--tile")
    assert status == 0
    for words in ("on reference64", "1 PAD", "Tiled", "Extra time", "Flash", "at every stage too"):
        assert words in text
    assert "To register  CONCATENATION, SLICE" in text
    assert "Safe with    any kernels" in text


@pytest.mark.parametrize("percent", ["0", "2.5%", "10"])
def test_the_figures_are_those_of_the_file(cli, model, out, unchecked, percent):
    arguments = "--tile", "--max-extra-work", percent, "--json"
    told, data = json.loads(cli("optimize", model, "-o", out, *arguments).out), out.read_bytes()
    assert told["extra_work"] == pytest.approx(work_in(data) / work_in(MODEL) - 1)
    assert told["extra_work"] <= float(percent.removesuffix("%")) / 100
    assert (told["flash_before"], told["flash_after"]) == (len(MODEL), len(data))
    assert told["arena"] < 0.8 * told["arena_before"]
    assert outputs_of(data, told["arena"]) == outputs_of(MODEL)


@pytest.mark.parametrize("seed", range(5, 13))
def test_a_random_network_keeps_its_bits_and_never_grows(write, out, unchecked, seed):
    path = write(random_network(seed), "random.tflite")
    options = {"target": "reference64", "overlap": seed % 3 == 0, "keep_inputs": seed % 4 == 0}
    plain = ob.optimize(path, out, **options)
    fit = ob.optimize(path, out, tile=True, **options)
    assert fit.size <= plain.size
    assert outputs_of(out.read_bytes(), fit.size) == outputs_of(path.read_bytes())


@pytest.mark.parametrize("target", [None, "cortex-m55"])
def test_optimizing_twice_equals_optimizing_once(model, out, tmp_path, unchecked, target):
    ob.optimize(model, out, target=target, tile=True)
    for tile in (True, False):
        again = ob.optimize(out, tmp_path / "again.tflite", target=target, tile=tile)
        assert not again.change.changed
        assert (tmp_path / "again.tflite").read_bytes() == out.read_bytes()


def test_a_capacity_takes_the_least_time_that_fits(model, out, unchecked):
    def optimized(**options):
        return ob.optimize(model, out, target="cortex-m4", tile=True, **options)

    smallest, free = optimized(capacity=1), optimized(capacity=1, max_extra_work=0)
    assert smallest.size < free.size
    roomy = optimized(capacity=free.size + 2000)
    assert roomy.change.tiling.extra_time < smallest.change.tiling.extra_time - 0.02
    assert optimized(capacity=smallest.size).fits
    assert optimized(capacity="1MiB").change.tiling is None
    out.unlink()
    miss = optimized(capacity=free.size - 1, max_extra_work=0)
    assert (miss.fits, out.exists()) == (False, False)
    assert ("--max-extra-work 10", optimized().size) in [(a.option, a.size) for a in miss.advice]


def test_slices_are_strided_where_they_take_most_of_the_extra_time(write, out, unchecked):
    path = write(bottlenecks(side=96), "large.tflite")
    smallest = ob.optimize(path, out, target="cortex-m55", tile=True, capacity=1)
    fit = ob.optimize(path, out, target="cortex-m55", tile=True)
    assert "STRIDED_SLICE" in set(fit.firmware.operators) - set(smallest.firmware.operators)
    assert fit.change.tiling.extra_time < 0.6 * smallest.change.tiling.extra_time
    assert fit.size < 1.1 * smallest.size
    assert outputs_of(out.read_bytes()) == outputs_of(path.read_bytes())


def test_a_sequence_is_turned_and_tiled(cli, write, out):
    net = Network(0, "int8")
    x = net.reshape(net.start((1, 2000, 3)), (1, 1, 2000, 3))
    x = net.reshape(net.window("CONV_2D", x, (1, 5), depth=16), (1, 2000, 1, 16))
    data = net.finish(net.reshape(net.window("MAX_POOL_2D", x, (8, 1), (8, 1)), (1, 250, 16)))
    status, text, _ = cli("optimize", write(data, "sequence.tflite"), "-o", out, "--tile")
    assert status == 0
    assert all(words in text for words in ("Turned", "strips", "at every stage too"))
    assert outputs_of(out.read_bytes()) == outputs_of(data)


@pytest.mark.parametrize(
    ("name", "most"), [("keras_conv1d", 23_000), ("int16_convs", 60_000), ("channel_pad", 96_000)]
)
def test_what_converters_write_is_tiled(shared, out, name, most):
    fit = ob.optimize(shared / "cases" / f"{name}.tflite", out, tile=True)
    assert fit.change.compared
    assert fit.size <= most


def test_with_no_target_a_miss_advises_tiling(model, out, unchecked):
    size = ob.fit(model, in_place=True, reorder=True).size
    (advice,) = [a for a in ob.fit(model, capacity=size - 1).advice if a.fits]
    tiled = ob.optimize(model, out, tile=True)
    added = tiled.firmware.tail - tiled.change.before.tail
    assert (advice.option, advice.size) == ("optimize --tile", tiled.firmware.head + added)


def test_a_miss_advises_tiling_with_the_size_that_it_reaches(model, out, unchecked):
    size = ob.optimize(model, out, target="cortex-m4", tile=True).size
    planned = ob.fit(model, target="cortex-m4", capacity=size)
    optimized = ob.optimize(model, out, target="cortex-m4", capacity=size)
    for fit, option in ((planned, "optimize --tile"), (optimized, "--tile")):
        assert (option, size, True) in [(a.option, a.size, a.fits) for a in fit.advice]


@pytest.mark.parametrize("hurries", [False, True])
def test_a_wrong_slice_is_refused_and_nothing_is_written(model, out, monkeypatch, hurries):
    right = tiling.tiled
    monkeypatch.setattr(tiling, "tiled", lambda *given: with_a_shifted_slice(right(*given)))
    with pytest.raises(ob.PlanError, match="does not give the original's bits"):
        ob.optimize(model, out, tile=True, progress=lambda progress: hurries and progress.used == 1)
    assert not out.exists()


def test_all_else_in_the_file_is_kept(write, out, unchecked):
    model = unpack(MODEL)
    (graph,) = model.subgraphs
    model.buffers.append(make("Buffer", data=list(b"1.2.3")))
    model.metadata = [make("Metadata", name="version", buffer=len(model.buffers) - 1)]
    ends = {
        end: [make("TensorMap", name=end, tensorIndex=int(getattr(graph, end)[0]))]
        for end in ("inputs", "outputs")
    }
    model.signatureDefs = [make("SignatureDef", signatureKey="run", **ends)]
    original = pack(model) + b"appended labels"
    assert ob.optimize(write(original, "rich.tflite"), out, tile=True).change.tiling

    data = out.read_bytes()
    small = unpack(data)
    (tiled,), (signature,) = small.subgraphs, small.signatureDefs
    assert data.endswith(b"appended labels")
    assert bytes(small.buffers[small.metadata[0].buffer].data) == b"1.2.3"
    for end in ends:
        index = getattr(signature, end)[0].tensorIndex
        assert [index] == list(getattr(tiled, end))
        assert tiled.tensors[index].name == graph.tensors[getattr(graph, end)[0]].name


@pytest.mark.parametrize("stop", [{"time_limit": 0}, {"progress": lambda progress: True}])
def test_a_search_that_is_stopped_still_gives_a_right_model(model, out, unchecked, stop):
    fit = ob.optimize(model, out, tile=True, **stop)
    assert fit.size <= fit.change.before.arena
    assert outputs_of(out.read_bytes(), fit.size) == outputs_of(MODEL)


def test_a_model_with_nothing_to_tile_says_so(write, out):
    fit = ob.optimize(write(dense_model(), "dense.tflite"), out, tile=True)
    assert fit.change.tiling is None
    assert any(note.startswith("Nothing was tiled") for note in fit.notes)


@pytest.mark.parametrize("share", [-0.1, math.nan, math.inf, "10", None, True])
def test_a_share_that_makes_no_sense_is_refused(model, out, share):
    with pytest.raises(ob.InvalidInputError, match="max_extra_work"):
        ob.optimize(model, out, tile=True, max_extra_work=share)


@pytest.mark.parametrize("arguments", [["--tile", "--max-extra-work=-1"], ["--max-extra-work=5"]])
def test_a_bad_limit_is_a_usage_error(cli, model, out, arguments):
    status, _, message = cli("optimize", model, "-o", out, *arguments)
    assert (status, out.exists()) == (2, False)
    assert "--max-extra-work" in message


def test_a_model_in_strips_has_a_fixed_height(write, out, unchecked):
    model = unpack(MODEL)
    for tensor in model.subgraphs[0].tensors:
        if not tensor.buffer and len(tensor.shape) == 4:
            tensor.shapeSignature = [1, -1, *tensor.shape[2:]]
    source = write(pack(model), "open.tflite")

    def open_tensors():
        tensors = unpack(out.read_bytes()).subgraphs[0].tensors
        return [tensor for tensor in tensors if tensor.shapeSignature is not None]

    assert ob.optimize(source, out, target="cortex-m4", keep_inputs=True).change.changed
    assert open_tensors()
    assert ob.optimize(source, out, tile=True).change.tiling
    assert not open_tensors()


def test_a_stale_signature_does_not_stop_tiling(write, model, out, unchecked):
    stale = unpack(MODEL)
    gone = [make("TensorMap", name="scores", tensorIndex=len(stale.subgraphs[0].tensors) + 2)]
    stale.signatureDefs = [make("SignatureDef", signatureKey="run", inputs=[], outputs=gone)]
    fit = ob.optimize(write(pack(stale), "stale.tflite"), out, tile=True)
    assert unpack(out.read_bytes()).signatureDefs[0].outputs == []
    assert fit.size == ob.optimize(model, out, tile=True).size

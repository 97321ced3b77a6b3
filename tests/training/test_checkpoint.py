import contextlib
import functools
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import onert_backend as ob
from tests.support import ROOT

SAMPLE = Path(__file__).parent / "samples" / "checkpoint_v1.safetensors"
SAMPLE_2 = SAMPLE.with_name("checkpoint_v2.safetensors")
INFOS = (
    ob.OperandInfo((2, 3), "float32", constant=True),
    ob.OperandInfo((), "bfloat16", constant=True),
    ob.OperandInfo((5,), "int4", constant=True, quantization=ob.Quantization(0.5)),
    ob.OperandInfo((0, 2), "float16", constant=True),
)


def model(infos=INFOS, optimizer=ob.Adam, frozen=()):
    registry = ob.TensorRegistry()
    builder = ob.TensorBuilder(registry, ob.get_backend("cpu-numba"), optimizer=optimizer())
    for index, info in enumerate(infos):
        builder.register_tensor_info(index, info, trainable=index not in frozen)
    builder.allocate()
    return registry


def tensors(registry):
    return [t for weight in registry.trainable_tensors.values() for t in (weight, *weight.opt_vars)]


def numbered(registry):
    for number, tensor in enumerate(tensors(registry), 1):
        tensor.fill(number)
    return registry


def assert_numbered(registry):
    assert all((t.read() == number).all() for number, t in enumerate(tensors(registry), 1))


def assert_refused(path, registry, cause, **options):
    with pytest.raises(ob.InvalidInputError, match=cause):
        ob.load_checkpoint(registry, path, **options)
    assert not any(tensor.read().any() for tensor in tensors(registry))


def test_version_1_opens_whole():
    registry = model()
    assert ob.load_checkpoint(registry, SAMPLE) == registry.trainable_tensors[0].step_count == 12
    assert_numbered(registry)


def test_version_2_opens_whole():
    registry = model(optimizer=functools.partial(ob.AdamW, master_weights=True))
    assert ob.load_checkpoint(registry, SAMPLE_2) == 34
    assert_numbered(registry)


def test_version_3_opens_whole():
    registry = model()
    assert ob.load_checkpoint(registry, SAMPLE.with_name("checkpoint_v3.safetensors")) == 56
    assert_numbered(registry)
    assert [weight.step_count for weight in registry.trainable_tensors.values()] == [56, 7, 0, 56]


def test_no_flipped_bit_loads_other_values_or_another_step(tmp_path):
    path = tmp_path / "c"
    ob.save_checkpoint(numbered(model(INFOS[:1], ob.SGD)), path, step=1234)
    data, registry = path.read_bytes(), model(INFOS[:1], ob.SGD)
    for position in range(len(data)):
        damaged = bytearray(data)
        damaged[position] ^= 1  # The lowest bit turns a digit into another.
        path.write_bytes(damaged)
        with contextlib.suppress(ob.InvalidInputError):
            assert ob.load_checkpoint(registry, path) == 1234
            assert_numbered(registry)


def test_damaged_version_does_not_switch_the_checksum_off(write):
    data = SAMPLE_2.read_bytes().replace(b'"version":"2"', b'"version":"1"')
    assert_refused(write(data, "c"), model(), "checksum", weights_only=True)


@pytest.mark.parametrize("optimizer", [ob.SGD, functools.partial(ob.SGD, momentum=0.9), ob.AdamW])
def test_weights_alone_load_under_any_optimizer(optimizer):
    registry = model(optimizer=optimizer)
    assert ob.load_checkpoint(registry, SAMPLE, weights_only=True) == 12
    weights = list(registry.trainable_tensors.values())
    assert [np.unique(weight.read()).tolist() for weight in weights] == [[1], [4], [7], []]
    assert not any(variable.read().any() for weight in weights for variable in weight.opt_vars)


def test_unfrozen_layer_starts_afresh_while_the_others_resume(tmp_path):
    ob.save_checkpoint(numbered(model(INFOS[:2], frozen=[0])), tmp_path / "c")
    registry = model(INFOS[:2])
    assert_refused(tmp_path / "c", registry, "weights_only=True")
    ob.load_checkpoint(registry, tmp_path / "c", weights_only=True)
    ob.load_checkpoint(registry, tmp_path / "c", indices=[1])
    assert [tensor.read().max() for tensor in tensors(registry)] == [1, 0, 0, 2, 3, 4]


def test_subset_loads_into_a_model_whose_other_weights_differ():
    registry = model((INFOS[0], ob.OperandInfo((9,), "float32", constant=True)))
    assert_refused(SAMPLE, registry, "give their indices", weights_only=True)
    assert_refused(SAMPLE, registry, '"weight/1" has', indices=[0, 1])
    assert_refused(SAMPLE, registry, "no weight with the index 3", indices=[0, 3])
    assert_refused(SAMPLE, registry, "a list of", indices=0)
    ob.load_checkpoint(registry, SAMPLE, indices=[0])
    assert [tensor.read().max() for tensor in tensors(registry)] == [1, 2, 3, 0, 0, 0]


def test_optimizer_with_as_many_variables_of_another_meaning_is_refused(tmp_path):
    ob.save_checkpoint(numbered(model(INFOS[1:2])), tmp_path / "c")
    other = functools.partial(ob.SGD, momentum=0.9, master_weights=True)
    assert_refused(tmp_path / "c", model(INFOS[1:2], other), "momentum")


def test_checkpoint_is_plain_safetensors(tmp_path):
    ob.save_checkpoint(numbered(model(INFOS[:1])), tmp_path / "c", step=3)
    arrays = safetensors.numpy.load_file(tmp_path / "c")
    found = {name: array.mean() for name, array in arrays.items()}
    assert found == {"weight/0": 1, "opt_var/0/0": 2, "opt_var/0/1": 3}


def test_checkpoint_gets_the_permissions_of_any_new_file(tmp_path, write):
    ob.save_checkpoint(model(), tmp_path / "c")
    assert (tmp_path / "c").stat().st_mode == write("").stat().st_mode


def test_truncated_or_damaged_file_changes_no_tensor(write):
    data = SAMPLE.read_bytes()
    for length in (*range(0, len(data), 97), len(data) - 1):
        assert_refused(write(data[:length], "c"), model(), "truncated")
    assert_refused(write(data[:-1] + b"\xff", "c"), model(), "checksum")
    assert_refused(write(data.replace(b'"version":"1"', b'"version":"9"'), "c"), model(), "Upgrade")
    assert_refused(
        write(safetensors.numpy.save({"w": np.ones(2)}), "c"), model(), "not a checkpoint"
    )
    assert_refused(SAMPLE.with_name("absent"), model(), "Cannot read")


@pytest.mark.parametrize(
    "options",
    [
        {"infos": INFOS[:3]},
        {"infos": (*INFOS, INFOS[0])},
        {"infos": (*INFOS[:3], ob.OperandInfo((0, 3), "float16", constant=True))},
        {"infos": (*INFOS[:3], ob.OperandInfo((0, 2), "float32", constant=True))},
        {"optimizer": ob.SGD},
    ],
)
def test_checkpoint_of_another_model_changes_no_tensor(options):
    assert_refused(SAMPLE, model(**options), "another model or optimizer")


def test_process_killed_during_a_save_leaves_the_old_checkpoint(write):
    path = write(SAMPLE.read_bytes(), "c")
    # The kernel kills the process in the middle of the write, when the file reaches 200 bytes.
    code = """
import resource, signal, sys, onert_backend as ob
from tests.training.test_checkpoint import model
registry = model()
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
ob.save_checkpoint(registry, sys.argv[1], step=13)
"""
    assert (
        subprocess.run([sys.executable, "-c", code, path], cwd=ROOT).returncode == -signal.SIGXFSZ
    )
    assert path.read_bytes() == SAMPLE.read_bytes()

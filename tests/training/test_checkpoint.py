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
INFOS = (
    ob.OperandInfo((2, 3), "float32", constant=True),
    ob.OperandInfo((), "bfloat16", constant=True),
    ob.OperandInfo((5,), "int4", constant=True, quantization=ob.Quantization(0.5)),
    ob.OperandInfo((0, 2), "float16", constant=True),
)


def model(infos=INFOS, optimizer=ob.Adam):
    registry = ob.TensorRegistry()
    builder = ob.TensorBuilder(registry, ob.get_backend("cpu-numba"), optimizer=optimizer())
    for index, info in enumerate(infos):
        builder.register_tensor_info(index, info)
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


def assert_refused(path, registry, cause):
    with pytest.raises(ob.InvalidInputError, match=cause):
        ob.load_checkpoint(registry, path)
    assert not any(tensor.read().any() for tensor in tensors(registry))


def test_version_1_opens_whole():
    registry = model()
    assert ob.load_checkpoint(registry, SAMPLE) == 12
    assert_numbered(registry)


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

"""However a run is stopped, it goes on to the same bits."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import onert_backend as ob
from onert_backend.finetuning import epochs
from tests.binding.models import residual

OPTIONS = {"batch": 5, "epochs": 3}


@pytest.fixture
def checkpoint(tmp_path):
    return tmp_path / "progress.safetensors"


@pytest.mark.parametrize("options", [{}, {"new_head": True}, {"capacity": 4300, "batch": 11}])
def test_run_that_is_stopped_after_every_update_ends_the_same(dense, npz, out, checkpoint, options):
    options = OPTIONS | options | {"validate": npz()}
    whole = ob.train(dense, npz(), out, **options)
    expected, stops = out.read_bytes(), 0
    out.unlink()
    options |= {"checkpoint": checkpoint, "progress": lambda _: True}
    while (result := ob.train(dense, npz(), out, **options)).output is None:
        stops += 1
        assert not out.exists()
    assert stops == 3 * -(-22 // options["batch"]) - 1
    assert (result.losses, result.accuracy, out.read_bytes()) == (
        whole.losses,
        whole.accuracy,
        expected,
    )
    assert bool(result.plan.accumulate) == ("capacity" in options)


def test_long_epoch_is_saved_on_the_way(dense, npz, out, checkpoint, monkeypatch):
    def fail(progress):
        if progress.done == 15:
            raise KeyboardInterrupt

    monkeypatch.setattr(epochs, "_SECONDS_BETWEEN_CHECKPOINTS", -1)
    with pytest.raises(KeyboardInterrupt):
        ob.train(dense, npz(), out, checkpoint=checkpoint, progress=fail, **OPTIONS)
    seen = []
    ob.train(dense, npz(), out, checkpoint=checkpoint, progress=seen.append, **OPTIONS)
    assert seen[0][:2] == (1, 15)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_command_goes_on_after_ctrl_c_or_a_kill(cli, dense, npz, out, checkpoint, stop, status):
    words = ["train", dense, npz(), "-o", out, "--batch", 1]
    command = [sys.executable, "-m", "onert_backend", *words, "--checkpoint", checkpoint]
    with subprocess.Popen(
        [*map(str, command), "--epochs", "9999"], stderr=subprocess.PIPE
    ) as child:
        next(line for line in child.stderr if line.startswith(b"Epoch 2 "))
        child.send_signal(stop)
        rest = child.stderr.read()
    assert (child.returncode, out.exists(), b"Traceback" in rest) == (status, False, False)
    words += ["--epochs", 5 + rest.count(b"Epoch")]
    assert "Epoch 2 " not in cli(*words, "--checkpoint", checkpoint).err
    resumed = out.read_bytes()
    cli(*words)
    assert out.read_bytes() == resumed


def test_loss_that_turns_nan_keeps_the_last_good_checkpoint(cli, dense, npz, out, checkpoint):
    words = "train", dense, npz(), "-o", out, "--checkpoint", checkpoint, "--optimizer", "sgd"
    cli(*words, "--epochs", 2)
    good, _ = checkpoint.read_bytes(), out.unlink()
    status, _, err = cli(*words, "--epochs", 4, "--learning-rate", 1e30)
    assert (status, "NaN" in err, "last good" in err) == (2, True, True)
    assert (checkpoint.read_bytes(), out.exists()) == (good, False)
    assert cli(*words, "--epochs", 4).status == 0


def test_weights_that_overflow_in_the_last_step_are_not_written(dense, npz, out):
    inputs = np.full((22, 6), 1e30)
    with pytest.raises(ob.DivergenceError):
        ob.train(dense, npz(inputs=inputs), out, epochs=1, optimizer="sgd", learning_rate=1e20)
    assert not out.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"batch": 4}, "another --batch: 5 there, and 4 here"),
        ({"seed": 1}, "another --seed"),
        ({"optimizer": "adamw"}, "another --optimizer"),
        ({"loss": "mse"}, "another"),
        ({"train_last": 1}, "another choice of weights"),
        ({"epochs": 2}, "has reached epoch 3"),
        ({"model": residual(batch=1, activation="NONE")}, "another model"),
        ({"labels": np.zeros(22)}, "another set of data"),
    ],
)
def test_checkpoint_of_another_run_is_refused_and_kept(
    dense, npz, write, out, checkpoint, change, message
):
    ob.train(dense, npz(), out, checkpoint=checkpoint, **OPTIONS)
    kept, change = checkpoint.read_bytes(), dict(change)
    model = write(change.pop("model"), "other.tflite") if "model" in change else dense
    data = npz(labels=change.pop("labels")) if "labels" in change else npz()
    with pytest.raises(ob.InvalidInputError, match=message):
        ob.train(model, data, out, checkpoint=checkpoint, **OPTIONS | change)
    assert checkpoint.read_bytes() == kept


def test_file_that_is_no_checkpoint_is_not_overwritten(dense, npz, write, out):
    with pytest.raises(ob.InvalidInputError, match="not a checkpoint"):
        ob.train(dense, npz(), out, checkpoint=write("my notes", "notes.txt"))


def test_checkpoint_of_other_weights_is_refused_with_no_variables_to_tell(
    dense, npz, out, checkpoint
):
    options = {"optimizer": "sgd", "checkpoint": checkpoint}
    ob.train(dense, npz(), out, weights="t0", **options)
    with pytest.raises(ob.InvalidInputError, match="another choice of weights"):
        ob.train(dense, npz(), out, weights="t1", **options)

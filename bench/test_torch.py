"""Peak memory and step time of PyTorch training, each run in a fresh process."""

import ctypes.util
import statistics

from bench.support import run_example
from examples.torch_models import NAMES


def train(name, *options, **environment):
    return run_example("train_torch", name, "--steps", 8, *options, **environment)


def test_training_memory(record, tmp_path):
    tcmalloc = ctypes.util.find_library("tcmalloc_minimal")
    assert tcmalloc, "Install tcmalloc, as with `apt-get install libtcmalloc-minimal4`."
    shares = {}
    for name in NAMES:
        usual, lean = (
            ("--plan-file", tmp_path / name),
            ("--lean", "--plan-file", tmp_path / f"{name}.lean"),
        )
        train(name, *lean, "--steps", 2)
        runs = {
            "tcmalloc": train(name, "--plain", LD_PRELOAD=tcmalloc),
            "planned, first run": train(name, *usual),
            "plain": train(name, "--plain"),
            "planned, saved plan": train(name, *usual),
            "lean": train(name, "--lean", "--plain"),
            "lean and planned": train(name, *lean),
        }
        plain = runs.pop("plain")
        assert runs["planned, saved plan"]["loss"] == plain["loss"]
        shares[name] = {key: run["growth"] / plain["growth"] for key, run in runs.items()}
        shares[name]["step time"] = runs["planned, saved plan"]["seconds"] / plain["seconds"]
        cells = {key: f"{share:.2f}" for key, share in shares[name].items()}
        record(
            "Growth of peak memory, over plain PyTorch's",
            {"model": name, "plain, MiB": plain["growth"] >> 20, **cells},
        )

    mean = {
        key: statistics.geometric_mean(row[key] for row in shares.values()) for key in shares["MLP"]
    }
    cells = {key: f"{share:.2f}" for key, share in mean.items()}
    record(
        "Growth of peak memory, over plain PyTorch's",
        {"model": "geometric mean", "plain, MiB": "", **cells},
    )
    assert all(row["planned, saved plan"] <= 1 for row in shares.values())
    assert mean["planned, saved plan"] <= 0.80
    assert mean["planned, first run"] <= 1.05
    assert mean["lean and planned"] <= 0.60
    assert mean["step time"] <= 1.03

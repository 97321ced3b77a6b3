import hashlib

import numpy as np

import onert_backend as ob
from examples.train_skip_net import HIDDEN, SkipNet
from tests.support import run_python


def trained(net, steps=50):
    losses = [net.train_step() for _ in range(steps)]
    weights = b"".join(w.read().tobytes() for w in net.registry.trainable_tensors.values())
    return hashlib.sha256(weights).hexdigest(), losses


def test_reuse_changes_no_bit_and_sharing_is_smallest():
    nets = [SkipNet(planner="bump"), SkipNet(planner="wic"), SkipNet(share=True)]
    runs = [trained(net) for net in (*nets, SkipNet(share=True, debug=True))]
    assert all(run == runs[0] for run in runs)
    assert runs[0][1][-1] < runs[0][1][0] / 10
    assert nets[0].builder.total_size > nets[1].builder.total_size > nets[2].builder.total_size
    assert all(nets[0].registry.tensors(kind) for kind in ob.TensorKind)


def test_debug_mode_shows_a_tensor_released_too_early():
    net = SkipNet(planner="bump", debug=True)
    net.dying[2].append((ob.TensorKind.NON_CONST, HIDDEN))
    assert np.isnan(net.train_step())


def test_resuming_in_a_new_process_gives_the_same_bits(tmp_path):
    net = SkipNet(planner="wic")
    trained(net, 25)
    ob.save_checkpoint(net.registry, tmp_path / "run.safetensors", step=net.step)
    code = """
import sys, onert_backend as ob
from tests.examples.test_train_skip_net import SkipNet, trained
net = SkipNet(share=True)
net.step = ob.load_checkpoint(net.registry, sys.argv[1])
print(trained(net, 25)[0])
"""
    assert run_python(code, tmp_path / "run.safetensors") == trained(SkipNet(planner="bump"))[0]

import torch

from onert_backend.hosts.torch.record import StepPhase, StorageKind
from onert_backend.hosts.torch.recorder import Recorder


def recorded(steps, inputs):
    model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.Tanh(), torch.nn.Linear(64, 8))
    optimizer, recorder = torch.optim.SGD(model.parameters(), momentum=0.9), Recorder()
    for _ in range(steps):
        with recorder.step(inputs):
            optimizer.zero_grad()
            model(inputs).sum().backward()
            optimizer.step()
    return recorder.record


def test_totals_are_those_of_the_model():
    record = recorded(2, torch.randn(100, 32))
    weights = 4 * (32 * 64 + 64 + 64 * 8 + 8)
    assert record.totals(len(record.operators) - 1) == {
        StorageKind.WEIGHTS: weights,
        StorageKind.STATE: weights,
        StorageKind.GRADIENTS: weights,
        StorageKind.INPUTS: 4 * 100 * 32,
        StorageKind.ACTIVATIONS: 0,
    }


def test_blocks_and_operators_are_named_after_their_module():
    record = recorded(2, torch.randn(100, 32))
    names = {(block.name, block.kind) for block in record.blocks}
    assert ("1 tanh float32[100, 64]", StorageKind.ACTIVATIONS) in names
    assert ("0.weight float32[64, 32]", StorageKind.WEIGHTS) in names
    assert ("0.weight float32[64, 32]", StorageKind.STATE) in names
    assert ("tanh_backward", "1", StepPhase.BACKWARD) in record.operators


def test_a_batch_counts_without_the_data_set_that_it_is_a_slice_of():
    record = recorded(1, torch.randn(1000, 32)[200:300])
    assert record.totals(0)[StorageKind.INPUTS] == 4 * 100 * 32

"""Recurrent layers: the LSTM's workspace, and the gates that the others write in place."""

import ctypes
from functools import partial

import pytest
import torch
from torch import nn

import onert_backend as ob
from onert_backend.hosts.torch.recomputing.workspaces import WORKSPACES
from tests.hosts.torch.test_composing import backward_twice
from tests.hosts.torch.training import ROOMY, Training, compare, mean_square

pytestmark = pytest.mark.usefixtures("on_the_heap")

UNITS = 8


class Stacked(nn.ModuleList):
    def __init__(self, layer, **options):
        super().__init__(layer(UNITS, UNITS, **options) for _ in range(4))

    def forward(self, x):
        for layer in self:
            x = layer(x)[0][..., :UNITS]
        return x


class Unrolled(nn.LSTMCell):
    def forward(self, x):
        states = [None]
        for row in x:
            states.append(super().forward(row, states[-1]))
        return torch.stack([hidden for hidden, _ in states[1:]]), None


def sequences(*shape):
    return list(torch.randn(2, *shape, UNITS, generator=torch.Generator()))


def test_stacked_lstms_hold_one_workspace_at_a_time():
    assert compare(partial(Stacked, nn.LSTM), batches=sequences(60, 16), share=0.36).fits


LAYERS = {
    "LSTM in both directions": partial(Stacked, nn.LSTM, bidirectional=True, batch_first=True),
    "LSTM with dropout": partial(Stacked, nn.LSTM, num_layers=2, dropout=0.2, bias=False),
    "GRU": partial(Stacked, nn.GRU),
    "LSTMCell": partial(Stacked, Unrolled),
    "RNN, batch first": partial(Stacked, nn.RNN, batch_first=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_recurrent_layer_fits_with_the_same_bits(name):
    shape = (256, 2) if "first" in name or "both" in name else (2, 256)
    assert compare(LAYERS[name], batches=sequences(*shape), share=0.5).fits


def test_workspace_that_a_backward_pass_has_used_is_remade_for_the_next():
    assert compare(partial(Stacked, nn.LSTM), backward_twice, sequences(60, 16), share=0.5).fits


def test_workspace_from_changed_weights_raises():
    def passes(model, inputs):
        outputs = model(inputs)
        loss = outputs.sum()
        ctypes.c_float.from_address(model[0].bias_hh_l0.data_ptr()).value += 1
        loss.backward()

    class KeepsOutputs(Stacked):
        def forward(self, x):
            self.outputs = [x := layer(x)[0] for layer in self]  # Only workspaces are dropped.
            return x

    build, batches = partial(KeepsOutputs, nn.LSTM), sequences(60, 16)[:1]
    peak = Training(build, mean_square, ROOMY).train(batches).step.stats.peak_bytes
    with pytest.raises(ob.StateError, match="mkldnn_rnn_layer in 0 came out different"):
        Training(build, passes, int(0.9 * peak)).train(batches)


@pytest.mark.parametrize(
    ("steps", "batch", "features", "units"),
    [(60, 16, 8, 32), (50, 3, 100, 7), (20, 8, 64, 64), (10, 4, 256, 256), (33, 5, 17, 129)],
)
def test_formula_bounds_the_lstms_workspace(steps, batch, features, units):
    layer = nn.LSTM(features, units)
    inputs = torch.randn(steps, batch, features)
    node = layer(inputs)[0].grad_fn
    size = node._saved_result3.nbytes
    bound = WORKSPACES["mkldnn_rnn_layer"].size((inputs, *layer.parameters()))
    assert size <= bound <= 1.6 * size

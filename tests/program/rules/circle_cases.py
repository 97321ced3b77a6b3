"""A case for each operator that circle adds to TFLite's. onert is their runtime."""

import tempfile
from pathlib import Path

import pytest
from circle_schema import circle
from torch.nn import functional

from tests.program.rules.case import Case, floats
from tests.program.rules.flatbuffer import Model

_EPSILON = 1e-5


class _CircleModel(Model):
    identifier = b"CIR0"
    operator_codes = circle.BuiltinOperator.BuiltinOperator
    option_codes = circle.BuiltinOptions.BuiltinOptions


def _load(case):
    onert = pytest.importorskip("onert")  # It has no wheel for Python 3.13 or later.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.circle")
        path.write_bytes(_CircleModel.of(case).to_bytes())
        session = onert.infer.session(str(path))
    return lambda arrays: [output.copy() for output in session.infer(case.drawn(arrays))]


def _rms_options():
    options = circle.RmsNormOptions.RmsNormOptionsT()
    options.epsilon = _EPSILON
    return options


def _instance_norm(x, scale, bias):
    channels_first = x.movedim(-1, 1)
    return functional.instance_norm(channels_first, weight=scale, bias=bias).movedim(1, -1)


CASES = [
    Case(
        "RMS_NORM",
        [floats(1, 4, 4, 2), floats(2)],
        lambda x, scale: functional.rms_norm(x, [2], scale, _EPSILON),
        _rms_options(),
        _load,
    ),
    Case(
        "INSTANCE_NORM",
        [floats(1, 4, 4, 2), floats(2), floats(2)],
        _instance_norm,
        options=None,
        load=None,  # onert has no CPU kernel for it, so only PyTorch checks this row.
    ),
]

import pytest

import onert_backend as ob
from tests.formats.onnx.text import parse


@pytest.fixture
def save(write):
    """Save a model given as text, as a proto or as bytes, and return its path."""

    def to_file(model):
        model = parse(model) if isinstance(model, str) else model
        return write(model if isinstance(model, bytes) else model.SerializeToString(), "model.onnx")

    return to_file


@pytest.fixture
def load(save):
    return lambda model, **options: ob.load_model(save(model), **options)

import numpy as np
import pytest

from tests.binding.models import residual


@pytest.fixture
def dense(write):
    """A model from 6 values to 4 probabilities, stored with a batch of 1."""
    return write(residual(batch=1), "model.tflite")


@pytest.fixture
def npz(tmp_path):
    """Save 22 samples for `dense`, with any array replaced, and return the path."""

    def save(name="data.npz", save=np.savez, **arrays):
        inputs = np.random.default_rng(0).normal(size=(22, 6)).astype(np.float32)
        arrays = {"inputs": inputs, "labels": inputs[:, :4].argmax(1)} | arrays
        save(tmp_path / name, **{key: value for key, value in arrays.items() if value is not None})
        return tmp_path / name

    return save


@pytest.fixture
def out(tmp_path):
    return tmp_path / "tuned.tflite"

"""The registry of a bound model, whose step checkpoints save and restore."""

from onert_backend.tensors.registry import TensorRegistry


class CountingRegistry(TensorRegistry):
    """A registry that knows how far training has got.

    Attributes:
        summed: The runs in the gradients since the last update.
    """

    def __init__(self) -> None:
        super().__init__()
        self.step = 0

    @property
    def step(self) -> int:
        """The updates so far. Setting it drops the runs summed, which were for other weights."""
        return self._step

    @step.setter
    def step(self, step: int) -> None:
        self._step, self.summed = step, 0

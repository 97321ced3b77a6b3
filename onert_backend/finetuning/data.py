"""Opening whatever a user gives as data."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np

from onert_backend.errors import InvalidInputError
from onert_backend.finetuning.arrays import read_arrays
from onert_backend.finetuning.epochs import TrainingProgress, Watcher
from onert_backend.finetuning.model_file import input_of
from onert_backend.finetuning.samples import Samples
from onert_backend.ir.graph import Graph


class DataReader:
    """Reads samples for a model. Their files stay open until `files` is closed.

    Args:
        folder: For nameless temporary files. The system's own folder for those may be in RAM.
    """

    def __init__(
        self,
        graph: Graph,
        folder: Path,
        files: ExitStack,
        watcher: Watcher,
        mean: float | Sequence[float],
        deviation: float | Sequence[float],
    ) -> None:
        self._sample = input_of(graph).shape[1:]
        self._is_onnx = graph.format == "onnx"
        self._folder = folder
        self._files = files
        self._watcher = watcher
        try:
            self._scaling = [np.ravel(each).astype(float).tolist() for each in (mean, deviation)]
        except (TypeError, ValueError):
            raise InvalidInputError("The mean and the std are numbers, or lists of them.") from None
        self._has_read_images = False

    def read(
        self, path: Path, classes: tuple[str, ...] = (), *, closes_gaps: bool = False
    ) -> Samples:
        """Read an `.npz` or a folder. The other arguments are those of `read_images`."""
        try:
            if not path.is_dir():
                file = self._files.enter_context(path.open("rb"))
                return read_arrays(path, file, self._sample, self._new_spool)
            from onert_backend.finetuning.images import Pixels, read_images  # This loads Pillow.

            self._has_read_images = True
            pixels = Pixels.of(self._sample, self._is_onnx, *self._scaling)
            return read_images(path, pixels, classes, closes_gaps, self._new_spool, self._on_image)
        except OSError as error:
            raise InvalidInputError(
                f"Cannot read {error.filename or path}: {error.strerror}."
            ) from error

    def check_scaling_was_used(self) -> None:
        if self._scaling != [[0], [1]] and not self._has_read_images:
            raise InvalidInputError(
                "--mean and --std are for a folder of images. An .npz has its inputs as the model "
                "takes them."
            )

    def _new_spool(self) -> BinaryIO:
        return self._files.enter_context(tempfile.TemporaryFile(dir=self._folder))

    def _on_image(self, done: int, total: int) -> None:
        self._watcher(TrainingProgress(0, done, total))

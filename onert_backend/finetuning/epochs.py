"""The loop over the data, with its checkpoints.

1. An epoch's order depends on the seed and its number alone. So a checkpoint need only say how many
   samples of the epoch are done, for training to go on with the same bits.
2. A checkpoint is written between two updates, and only of a model whose numbers are finite.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from onert_backend.errors import DivergenceError, InvalidInputError
from onert_backend.finetuning.samples import Samples
from onert_backend.finetuning.session import Score, Session
from onert_backend.training.checkpoint import load_checkpoint, save_checkpoint
from onert_backend.training.checkpoint_file import open_checkpoint

_SECONDS_BETWEEN_CHECKPOINTS = 60


class TrainingProgress(NamedTuple):
    """How far `train` has got.

    Attributes:
        epoch: From 1. It is 0 while images are being read.
        done, total: Samples, in this epoch.
        loss: Their mean.
        accuracy: On the validation data, at the end of an epoch.
    """

    epoch: int
    done: int
    total: int
    loss: float | None = None
    accuracy: float | None = None


Watcher = Callable[[TrainingProgress], bool | None]


@dataclass
class Position:
    """The mean loss of each whole epoch, and the samples and the summed loss of the next."""

    losses: list[float] = field(default_factory=list)
    done: int = 0
    total: float = 0.0


@dataclass(kw_only=True)
class Epochs:
    """Trains a session.

    Attributes:
        settings: All that a checkpoint must share with the run that takes it up, by name.
        score: On the validation data, with the weights as they are.
    """

    session: Session
    samples: Samples
    validation: Samples | None
    batch: int
    seed: int
    checkpoint: Path | None
    settings: Mapping[str, object]
    position: Position = field(default_factory=Position)
    score: Score | None = None
    _saved_at: float = field(default_factory=time.monotonic)

    def resume(self) -> None:
        """Take up the checkpoint, if there is one yet."""
        if self.checkpoint is None or not self.checkpoint.exists():
            return
        with open_checkpoint(self.checkpoint) as file:
            stored = file.header.progress
        if stored.keys() != {"settings", "position"}:
            raise InvalidInputError(
                f"{self.checkpoint} is no checkpoint of train. Give a new name."
            )
        for name, ours in self.settings.items():
            if (theirs := stored["settings"].get(name)) != ours:
                raise InvalidInputError(
                    f"{self.checkpoint} is from a run with another {name}: {theirs} there, and "
                    f"{ours} here. To start afresh, remove it or give a new name."
                )
        load_checkpoint(self.session.model.registry, self.checkpoint)
        self.position = Position(**stored["position"])

    def run(self, epochs: int, watcher: Watcher) -> bool:
        """Train up to an epoch. Return False if the watcher has stopped it before that."""
        position = self.position
        if (len(position.losses), position.done) > (epochs, 0):
            begun = len(position.losses) + (position.done > 0)
            raise InvalidInputError(
                f"{self.checkpoint} has reached epoch {begun:,}. Ask for at least so many."
            )
        while len(position.losses) < epochs:
            if not self._finish_epoch(watcher) and len(position.losses) < epochs:
                return False
        if self.checkpoint is None:
            self._check_sound()
        self.score = self.score or self._validated()
        return True

    def _finish_epoch(self, watcher: Watcher) -> bool:
        position = self.position
        count = len(self.samples)
        epoch = len(position.losses) + 1
        order = np.random.default_rng([self.seed, epoch]).permutation(count)
        self.score = None
        while True:
            batch = order[position.done : position.done + self.batch].tolist()
            loss = self.session.update(self.samples, batch)
            if not math.isfinite(loss):
                self._diverged()
            position.done += len(batch)
            position.total += loss * len(batch)
            progress = TrainingProgress(epoch, position.done, count, position.total / position.done)
            if position.done == count:
                break
            is_stopped = watcher(progress)
            if is_stopped or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                self._save()
            if is_stopped:
                return False
        position.losses.append(position.total / count)
        position.done = 0
        position.total = 0.0
        self._save()
        self.score = self._validated()
        return not watcher(progress._replace(accuracy=self.score.accuracy if self.score else None))

    def _validated(self) -> Score | None:
        samples = self.validation
        return None if samples is None else self.session.score(samples, range(len(samples)))

    def _save(self) -> None:
        if self.checkpoint is not None:
            self._check_sound()
            progress = {"settings": self.settings, "position": asdict(self.position)}
            save_checkpoint(self.session.model.registry, self.checkpoint, progress=progress)
        self._saved_at = time.monotonic()

    def _check_sound(self) -> None:
        if not self.session.is_sound(self.samples):
            self._diverged()

    def _diverged(self) -> NoReturn:
        is_kept = self.checkpoint is not None and self.checkpoint.exists()
        kept = f" {self.checkpoint} has the last good weights." if is_kept else ""
        raise DivergenceError(
            f"The loss turned NaN or infinite by step {self.session.model.step:,}, so training has "
            f"stopped.{kept} Lower the learning rate, or check the scale of the inputs."
        )

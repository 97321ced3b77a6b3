"""A checksum of a storage, to tell whether what was remade is what was dropped.

A storage is cut into runs of 64-bit words, and each run is summed with wrap-around, so a change to
any one word changes a sum. Reading every byte twice would add up to 6% to a step, so:

1. In turn 0, every byte counts. That is the turn of any step whose replays have not run before.
2. In later turns, every byte of a small storage counts, and every 16th run of a large one. The runs
   move on with each turn, so that all are covered within 16 turns.
"""

import numpy as np
import torch

from onert_backend.hosts.torch.dispatching import unwatched

# A prime, so that runs cut across a tensor's rows, and elements that trade places change some sum.
_RUN_WORDS = 509
_RUN_BYTES = _RUN_WORDS * torch.int64.itemsize
_SMALL_BYTES = 1 << 20
_SPACING = 16  # runs


def fingerprint(storage: torch.UntypedStorage, turn: int) -> int:
    """Return a hash of a storage's bytes, to compare with another of the same turn."""
    size = storage.nbytes()
    runs, rest = divmod(size, _RUN_BYTES)
    with unwatched():
        if turn and size > _SMALL_BYTES:
            return hash(_sums(storage, range(turn % _SPACING, runs, _SPACING)))
        return hash((_sums(storage, range(runs)) if runs else b"", _bytes(storage, size - rest)))


def _bytes(storage: torch.UntypedStorage, start: int) -> bytes:
    """Return a storage's bytes from some point on. NumPy gets a copy, or it could write them."""
    tail = torch.empty(0, dtype=torch.uint8, device=storage.device)
    tail.set_(storage, start, (storage.nbytes() - start,))
    copy = np.empty(len(tail), np.uint8)
    torch.from_numpy(copy).copy_(tail)
    return copy.tobytes()


def _sums(storage: torch.UntypedStorage, runs: range) -> bytes:
    words = torch.empty(0, dtype=torch.int64, device=storage.device)
    shape = len(runs), _RUN_WORDS
    words.set_(storage, runs.start * _RUN_WORDS, shape, (runs.step * _RUN_WORDS, 1))
    # In NumPy's memory, since a size that changes with the turn would upset the arena's plan.
    sums = torch.from_numpy(np.empty(len(runs), np.int64)).to(storage.device)
    return torch.sum(words, 1, out=sums).numpy(force=True).tobytes()

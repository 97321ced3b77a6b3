"""onert's tensor reserver."""

from collections.abc import Hashable, Iterator, Mapping
from numbers import Integral
from typing import NamedTuple

from onert_backend_gpu_cl.storage import BHWC, TensorDescriptor


class Reservation(NamedTuple):
    """The shape and the descriptor that an id stands for."""

    shape: BHWC
    descriptor: TensorDescriptor


class TensorReserver(Mapping[Hashable, Reservation]):
    """Maps ids to reservations, and hands out ids for the tensors that a host adds to a model."""

    def __init__(self) -> None:
        self._reservations: dict[Hashable, Reservation] = {}
        self._next_id = 0

    @property
    def next_id(self) -> int:
        """One past the highest integer id so far."""
        return self._next_id

    def add(self, reservation: Reservation) -> int:
        """Enter a reservation under the next free id, and return that id."""
        index = self._next_id
        self[index] = reservation
        return index

    def __setitem__(self, index: Hashable, reservation: Reservation) -> None:
        self._reservations[index] = reservation
        if isinstance(index, Integral):
            self._next_id = max(self._next_id, int(index) + 1)

    def __getitem__(self, index: Hashable) -> Reservation:
        return self._reservations[index]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._reservations)

    def __len__(self) -> int:
        return len(self._reservations)

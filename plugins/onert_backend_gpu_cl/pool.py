"""Sharing images by lifetime. An image cannot sit in an arena, so it is reused whole."""

import bisect
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from onert_backend_gpu_cl.limits import ImageSpec


class Request(NamedTuple):
    """A tensor's need of an image over the time `[lower, upper)`."""

    key: Hashable
    spec: ImageSpec
    lower: int
    upper: int


@dataclass
class PooledImage:
    """One image, and the requests that take turns in it, in order of time."""

    spec: ImageSpec
    turns: list[Request] = field(default_factory=list)

    def suits(self, request: Request) -> bool:
        """Return whether it is large enough for a request, and free for as long."""
        later = self._first_turn_ending_after(request.lower)
        is_free = later == len(self.turns) or self.turns[later].lower >= request.upper
        return is_free and self.spec.covers(request.spec)

    def book(self, request: Request) -> None:
        """Give a turn to a request that it suits."""
        self.turns.insert(self._first_turn_ending_after(request.lower), request)

    def _first_turn_ending_after(self, time: int) -> int:
        return bisect.bisect_right(self.turns, time, key=lambda turn: turn.upper)


def plan_pool(requests: Iterable[Request]) -> list[PooledImage]:
    """Serve the largest requests first, each from the smallest image that suits it."""
    pool: list[PooledImage] = []  # from large to small
    for request in sorted(requests, key=lambda request: (-request.spec.size, request.lower)):
        image = next((image for image in reversed(pool) if image.suits(request)), None)
        if image is None:
            pool.append(image := PooledImage(request.spec))
        image.book(request)
    return pool

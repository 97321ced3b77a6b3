"""Packing a whole problem again and again, each time with other buffers first.

This is squeaky wheel optimization. It serves where backtracking cannot: among many pins, which a
mistake shows itself against only much later, and in a problem too large to take whole.
"""

from collections.abc import Callable, Iterator
from itertools import cycle

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.packers import rankings
from onert_backend.planning.packers.regions import PlanRegion
from onert_backend.planning.packers.skyline import SkylinePacker

_RANKINGS = (rankings.by_pressure, rankings.by_size_and_pressure, rankings.by_area)
_PERTURBED_RANKINGS = _RANKINGS[1:]  # Noise ruins one that takes no account of size.
_PROMOTION = 1.5
_PACKINGS_PER_ROUND = 60


def repackings(
    region: PlanRegion, target: int, spend: Callable[[int], bool]
) -> Iterator[Int64Array]:
    """Yield packings, not always better ones, until `spend` returns False for their work.

    A round starts from a ranking, and after each packing promotes the buffers that end above
    `target`. It is over when that makes no difference to the height.
    """
    buffers = region.buffers
    packer = SkylinePacker(buffers, region.ground)
    promotion_matters = False
    for done, ranking in enumerate(_starts()):
        scores = ranking(buffers, region.lifetimes).astype(np.float64)
        last_height = None
        # If promotion changed nothing under the plain rankings, fresh starts are the only hope.
        is_promoting = promotion_matters or done < len(_RANKINGS)
        for _ in range(_PACKINGS_PER_ROUND if is_promoting else 1):
            offsets = packer.try_to_pack(rankings.best_first(scores), spend)
            if offsets is None:
                return
            yield offsets
            if buffers.height(offsets) == last_height:
                break
            promotion_matters |= last_height is not None
            last_height = buffers.height(offsets)
            scores[offsets + buffers.size > target] *= _PROMOTION


def _starts() -> Iterator[rankings.Ranking]:
    yield from _RANKINGS
    for seed, ranking in enumerate(cycle(_PERTURBED_RANKINGS)):
        yield rankings.perturbed(ranking, seed)

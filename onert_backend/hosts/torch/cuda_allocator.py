"""What a storage takes of a GPU's memory, under PyTorch's caching allocator.

The allocator rounds each request up, and reserves whole *segments* from the driver, which it cuts
into blocks. The rules are those of `c10/cuda/CUDACachingAllocator.cpp`, with its default settings.

1. A storage counts for its share of a segment that is filled with others of its size.
2. Each of the two pools, of small and of large blocks, has one more segment that is partly filled.
3. Expandable segments grow by pages of those same two sizes, and a block may span pages. So with
   them a storage counts only for its rounded size.

Free segments do not count, since the allocator gives them back before it fails. Nor do the holes
that tensors of mixed sizes leave in segments, which depend on all that the process has allocated.
"""

import os
import re

_MIB = 1 << 20
_BLOCK_UNIT = 512
_LARGEST_SMALL_BLOCK = _MIB
_SMALL_SEGMENT = 2 * _MIB
_LARGE_SEGMENT = 20 * _MIB
_LEAST_OWN_SEGMENT = 10 * _MIB  # From this size on, a segment is made to measure.
_OWN_SEGMENT_UNIT = 2 * _MIB
_SETTINGS = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"  # The first that is set applies.

PARTLY_FILLED_BYTES = _SMALL_SEGMENT + _LARGE_SEGMENT  # (2)


class CachingAllocator:
    """Its sizes, under the settings that the environment has when this is made."""

    def __init__(self) -> None:
        settings = next((os.environ[name] for name in _SETTINGS if name in os.environ), "")
        self._is_expandable = bool(re.search(r"expandable_segments\s*:\s*True", settings))

    def serves(self, device: str) -> bool:
        return device.startswith("cuda")

    def reserved_for(self, size: int) -> int:
        """Return the bytes that a storage of some size counts for."""
        block = size + -size % _BLOCK_UNIT
        if not block or self._is_expandable:  # (3)
            return block
        if block >= _LEAST_OWN_SEGMENT:
            return block + -block % _OWN_SEGMENT_UNIT
        segment = _SMALL_SEGMENT if block <= _LARGEST_SMALL_BLOCK else _LARGE_SEGMENT
        return -(-segment // (segment // block))  # (1)

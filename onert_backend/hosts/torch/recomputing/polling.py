"""Looking after each call at things that give no sign when the step lets go of them."""

from itertools import islice
from typing import TypeVar

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")

_NEWEST = 32


class PolledDict(dict[_Key, _Item]):
    """A recurrent layer keeps thousands alive, so the older ones are looked at less often."""

    _polls = 0

    def due(self) -> list[_Key]:
        """Return the keys to look at now, the newest first: on average, a bounded number."""
        self._polls += 1
        if self._polls * _NEWEST < len(self):
            return list(islice(reversed(self), _NEWEST))
        self._polls = 0
        return list(reversed(self))

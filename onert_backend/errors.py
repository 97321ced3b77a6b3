"""Every error that this package raises on purpose."""

from typing import Any


class OnertBackendError(Exception):
    """The base of all our errors."""


class InvalidInputError(OnertBackendError, ValueError):
    """An argument or a file is malformed, or past a stated limit."""


class PlanError(OnertBackendError):
    """Offsets are unsafe for their problem."""


class CapacityError(OnertBackendError):
    """Something does not fit: a plan in its capacity, or an arena in a device's memory.

    Attributes:
        best: The smallest plan found, or None if it was an allocation that failed.
        proven: True for "cannot fit", False for "no fit was found in the time given".
    """

    def __init__(self, message: str, *, best: Any = None, proven: bool = True) -> None:
        super().__init__(message)
        self.best = best
        self.proven = proven


class DivergenceError(OnertBackendError):
    """A loss, or a weight, has turned NaN or infinite in training."""


class StateError(OnertBackendError):
    """A call came out of order."""


class BackendUnavailableError(OnertBackendError):
    """A backend or an optional feature cannot run here. The message says what to install."""

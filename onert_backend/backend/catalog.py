"""Starting the installed backends by name."""

import inspect
from typing import Any, NamedTuple

from onert_backend.backend.interface import Backend
from onert_backend.discovery import catalog
from onert_backend.errors import BackendUnavailableError, InvalidInputError, OnertBackendError


class BackendStatus(NamedTuple):
    """Whether a backend can run here and, if not, why."""

    name: str
    available: bool
    reason: str | None


def get_backend(name: str, **options: Any) -> Backend:
    """Return a backend by name. The options are its own, such as a device or a queue.

    Raises:
        BackendUnavailableError: If it is not installed, or cannot run here.
    """
    factory = catalog("backend").find(name, BackendUnavailableError)
    try:
        inspect.signature(factory).bind(**options)
    except TypeError as error:
        raise InvalidInputError(f'The backend "{name}" {error}.') from None
    try:
        backend: Backend = factory(**options)
    except OnertBackendError:
        raise
    except Exception as error:
        raise BackendUnavailableError(
            f'The backend "{name}" failed to start: {type(error).__name__}: {error}. '
            "Check that its packages and its driver are installed."
        ) from error
    backend.name = name
    return backend


def backend_names() -> list[str]:
    """Return the name of every installed backend, without starting any."""
    offers = catalog("backend")
    return sorted({*offers.usable, *offers.broken})


def list_backends() -> list[BackendStatus]:
    """Try every installed backend, and say which can run here."""
    statuses = []
    for name in backend_names():
        try:
            get_backend(name)
        except OnertBackendError as error:
            statuses.append(BackendStatus(name, False, str(error)))
        else:
            statuses.append(BackendStatus(name, True, None))
    return statuses

"""Finding backends and planners through entry points. One broken plugin harms no other."""

import inspect
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy

from onert_backend.backend import hooks
from onert_backend.errors import BackendUnavailableError, InvalidInputError, OnertBackendError
from onert_backend.planning.budget import Planner
from onert_backend.planning.solve import BUILT_IN_PLANNERS

if TYPE_CHECKING:
    from onert_backend.backend.interface import Backend


class BackendStatus(NamedTuple):
    """Whether a backend can run here and, if not, why."""

    name: str
    available: bool
    reason: str | None


@dataclass
class _Offers:
    """What the plugins offer of one kind, and the names that cannot be used."""

    usable: dict[str, Any] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, offer: Any) -> None:
        if self.usable.pop(name, None) is not None or name in self.broken:
            self.broken[name] = f'The name "{name}" is offered twice. Uninstall one of the plugins.'
        else:
            self.usable[name] = offer


class _Plugins(NamedTuple):
    backends: _Offers
    planners: _Offers
    failures: dict[str, str]  # by entry point


@cache
def _discover() -> _Plugins:
    found = _Plugins(_Offers(), _Offers(), {})
    for entry_point in metadata.entry_points(group=hooks.GROUP):
        try:
            backends, planners = _load(entry_point)
        except Exception as error:
            found.failures[entry_point.name] = (
                f'The plugin "{entry_point.name}" ({entry_point.value}) failed to load: '
                f"{type(error).__name__}: {error}. Reinstall it, or uninstall it."
            )
            continue
        for name, factory in backends:
            found.backends.add(name, factory)
        for name, planner in planners:
            found.planners.add(name, planner)
    return found


def _load(entry_point: metadata.EntryPoint) -> list[list[tuple[str, Any]]]:
    """Return one plugin's backends and planners. It gets its own manager, to fail alone."""
    manager = pluggy.PluginManager(hooks.GROUP)
    manager.add_hookspecs(hooks)
    manager.register(entry_point.load(), entry_point.name)
    manager.check_pending()
    backends, planners = (
        [(name, offer) for offers in hook() for name, offer in offers]
        for hook in (manager.hook.onert_register_backends, manager.hook.onert_register_planners)
    )
    for name, _ in planners:
        if name in BUILT_IN_PLANNERS:
            raise InvalidInputError(f'"{name}" is the name of a built-in planner')
    return [backends, planners]


def get_backend(name: str, **options: Any) -> "Backend":
    """Return a backend by name. The options are its own, such as a device or a queue.

    Raises:
        BackendUnavailableError: If it is not installed, or cannot run here.
    """
    found = _discover()
    factory = found.backends.usable.get(name)
    if factory is None:
        raise BackendUnavailableError(_why_missing(name, found))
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


def _why_missing(name: str, found: _Plugins) -> str:
    if reason := found.backends.broken.get(name) or found.failures.get(name):
        return reason
    names = ", ".join(sorted(found.backends.usable))
    advice = (
        f'There is no backend "{name}". Install the plugin that has it, or use one of: {names}.'
    )
    return " ".join((advice, *found.failures.values()))


def list_backends() -> list[BackendStatus]:
    """Try every installed backend, and say which can run here."""
    found = _discover()
    statuses = []
    for name in sorted({*found.backends.usable, *found.backends.broken, *found.failures}):
        try:
            get_backend(name)
        except OnertBackendError as error:
            statuses.append(BackendStatus(name, False, str(error)))
        else:
            statuses.append(BackendStatus(name, True, None))
    return statuses


def resolve_planner(planner: str | Planner) -> tuple[str, Planner | None]:
    """Return a planner's name and, unless it is built in, its function."""
    if callable(planner):
        return getattr(planner, "__name__", type(planner).__name__), planner
    if planner in BUILT_IN_PLANNERS:
        return planner, None
    offers = _discover().planners
    if not isinstance(planner, str) or planner not in offers.usable:
        names = ", ".join((*BUILT_IN_PLANNERS, *sorted(offers.usable)))
        raise InvalidInputError(
            offers.broken.get(str(planner))
            or f'There is no planner "{planner}". Use one of: {names}.'
        )
    return planner, offers.usable[planner]

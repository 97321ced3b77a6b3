"""Finding backends and planners through entry points. One broken plugin harms no other."""

from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from itertools import chain
from typing import Any, NamedTuple

import pluggy

from onert_backend.backend import hooks
from onert_backend.errors import BackendUnavailableError, InvalidInputError
from onert_backend.planning.budget import Planner
from onert_backend.planning.solve import BUILT_IN_PLANNERS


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


def _load(entry_point: metadata.EntryPoint) -> tuple[list[tuple[str, Any]], ...]:
    """Return one plugin's backends and planners. It gets its own manager, to fail alone."""
    manager = pluggy.PluginManager(hooks.GROUP)
    manager.add_hookspecs(hooks)
    manager.register(entry_point.load(), entry_point.name)
    manager.check_pending()
    backends = [(name, make) for name, make in chain(*manager.hook.onert_register_backends())]
    planners = [(name, plan) for name, plan in chain(*manager.hook.onert_register_planners())]
    for name, _ in planners:
        if name in BUILT_IN_PLANNERS:
            raise InvalidInputError(f'"{name}" is the name of a built-in planner')
    return backends, planners


def backend_names() -> list[str]:
    """Return the name of every backend on offer, and of every plugin that failed to load."""
    found = _discover()
    return sorted({*found.backends.usable, *found.backends.broken, *found.failures})


def backend_factory(name: str) -> hooks.BackendFactory:
    """Return what makes a backend, or raise a BackendUnavailableError that says why not."""
    found = _discover()
    if name in found.backends.usable:
        return found.backends.usable[name]
    if reason := found.backends.broken.get(name) or found.failures.get(name):
        raise BackendUnavailableError(reason)
    names = ", ".join(sorted(found.backends.usable))
    advice = f"Install the plugin that has it, or use one of: {names}."
    sentences = f'There is no backend "{name}".', advice, *found.failures.values()
    raise BackendUnavailableError(" ".join(sentences))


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

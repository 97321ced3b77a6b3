"""Finding what the plugins offer, through entry points. One broken plugin harms no other."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from itertools import chain
from typing import Any

import pluggy

from onert_backend import hooks
from onert_backend.errors import InvalidInputError, OnertBackendError
from onert_backend.planning.budget import Planner
from onert_backend.planning.solve import BUILT_IN_PLANNERS

_BLOCKED = "ONERT_BACKEND_BLOCKED_PLUGINS"  # names of entry points, with commas between them


@dataclass
class Catalog:
    """All that is on offer of one kind, such as "backend".

    Attributes:
        built_in: The names that a plugin cannot take.
        broken: Why some names cannot be used. A plugin that failed is listed under its own.
    """

    kind: str
    built_in: tuple[str, ...] = ()
    usable: dict[str, Callable[..., Any]] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)

    def find(
        self, name: str, error: type[OnertBackendError] = InvalidInputError
    ) -> Callable[..., Any]:
        """Return one offer, or raise an error that says why not."""
        if name in self.usable:
            return self.usable[name]
        if name in self.broken:
            raise error(self.broken[name])
        names = ", ".join((*self.built_in, *sorted(self.usable)))
        advice = f"Use one of: {names}." if names else "Install the plugin that has it."
        raise error(" ".join((f'There is no {self.kind} "{name}".', advice, *self.broken.values())))

    def add_plugin(self, entry_point: metadata.EntryPoint) -> None:
        """Take all of a plugin's offers, or none. It gets its own manager, to fail alone."""
        try:
            manager = pluggy.PluginManager(hooks.GROUP)
            manager.add_hookspecs(hooks)
            manager.register(entry_point.load(), entry_point.name)
            manager.check_pending()
            hook = getattr(manager.hook, f"onert_register_{self.kind}s")
            offers = [(name, offer) for name, offer in chain(*hook())]
            for name in set(self.built_in).intersection(dict(offers)):
                raise InvalidInputError(f'"{name}" is the name of a built-in {self.kind}')
        except Exception as error:
            self.broken[entry_point.name] = (
                f'The plugin "{entry_point.name}" ({entry_point.value}) failed to load: '
                f"{type(error).__name__}: {error}. Reinstall it, or uninstall it."
            )
            return
        for name, offer in offers:
            if self.usable.pop(name, None) is not None or name in self.broken:
                self.broken[name] = f'The name "{name}" is offered twice. Uninstall one of them.'
            else:
                self.usable[name] = offer


def catalog(kind: str, built_in: tuple[str, ...] = ()) -> Catalog:
    """Return the offers of the hook `onert_register_{kind}s`."""
    return _discover(kind, built_in, os.environ.get(_BLOCKED, ""))


@cache
def _discover(kind: str, built_in: tuple[str, ...], blocked: str) -> Catalog:
    found = Catalog(kind, built_in)
    for entry_point in metadata.entry_points(group=hooks.GROUP):
        if entry_point.name not in blocked.split(","):
            found.add_plugin(entry_point)
    return found


def resolve_planner(planner: str | Planner) -> tuple[str, Planner | None]:
    """Return a planner's name and, unless it is built in, its function."""
    if callable(planner):
        return getattr(planner, "__name__", type(planner).__name__), planner
    if planner in BUILT_IN_PLANNERS:
        return planner, None
    return planner, catalog("planner", BUILT_IN_PLANNERS).find(str(planner))

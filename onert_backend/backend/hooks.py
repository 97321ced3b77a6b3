"""The hooks that a plugin may implement. Each is called once, at discovery."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import pluggy

from onert_backend.planning.budget import Planner

GROUP = "onert_backend"

BackendFactory: TypeAlias = Callable[..., Any]  # returns a Backend

hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)


@hookspec
def onert_register_backends() -> Iterable[tuple[str, BackendFactory]]:  # type: ignore[empty-body]
    """Give `(name, factory)` pairs. A factory takes the options of `get_backend` as keywords.

    A Backend subclass is such a factory. Import a driver in the factory and not before, so that
    discovery stays cheap and works without it.
    """


@hookspec
def onert_register_planners() -> Iterable[tuple[str, Planner]]:  # type: ignore[empty-body]
    """Give `(name, planner)` pairs. A planner takes a Problem and a Budget, and returns offsets."""

"""The hooks that a plugin may implement. Each gives `(name, thing)` pairs.

A hook is called once, when the first thing of its kind is wanted. Import a driver in a factory and
not before, so that discovery stays cheap and works without it.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import pluggy

GROUP = "onert_backend"

Offers: TypeAlias = Iterable[tuple[str, Callable[..., Any]]]

hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)


@hookspec
def onert_register_backends() -> Offers:  # type: ignore[empty-body]
    """Give factories of a Backend, which take the options of `get_backend`. A subclass is one."""


@hookspec
def onert_register_planners() -> Offers:  # type: ignore[empty-body]
    """Give functions that take a Problem and a Budget, and return offsets."""


@hookspec
def onert_register_targets() -> Offers:  # type: ignore[empty-body]
    """Give factories of a Target, under names in lower case. A subclass is one."""


@hookspec
def onert_register_operators() -> Offers:  # type: ignore[empty-body]
    """Give factories of an OperatorSet, which take the options of `get_operators`."""


@hookspec
def onert_register_commands() -> Offers:  # type: ignore[empty-body]
    """Give typed functions. Typer makes a command of each, with its parameters as the options."""

"""The command line: argument parsing and printing, and nothing else.

The names in `__all__` are what a plugin builds its commands from.
"""

import io
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from onert_backend.cli import arguments, backends, check, plan, train
from onert_backend.cli.output import complain, say, showing_notices
from onert_backend.cli.progress import SearchWatcher
from onert_backend.cli.summary import conclude
from onert_backend.discovery import catalog
from onert_backend.errors import CapacityError, OnertBackendError, PlanError

__all__ = ["SearchWatcher", "arguments", "conclude", "main", "say"]

_BUILT_IN: dict[str, Callable[..., None]] = {
    "plan": plan.plan,
    "check": check.check,
    "train": train.train,
    "backends": backends.backends,
}


def main(words: list[str] | None = None) -> None:
    """Run one command and exit."""
    words = sys.argv[1:] if words is None else words
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with showing_notices():
            _application(words[0] if words else "")(words, prog_name="onert-backend")
    except OnertBackendError as error:
        complain(f"Error: {error}")
        sys.exit(1 if isinstance(error, PlanError | CapacityError) else 2)
    except OSError as error:
        complain(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        complain("Error: this machine ran out of memory. Free some, or use a smaller input.")
        sys.exit(2)


def _application(wanted: str) -> typer.Typer:
    """Return the one command that is wanted or, for the help, all of them."""
    application = typer.Typer(
        cls=_Group,
        callback=_options,
        epilog="Exit status: 0 done, 1 does not fit or the plan is wrong, 2 any other fault.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    if wanted in _BUILT_IN:
        commands = {wanted: _BUILT_IN[wanted]}
    elif wanted and not wanted.startswith("-"):
        commands = {wanted: catalog("command", tuple(_BUILT_IN)).find(wanted)}
    else:
        commands = _BUILT_IN | catalog("command", tuple(_BUILT_IN)).usable
    for name, function in commands.items():
        application.command(name, cls=_Command)(function)
    return application


class _Command(TyperCommand):
    def get_params(self, context: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(context))


class _Group(TyperGroup):
    def get_params(self, context: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(context))


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Keep the help from showing a type beside an option that takes no value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"onert-backend {metadata.version('onert-backend')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Plan the smallest arena for a set of tensors, and prove it safe."""

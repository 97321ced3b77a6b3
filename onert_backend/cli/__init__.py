"""The command line: argument parsing and printing, and nothing else."""

import io
import sys

import typer

from onert_backend.cli import backends, check, optimize, plan
from onert_backend.cli.output import complain, showing_notices
from onert_backend.errors import CapacityError, OnertBackendError, PlanError

app = typer.Typer(
    help="Plan the smallest arena for a set of tensors, and prove it safe.",
    epilog="Exit status: 0 done, 1 does not fit or the plan is wrong, 2 any other fault.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(plan.plan)
app.command()(check.check)
app.command()(optimize.optimize)
app.command()(backends.backends)


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with showing_notices():
            app(arguments, prog_name="onert-backend")
    except OnertBackendError as error:
        complain(f"Error: {error}")
        sys.exit(1 if isinstance(error, PlanError | CapacityError) else 2)
    except OSError as error:
        complain(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        complain("Error: this machine ran out of memory. Free some, or use a smaller input.")
        sys.exit(2)

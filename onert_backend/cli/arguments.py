"""Parsing and checking the arguments that commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from onert_backend._files import check_writable
from onert_backend._values import size_in_bytes
from onert_backend.errors import InvalidInputError


def option(group: str, help: str, *names: str, **settings: Any) -> Any:
    """Declare an option in one of the groups of `--help`."""
    return typer.Option(*names, help=help, rich_help_panel=group, **settings)


def parse_size(text: str) -> int:
    """Parse bytes, or a number with a unit."""
    try:
        return size_in_bytes(text, "A size")
    except InvalidInputError as error:
        raise typer.BadParameter(str(error)) from None


def parse_dims(texts: list[str]) -> dict[str, int]:
    """Parse NAME=N pairs."""
    pairs = [text.rpartition("=") for text in texts]
    for name, _, size in pairs:
        if not (name and re.fullmatch(r"\d{1,18}", size)):
            raise InvalidInputError(f'--dim takes NAME=N, as in batch=1, not "{name}={size}".')
    return {name: int(size) for name, _, size in pairs}


_AS_SIZE: dict[str, Any] = {"parser": parse_size, "metavar": "SIZE"}

JsonFlag = Annotated[bool, option("Output", "Print JSON in place of text.", "--json")]
Html = Annotated[Path | None, option("Output", "Write a report, fit or not.", metavar="REPORT")]
Capacity = Annotated[
    int | None, option("Memory", "What must be enough, such as 256KiB.", **_AS_SIZE)
]
Reserve = Annotated[
    int | None, option("Memory", "Set this much aside for the runtime.", **_AS_SIZE)
]
TargetName = Annotated[
    str | None,
    option("Memory", "The runtime and the device, such as cortex-m4.", "--target", metavar="NAME"),
]
TimeLimit = Annotated[float | None, option("Planning", "How long to take.", metavar="SECONDS")]
AdviceFlag = Annotated[
    bool, option("Output", "Say what would save memory, even if it fits.", "--advice")
]
KeepInputs = Annotated[bool, option("Models", "Do not reuse the inputs' memory.", "--keep-inputs")]


def check_output(output: Path | None, source: Path, suffixes: tuple[str, ...]) -> None:
    """Refuse an output that could not be written or would destroy the input, before any work."""
    if output is None:
        return
    if output.suffix.lower() not in suffixes:
        raise InvalidInputError(f"The name {output} must end in {' or '.join(suffixes)}.")
    check_writable(output, source)

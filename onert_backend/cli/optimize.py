"""`onert-backend optimize`."""

from pathlib import Path
from typing import Annotated

import typer

from onert_backend import api
from onert_backend.cli import arguments
from onert_backend.cli.arguments import check_output, option
from onert_backend.cli.progress import SearchWatcher
from onert_backend.cli.summary import conclude
from onert_backend.errors import InvalidInputError
from onert_backend.formats.c_header import HEADER_SUFFIXES

_OVERLAP_HELP = (
    "Let outputs overlap inputs. Safe only with the kernels of --target, "
    "and without one with the REFERENCE KERNELS ONLY."
)


def optimize(
    source: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A .tflite model, or one as a C array.")
    ],
    output: Annotated[
        Path, option("Output", "The .tflite model or the .h header to write.", "-o", "--output")
    ],
    as_json: arguments.JsonFlag = False,
    html: arguments.Html = None,
    advice: arguments.AdviceFlag = False,
    time_limit: arguments.TimeLimit = None,
    target: arguments.TargetName = None,
    capacity: arguments.Capacity = None,
    reserve: arguments.Reserve = None,
    overlap: Annotated[bool, option("Models", _OVERLAP_HELP, "--overlap")] = False,
    no_in_place: Annotated[
        bool, option("Models", "No output reuses its input.", "--no-in-place")
    ] = False,
    no_reorder: Annotated[
        bool, option("Models", "Keep the operators' order.", "--no-reorder")
    ] = False,
    keep_inputs: arguments.KeepInputs = False,
) -> None:
    """Shrink a model's arena in TFLite Micro, by writing a memory plan into it."""
    check_output(output, source, (".tflite", *HEADER_SUFFIXES))
    check_output(html, source, (".html", ".htm"))
    if reserve and capacity is None and not target:
        raise InvalidInputError("--reserve is a part of --capacity: give one too.")
    with SearchWatcher() as watcher:
        fit = api.optimize(
            source,
            output,
            target=target,
            capacity=capacity,
            reserve=reserve or 0,
            overlap=overlap,
            in_place=not no_in_place,
            reorder=not no_reorder,
            keep_inputs=keep_inputs,
            advice=advice,
            time_limit=time_limit,
            progress=watcher,
        )
    conclude(fit, as_json=as_json, html=html, output=output)

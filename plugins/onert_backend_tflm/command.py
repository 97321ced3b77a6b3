"""`onert-backend optimize`."""

import re
import time
from pathlib import Path
from typing import Annotated

import typer

import onert_backend as ob
from onert_backend.cli import SearchWatcher, arguments, conclude
from onert_backend.targets import SUFFIXES_OF
from onert_backend_tflm.firmware import HEADER_SUFFIXES
from onert_backend_tflm.request import DEFAULT_EXTRA_WORK

option = arguments.option

_TILE_HELP = "Compute the largest layers in parts, with stock operators and the same bits."
_EXTRA_WORK_HELP = "The arithmetic that --tile may add. It is 10 unless given, and may be 0."
_TABLES_HELP = "Put the convolutions' tables in the header, and not in the arena. Needs --target."
_OVERLAP_HELP = (
    "Let outputs overlap inputs. The model is then safe only with the kernels of --target."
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
    tile: Annotated[bool, option("Models", _TILE_HELP, "--tile")] = False,
    max_extra_work: Annotated[
        str | None, option("Models", _EXTRA_WORK_HELP, "--max-extra-work", metavar="PERCENT")
    ] = None,
    tables_in_flash: Annotated[bool, option("Models", _TABLES_HELP, "--tables-in-flash")] = False,
    overlap: Annotated[bool, option("Models", _OVERLAP_HELP, "--overlap")] = False,
    no_in_place: Annotated[
        bool, option("Models", "No output reuses its input.", "--no-in-place")
    ] = False,
    no_reorder: Annotated[
        bool, option("Models", "Keep the operators' order.", "--no-reorder")
    ] = False,
    keep_inputs: arguments.KeepInputs = False,
) -> None:
    """Shrink a model's arena in TFLite Micro, with a memory plan, and with --tile a rewrite."""
    arguments.check_output(output, source, (*SUFFIXES_OF["tflite"], *HEADER_SUFFIXES))
    arguments.check_output(html, source, (".html", ".htm"))
    if reserve and capacity is None and not target:
        raise ob.InvalidInputError("--reserve is a part of --capacity: give one too.")
    if max_extra_work is not None and not tile:
        raise ob.InvalidInputError("--max-extra-work limits --tile: give that too.")
    share = DEFAULT_EXTRA_WORK if max_extra_work is None else _share(max_extra_work)
    started = time.perf_counter()
    with SearchWatcher() as watcher:
        fit = ob.optimize(
            source,
            output,
            target=target,
            capacity=capacity,
            reserve=reserve or 0,
            tile=tile,
            max_extra_work=share,
            tables_in_flash=tables_in_flash,
            overlap=overlap,
            in_place=not no_in_place,
            reorder=not no_reorder,
            keep_inputs=keep_inputs,
            advice=advice,
            time_limit=time_limit,
            progress=watcher,
        )
    conclude(fit, as_json=as_json, html=html, started=started)


def _share(percent: str) -> float:
    number = percent.strip().removesuffix("%").rstrip()
    if not re.fullmatch(r"[0-9]{1,9}\.?[0-9]*|\.[0-9]+", number):
        raise ob.InvalidInputError(
            f'--max-extra-work takes a percentage of 0 or more, such as 10 or 2.5, not "{percent}".'
        )
    return float(number) / 100

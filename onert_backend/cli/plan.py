"""`onert-backend plan`."""

import enum
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from onert_backend import api
from onert_backend.cli import arguments
from onert_backend.cli.arguments import check_output, option, parse_size
from onert_backend.cli.progress import SearchWatcher
from onert_backend.cli.summary import conclude
from onert_backend.errors import InvalidInputError
from onert_backend.formats.plans import save_plan
from onert_backend.ir.optimizers import SGD, Adam, AdamW, Optimizer


class OptimizerName(enum.StrEnum):
    ADAM = "adam"
    ADAMW = "adamw"
    SGD = "sgd"
    MOMENTUM = "momentum"


_OPTIMIZERS: dict[OptimizerName, Optimizer] = {
    OptimizerName.ADAM: Adam(),
    OptimizerName.ADAMW: AdamW(),
    OptimizerName.SGD: SGD(),
    OptimizerName.MOMENTUM: SGD(momentum=0.9),
}


def plan(
    source: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help="A trace, or a .tflite, .circle or .onnx model."),
    ],
    output: Annotated[
        Path | None, option("Output", "Write the plan: .csv or .json.", "-o", "--output")
    ] = None,
    as_json: arguments.JsonFlag = False,
    html: arguments.Html = None,
    advice: arguments.AdviceFlag = False,
    planner: Annotated[
        str, option("Planning", "auto, greedy, bump, first_fit, wic or a plugin's.", metavar="NAME")
    ] = "auto",
    time_limit: arguments.TimeLimit = None,
    target: arguments.TargetName = None,
    capacity: arguments.Capacity = None,
    reserve: arguments.Reserve = None,
    pool: Annotated[
        list[str] | None,
        option("Memory", 'Add a memory. The last may be "unlimited".', metavar="SIZE"),
    ] = None,
    alignment: Annotated[
        int | None, option("Memory", "Align offsets to N: for models, 16.", metavar="N", min=1)
    ] = None,
    device: Annotated[
        str | None, option("Memory", "In PyTorch's traces, such as cuda:0.", metavar="NAME")
    ] = None,
    dim: Annotated[
        list[str] | None, option("Models", "Set a named dimension.", metavar="NAME=N")
    ] = None,
    in_place: Annotated[bool, option("Models", "Let outputs reuse inputs.", "--in-place")] = False,
    reorder: Annotated[
        bool, option("Models", "Find an order with a lower peak.", "--reorder")
    ] = False,
    keep_inputs: arguments.KeepInputs = False,
    external_io: Annotated[
        bool, option("Models", "Leave inputs and outputs out.", "--external-io")
    ] = False,
    train: Annotated[bool, option("Training", "Plan a training step.", "--train")] = False,
    optimizer: Annotated[
        OptimizerName | None, option("Training", "By default, adam.", case_sensitive=False)
    ] = None,
    batch: Annotated[
        int | None,
        option(
            "Training", "With --capacity, the largest that fits by default.", metavar="N", min=1
        ),
    ] = None,
    train_last: Annotated[
        int | None, option("Training", "Train only the last N layers.", metavar="N", min=1)
    ] = None,
    recompute: Annotated[
        bool,
        option("Training", "Compute activations again, in place of keeping them.", "--recompute"),
    ] = False,
    accumulate: Annotated[
        int | None, option("Training", "Average the gradients of N runs.", metavar="N", min=1)
    ] = None,
) -> None:
    """Plan an arena for a trace or a model, and verify the plan."""
    check_output(output, source, (".json",) if pool else (".csv", ".json"))
    check_output(html, source, (".html", ".htm"))
    if (optimizer or train_last or recompute or accumulate) and not train:
        raise InvalidInputError(
            "--optimizer, --train-last, --recompute and --accumulate are for training. Add --train."
        )
    pools = [None if text.lower() == "unlimited" else parse_size(text) for text in pool or ()]
    first = pools[0] if pools else capacity
    if reserve and reserve > (first or 0) and not target:
        raise InvalidInputError(
            "--reserve is a part of --capacity, or of the first --pool: give one as large."
        )
    started = time.perf_counter()
    with SearchWatcher() as watcher:
        fit = api.fit(
            source,
            capacity=capacity,
            reserve=reserve or 0,
            pools=pools or None,
            target=target,
            advice=advice,
            dims=arguments.parse_dims(dim or []),
            device=device,
            in_place=in_place,
            reorder=reorder,
            keep_inputs=keep_inputs,
            external_io=external_io,
            optimizer=_OPTIMIZERS[optimizer or OptimizerName.ADAM] if train else None,
            batch=batch,
            train_last=train_last,
            recompute=recompute,
            accumulate=accumulate,
            alignment=alignment,
            planner=planner,
            time_limit=time_limit,
            progress=watcher,
        )
        if output and fit.ok:
            save_plan(fit.plan, output)
    conclude(replace(fit, output=output), as_json=as_json, html=html, started=started)

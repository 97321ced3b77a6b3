"""`onert-backend train`."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from onert_backend._values import counted, format_bytes
from onert_backend.cli import arguments
from onert_backend.cli.arguments import option
from onert_backend.cli.output import complain, say, say_facts
from onert_backend.cli.progress import TrainingWatcher
from onert_backend.errors import InvalidInputError
from onert_backend.finetuning import job
from onert_backend.finetuning.job import TrainingResult
from onert_backend.fitting.verdict import Fact
from onert_backend.program.weights import some_of

_INTERRUPTED = 130  # the status of a program that Ctrl-C has ended


def train(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A float .tflite, .circle or .onnx model.")
    ],
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="An .npz of inputs and labels, or a folder of image folders, one a class.",
        ),
    ],
    output: Annotated[Path, option("Output", "The tuned model.", "-o", "--output", metavar="OUT")],
    checkpoint: Annotated[
        Path | None, option("Output", "Save progress here, and resume from it.", metavar="FILE")
    ] = None,
    as_json: arguments.JsonFlag = False,
    capacity: arguments.Capacity = None,
    batch: Annotated[
        int | None,
        option("Memory", "Samples to an update: 32, or as many as fit.", metavar="N", min=1),
    ] = None,
    new_head: Annotated[
        bool, option("What trains", "A new last layer, for your classes.", "--new-head")
    ] = False,
    train_last: Annotated[
        int | None, option("What trains", "Only the last N layers.", metavar="N", min=1)
    ] = None,
    weights: Annotated[
        list[str] | None,
        option("What trains", "Only weights whose names match, as in 'fc*'.", metavar="PATTERN"),
    ] = None,
    epochs: Annotated[int, option("Training", "Passes over the data.", metavar="N", min=1)] = 10,
    optimizer: Annotated[str, option("Training", "adam, adamw or sgd.", metavar="NAME")] = "adam",
    learning_rate: Annotated[
        float | None,
        option("Training", "0.001, or 0.01 for sgd or a new head alone.", metavar="X"),
    ] = None,
    loss: Annotated[
        str | None,
        option("Training", "cross-entropy, binary-cross-entropy or mse.", metavar="NAME"),
    ] = None,
    seed: Annotated[int, option("Training", "For the order and a new head.", metavar="N")] = 0,
    validate: Annotated[
        Path | None, option("Data", "Score the model on this after each epoch.", metavar="DATA")
    ] = None,
    mean: Annotated[
        str, option("Data", "Take this from pixels of 0 to 255: X or R,G,B.", metavar="X")
    ] = "0",
    std: Annotated[str, option("Data", "Then divide them by this.", metavar="X")] = "1",
    dim: Annotated[
        list[str] | None, option("Data", "Set an open dimension of the model.", metavar="NAME=N")
    ] = None,
    backend: Annotated[str, option("Device", "Where tensors lie.", metavar="NAME")] = "cpu-numba",
    operators: Annotated[
        str | None, option("Device", "cpu-numba, torch or a plugin's.", metavar="NAME")
    ] = None,
) -> None:
    """Train a model file on your data, within a capacity."""
    started = time.perf_counter()
    with TrainingWatcher(epochs) as watcher:
        result = job.train(
            model,
            data,
            output,
            capacity=capacity,
            batch=batch,
            epochs=epochs,
            optimizer=optimizer,
            learning_rate=learning_rate,
            train_last=train_last,
            weights=weights or (),
            new_head=new_head,
            loss=loss,
            validate=validate,
            checkpoint=checkpoint,
            mean=_numbers(mean, "--mean"),
            std=_numbers(std, "--std"),
            dims=arguments.parse_dims(dim or []),
            backend=backend,
            operators=operators,
            seed=seed,
            progress=watcher,
        )
    if result.output is None:
        how = (
            "The same command goes on from there." if checkpoint else "--checkpoint would keep it."
        )
        kept = f"{checkpoint} has the progress" if checkpoint else "nothing was written"
        complain(f"Interrupted: {kept}. {how}")
        raise typer.Exit(_INTERRUPTED)
    if as_json:
        say(json.dumps(_figures(result) | {"seconds": time.perf_counter() - started}))
        return
    say(f"{model}: trained for {counted(epochs, 'epoch')} in {format_bytes(result.size)}")
    say_facts(_rows(result, f"(pixel - {mean}) / {std}"))


def _numbers(text: str, name: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise InvalidInputError(f'{name} takes numbers, as in 124,116,104, not "{text}".') from None


def _figures(result: TrainingResult) -> dict[str, object]:
    plan = result.plan
    figures = {name: getattr(result, name) for name in ("losses", "loss", "batch", "size", "parts")}
    if result.validation_loss is not None:
        figures |= {"accuracy": result.accuracy, "validation_loss": result.validation_loss}
    return figures | {
        "classes": result.classes,
        "weights": [constant.name for constant in plan.constants if constant.trains],
        "accumulate": plan.accumulate or 1,
        "extra_work": plan.extra_work,
        "notes": plan.notes,
    }


def _rows(result: TrainingResult, scaling: str) -> Iterator[Fact]:
    plan = result.plan
    yield Fact("Loss", f"{result.loss}, {result.loss_reason}")
    yield Fact(
        "", f"{result.losses[0]:.4g} in the first epoch, {result.losses[-1]:.4g} in the last"
    )
    if result.validation_loss is not None:
        right = "" if result.accuracy is None else f"{result.accuracy:.1%} right, with "
        yield Fact("Validation", f"{right}a loss of {result.validation_loss:.4g}")
    if result.classes:
        named = (f"{number} {name}" for number, name in enumerate(result.classes) if name)
        yield Fact("Classes", ", ".join(named))
        yield Fact("Inputs", f"{scaling}, for pixels from 0 to 255. Give the model the same")
    yield Fact("Trained", some_of([each.name for each in plan.constants if each.trains]))
    runs = f", in {plan.accumulate} runs of {plan.batch}" if plan.accumulate else ""
    work = f", recomputing for {plan.extra_work:.1%} more work" if plan.extra_work else ""
    yield Fact("Batch", f"{result.batch:,}{runs}{work}")
    parts = ", ".join(f"{size:,} for the {name}" for name, size in result.parts.items())
    yield Fact("Memory", f"{parts}. Python and its libraries come on top")
    yield from (Fact("Note", note) for note in plan.notes if note.startswith("Unsure"))
    yield Fact("Written to", str(result.output))

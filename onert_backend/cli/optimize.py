"""`onert-backend optimize`."""

from pathlib import Path
from typing import Annotated

import typer

from onert_backend._values import format_bytes
from onert_backend.cli import arguments
from onert_backend.cli.arguments import check_output, option
from onert_backend.cli.output import complain
from onert_backend.cli.results import Result
from onert_backend.errors import CapacityError, InvalidInputError

_OVERLAP_HELP = (
    "Let outputs overlap inputs. Safe with the REFERENCE KERNELS ONLY, not with CMSIS-NN."
)


def optimize(
    source: Annotated[Path, typer.Argument(metavar="MODEL", help="A .tflite model.")],
    output: Annotated[Path, option("Output", "The model to write.", "-o", "--output")],
    as_json: arguments.JsonFlag = False,
    html: arguments.Html = None,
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
    from onert_backend.hosts import tflm

    check_output(output, source, (".tflite",))
    check_output(html, source, (".html", ".htm"))
    if reserve and capacity is None:
        raise InvalidInputError("--reserve is a part of --capacity: give one too.")
    written: Path | None = output
    try:
        done = tflm.optimize(
            source,
            output,
            overlap=overlap,
            in_place=not no_in_place,
            reorder=not no_reorder,
            keep_inputs=keep_inputs,
            capacity=capacity,
            reserve=reserve or 0,
        )
    except CapacityError as error:
        done, written = error.best, None
        complain(f"{error} {output} was not written.")

    fields = [
        ("Head before", format_bytes(done.head_before)),
        ("Head after", format_bytes(done.head_after)),
    ]
    if done.tail is not None and done.arena is not None:
        fields.append(("Tail", f"{format_bytes(done.tail)}, measured on this machine"))
        fields.append(("Whole arena", f"{format_bytes(done.arena)}, the least in which it sets up"))
        if done.changed:
            fields.append(("Outputs", "the same bits as before, in tflite-micro on random inputs"))
    if capacity is not None:
        counted = ["whole arena" if done.arena else "head", *["reserve"] * bool(reserve)]
        verdict = {True: "yes", False: "no", None: "unknown"}[done.fits]
        basis = f"the {' and the '.join(counted)} against {format_bytes(capacity)}"
        fields.append(("Fits", f"{verdict}, counting {basis}"))

    names = ("changed", "head_before", "head_after", "tail", "arena", "fits", "notes")
    change = f"goes from {done.head_before:,} to" if done.changed else "stays at"
    Result(
        plan=done.plan,
        source=source,
        headline=f"the head {change} {format_bytes(done.head_after)}",
        fits=done.fits,
        room=None if capacity is None else max(0, capacity - (done.tail or 0) - (reserve or 0)),
        fields=fields,
        notes=done.notes,
        facts={name: getattr(done, name) for name in names},
    ).present(as_json=as_json, html=html, written=written)
    raise typer.Exit(0 if written else 1)

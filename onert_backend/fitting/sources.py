"""Reading whatever a user names, and handing it to the right way of fitting."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from onert_backend._files import StrPath
from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.fitting.generic import fit_trace
from onert_backend.fitting.request import Request
from onert_backend.fitting.verdict import Fit
from onert_backend.formats.allocations import Trace
from onert_backend.formats.models import MODEL_SUFFIXES, load_model
from onert_backend.formats.traces import load_trace
from onert_backend.ir.graph import Graph
from onert_backend.planning.problem import Problem, revised
from onert_backend.program.pipeline import MODEL_ALIGNMENT, ModelOptions

_WEIGHTS_UNKNOWN = (
    "The profiler did not see what was allocated before it began, such as the weights and the "
    "optimizer's state. Give their bytes with --reserve."
)


def fit_source(
    source: StrPath | Problem | Graph,
    request: Request,
    fit_graph: Callable[[Graph, Request], Fit],
    *,
    has_target: bool,
    dims: Mapping[str, int] | None,
    alignment: int | None,
    device: str | None,
) -> Fit:
    """Return the verdict on a model or a trace."""
    if isinstance(source, Problem | Graph):
        if dims:
            raise InvalidInputError(
                "Dimensions are set as a file is read. Give them to load_model."
            )
        name = "The model" if isinstance(source, Graph) else "The trace"
        read = source if isinstance(source, Graph) else Trace(source)
    elif isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        read = _read(Path(source), request, dims, device)
    else:
        raise InvalidInputError(f"Expected a path, a Problem or a Graph, not {source!r}.")

    if isinstance(read, Graph):
        request = request.with_options(
            alignment=MODEL_ALIGNMENT if alignment is None else alignment
        )
        fit = fit_graph(read, request)
    elif dims or has_target or request.options != ModelOptions():
        raise InvalidInputError(f"{name}: the options for models do not apply to a trace.")
    else:
        is_short = read.lacks_weights and request.limits.is_set and not request.limits.reserve
        unknown = read.unknown or (_WEIGHTS_UNKNOWN if is_short else None)
        fit = fit_trace(_aligned(read.problem, alignment), request, unknown)
        fit = replace(fit, notes=(*fit.notes, *read.notes))
    return replace(fit, name=name)


def _read(
    path: Path, request: Request, dims: Mapping[str, int] | None, device: str | None
) -> Trace | Graph:
    if path.suffix.lower() not in MODEL_SUFFIXES:
        return load_trace(path, device)
    if device is not None:
        raise InvalidInputError(f"{path} is a model, and --device is for PyTorch's traces.")
    # A search for the largest batch starts from 1, where the file leaves the batch open.
    is_searched = request.limits.capacity is not None and request.options.optimizer is not None
    return load_model(path, dims=dims, batch=request.options.batch or (1 if is_searched else None))


def _aligned(problem: Problem, alignment: int | None) -> Problem:
    """Add an alignment to those that the buffers already have."""
    if alignment is None:
        return problem
    added = whole_number(alignment, "alignment", minimum=1)
    return revised(problem, alignment=[math.lcm(own, added) for own in problem.alignment.tolist()])

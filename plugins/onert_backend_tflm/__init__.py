"""TFLite Micro: its arena on each core, and `optimize`, which makes that smaller.

| in | is |
| --- | --- |
| `builds.py` | the builds of the runtime that are described. Each is a target |
| `kernels/` | what each operator's kernel needs and allows |
| `arena/` | the prediction of the whole arena |
| `planning/` | the offline plan, and repairs to a model |
| `tiling/` | computing layers in parts |
| `firmware/` | the C header |
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from onert_backend import Target, hookimpl
from onert_backend_tflm.builds import BUILDS, Build


@hookimpl
def onert_register_targets() -> Iterator[tuple[str, Callable[[], Target]]]:
    yield "tflite", partial(_target, None)  # for a model of that format, when no target is given
    for build in BUILDS:
        for name in (build.name, *build.aliases):
            yield name, partial(_target, build)


@hookimpl
def onert_register_commands() -> Iterator[tuple[str, Callable[..., Any]]]:
    from onert_backend_tflm.command import optimize

    yield "optimize", optimize


def _target(build: Build | None) -> Target:
    from onert_backend_tflm.target import MicroTarget

    return MicroTarget(build)

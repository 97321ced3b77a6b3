"""TFLite Micro, as the core sees it."""

from pathlib import Path
from typing import Any

from onert_backend import Fit, Graph, InvalidInputError, ModelPlan, Target
from onert_backend.targets import ModelOptions, Request
from onert_backend_tflm.advice import with_advice
from onert_backend_tflm.builds import Build, find_build
from onert_backend_tflm.judging import check_model, judged
from onert_backend_tflm.optimizing import optimize_file
from onert_backend_tflm.planning.offsets import as_the_runtime_sees
from onert_backend_tflm.request import DEFAULT_EXTRA_WORK, MicroRequest


class MicroTarget(Target):
    """One build of the runtime, or with None any."""

    def __init__(self, build: Build | None) -> None:
        self._build = build

    def fit(self, graph: Graph, request: Request) -> Fit:
        """Return the verdict on a model as it stands, with what `optimize` would make of it."""
        plain = ModelOptions(keep_inputs=request.options.keep_inputs)
        if request.options != plain or request.limits.pools or request.planner != "auto":
            raise InvalidInputError(
                "With a target, the model is judged as it stands, in one arena, so the options "
                "that plan it do not apply. To plan it for that target, use optimize."
            )
        graph = as_the_runtime_sees(graph)
        ours = self._request(request.with_options(in_place=True, reorder=True))
        return with_advice(judged(graph, ours), graph, ours, is_optimized=False)

    def optimize(
        self,
        source: Path,
        output: Path,
        request: Request,
        *,
        tile: bool = False,
        max_extra_work: float = DEFAULT_EXTRA_WORK,
        tables_in_flash: bool = False,
        overlap: bool = False,
        in_place: bool = True,
        reorder: bool = True,
        keep_inputs: bool = False,
        **unknown: Any,
    ) -> Fit:
        """Write a `.tflite` file or a C header. docs/tflite-micro.md explains the options."""
        for name in unknown:
            raise InvalidInputError(f'optimize has no option "{name}" for TFLite Micro.')
        request = request.with_options(
            in_place=in_place, reorder=reorder, overlap=overlap, keep_inputs=keep_inputs
        )
        ours = self._request(request, tile=tile, max_extra_work=max_extra_work)
        if tables_in_flash:
            ours = ours.with_tables_in_flash()
        return optimize_file(source, output, ours)

    def check(self, graph: Graph, *, keep_inputs: bool) -> tuple[ModelPlan, str]:
        """Verify a model's offline plan. With no build, take the one that it was made for."""
        return check_model(as_the_runtime_sees(graph), self._build, keep_inputs=keep_inputs)

    def _request(self, request: Request, **options: Any) -> MicroRequest:
        build = self._build or find_build("reference64")
        return MicroRequest(**vars(request), build=build, is_portable=not self._build, **options)

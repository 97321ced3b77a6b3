"""TFLite Micro, as the core sees it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from onert_backend import Fit, Graph, InvalidInputError, ModelPlan, Target
from onert_backend.targets import ModelOptions, Request
from onert_backend_tflm.advice import with_advice, with_tiling_advice
from onert_backend_tflm.arena.offline_plan import OFFLINE_PLAN
from onert_backend_tflm.builds import Build, find_build
from onert_backend_tflm.firmware.header import has_tables_in_flash
from onert_backend_tflm.judging import check_model, is_for_an_npu, judged, judged_as_vela_planned
from onert_backend_tflm.optimizing import optimize_file
from onert_backend_tflm.planning.offsets import as_the_runtime_sees
from onert_backend_tflm.request import DEFAULT_EXTRA_WORK, MicroRequest

_NEEDS_TARGET = "A microcontroller needs more than this. For its whole arena, give --target."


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
        if self._build and has_tables_in_flash(graph):
            ours = ours.with_tables_in_flash()
        return with_advice(judged(graph, ours), graph, ours, is_optimized=False)

    def fit_any_runtime(self, graph: Graph, request: Request) -> Fit:
        """Count the tensors only. Keep a plan by Vela, and advise tiling."""
        if request.options.optimizer:
            return super().fit_any_runtime(graph, request)
        if is_for_an_npu(graph) and OFFLINE_PLAN in graph.metadata:
            fit = judged_as_vela_planned(as_the_runtime_sees(graph), request)
        else:
            fit = with_tiling_advice(super().fit_any_runtime(graph, request), graph, request)
        return replace(fit, notes=(*fit.notes, _NEEDS_TARGET))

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

"""The base of every target, and finding one by name."""

from pathlib import Path
from typing import Any

from onert_backend.discovery import catalog
from onert_backend.errors import InvalidInputError
from onert_backend.fitting.generic import fit_model
from onert_backend.fitting.request import Request
from onert_backend.fitting.verdict import Fit
from onert_backend.ir.graph import Graph
from onert_backend.program.inference import Runtime
from onert_backend.program.model_plan import ModelPlan


class Target:
    """A runtime on a device. If it takes any plan, only its `overhead` need be written."""

    name: str
    """What `--target` knows it by."""

    runtime = Runtime(is_known=True)
    """What its kernels allow, and the scratch that each needs."""

    def overhead(self, graph: Graph) -> int:
        """Return the bytes that the runtime needs for a model, beside its tensors and its state."""
        return 0

    def fit(self, graph: Graph, request: Request) -> Fit:
        """Return the verdict on a model."""
        request = request.with_options(runtime=self.runtime)
        return fit_model(graph, request, self.overhead(graph), self.name)

    def fit_any_runtime(self, graph: Graph, request: Request) -> Fit:
        """Return the verdict where the user named no target, and this is the format's own."""
        return fit_model(graph, request)

    def optimize(self, source: Path, output: Path, request: Request, **options: Any) -> Fit:
        """Write a copy of a model's file that needs less memory, if the verdict on that is ok."""
        raise InvalidInputError(f"The target {self.name} has no way to optimize a file.")

    def check(self, graph: Graph, *, keep_inputs: bool) -> tuple[ModelPlan, str]:
        """Verify the plan in a model's file. Return it, and a sentence that says what holds."""
        raise InvalidInputError(f"The target {self.name} keeps no plan in a model's file.")


def fit_with_no_target(graph: Graph, request: Request) -> Fit:
    """Return the verdict on a model's tensors, with what its format's own target can add."""
    if graph.format not in catalog("target").usable:
        return fit_model(graph, request)
    return get_target(None, graph.format).fit_any_runtime(graph, request)


def get_target(name: str | None, model_format: str | None = None) -> Target:
    """Return a target by name, in any case. With no name, take the one named after a format."""
    targets = catalog("target")
    if name is None and model_format not in targets.usable:
        cause = f"No installed plugin optimizes or checks {model_format} models."
        advice = 'Convert it, or plan it for any runtime with "onert-backend plan".'
        raise InvalidInputError(" ".join((cause, advice, *targets.broken.values())))
    chosen = str(model_format if name is None else name).lower()
    target: Target = targets.find(chosen)()
    target.name = chosen
    return target

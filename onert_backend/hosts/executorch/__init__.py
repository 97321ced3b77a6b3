"""ExecuTorch, which takes a plan from a pass in the export script."""

from typing import Any

from onert_backend.errors import BackendUnavailableError

__all__ = ["memory_planning_pass"]


def memory_planning_pass(
    *,
    in_place: bool = False,
    time_limit: float | None = None,
    verify: bool = True,
    init_mutable_buffers: bool = True,
    **options: Any,
) -> Any:
    """Return a pass for `ExecutorchBackendConfig(memory_planning_pass=...)`.

    Args:
        in_place: Let elementwise operators and batch norm overwrite an input that dies with them.
        time_limit: The seconds to search for each memory.
        verify: Run ExecuTorch's own verifier too. Its time grows with the square of the tensors.
        init_mutable_buffers: Store the initial values of the buffers that the model changes.
        options: Those of ExecuTorch's `MemoryPlanningPass`, such as `alloc_graph_input`.
    """
    try:
        from onert_backend.hosts.executorch.planning_pass import PlanningPass
    except ImportError as error:
        raise BackendUnavailableError(
            f"This needs {error.name}. Install torch, and then onert-backend with the executorch "
            "extra: pip install '.[executorch]'"
        ) from error
    return PlanningPass(
        in_place=in_place,
        time_limit=time_limit,
        verify=verify,
        init_mutable_buffers=init_mutable_buffers,
        **options,
    )

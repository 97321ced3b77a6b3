"""The memory layer for ML runtimes: plan the smallest arena, prove it safe, bind tensors to it.

The names in `__all__` are the public API. Importing them loads neither Numba nor a plugin.
"""

from onert_backend.api import plan, replay
from onert_backend.backend.discovery import get_backend, list_backends
from onert_backend.backend.hooks import hookimpl
from onert_backend.backend.interface import Backend, TensorTypes
from onert_backend.errors import (
    BackendUnavailableError,
    CapacityError,
    InvalidInputError,
    OnertBackendError,
    PlanError,
    StateError,
)
from onert_backend.formats.plans import load_plan, save_plan
from onert_backend.formats.trace_csv import read_trace, write_trace
from onert_backend.ir.data_type import DataType, Layout
from onert_backend.ir.operand import OperandInfo
from onert_backend.planning.budget import Budget
from onert_backend.planning.plan import Plan
from onert_backend.planning.problem import Problem
from onert_backend.planning.verify import verify
from onert_backend.tensors.arena import Arena, HostArena
from onert_backend.tensors.buffer import Buffer
from onert_backend.tensors.interface import ITensor
from onert_backend.tensors.tensor import Tensor

__all__ = [
    "Arena",
    "Backend",
    "BackendUnavailableError",
    "Budget",
    "Buffer",
    "CapacityError",
    "DataType",
    "HostArena",
    "ITensor",
    "InvalidInputError",
    "Layout",
    "OnertBackendError",
    "OperandInfo",
    "Plan",
    "PlanError",
    "Problem",
    "StateError",
    "Tensor",
    "TensorTypes",
    "get_backend",
    "hookimpl",
    "list_backends",
    "load_plan",
    "plan",
    "read_trace",
    "replay",
    "save_plan",
    "verify",
    "write_trace",
]

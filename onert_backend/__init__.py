"""The memory layer for ML runtimes: plan the smallest arena, prove it safe, bind tensors to it.

The names in `__all__` are the public API. Importing them loads neither Numba nor a plugin.
"""

from onert_backend.api import fit, optimize, plan, plan_model, plan_pools, replay
from onert_backend.backend.catalog import get_backend, list_backends
from onert_backend.backend.interface import Backend
from onert_backend.backend.memory_manager import MemoryManager
from onert_backend.binding.host import Operator
from onert_backend.binding.model import BoundModel, bind
from onert_backend.errors import (
    BackendUnavailableError,
    CapacityError,
    DivergenceError,
    InvalidInputError,
    OnertBackendError,
    PlanError,
    StateError,
)
from onert_backend.finetuning.epochs import TrainingProgress
from onert_backend.finetuning.job import TrainingResult, train
from onert_backend.fitting.verdict import Advice, Fit
from onert_backend.formats.models import load_model
from onert_backend.formats.plans import load_plan, save_plan
from onert_backend.formats.trace_csv import write_trace
from onert_backend.formats.traces import read_trace
from onert_backend.hooks import hookimpl
from onert_backend.ir.data_type import DataType, Layout
from onert_backend.ir.graph import Graph, Operand, Operation, Role, Subgraph
from onert_backend.ir.kinds import TensorKind
from onert_backend.ir.operand import OperandInfo, Quantization
from onert_backend.ir.optimizers import SGD, Adam, AdamW
from onert_backend.ir.updates import UpdateScheme, UpdateStep
from onert_backend.operators.interface import OperatorSet, get_operators
from onert_backend.operators.losses import Loss, ending_in_logits
from onert_backend.planning.budget import Budget, Progress
from onert_backend.planning.plan import Plan
from onert_backend.planning.problem import Problem
from onert_backend.planning.verify import verify
from onert_backend.program.model_plan import ModelPlan, PlacedTensor
from onert_backend.program.program import Constant
from onert_backend.program.steps import Step
from onert_backend.report.page import write_report
from onert_backend.targets.interface import Target
from onert_backend.tensors.interface import ITensor, ITrainableTensor
from onert_backend.tensors.memory import Buffer
from onert_backend.tensors.registry import TensorRegistry, TensorRegistryTemplate
from onert_backend.tensors.tensor import Arena, HostArena, Tensor
from onert_backend.tensors.trainable import TensorTypes, TrainableTensor
from onert_backend.tensors.update import Update, UpdateBatch
from onert_backend.training.builder import TensorBuilder
from onert_backend.training.checkpoint import load_checkpoint, save_checkpoint
from onert_backend.training.tensor_manager import TensorManager

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Advice",
    "Arena",
    "Backend",
    "BackendUnavailableError",
    "BoundModel",
    "Budget",
    "Buffer",
    "CapacityError",
    "Constant",
    "DataType",
    "DivergenceError",
    "Fit",
    "Graph",
    "HostArena",
    "ITensor",
    "ITrainableTensor",
    "InvalidInputError",
    "Layout",
    "Loss",
    "MemoryManager",
    "ModelPlan",
    "OnertBackendError",
    "Operand",
    "OperandInfo",
    "Operation",
    "Operator",
    "OperatorSet",
    "PlacedTensor",
    "Plan",
    "PlanError",
    "Problem",
    "Progress",
    "Quantization",
    "Role",
    "StateError",
    "Step",
    "Subgraph",
    "Target",
    "Tensor",
    "TensorBuilder",
    "TensorKind",
    "TensorManager",
    "TensorRegistry",
    "TensorRegistryTemplate",
    "TensorTypes",
    "TrainableTensor",
    "TrainingProgress",
    "TrainingResult",
    "Update",
    "UpdateBatch",
    "UpdateScheme",
    "UpdateStep",
    "bind",
    "ending_in_logits",
    "fit",
    "get_backend",
    "get_operators",
    "hookimpl",
    "list_backends",
    "load_checkpoint",
    "load_model",
    "load_plan",
    "optimize",
    "plan",
    "plan_model",
    "plan_pools",
    "read_trace",
    "replay",
    "save_checkpoint",
    "save_plan",
    "train",
    "verify",
    "write_report",
    "write_trace",
]

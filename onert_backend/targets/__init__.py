"""What a plugin builds a target from. docs/plugins.md explains it.

A target is a runtime on a device. A simple one subclasses `Target`, and states its overhead. The
rest is for one that schedules, proves and rewrites models itself, as TFLite Micro's does.
"""

from onert_backend._files import check_writable, replacing
from onert_backend._values import counted, format_bytes
from onert_backend.fitting.advice import Alternative, advised, with_options
from onert_backend.fitting.generic import fit_trace
from onert_backend.fitting.request import Request
from onert_backend.fitting.verdict import Details, Fact, Section, parts_of
from onert_backend.formats.models import SUFFIXES_OF, read_tflite
from onert_backend.formats.tflite import write_flatbuffer
from onert_backend.formats.tflite.true_shapes import graph_with_true_shapes
from onert_backend.ir.compaction import compacted
from onert_backend.ir.graph import Origin, Storage
from onert_backend.ir.operand import Shape, StoredQuantization
from onert_backend.planning.budget import Deadline
from onert_backend.planning.solve import first_fit_offsets
from onert_backend.program.constants import without_derived_constants
from onert_backend.program.footprint import Footprint, pieces_of
from onert_backend.program.inference import Runtime
from onert_backend.program.lowering import Lowering, plan_at
from onert_backend.program.pipeline import ModelOptions, lower, schedule
from onert_backend.program.program import Access
from onert_backend.program.rules import Reuse, rule_for
from onert_backend.program.work import multiply_accumulates
from onert_backend.targets.interface import Target

__all__ = [
    "SUFFIXES_OF",
    "Access",
    "Alternative",
    "Deadline",
    "Details",
    "Fact",
    "Footprint",
    "Lowering",
    "ModelOptions",
    "Origin",
    "Request",
    "Reuse",
    "Runtime",
    "Section",
    "Shape",
    "Storage",
    "StoredQuantization",
    "Target",
    "advised",
    "check_writable",
    "compacted",
    "counted",
    "first_fit_offsets",
    "fit_trace",
    "format_bytes",
    "graph_with_true_shapes",
    "lower",
    "multiply_accumulates",
    "parts_of",
    "pieces_of",
    "plan_at",
    "read_tflite",
    "replacing",
    "rule_for",
    "schedule",
    "with_options",
    "without_derived_constants",
    "write_flatbuffer",
]

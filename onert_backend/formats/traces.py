"""Reading a trace, in whichever format it is."""

import gzip
import io
import logging
import pickle
import zlib
from pathlib import Path

from onert_backend._files import MAX_FILE_BYTES, StrPath, read_bytes
from onert_backend._values import format_bytes
from onert_backend.errors import InvalidInputError
from onert_backend.formats.allocations import Trace
from onert_backend.formats.chrome_trace import parse_chrome_trace
from onert_backend.formats.cuda_snapshot import parse_cuda_snapshot
from onert_backend.formats.models import identified_format
from onert_backend.formats.plan_json import is_plan_json
from onert_backend.formats.trace_csv import parse_trace_csv
from onert_backend.planning.problem import Problem

_logger = logging.getLogger(__name__)

_GZIP = b"\x1f\x8b"


def read_trace(path: StrPath, *, device: str | None = None) -> Problem:
    """Read a trace: a CSV, the JSON of PyTorch's profiler, or a CUDA snapshot. Any may be gzipped.

    Args:
        device: Whose memory to take from one of PyTorch's files, such as "cpu" or "cuda:0".

    Raises:
        InvalidInputError: With the cause, and in a CSV the row.
    """
    trace = load_trace(path, device)
    for sentence in filter(None, (trace.unknown, *trace.notes)):
        _logger.warning("%s: %s", path, sentence)
    return trace.problem


def load_trace(path: StrPath, device: str | None) -> Trace:
    """Read a trace, with what its file tells beyond the buffers."""
    data = read_bytes(path)
    if data.startswith(_GZIP):
        data = _unzipped(data, path)
    if model := identified_format(data):
        raise InvalidInputError(
            f"{path} holds a {model} model, and not a trace. A model is read only as a plain file "
            f"whose name ends in .{model}."
        )
    if is_plan_json(data):
        raise InvalidInputError(
            f'{path} is a plan, and not a trace or a model. Verify it with "onert-backend check".'
        )
    name = Path(path).name.lower().removesuffix(".gz")
    if name.endswith((".pickle", ".pkl")) or data.startswith(pickle.PROTO):
        return parse_cuda_snapshot(data, path, device)
    if name.endswith(".json") or data[:100].lstrip().startswith(b"{"):
        return parse_chrome_trace(data, path, device)
    if device is not None:
        raise InvalidInputError(f"{path} has no devices: only PyTorch's trace or snapshot does.")
    return Trace(parse_trace_csv(data, path))


def _unzipped(data: bytes, path: StrPath) -> bytes:
    try:
        whole = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInputError(f"{path} is a damaged gzip file: {error}.") from None
    if len(whole) > MAX_FILE_BYTES:
        raise InvalidInputError(f"{path} unzips past the limit of {format_bytes(MAX_FILE_BYTES)}.")
    return whole

"""What each call writes, and whether running it again gives the same bits.

1. A call is replayed only if its operator is listed in `replayable`, and all its tensors are plain.
2. A call writes what its schema says, what the tables here add, and every tensor of a collective.
"""

from functools import cache
from typing import Any, NamedTuple

import torch

from onert_backend.hosts.torch.recomputing.replayable import is_listed
from onert_backend.hosts.torch.recomputing.workspaces import WORKSPACES, Workspace
from onert_backend.hosts.torch.recorder import OperatorCall, tensors_in

# They write every element of their first argument, and read none.
_FILLS = {"bernoulli_", "normal_", "uniform_", "exponential_", "fill_", "zero_", "copy_"}

# They change how a tensor lies in its storage, and no byte. PyTorch counts that as a write.
_RESHAPES_IN_PLACE = {"squeeze_", "t_", "transpose_", "unsqueeze_"}

# They give views that each count their own writes, as for the gates of a recurrent cell.
_UNSAFE_SPLITS = {"unsafe_split", "unsafe_split_with_sizes"}

# In training they update these arguments, though their schemas do not say so.
_BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}
_RUNNING_STATISTICS = 3, 4
_IS_TRAINING = 5
_IS_TRANSPOSED = 6  # of a convolution
_UNDECLARED_WRITES = {
    "batch_norm_update_stats": (1, 2),
    "batch_norm_gather_stats": (3, 4),
    "batch_norm_gather_stats_with_counts": (3, 4),
}


class ReplayRule(NamedTuple):
    """What is known of an operator.

    Attributes:
        written: The position and the name of each argument that it writes.
        is_replayable: Whether it is known to be safe, and writes at most its first argument.
        is_foreign: Whether it is not PyTorch's own, so that its schema may hide a write.
        allocates: Whether any result is a new tensor.
        is_elementwise: Whether the shapes of its tensors alone decide those of its results.
        is_gather: Whether it is the copy with which FSDP2 fills weights from their shards.
    """

    written: tuple[tuple[int, str], ...]
    is_replayable: bool
    is_foreign: bool
    is_random: bool
    is_fill: bool
    is_batch_norm: bool
    allocates: bool
    is_elementwise: bool
    is_gather: bool
    is_reshape_in_place: bool
    is_unsafe_split: bool
    workspace: Workspace | None


@cache
def rule_for(function: Any) -> ReplayRule:
    """Return an operator's rule."""
    name = function.overloadpacket.__name__
    schema = function._schema
    tags = function.tags
    undeclared = _UNDECLARED_WRITES.get(name, ())
    written = tuple(
        (position, argument.name)
        for position, argument in enumerate(schema.arguments)
        if argument.is_write or position in undeclared or function.namespace == "c10d"
    )
    is_in_place = written == ((0, "self"),) and len(schema.returns) == 1
    is_unsafe_split = name in _UNSAFE_SPLITS
    return ReplayRule(
        written=written,
        is_replayable=is_listed(function) and (is_in_place or not written),
        is_foreign=function.namespace not in ("aten", "prim"),
        is_random=torch.Tag.nondeterministic_seeded in tags,
        is_fill=name in _FILLS,
        is_batch_norm=name in _BATCH_NORMS,
        allocates=not is_unsafe_split and any(each.alias_info is None for each in schema.returns),
        is_elementwise=torch.Tag.pointwise in tags or name.startswith("_foreach_"),
        is_gather=schema.name == "fsdp::split_with_sizes_copy",
        is_reshape_in_place=name in _RESHAPES_IN_PLACE,
        is_unsafe_split=is_unsafe_split,
        workspace=WORKSPACES.get(name),
    )


def is_replayable(call: OperatorCall, rule: ReplayRule) -> bool:
    """Whether this call of an operator, in the state that it finds, is known to be safe."""
    # A mode that was entered before the step may compute anything, and may count its calls.
    has_other_mode = torch._C._len_torch_dispatch_stack() > 0
    if not rule.is_replayable or has_other_mode or not all(map(is_plain, call.tensors)):
        return False
    is_convolution = call.function is torch.ops.aten.convolution.default
    if is_convolution and call.arguments[_IS_TRANSPOSED]:
        return call.tensors[0].is_cpu  # Threads may race in cuDNN's.
    return True


def written_by(call: OperatorCall, rule: ReplayRule) -> list[torch.Tensor]:
    """Return the arguments that a call writes."""
    arguments = call.arguments
    if statistics := running_statistics(call, rule):
        return [arguments[position] for position in statistics]
    return tensors_in(
        arguments[position] if position < len(arguments) else call.options.get(name)
        for position, name in rule.written
    )


def running_statistics(call: OperatorCall, rule: ReplayRule) -> list[int]:
    """Return the positions of the arguments that a batch norm updates. Its results ignore them."""
    if not (rule.is_batch_norm and call.arguments[_IS_TRAINING]):
        return []
    return [position for position in _RUNNING_STATISTICS if call.arguments[position] is not None]


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a tensor is no more than a type, a shape and strides over a storage."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta)
        and not (tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor())
        and not tensor.is_inference()
    )


def is_droppable(tensor: torch.Tensor) -> bool:
    """Whether a saved tensor may be replaced by another with the same bits."""
    return is_plain(tensor) and not isinstance(tensor, torch.nn.Parameter)


def fills_storage(tensor: torch.Tensor) -> bool:
    """Whether a tensor's elements are all the bytes of its storage, each once."""
    span = 1
    for stride, extent in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if extent > 1 and stride != span:
            return False
        span *= extent
    return span * tensor.element_size() == tensor.untyped_storage().nbytes()


def device_of(call: OperatorCall) -> torch.device:
    """Return where a call's results will be."""
    device = call.options.get("device") or (call.tensors[0].device if call.tensors else "cpu")
    return torch.device(device)


def generator_of(call: OperatorCall) -> Any:
    """Return the random generator that a call was given, if any."""
    items = *call.arguments, *call.options.values()
    return next((item for item in items if isinstance(item, torch.Generator)), None)


def is_in_custom_function() -> bool:
    """Whether a custom autograd function is running. Its kernels may write by address, unseen."""
    return not torch._C._is_fwd_grad_enabled()

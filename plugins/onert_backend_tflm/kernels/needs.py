"""What one operation needs of the arena on a target."""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

from onert_backend import Graph, Operand, Operation
from onert_backend_tflm.builds import Build, KernelSet, aligned
from onert_backend_tflm.kernels import cmsis_nn, custom, esp_nn, reference
from onert_backend_tflm.kernels.checks import check, flaw_of
from onert_backend_tflm.kernels.in_header import as_the_header_registers
from onert_backend_tflm.kernels.kernel import (
    CannotRunError,
    Kernel,
    Node,
    Requests,
    channels_of,
    int_array,
)

_BUILTIN_KERNELS = {
    KernelSet.REFERENCE: reference.KERNELS,
    KernelSet.DSP: cmsis_nn.KERNELS,
    KernelSet.HELIUM: cmsis_nn.KERNELS,
    KernelSet.ESP32: esp_nn.ESP32,
    KernelSet.ESP32_S3: esp_nn.ESP32_S3,
    KernelSet.ESP32_P4: esp_nn.ESP32_P4,
}

_FLEX = "a Flex operator needs all of TensorFlow. Convert the model with builtin operators only"
_OVERRUN = (
    "its results would be wrong, as its kernel writes {:,} bytes past the {:,} of scratch that it "
    "asks for, onto other tensors"
)


class Needs(NamedTuple):
    """The memory of one operation, in bytes.

    Attributes:
        scratch: Its buffers in the head, in the order in which it asks for them, not yet aligned.
            Each is as large as the kernel needs.
        overrun: How much of the last one it does not ask for, if nothing else is wrong with it.
            That is a refusal, which a prediction lifts where those bytes turn out to be free.
        tail: All that it adds to the tail, apart from its tensors' records and its state. The
            sum over a model misses only some padding between the parameters.
        refusal: Why the runtime cannot run it, or would get it wrong, as a clause. Its needs may
            then be left out.
        unknown: Whether it is a custom operator that we do not know. They are then left out too.
        parameters: Its parsed options, with their `parameter_alignment`.
        initial: The buffers that it takes from the tail before any operation is prepared.
        persistent: Those that it takes when it is prepared.
        temporary: What it borrows meanwhile.
    """

    tail: int
    scratch: tuple[int, ...] = ()
    overrun: int = 0
    refusal: str | None = None
    unknown: bool = False
    parameters: int = 0
    parameter_alignment: int = 1
    initial: tuple[int, ...] = ()
    persistent: tuple[int, ...] = ()
    temporary: int = 0

    @property
    def asked_scratch(self) -> tuple[int, ...]:
        """Its buffers as the runtime's planner knows them."""
        return _with_last_grown(self.scratch, -self.overrun)


class _Known(NamedTuple):
    operands: Sequence[Operand]
    build: Build
    needs: Needs


# Planning and proving ask about each operation some twenty times. An entry goes with its operation.
_known: dict[int, _Known] = {}


def needs_of(graph: Graph, operation: Operation, build: Build) -> Needs:
    """Return what one of a graph's operations needs."""
    known = _known.get(id(operation))
    if known and known.operands is graph.operands and known.build is build:
        return known.needs
    inputs = [None if index is None else graph.operands[index] for index in operation.inputs]
    outputs = [graph.operands[index] for index in operation.outputs]
    needs = needs_with(operation, inputs, outputs, build)
    if known is None:
        weakref.finalize(operation, _known.pop, id(operation))
    _known[id(operation)] = _Known(graph.operands, build, needs)
    return needs


def needs_with(
    operation: Operation,
    inputs: Sequence[Operand | None],
    outputs: Sequence[Operand],
    build: Build,
) -> Needs:
    """Return what an operation would need with these tensors in place of its own."""
    kernel = kernel_for(operation, build.kernels)
    record = build.records.operator
    if kernel is None:
        if operation.custom and operation.type.startswith("Flex"):
            return Needs(record, refusal=_FLEX)
        if operation.custom and not operation.type.startswith("operator "):
            return Needs(record, unknown=True)
        return Needs(record, refusal="it has no kernel for this operator")
    if build.tables_in_flash:
        kernel = as_the_header_registers(kernel, operation)
    node = Node(operation, inputs, outputs, build)
    try:
        check(kernel, node)
        requests = kernel.prepare(node) if kernel.prepare else Requests()
    except CannotRunError as error:
        return Needs(record, refusal=str(error))

    parameters = kernel.parameters.size(build)
    data = kernel.data.size(build)
    initial = (data, *requests.initial) if data else ()
    buffers = sum(map(aligned, (*initial, *requests.persistent)))
    scratch_handles = build.pointer_size * len(requests.scratch)
    flaw = flaw_of(kernel, node)
    overrun = 0 if flaw else _harmful_overrun(requests)
    return Needs(
        tail=record + parameters + buffers + scratch_handles,
        scratch=_with_last_grown(requests.scratch, overrun),
        overrun=overrun,
        refusal=_OVERRUN.format(overrun, requests.scratch[-1]) if overrun else flaw,
        parameters=parameters,
        parameter_alignment=kernel.parameters.alignment(build),
        initial=initial,
        persistent=requests.persistent,
        temporary=_temporary(kernel, node, requests),
    )


def kernel_for(operation: Operation, kernels: KernelSet) -> Kernel | None:
    """Return the kernel that runs an operation, if the runtime has one."""
    return (custom.KERNELS if operation.custom else _BUILTIN_KERNELS[kernels]).get(operation.type)


def full_record(operand: Operand, build: Build) -> int:
    """Return the bytes of a TfLiteTensor, with its own copy of the zero points."""
    size = build.records.full_tensor
    if channels := channels_of(operand):
        size += build.records.quantization + int_array(channels)
    return size


def _harmful_overrun(requests: Requests) -> int:
    """Return a kernel's overrun, unless that ends within the padding that aligns its buffer."""
    if not requests.overrun:
        return 0
    asked = requests.scratch[-1]
    return requests.overrun if asked + requests.overrun > aligned(asked) else 0


def _with_last_grown(sizes: tuple[int, ...], growth: int) -> tuple[int, ...]:
    return (*sizes[:-1], sizes[-1] + growth) if growth else sizes


def _temporary(kernel: Kernel, node: Node, requests: Requests) -> int:
    """Return the bytes of all that `Prepare` opens or borrows: nothing is reused before it ends."""
    if kernel.opens is None:
        opened = [*node.inputs, *node.outputs]
    else:
        opened = [node.optional(slot) for slot in kernel.opens]
    opened += map(node.optional, requests.reopened)
    pointer_size = node.build.pointer_size
    records = sum(aligned(full_record(each, node.build), pointer_size) for each in opened if each)
    return records + sum(aligned(size, pointer_size) for size in requests.borrowed)

"""The builds of TFLite Micro that we describe, and the sizes of the allocator's own records.

The 32-bit sizes are GCC's. The 64-bit ones are those of the Python wheel, which is built with
compression and a recording allocator. It is two months newer than the release that we name: the
one difference found is in FULLY_CONNECTED's parameters.
"""

import enum
from dataclasses import dataclass
from typing import NamedTuple

_UPSTREAM = "TFLite Micro 90b983c2 (August 2026) with CMSIS-NN 4ab83cc3"
_ESPRESSIF = "esp-tflite-micro 99f49e14 with esp-nn d45b843c"

ALIGNMENT = 16  # of the arena, of what the head holds, and of every buffer that a kernel keeps


class KernelSet(enum.StrEnum):
    """Whose kernels a build has. CMSIS-NN and esp-nn leave most operators to the reference ones."""

    REFERENCE = "the reference kernels"
    DSP = "CMSIS-NN's kernels for the DSP extension"
    HELIUM = "CMSIS-NN's kernels for Helium"
    ESP32 = "esp-nn's kernels for the ESP32"
    ESP32_S3 = "esp-nn's kernels for the ESP32-S3"
    ESP32_P4 = "esp-nn's kernels for the ESP32-P4"

    @property
    def is_esp_nn(self) -> bool:
        """Whether they are Espressif's."""
        return self in (KernelSet.ESP32, KernelSet.ESP32_S3, KernelSet.ESP32_P4)


class Records(NamedTuple):
    """The bytes of the structures that the allocator keeps in the arena."""

    allocators: int  # the arena's, the model's and the planner
    subgraph: int  # SubgraphAllocations
    tensor: int  # TfLiteEvalTensor
    operator: int  # NodeAndRegistration
    full_tensor: int  # TfLiteTensor
    quantization: int  # TfLiteAffineQuantization
    variable_table: int  # MicroResourceVariables
    variable: int  # MicroResourceVariable
    scratch_request: int  # ScratchBufferRequest
    lifetime: int  # AllocationInfo


_RECORDS_32 = Records(
    allocators=36 + 36 + 44,
    subgraph=8,
    tensor=12,
    operator=32,
    full_tensor=32,
    quantization=12,
    variable_table=12,
    variable=20,
    scratch_request=12,
    lifetime=24,
)
_RECORDS_64 = Records(
    allocators=104 + 272 + 72,
    subgraph=24,
    tensor=24,
    operator=64,
    full_tensor=64,
    quantization=24,
    variable_table=16,
    variable=40,
    scratch_request=16,
    lifetime=32,
)


@dataclass(frozen=True, kw_only=True)
class Build:
    """One build of TFLite Micro.

    Attributes:
        aliases: The other cores for which the build needs the same arena.
        pointer_size: In bytes.
        short_enums: Whether an enumeration takes as few bytes as it can, as with GCC for Arm.
            Otherwise it takes four.
        release: The versions of the runtime and of its kernels that the figures are for.
        tables_in_flash: Whether the model's header registers its own kernels: see `in_header`.
    """

    name: str
    pointer_size: int
    kernels: KernelSet
    short_enums: bool = True
    release: str = _UPSTREAM
    aliases: tuple[str, ...] = ()
    tables_in_flash: bool = False

    @property
    def records(self) -> Records:
        """The sizes of the allocator's structures."""
        if self.pointer_size == 8:
            return _RECORDS_64
        return _RECORDS_32 if self.short_enums else _RECORDS_32._replace(full_tensor=40)


def _espressif(name: str, kernels: KernelSet) -> Build:
    return Build(name=name, pointer_size=4, kernels=kernels, short_enums=False, release=_ESPRESSIF)


BUILDS = (
    Build(
        name="cortex-m4", pointer_size=4, kernels=KernelSet.DSP, aliases=("cortex-m7", "cortex-m33")
    ),
    Build(name="cortex-m55", pointer_size=4, kernels=KernelSet.HELIUM, aliases=("cortex-m85",)),
    _espressif("esp32", KernelSet.ESP32),
    _espressif("esp32-s3", KernelSet.ESP32_S3),
    _espressif("esp32-p4", KernelSet.ESP32_P4),
    Build(name="reference32", pointer_size=4, kernels=KernelSet.REFERENCE),
    Build(name="reference64", pointer_size=8, kernels=KernelSet.REFERENCE, short_enums=False),
)


def find_build(name: str) -> Build:
    """Return the build with this name, or raise ValueError."""
    (build,) = (build for build in BUILDS if build.name == name)
    return build


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    """Round up to a multiple."""
    return size + -size % alignment

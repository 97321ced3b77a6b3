"""The header's checks that the firmware is the build that its figures and its plan are for."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from onert_backend_tflm.builds import Build, KernelSet
from onert_backend_tflm.firmware.template import filled
from onert_backend_tflm.kernels import reference


class _WrongBuild(NamedTuple):
    """Something that the preprocessor can see."""

    condition: str
    advice: str


_RETARGET = "or run optimize with this build's --target"
_HAS_HELIUM = "(defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 1))"
_TUNED_KERNELS = ("CMSIS_NN", "ESP_NN", "XTENSA", "ARC_MLI", "CEVA")  # as their builds define
_ANSI_ESP_NN = _WrongBuild(
    "!defined(CONFIG_NN_OPTIMIZED)", "In menuconfig, choose ESP-NN's optimized versions."
)

_WRONG_BUILDS = {
    KernelSet.REFERENCE: (
        _WrongBuild(
            " || ".join(f"defined({macro})" for macro in _TUNED_KERNELS),
            f"Build without tuned kernels, {_RETARGET}.",
        ),
    ),
    KernelSet.DSP: (
        _WrongBuild(
            f"!defined(__ARM_FEATURE_DSP) || {_HAS_HELIUM}",
            f"Give -mcpu a core with the DSP extension and no Helium, {_RETARGET}.",
        ),
        _WrongBuild(
            "defined(__ARMCC_VERSION)",
            "Build with GCC: under Arm Compiler, CMSIS-NN needs more scratch.",
        ),
    ),
    KernelSet.HELIUM: (
        _WrongBuild(
            f"!{_HAS_HELIUM}",
            f"Give -mcpu a core with Helium, and no -mfloat-abi=soft, {_RETARGET}.",
        ),
        _WrongBuild(
            "defined(KERNELS_OPTIMIZED_FOR_SIZE)",
            "Build with KERNELS_OPTIMIZED_FOR_SPEED: for size, CMSIS-NN needs more scratch.",
        ),
    ),
    # Every chip but these two gets the plain ESP32's kernels.
    KernelSet.ESP32: (
        _WrongBuild(
            "defined(CONFIG_IDF_TARGET_ESP32S3) || defined(CONFIG_IDF_TARGET_ESP32P4)",
            f"Run idf.py set-target esp32, {_RETARGET}.",
        ),
        _ANSI_ESP_NN,
    ),
    KernelSet.ESP32_S3: (
        _WrongBuild(
            "!defined(CONFIG_IDF_TARGET_ESP32S3)", f"Run idf.py set-target esp32s3, {_RETARGET}."
        ),
        _ANSI_ESP_NN,
    ),
    KernelSet.ESP32_P4: (
        _WrongBuild(
            "!defined(CONFIG_IDF_TARGET_ESP32P4)", f"Run idf.py set-target esp32p4, {_RETARGET}."
        ),
        _ANSI_ESP_NN,
    ),
}

# For each operator that CMSIS-NN has, a variant that only its file defines. The first that a model
# uses is required, which links little that the operator does not. INT4 goes first as firmware
# seldom names it: without CMSIS-NN, naming a variant can define it, as an inline function.
_CMSIS_NN_VARIANTS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), "INT4"),
    **dict.fromkeys(("ADD", "MUL", "MAXIMUM", "MINIMUM", "PAD", "TRANSPOSE", "SOFTMAX"), "INT8"),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "TRANSPOSE_CONV", "BATCH_MATMUL"), "INT8"),
    **dict.fromkeys(("SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"), "INT8"),
}
_CMSIS_NN_ANSWERS = {
    KernelSet.DSP: "has_dsp_alone && !has_helium",
    KernelSet.HELIUM: "has_helium && !has_dsp_alone",
}


def guards(name: str, build: Build, operators: Collection[str]) -> str:
    """Return the checks for a model with this name in C, and these operators."""
    return filled(
        "guards",
        name,
        of_the_compiler="\n".join([*_of_macros(name, build), *_of_sizes(name, build)]),
        of_the_linker="\n".join(_of_symbols(name, build, operators)),
    )


def _of_macros(name: str, build: Build) -> Iterator[str]:
    for condition, advice in _WRONG_BUILDS[build.kernels]:
        yield f'#if {condition}\n#error "{name} is for {build.name}. {advice}"\n#endif'


def _of_sizes(name: str, build: Build) -> Iterator[str]:
    def assertion(condition: str, advice: str) -> str:
        return f'static_assert({condition},\n    "{name} is for {build.name}. {advice}");'

    bits = 8 * build.pointer_size
    yield assertion(
        f"sizeof(void*) == {build.pointer_size}",
        f"Build for a {bits}-bit core, or for a test on a PC define {name.upper()}_UNCHECKED.",
    )
    enum_size, flag = (1, "-fshort-enums") if build.short_enums else (4, "-fno-short-enums")
    yield assertion(
        f"sizeof(TfLiteFusedActivation) == {enum_size}",
        f"Build TFLite Micro and this file with {flag}, {_RETARGET}.",
    )

    records = build.records
    sizes = {
        "TfLiteTensor": records.full_tensor,
        "TfLiteEvalTensor": records.tensor,
        "tflite::NodeAndRegistration": records.operator,
        "tflite::SubgraphAllocations": records.subgraph,
        "tflite::OpDataConv": reference.KERNELS["CONV_2D"].data.size(build),
    }
    # The 64-bit sizes are of a build with compression. One without it needs less.
    relation = "==" if bits == 32 else "<="
    yield assertion(
        " &&\n    ".join(f"sizeof({record}) {relation} {size}" for record, size in sizes.items()),
        f"Its records have other sizes here. Use {build.release}, without USE_TFLM_COMPRESSION.",
    )


def _of_symbols(name: str, build: Build, operators: Collection[str]) -> Iterator[str]:
    yield filled(
        "forbidden_symbol",
        name,
        why="This clashes with a library built without static memory, which defines it too.",
        symbol="TfLiteIntArrayCreate",
        neighbour="TfLiteTypeGetName",
        advice="build_TFLite_Micro_with_TF_LITE_STATIC_MEMORY",
    )
    if build.kernels is KernelSet.REFERENCE:
        yield filled(
            "forbidden_symbol",
            name,
            why="This clashes with CMSIS-NN's kernels. Without those, nothing defines or calls it.",
            symbol=_registration_symbol("MUL_INT16"),
            neighbour=_registration_symbol("MUL"),
            advice="link_the_reference_kernels_or_run_optimize_for_a_cortex_target",
        )
    elif build.kernels.is_esp_nn:
        yield filled(
            "required_symbol",
            name,
            declaration="long long tuned_kernel",
            symbol="conv_total_time",
            advice="link_esp_tflite_micro_which_has_the_esp_nn_kernels",
        )
    elif tuned := next((each for each in _CMSIS_NN_VARIANTS if each in operators), None):
        yield filled(
            "required_symbol",
            name,
            declaration="TFLMRegistration tuned_kernel()",
            symbol=_registration_symbol(f"{tuned}_{_CMSIS_NN_VARIANTS[tuned]}"),
            advice="build_TFLite_Micro_with_CMSIS_NN_or_run_optimize_for_reference32",
        )
        yield filled("cmsis_nn_core", name, is_expected=_CMSIS_NN_ANSWERS[build.kernels])


def _registration_symbol(kernel: str) -> str:
    """Return the linker's name for `tflite::Register_KERNEL()`."""
    function = f"Register_{kernel}"
    return f"_ZN6tflite{len(function)}{function}Ev"

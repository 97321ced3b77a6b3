"""A header refuses each build but its own. The cases are those tried on emulated cores."""

import pytest

from tests.plugins.tflm.mock_runtime import Project, one_convolution

STATIC = "-DTF_LITE_STATIC_MEMORY"
ARM = f"-m32 {STATIC} -fshort-enums"
M4 = f"{ARM} -D__ARM_FEATURE_DSP=1"
M55 = f"{M4} -D__ARM_FEATURE_MVE=3"
ESP = f"-m32 {STATIC} -DCONFIG_NN_OPTIMIZED"
RIGHT_FLAGS = {
    "cortex-m4": M4,
    "cortex-m55": M55,
    "esp32": ESP,
    "esp32-s3": f"{ESP} -DCONFIG_IDF_TARGET_ESP32S3",
    "esp32-p4": f"{ESP} -DCONFIG_IDF_TARGET_ESP32P4",
    "reference32": ARM,
    "reference64": STATIC,
}


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    made = {target: Project(tmp_path_factory.mktemp(target)) for target in RIGHT_FLAGS}
    for target, project in made.items():
        project.add_model(one_convolution(), target=target)
    return made


def compiler_errors(project, flags):
    return project.errors(f"-fsyntax-only -nostdinc {flags}", '#include "net.h"\n')


@pytest.mark.parametrize("target", RIGHT_FLAGS)
def test_header_compiles_with_its_own_targets_flags_alone(projects, target):
    accepted = [
        other
        for other, flags in RIGHT_FLAGS.items()
        if not compiler_errors(projects[target], flags)
    ]
    # Whether an Arm core has tuned kernels is for the linker to see.
    others = ["cortex-m4", "cortex-m55"] if target == "reference32" else []
    assert accepted == [*others, target]


@pytest.mark.parametrize(
    ("target", "change", "advice"),
    [
        ("cortex-m4", "-UTF_LITE_STATIC_MEMORY", "define TF_LITE_STATIC_MEMORY"),
        ("cortex-m4", "-fno-short-enums", "with -fshort-enums"),
        ("cortex-m4", "-DUSE_TFLM_COMPRESSION", "without USE_TFLM_COMPRESSION"),
        ("cortex-m4", "-D__ARMCC_VERSION=6220000", "Build with GCC"),
        ("cortex-m4", "-U__ARM_FEATURE_DSP", "with the DSP extension"),
        ("cortex-m4", "-m64", "define NET_UNCHECKED"),
        ("cortex-m55", "-U__ARM_FEATURE_MVE", "a core with Helium"),
        ("cortex-m55", "-DKERNELS_OPTIMIZED_FOR_SIZE", "KERNELS_OPTIMIZED_FOR_SPEED"),
        ("reference32", "-DCMSIS_NN", "without tuned kernels"),
        ("esp32-s3", "-UCONFIG_NN_OPTIMIZED", "In menuconfig"),
        ("esp32-p4", "-fshort-enums", "with -fno-short-enums"),
    ],
)
def test_wrong_flag_is_named_unless_the_header_is_unchecked(projects, target, change, advice):
    flags = f"{RIGHT_FLAGS[target]} {change}"
    assert advice in compiler_errors(projects[target], flags)
    assert compiler_errors(projects[target], f"{flags} -DNET_UNCHECKED") == ""


def kernels(*names):
    bodies = (f"TFLMRegistration Register_{name}() {{ return {{}}; }}" for name in names)
    return f'#include "tensorflow/lite/micro/micro_log.h"\nnamespace tflite {{{"".join(bodies)}}}\n'


def cmsis_nn(dense_scratch, pool_scratch):
    return f"""{kernels("CONV_2D_INT4", "MUL", "MUL_INT16")}
        extern "C" int arm_fully_connected_s8_get_buffer_size(void*) {{ return {dense_scratch}; }}
        extern "C" int arm_avgpool_s8_get_buffer_size(int, int) {{ return {pool_scratch}; }}\n"""


LIBRARIES = {
    "reference": kernels("MUL"),
    "plain C": cmsis_nn(0, 0),
    "DSP": cmsis_nn(0, 4),
    "Helium": cmsis_nn(4, 0),
    "esp-nn": "long long conv_total_time;",
    "dynamic": """extern "C" void TfLiteTypeGetName() {}
        extern "C" void TfLiteIntArrayCreate() {}""",
}


def linking_flags(project, target, library):
    """Archive a library. The program is for this machine, so the sizes go unchecked."""
    assert project.errors("-c -ffunction-sections -o library.o", LIBRARIES[library]) == ""
    project.archive("library.o")
    flags = RIGHT_FLAGS[target].replace("-m32", "-Dstatic_assert(...)=")
    return f"{flags} -O2 -ffunction-sections -fdata-sections -Wl,--gc-sections library.a"


@pytest.mark.parametrize(
    ("target", "library", "advice"),
    [
        ("cortex-m4", "reference", "build_TFLite_Micro_with_CMSIS_NN"),
        ("esp32-s3", "reference", "link_esp_tflite_micro"),
        ("reference32", "DSP", "link_the_reference_kernels"),
        ("reference32", "dynamic", "with_TF_LITE_STATIC_MEMORY"),
    ],
)
def test_wrong_library_does_not_link_though_nothing_is_called(projects, target, library, advice):
    project = projects[target]
    flags = linking_flags(project, target, library)
    assert advice in project.errors(flags, '#include "net.h"\nint main() {}\n')


@pytest.mark.parametrize(
    ("target", "library", "starts"),
    [
        ("cortex-m4", "DSP", True),
        ("cortex-m4", "Helium", False),
        ("cortex-m4", "plain C", False),
        ("cortex-m55", "Helium", True),
        ("cortex-m55", "DSP", False),
        ("esp32-s3", "esp-nn", True),
        ("reference32", "reference", True),
    ],
)
def test_two_headers_in_two_files_start_on_their_own_library(projects, target, library, starts):
    project = projects[target]
    project.add_model(one_convolution(), "other", target=target)
    includes = '#include "net.h"\n#include "other.h"\n'
    main = includes + 'int main() { if (net_set_up() && other_set_up()) puts("started"); }\n'
    said = project.output(linking_flags(project, target, library), main, includes)
    assert said.startswith("started" if starts else "net: CMSIS-NN was built for another core.")

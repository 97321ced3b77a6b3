"""The header's one call that sets a model up."""

import pytest

from tests.plugins.tflm.mock_runtime import Project, one_convolution
from tests.tflite_builder import ModelBuilder

FLAGS = "-DTF_LITE_STATIC_MEMORY"
OPENING = '#include "net.h"\nextern "C" int printf(const char*, ...);\n'


def two_variables():
    builder = ModelBuilder()
    values = builder.input((4,))
    for name in ("a", "b", "a"):
        handle = builder.tensor((), "resource")
        builder.op("VAR_HANDLE", [], handle, "VarHandleOptions", sharedName=name)
        builder.op("ASSIGN_VARIABLE", [handle, values], [])
        values = builder.op("READ_VARIABLE", [handle], builder.tensor((4,)))
    return builder.finish(values)


@pytest.mark.parametrize(
    ("model", "operators", "variables"), [(one_convolution, 1, 0), (two_variables, 3, 2)]
)
def test_one_call_makes_the_resolver_arena_and_variables(tmp_path, model, operators, variables):
    project = Project(tmp_path)
    fit = project.add_model(model(), target="reference64", reserve=48)
    main = """int main() {
        net_set_up();
        const tflite::MicroInterpreter& it = *net_set_up();
        if (it.model != net_data || !it.is_allocated) return 1;
        printf("%d %zu %d", it.resolver.count, it.allocator->size, it.allocator->variables);
        return (it.variables != nullptr) != (it.allocator->variables > 0);
    }\n"""
    said = project.output(FLAGS, OPENING + main)
    assert said == f"{operators} {fit.firmware.arena + 48} {variables}"


def test_arena_of_the_users_is_refused_if_too_small_once_aligned(tmp_path):
    project = Project(tmp_path)
    project.add_model(one_convolution(), target="reference64")
    main = """alignas(16) static uint8_t room[NET_ARENA_SIZE + 16];
    static void attempt(int start, int spare) {
        if (net_set_up(room + start, NET_ARENA_SIZE + spare)) puts("started");
    }
    int main() { attempt(0, 0); attempt(0, -1); attempt(8, 7); attempt(8, 8); }\n"""
    refusal = "net: give it NET_ARENA_SIZE bytes, aligned to 16."
    said = project.output(FLAGS, OPENING + main).splitlines()
    assert said == ["started", refusal, refusal, "started"]


def test_header_for_no_target_takes_any_build_and_the_users_arena(tmp_path):
    project = Project(tmp_path)
    project.add_model(one_convolution())
    main = "alignas(16) uint8_t room[64];\nint main() { return !net_set_up(room, sizeof room); }\n"
    assert project.output("-DCMSIS_NN", OPENING + main) == ""


def test_custom_kernel_is_a_parameter(tmp_path):
    builder = ModelBuilder()
    output = builder.op("CUSTOM", [builder.input((4,))], builder.tensor((4,)))
    builder.model.operatorCodes[-1].customCode = "Mine"
    project = Project(tmp_path)
    project.add_model(builder.finish(output), target="reference64", reserve=64)
    main = """TFLMRegistration mine;
        int main() { printf("%d", net_set_up(&mine)->resolver.custom == &mine); }\n"""
    assert project.output(FLAGS, OPENING + main) == "1"

"""The C header, held to real compilers."""

import json
import runpy
import subprocess

import pytest

import onert_backend as ob
from onert_backend_tflm.firmware.header import c_name
from tests.formats.test_c_array import MODEL, xxd
from tests.support import ROOT
from tests.tflite_builder import ModelBuilder

STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror", "-trigraphs")
LANGUAGES = [("gcc", "c", "c99"), ("gcc", "c", "c11"), ("g++", "c++", "c++11")]
ODD_NAMES = ["9 lives", "a-b", "a_b", "A_B", "模型", "模", "int", "__x", "a*", "??=", "a\\", "a\nb"]


def output_of(folder, language, *sources):
    """Compile and link the sources, and return what the program prints."""
    compiler, name, standard = language
    paths = [folder / f"unit{number}" for number in range(len(sources))]
    for path, source in zip(paths, sources, strict=True):
        path.write_text(source)
    command = [compiler, f"-std={standard}", *STRICT, "-x", name, *paths, "-o", folder / "program"]
    subprocess.run(command, check=True)
    return subprocess.run([folder / "program"], check=True, capture_output=True).stdout


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language[2])
def test_compiled_header_holds_the_model_and_its_sizes(write, tmp_path, language):
    source = write(xxd(), "in.cc")
    fit = ob.optimize(source, tmp_path / "net.tflite", target="cortex-m4", reserve=32)
    ob.optimize(source, tmp_path / "net.h", target="cortex-m4", reserve=32)
    other = '#include "net.h"\nint first(void) { return net_data[0]; }\n'
    main = """#include <stdio.h>
        #include "net.h"
        #include "net.h"
        int main(void) {
            printf("%d %d %d ", NET_ARENA_SIZE, NET_OPERATOR_COUNT, (int)__alignof__(net_data));
            return fwrite(net_data, 1, NET_DATA_SIZE, stdout) != sizeof net_data;
        }\n"""
    expected = b"%d 2 16 " % (fit.firmware.arena + 32) + (tmp_path / "net.tflite").read_bytes()
    assert output_of(tmp_path, language, main, other) == expected


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language[2])
def test_headers_of_any_names_compile_side_by_side(write, tmp_path, language):
    source, lines = write(MODEL, "m.tflite"), []
    for number, name in enumerate(ODD_NAMES):
        path = tmp_path / f"{name}.h"
        ob.optimize(source, path, target="cortex-m55")
        path.rename(tmp_path / f"{number}.h")  # No #include can spell some of the names.
        lines += [f'#include "{number}.h"', f"int size{number} = sizeof {c_name(path)}_data;"]
    assert output_of(tmp_path, language, "\n".join([*lines, "int main(void) {return 0;}\n"])) == b""


def test_macro_registers_builtin_and_custom_operators_by_their_exact_names(write, tmp_path):
    name = 'my */ "op"??/\n\\é1'
    builder = ModelBuilder()
    hidden = builder.op("RELU", [builder.input((4,))], builder.tensor((4,)))
    output = builder.op("CUSTOM", [hidden], builder.tensor((4,)))
    builder.model.operatorCodes[-1].customCode = name
    source = write(builder.finish(output), "m.tflite")
    ob.optimize(source, tmp_path / "net.h", target="cortex-m4", reserve=64)
    main = """#include <stdio.h>
        #include "net.h"
        enum Status { kTfLiteOk };
        struct Resolver {
            Status AddRelu() { printf("relu "); return kTfLiteOk; }
            Status AddCustom(const char* op, int n) { printf("%s %d", op, n); return kTfLiteOk; }
        };
        int main() { Resolver ops; return !NET_ADD_OPERATORS(ops, 7); }\n"""
    assert output_of(tmp_path, LANGUAGES[-1], main).decode() == f"relu {name} 7"


def test_header_for_no_target_gives_no_arena_size_and_says_so(write, tmp_path):
    fit = ob.optimize(write(MODEL, "m.tflite"), tmp_path / "net.h")
    assert "#define NET_ARENA_SIZE" not in (tmp_path / "net.h").read_text()
    assert any("no arena size" in warning for warning in fit.notes)


def test_demo_model_goes_to_a_header_that_is_read_back(cli, write, tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "make_model.py"))
    source, header = write(example["classifier"](), "m.tflite"), tmp_path / "m.h"
    options = "--target", "cortex-m4", "--json"
    written = json.loads(cli("optimize", source, "-o", header, "--overlap", *options)[1])
    assert json.loads(cli("plan", header, *options)[1])["arena"] == written["arena"]
    assert written["arena"] < written["arena_before"]
    assert f"#define M_ARENA_SIZE {written['arena']}\n" in header.read_text()
    assert "Target: cortex-m4" in header.read_text()
    assert cli("check", header)[0] == 0

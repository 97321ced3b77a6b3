import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import onert_backend as ob
from onert_backend.formats.c_array import model_in_c_array
from tests.tflite_builder import dense_model

MODEL = dense_model()


def numbers(data=MODEL, spelling="0x{:02x}"):
    rows = (data[start : start + 12] for start in range(0, len(data), 12))
    return ",\n".join("  " + ", ".join(map(spelling.format, row)) for row in rows)


def xxd(data=MODEL, name="m"):
    return (
        f"unsigned char {name}[] = {{\n{numbers(data)}\n}};\n"
        f"unsigned int {name}_len = {len(data)};\n"
    )


SAVED_FORMS = {
    "xxd": xxd(),
    "xxd from a pipe": numbers() + "\n",
    "upper case": xxd().upper(),
    "CRLF and a BOM": "\ufeff" + xxd().replace("\n", " // row\r\n"),
    "CR": xxd().replace("\n", " // row\r"),
    "UTF-16": xxd().encode("utf-16"),
    "Latin-1": ("/* © it's \"ours */\n" + xxd()).encode("latin-1"),
    "generator": f"alignas(16) const unsigned char g[] = {{{','.join(map(hex, MODEL))}}};",
    "decimal": f"uint8_t m[{len(MODEL)}] ALIGN(16) = {{{numbers(spelling='{}u')},\n}};",
    "octal": f"char m[] = {{{numbers(spelling='(char)0{:o}')}}};",
    "signed": f"int8_t m[] = {{{numbers(np.frombuffer(MODEL, np.int8), '{}')}}};",
    "32-bit words": f"uint32_t m[] = {{{numbers(np.frombuffer(MODEL, '<u4'), '{:#010x}')}}};",
    "signed words": f"int m[{len(MODEL) // 4}] = {{{numbers(np.frombuffer(MODEL, '<i4'), '{}')}}};",
    "16-bit words": f"uint16_t m[] = {{{numbers(np.frombuffer(MODEL, '<u2'), '{}')}}};",
    "two declarations": "#ifdef AVR\nchar m[] PROGMEM = {\n#else\n"
    + xxd().replace("{\n", "{\n#endif\n").replace("\n}", "\n#ifndef AVR\n#endif\n}"),
    "std::array": f"namespace a {{ std::array<uint8_t, {len(MODEL)}> m{{{{{numbers()}}}}}; }}",
    "comments": xxd().replace(",\n", ", /* 1, } */\n"),
    "an old model in a comment": f"/* {xxd(name='old')} */ {xxd()}",
    "commas in literals": "char c[] = {',','\"', '\\,'}, *s = \"1, /* , \\\", {\";\n" + xxd(),
    "a comment that goes on": f"// 1, \\\n {xxd(name='old').replace(chr(10), '')}\n{xxd()}",
    "other arrays": f'char *s[] = {{"/*", "{{"}}; {xxd(bytes(20), "image")} {xxd()} int n[2];',
}


def in_chunks(source, size):
    return [source[start : start + size] for start in range(0, len(source), size)]


@pytest.mark.parametrize("size", [3, 4, 7, 64, 1 << 20])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_array_is_read_however_it_was_saved_and_cut(write, form, size):
    source = write(SAVED_FORMS[form]).read_bytes()
    assert model_in_c_array(in_chunks(source, size)) == (MODEL, ())


@given(st.binary(), st.sampled_from(["{}", "{:#x}", "0X{:02X}", "0{:o}"]))
def test_any_bytes_come_back(rest, spelling):
    data = MODEL + rest
    assert model_in_c_array([f"char m[] = {{{numbers(data, spelling)}}};".encode()]).data == data


def test_long_array_comes_back_in_a_fraction_of_its_sources_memory():
    data = MODEL + np.random.default_rng(0).bytes(1_000_000)
    chunks = in_chunks(xxd(data).encode(), 4096)
    tracemalloc.start()
    try:
        assert model_in_c_array(chunks).data == data
        assert tracemalloc.get_traced_memory()[1] < 3 * len(data)  # The source is over six times.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("content", "stated"),
    [
        (xxd().replace(f"= {len(MODEL)};", "= 12;"), "12"),
        (xxd().replace("[]", "[9000]"), "9,000"),
        ("#define N 7\n" + xxd().replace("[]", "[N]"), "7"),
    ],
    ids=["constant", "extent", "macro"],
)
@pytest.mark.tflm
def test_stale_length_is_only_a_note(write, tmp_path, content, stated):
    source = write(content, "m.cc")
    plain = ob.fit(write(MODEL, "m.tflite"), target="cortex-m4")
    optimized = ob.optimize(source, tmp_path / "out.h", target="cortex-m4")
    for fit in (ob.fit(source, target="cortex-m4"), optimized):
        assert (fit.ok, fit.size) == (True, plain.size)
        assert f"stated length is {stated}." in " ".join(fit.notes)


@pytest.mark.parametrize("name", ["m.tfl", "m.lite", "m.TFL"])
@pytest.mark.tflm
def test_other_suffixes_of_a_flatbuffer_are_read_and_written(cli, write, tmp_path, name):
    assert ob.fit(write(MODEL, name)).size == ob.fit(write(MODEL, "m.tflite")).size
    assert cli("optimize", tmp_path / name, "-o", tmp_path / f"small{name}").status == 0


@pytest.mark.parametrize("name", ["m.h", "m.c", "m.CC", "m.cpp", "m.Hpp", "m.inc", "m.ino"])
def test_weights_are_readable(write, name):
    weights = ob.load_model(write(xxd(), name)).operands[1]
    assert weights.read() == np.ones((4, 8), np.float32).tobytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (xxd(name="a") + xxd(name="b"), '2 models, such as "a" and "b"'),
        ("const int g_size = 4;\nextern const unsigned char g[];", 'declares "g" but holds no'),
        (xxd(MODEL[:-4]), "truncated"),
        (xxd(MODEL[:200]), "truncated"),
        (xxd().replace("\n}", "\n#if A\n, 1\n#endif\n}"), "#if or the like among its numbers"),
        (xxd()[:500], "truncated"),
        (xxd().replace("\n}", ", 0x100}"), "'0x100' where a byte belongs"),
        (xxd().replace("\n}", " 1}"), "where a byte belongs"),
        (xxd().replace("\n}", ",,}"), "'' where a byte belongs"),
        (xxd(bytes(64)), "no TFLite model"),
        (MODEL, "Rename it to end in .tflite"),
        ("", "empty"),
    ],
    ids=lambda value: str(value)[-24:],
)
@pytest.mark.parametrize("command", ["plan", "check", "optimize"])
@pytest.mark.tflm
def test_unclear_file_is_refused_with_the_cause(cli, write, tmp_path, command, content, cause):
    output = ["-o", tmp_path / "out.h"] if command == "optimize" else []
    status, _, error = cli(command, write(content, "m.cc"), *output)
    assert status == 2
    assert cause in " ".join(error.split())

from hypothesis import given
from hypothesis import strategies as st

from onert_backend._names import WIDTH, short_names
from tests.tflite_builder import dense_model, pack, unpack

FUSED = (
    "model/activation_{0}/Relu;model/batch_normalization_{0}/FusedBatchNormV3;model/conv2d/Conv2D"
)


def test_fused_name_keeps_the_operator_that_gives_the_result():
    names = ["input", FUSED.format(1), FUSED.format(2) + " [gradient]"]
    assert short_names(names) == [
        "input",
        "model/activation_1/Relu...",
        "model/activation_2/Relu... [gradient]",
    ]


def test_names_that_differ_only_far_from_their_ends_keep_the_word_that_differs():
    tail = "/attention/self/query/projection/dense/MatMul_output_0"
    first, second = short_names([f"/encoder/layer_{k}{tail}" for k in (3, 11)])
    assert (first.split("...")[0], second.split("...")[0]) == ("layer_3", "layer_11")
    assert first.endswith("dense/MatMul_output_0")


words = st.sampled_from(["a", "b/", ";", "...", " #2", " [m]", "x" * 30, "y" * 45])


@given(st.lists(st.lists(words, max_size=8).map("".join), max_size=30))
def test_names_differ_after_shortening_exactly_where_they_did(names):
    short = short_names(names)
    assert len(set(short)) == len(set(names)) == len(set(zip(names, short, strict=True)))
    assert all(a == b for a, b in zip(names, short, strict=True) if len(a) <= WIDTH)
    assert all(len(name) <= 2.5 * WIDTH for name in short)


def test_terminal_lists_short_names_with_their_shapes(cli, write):
    model = unpack(dense_model())
    for number, tensor in enumerate(model.subgraphs[0].tensors):
        tensor.name = FUSED.format(number)
    out = cli("plan", write(pack(model), "m.tflite")).out
    assert "32  model/activation_0/Relu...  float32 1x8\n" in out
    assert "16  model/activation_2/Relu...  float32 1x4\n" in out

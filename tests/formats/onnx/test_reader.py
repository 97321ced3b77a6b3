"""Small ONNX models, each written for one behaviour."""

import contextlib
import itertools
import random
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onert_backend as ob
from onert_backend.ir.graph import Role
from tests.formats.onnx.text import named, parse

FUNCTION = '\n<domain: "own", opset_import: ["": 21, "own": 1]>\n'

BRANCHES = """g (float[4] x, bool c) => (float[4] y) {
    held = Exp(x)
    far = Neg(x)
    r = If(c) <
        then_branch = a () => (float[4] o) {
            t = Concat<axis=0>(x, x)
            m = ReduceMax(t)
            o = Add(m, x)
        },
        else_branch = b () => (float[4] o) {
            t = Not(c)
            o = If(t) <
                then_branch = p () => (float[4] far) {},
                else_branch = q () => (float[4] k) <float[4] k = {1, 2, 3, 4}> {}>
        }>
    y = Add(r, held)
}"""
LOOP = """g (float[4] x, int64 n) => (float[?] y) {
    step = Exp(x)
    r = Loop(n, "", x) <body = b (int64 i, bool c, float[?] v) => (bool c, float[?] w) {
        w = Add(v, step)
    }>
    y = Relu(r)
}"""
SCAN = """g (float[3] s, float[5, 3] x) => (float[?] last, float[?, ?] all) {
    last, all = Scan(s, x) <num_scan_inputs = 1, body = b (float[?] a, float[?] e) => (w, o) {
        w = Add(a, e)
        o = Concat<axis=0>(w, e)
    }>
}"""
COMPUTED_SHAPE = """g (float[2, 4, 6, 6] x) => (float[?, ?] y) <int64[1] rest = {-1}> {
    w = Constant<value = float[1, 4, 1, 1] {1, 2, 3, 4}>()
    c = Conv<strides = [2, 2], group = 1>(x, w)
    p = MaxPool<kernel_shape = [2, 2], strides = [1, 1]>(c)
    a, b = Split<num_outputs = 2>(p)
    s = Shape<end = 1>(a)
    to = Concat<axis = 0>(s, rest)
    y = Reshape(b, to)
}"""
CALLS = (
    "g (float[4] x) => (float[?] y) { t = own.Twice(x)  y = own.Twice(t) }"
    + FUNCTION
    + "Twice (a) => (b) { t = Relu(a)  b = Concat<axis=0>(t, t) }"
)
SAMPLES = [BRANCHES, LOOP, SCAN, COMPUTED_SHAPE, CALLS]


def input_names(graph, operation):
    return [None if i is None else graph.operands[i].name for i in operation.inputs]


def apart(plan, *names):
    """Whether no two of the named tensors share a byte."""
    tensors = [next(t for t in plan.tensors if t.name == name) for name in names]
    return all(
        a.offset + a.size <= b.offset or b.offset + b.size <= a.offset
        for a, b in itertools.combinations(tensors, 2)
    )


class TestDimensions:
    OPEN = "g (float[n, width] x, float[n, ?] z) => (float[n, width] y) { y = Relu(x) }"

    def test_unknown_dimensions_name_the_tensor_and_the_flags(self, load):
        with pytest.raises(ob.InvalidInputError, match=r'"x".*--dim n=N --dim width=N --dim z:1=N'):
            load(self.OPEN)

    def test_dimensions_are_set_by_name_by_axis_and_by_batch(self, load):
        operands = named(load(self.OPEN, dims={"width": 3, "z:1": 5}, batch=2))
        assert (operands["y"].shape, operands["z"].shape) == ((2, 3), (2, 5))

    def test_batch_leaves_a_given_dimension_alone(self, load):
        graph = load(self.OPEN, dims={"n": 7, "width": 3, "z:1": 5}, batch=2)
        assert named(graph)["y"].shape == (7, 3)

    def test_absent_name_lists_the_models_own(self, load):
        with pytest.raises(ob.InvalidInputError, match=r'"batch"\. It has n, width, z:1\.'):
            load(self.OPEN, dims={"batch": 1})

    def test_one_dimension_cannot_have_two_values(self, load):
        with pytest.raises(ob.InvalidInputError, match="as 1 and as 2"):
            load(self.OPEN, dims={"n": 1, "x:0": 2})

    def test_minus_one_is_unknown(self, load):
        with pytest.raises(ob.InvalidInputError, match="--dim x:0=N"):
            load("g (float[-1] x) => (float[-1] y) { y = Relu(x) }")

    @pytest.mark.parametrize(
        ("dims", "shape"),
        [
            ({"x:2": 48, "x:3": 192}, (1, 3, 48, 192)),
            ({"?": 5}, (1, 3, 5, 5)),
            ({"?": 5, "x:3": 7}, (1, 3, 5, 7)),
        ],
    )
    def test_axes_named_with_a_question_mark_are_set_apart_or_together(self, load, dims, shape):
        text = 'g (float[1, 3, "?", "?"] x) => (float[1, 3, "?", "?"] y) { y = Relu(x) }'
        assert [operand.shape for operand in load(text, dims=dims).operands] == [shape] * 2

    @pytest.mark.parametrize("operator", ["com.microsoft.Gelu", "own.Magic"])
    def test_stale_shape_after_a_foreign_operator_follows_the_batch(self, load, operator):
        nodes = f"t = {operator}(x)  y = Relu(t)"
        text = f"g (float[batch, 1024] x) => (y) <float[1, 1024] t> {{ {nodes} }}"
        graph = load(text, dims={"batch": 64})
        assert ob.plan_model(graph).size == 524_288
        is_named = any('assumed, for "t"' in note for note in graph.notes)
        assert is_named == (operator == "own.Magic")

    def test_resize_rounds_as_the_kernel_does(self, load):
        scales = "<float[4] s = {1, 1, 1.3, 1.3}>"
        text = f'g (float[1, 8, 100, 100] x) => (y) {scales} {{ y = Resize(x, "", s) }}'
        assert named(load(text))["y"].shape == (1, 8, 130, 130)

    def test_small_constant_outside_the_file_is_read_if_it_is_there(self, tmp_path):
        model, path = parse("g (float[6] x) => (y) { y = Expand(x, s) }"), tmp_path / "model.onnx"
        model.graph.initializer.append(numpy_helper.from_array(np.array([5, 6]), "s"))
        onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
        assert named(ob.load_model(path))["y"].shape == (5, 6)
        (tmp_path / "data").unlink()
        with pytest.raises(ob.InvalidInputError, match=r'--dim y:0=N.*"data", which cannot be'):
            ob.load_model(path)

    def test_shape_arithmetic_follows_the_models_operator_set(self, load):
        text = """g (float[2, 3] x) => (y) {
            count = Size(x)
            shape = Unsqueeze<axes = [0]>(count)
            y = ConstantOfShape(shape)
        }"""
        assert named(load(parse(text, opset=11)))["y"].shape == (6,)

    def test_stale_shapes_in_the_file_are_ignored(self, load):
        text = "g (float[n] x) => (float[1] y) <float[1] t> { t = Relu(x)  y = Exp(t) }"
        assert [operand.size for operand in load(text, batch=8).operands] == [32, 32, 32]

    def test_shape_that_the_model_computes_is_followed(self, load):
        assert named(load(COMPUTED_SHAPE))["y"].shape == (1, 4)

    @pytest.mark.parametrize(
        ("node", "message"),
        [
            ("Cast<to = 8>(x)", "Cast, is a tensor of strings"),
            ("SequenceConstruct(x)", "SequenceConstruct, is a sequence"),
            ("own.Magic(x)", "Magic, has no fixed shape.*value_info"),
        ],
    )
    def test_unsized_tensor_is_named_with_its_operator(self, load, node, message):
        with pytest.raises(ob.InvalidInputError, match=f'"t", an output of {message}'):
            load(f"g (float[4] x) => (y) {{ t = {node}  y = Identity(t) }}")


class TestTensors:
    ADD = "g (float[2048] x, float[2048] w) => (float[2048] y) { y = Add(x, w) }"

    @pytest.mark.parametrize(
        ("kind", "name", "size"),
        [
            ("int4", "int4", 3),
            ("float8e4m3fn", "float8_e4m3fn", 5),
            ("bfloat16", "bfloat16", 10),
            ("bool", "bool", 5),
            ("double", "float64", 40),
        ],
    )
    def test_size_follows_the_data_type(self, load, kind, name, size):
        y = named(load(f"g ({kind}[5] x) => (y) {{ y = Identity(x) }}"))["y"]
        assert (y.data_type, y.size) == (name, size)

    @pytest.mark.parametrize("storage", ["inside", "sparse", "absent file", "node"])
    def test_weight_is_a_constant_however_it_is_stored(self, load, storage):
        model, weight = parse(self.ADD), numpy_helper.from_array(np.ones(2048, "float32"), "w")
        if storage == "absent file":
            onnx.external_data_helper.set_external_data(weight, "absent.bin")
            weight.ClearField("raw_data")
        if storage == "sparse":
            values = numpy_helper.from_array(np.ones(1, "float32"), "w")
            indices = numpy_helper.from_array(np.array([7]))
            sparse = helper.make_sparse_tensor(values, indices, [2048])
            model.graph.sparse_initializer.append(sparse)
        elif storage == "node":
            del model.graph.input[1]
            model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=weight))
        else:
            model.graph.initializer.append(weight)
        plan = ob.plan_model(load(model))
        assert (plan.size, plan.constant_size) == (2 * 8192, 8192)

    @pytest.mark.parametrize("node", ["ConstantOfShape(s)", "Expand(one, s)"])
    def test_generated_weight_is_not_materialised(self, load, node):
        constants = "<int64[2] s = {1000000, 1000000}, float one = {1}>"
        weight = named(load(f"g () => (w) {constants} {{ w = {node} }}"))["w"]
        assert (weight.role, weight.size) == (Role.CONSTANT, 4 * 10**12)

    def test_optional_input_is_skipped(self, load):
        graph = load('g (float[4] x, float top) => (y) { y = Clip(x, "", top) }')
        assert input_names(graph, graph.subgraphs[0].operations[0]) == ["x", None, "top"]
        assert ob.plan_model(graph).size == 48

    def test_optional_output_is_skipped(self, load):
        model = parse("g (float[2, 4] x, float[4] s) => (y) { y, m, d = LayerNormalization(x, s) }")
        model.graph.node[0].output[1] = ""
        assert [operand.size for operand in load(model).operands] == [32, 16, 32, 8]


class TestOperators:
    def test_foreign_operator_shares_nothing_whatever_its_name(self, load):
        graph = load("g (float[4] x) => (y) <float[4] t> { t = own.Relu(x)  y = Exp(t) }")
        assert apart(ob.plan_model(graph, in_place=True), "x", "t")

    @pytest.mark.parametrize(
        ("call", "shares"),
        [
            ("y = BatchNormalization", True),
            ("y, m, v = BatchNormalization<training_mode=1>", False),
        ],
    )
    def test_batch_normalization_is_in_place_only_in_inference(self, load, call, shares):
        graph = load(f"g (float[2, 4] x, float[4] p) => (y) {{ {call}(x, p, p, p, p) }}")
        assert apart(ob.plan_model(graph, in_place=True), "x", "y") is not shares

    def test_functions_are_inlined(self, load):
        graph = load(CALLS)
        assert [op.type for op in graph.subgraphs[0].operations] == ["Relu", "Concat"] * 2
        assert named(graph)["y"].shape == (16,)

    @pytest.mark.parametrize("imports", ['"own": 1', '"own": 1, "": 20'])
    def test_function_may_import_what_the_model_does_not(self, write, imports):
        text = f"""<ir_version: 10, opset_import: [{imports}]>
            g (float[4] x) => (y) {{ y = own.Outer(x) }}
            <domain: "own", opset_import: ["inner": 1]> Outer (a) => (b) {{ b = inner.Inner(a) }}
            <domain: "inner", opset_import: ["": 18]>
            Inner (a) => (b) {{ b = Concat<axis=0>(a, a) }}"""
        model = write(onnx.parser.parse_model(text).SerializeToString(), "m.onnx")
        assert named(ob.load_model(model))["y"].shape == (8,)

    def test_recursive_function_is_refused(self, load):
        with pytest.raises(ob.InvalidInputError, match='"Twice" calls itself'):
            load(CALLS.replace("Relu", "own.Twice"))

    def test_functions_that_multiply_are_refused(self, load):
        functions = (
            f"{FUNCTION}F{k} (a) => (b) {{ t = own.F{k + 1}(a)  b = own.F{k + 1}(t) }}"
            for k in range(40)
        )
        with pytest.raises(ob.InvalidInputError, match="expand past the limits"):
            load("g (float[4] x) => (y) { y = own.F0(x) }" + "".join(functions))


class TestBodies:
    def test_call_lists_what_its_bodies_capture_at_any_depth(self, load):
        graph = load(BRANCHES)
        assert input_names(graph, graph.subgraphs[0].operations[2]) == ["c", "x", "c", "far"]

    def test_branches_may_use_one_name_for_two_tensors(self, load):
        assert [operand.size for operand in load(BRANCHES).operands if operand.name == "t"] == [
            32,
            1,
        ]

    def test_body_avoids_all_that_is_live_at_the_call(self, load):
        plan = ob.plan_model(load(BRANCHES), in_place=True)
        assert apart(plan, "x", "held", "far", "t", "m")

    def test_branches_share_memory(self, load):
        branch = "b () => (o) { t = Concat<axis=0>(x, x)  o = ReduceMax(t) }"
        call = f"If(c) <then_branch = {branch}, else_branch = {branch}>"
        plan = ob.plan_model(load(f"g (float[256] x, bool c) => (y) {{ y = {call} }}"))
        assert plan.size < 1024 + 2 * 2048

    def test_branch_that_never_runs_need_not_fit_the_dimensions(self, load):
        text = """g (float[n] x) => (y) <int64 one = {1}, int64[1] axes = {0}> {
            count = Size(x)
            c = Equal(count, one)
            y = If(c) <
                then_branch = a () => (o) { o = Squeeze(x, axes) },
                else_branch = b () => (o) { o = Relu(x) }>
        }"""
        assert named(load(text, batch=1))["y"].shape == ()
        graph = load(text, batch=3)
        assert named(graph)["y"].shape == (3,)
        assert apart(ob.plan_model(graph), "x", "o", "y")

    def test_loop_carries_its_shapes_and_keeps_what_it_captures(self, load):
        graph = load(LOOP)
        assert named(graph)["y"].shape == (4,)
        assert apart(ob.plan_model(graph, in_place=True), "step", "v", "w", "r")

    def test_scan_stacks_its_outputs(self, load):
        graph = load(SCAN)
        assert [named(graph)[name].shape for name in ("e", "last", "all")] == [(3,), (3,), (5, 6)]
        assert apart(ob.plan_model(graph), "x", "a", "w", "o", "all")


class TestLifetimes:
    def test_unread_output_has_memory_during_its_operator(self, load):
        graph = load("g (float[64] x) => (y) { y, mask = Dropout(x) }")
        assert named(graph)["mask"].size == 64
        assert apart(ob.plan_model(graph), "x", "y", "mask")

    def test_input_is_reused_unless_it_is_kept_or_outside(self, load):
        graph = load("g (float[4] x) => (y) { t = Relu(x)  y = Exp(t) }")
        choices = [{}, {"keep_inputs": True}, {"external_io": True}]
        assert [ob.plan_model(graph, **choice).size for choice in choices] == [32, 48, 16]

    def test_early_output_lives_to_the_end(self, load):
        graph = load("g (float[4] x) => (e, y) { e = Relu(x)  t = Exp(e)  y = Neg(t) }")
        assert apart(ob.plan_model(graph, in_place=True), "e", "y")

    def test_input_of_a_live_view_is_not_overwritten(self, load):
        graph = load("g (float[1, 4] x) => (y) { v = Flatten(x)  t = Relu(x)  y = Add(v, t) }")
        plan = ob.plan_model(graph, in_place=True)
        assert apart(plan, "v", "t")
        assert not apart(plan, "v", "x")

    def test_tensor_that_is_read_twice_is_released_once(self, load):
        assert (
            ob.plan_model(load("g (float[4] x) => (y) { t = Mul(x, x)  y = Add(t, t) }")).size == 32
        )


class TestDamage:
    def test_every_truncation_is_refused(self, load):
        data = parse(COMPUTED_SHAPE).SerializeToString()
        unused = [helper.make_opsetid(domain, 1) for domain in ("com.microsoft", "own")]
        for length in range(len(data) - sum(opset.ByteSize() + 2 for opset in unused)):
            with pytest.raises(ob.InvalidInputError, match=r"truncated|empty"):
                load(data[:length])

    @pytest.mark.parametrize("data", [b"id,lower,upper,size\n", b"PK\x03\x04" + bytes(60)])
    def test_file_of_another_kind_is_refused(self, load, data):
        with pytest.raises(ob.InvalidInputError, match="not ONNX"):
            load(data)

    def test_nodes_out_of_order_are_refused(self, load):
        with pytest.raises(ob.InvalidInputError, match='Exp reads "t", which nothing before it'):
            load("g (float[4] x) => (y) { y = Exp(t)  t = Relu(x) }")

    def test_file_over_two_gibibytes_is_refused(self, write):
        path = write(b"\x08\x0a", "model.onnx")
        with path.open("r+b") as file:
            file.truncate(2**31 + 1)
        with pytest.raises(ob.InvalidInputError, match="over 2 GiB"):
            ob.load_model(path)

    @pytest.mark.parametrize("seed", range(len(SAMPLES)))
    def test_mutated_file_plans_or_is_refused_in_silence(self, load, seed, capfd, caplog, recwarn):
        valid, rng = parse(SAMPLES[seed]).SerializeToString(), random.Random(seed)
        for _ in range(300):
            data = bytearray(valid)
            for position in rng.sample(range(len(data)), rng.randint(1, 2)):
                data[position] = rng.choice([0, 1, 127, data[position] ^ 1 << rng.randrange(8)])
            with contextlib.suppress(ob.InvalidInputError):
                ob.plan_model(load(bytes(data)), planner="bump")
        assert (*capfd.readouterr(), caplog.text, recwarn.list) == ("", "", "", [])


@pytest.mark.parametrize("package", ["onnx", "onnxruntime"])
def test_missing_extra_says_what_to_install(load, monkeypatch, package):
    data = parse(CALLS).SerializeToString()
    for name in [name for name in sys.modules if name.startswith("onert_backend.formats.onnx")]:
        monkeypatch.delitem(sys.modules, name)
    for name in {package, *(name for name in sys.modules if name.startswith(f"{package}."))}:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ob.BackendUnavailableError, match=rf"needs {package}.*\[onnx\]"):
        load(data)

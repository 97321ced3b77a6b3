import pytest

import onert_backend as ob
from tests.program.graphs import graph_of, life

LAYERS = "a = CONV_2D x w1", "b = RELU a", "c = CONV_2D b w2", "d = ADD c b", "y = MatMul d w3"


def trained(*operations, optimizer=None, **options):
    graph = graph_of("x", "y", *operations or LAYERS, constants="w1 w2 w3")
    return ob.plan_model(graph, optimizer=optimizer or ob.Adam(), **options)


def names(plan, kind):
    return [tensor.name for tensor in plan.tensors if tensor.kind == kind]


def test_activation_is_kept_only_while_the_backward_pass_needs_it():
    plan = trained()
    ends = {name: life(plan, name)[-1] for name in "xabcd"}
    backward = {"x": "CONV_2D backward", "b": "RELU backward", "d": "MatMul backward"}
    assert ends == {"a": "RELU", "c": "ADD", **backward}


def test_gradient_lives_for_one_step_and_its_update_and_weights_live_always():
    plan = trained()
    assert life(plan, "w3 [gradient]") == ["MatMul backward", "update"]
    assert all(len(life(plan, name)) == len(plan.steps) for name in names(plan, "trainable"))
    assert len(names(plan, "trainable")) == 3 * len(names(trained(optimizer=ob.SGD()), "trainable"))


def test_second_writer_of_a_derivative_gets_a_disposable_tensor():
    plan = trained()
    assert [life(plan, name) for name in names(plan, "disposable")] == [
        ["CONV_2D backward", "accumulate"]
    ]


def test_shared_weight_is_updated_once_after_its_last_use():
    plan = trained("a = CONV_2D x w1", "y = CONV_2D a w1")
    assert [step.phase for step in plan.steps[4:-1]] == [
        "backward",
        "backward",
        "accumulate",
        "update",
    ]


def test_training_the_last_layer_keeps_nothing_for_the_others():
    plan = trained(train_last=1)
    assert (names(plan, "gradient"), names(plan, "back_prop")) == (
        ["w3 [gradient]"],
        ["y [back_prop]"],
    )
    assert (life(plan, "b")[-1], plan.constant_size) == ("ADD", 128)


def test_operator_with_no_rule_keeps_everything_and_is_named():
    plan = trained("a = CONV_2D x w1", "b = MYSTERY a", "y = NEG b")
    assert life(plan, "a")[-1] == life(plan, "b")[-1] == "MYSTERY backward"
    assert any("no training rule for MYSTERY" in note for note in plan.notes)


def test_capacity_finds_the_largest_batch():
    size = trained(batch=37).size
    assert [trained(capacity=size - less).batch for less in (0, 1)] == [37, 36]
    with pytest.raises(ob.CapacityError) as failure:
        trained(capacity=100)
    assert failure.value.best.batch == 1


def test_model_without_weights_is_refused():
    with pytest.raises(ob.InvalidInputError, match="no floating-point weights"):
        trained("y = RELU x")

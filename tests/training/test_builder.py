import logging

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import onert_backend as ob
from examples.train_skip_net import FIRST_USE, LAST_USE, REGISTER
from onert_backend import TensorKind as Kind

ACTIVATION = ob.OperandInfo((4,), "float32")
WEIGHT = ob.OperandInfo((4,), "float32", constant=True)


@pytest.fixture
def registry():
    return ob.TensorRegistry()


def test_frozen_and_integer_weights_get_no_variables(registry, cpu):
    builder = ob.TensorBuilder(registry, cpu, optimizer=ob.Adam())
    builder.register_tensor_info(0, WEIGHT)
    builder.register_tensor_info(1, WEIGHT, trainable=False)
    builder.register_tensor_info(2, ob.OperandInfo((4,), "int32", constant=True))
    assert [len(tensor.opt_vars) for tensor in registry.trainable_tensors.values()] == [2, 0, 0]
    assert builder.total_size == 5 * 16


def test_bounded_dynamic_tensor_is_planned_at_its_largest(registry, cpu):
    builder = ob.TensorBuilder(registry, cpu)
    builder.register_tensor_info(0, ob.OperandInfo((1, 4), "float32", max_shape=(8, 4)))
    builder.notify_first_use(0)
    builder.allocate()
    tensor = registry.get_tensor(0)
    planned = tensor.buffer
    tensor.apply_shape((8, 3))
    with pytest.raises(ob.InvalidInputError, match="not within max_shape"):
        tensor.apply_shape((9, 1))
    assert (builder.total_size, tensor.read().shape, tensor.buffer) == (128, (8, 3), planned)


def test_unbounded_dynamic_tensor_gets_its_own_memory(registry, cpu):
    with ob.TensorBuilder(registry, cpu) as builder:
        builder.register_tensor_info(0, ob.OperandInfo((1,), "int32", dynamic=True))
        builder.notify_first_use(0)
        builder.allocate()
        tensor = registry.get_tensor(0)
        with pytest.raises(ob.StateError, match="apply_shape"):
            tensor.read()
        for count in (10, 1000, 5):
            tensor.apply_shape((count,))
            tensor.fill(7)
            assert tensor.read().tolist() == [7] * count
        assert builder.total_size == 0
    for use in (tensor.read, lambda: tensor.apply_shape((2,))):
        with pytest.raises(ob.StateError):
            use()


def test_debug_mode_poisons_dead_tensors_and_never_a_weight(registry, cpu):
    builder = ob.TensorBuilder(registry, cpu, optimizer=ob.Adam(), share=True, debug=True)
    for index, info in enumerate((ACTIVATION, WEIGHT)):
        builder.register_tensor_info(index, info)
        builder.notify_first_use(index)
    builder.allocate()
    activation, weights = registry.get_tensor(0), registry.get_tensor(1)
    assert np.isnan(activation.read()).all()
    activation.fill(1)
    builder.notify_last_use(0)
    builder.notify_last_use(1)
    assert np.isnan(activation.read()).all()
    assert not any(tensor.read().any() for tensor in (weights, *weights.opt_vars))


def test_failed_allocation_leaves_nothing_bound(registry, cpu):
    builder = ob.TensorBuilder(registry, cpu)
    builder.register_tensor_info(0, ACTIVATION)
    builder.notify_first_use(0)
    builder.register_tensor_info(1, ob.OperandInfo((2**50,), "int8", constant=True))
    with pytest.raises(ob.CapacityError):
        builder.allocate()
    assert registry.get_tensor(0).buffer is None


def test_each_binding_is_logged(registry, cpu, caplog):
    builder = ob.TensorBuilder(registry, cpu)
    builder.register_tensor_info(7, WEIGHT)
    with caplog.at_level(logging.DEBUG, "onert_backend"):
        builder.allocate()
    assert "Bound trainable tensor 7 to 16 bytes at offset 0" in caplog.messages


FAMILIES = [
    (Kind.NON_CONST, Kind.TRAINABLE),
    (Kind.BACK_PROP, Kind.GRADIENT),
    (Kind.DISPOSABLE,),
    (Kind.LAYER_SCOPE,),
]
families, indices = st.sampled_from(FAMILIES), st.integers(0, 2)


class BuilderMachine(RuleBasedStateMachine):
    """Makes calls in any order. A plain model says which must fail, and what may overlap."""

    @initialize(share=st.booleans(), planner=st.sampled_from(["auto", "wic", "first_fit"]))
    def start(self, share, planner):
        self.registry, self.share = ob.TensorRegistry(), share
        backend = ob.get_backend("cpu-numba")
        self.builder = ob.TensorBuilder(
            self.registry, backend, planner=planner, optimizer=ob.Adam(), share=share
        )
        self.lives = {}  # (kind, index): [claim time, release time], as far as known
        self.clock, self.allocated, self.handed_out = 0, set(), []

    def attempt(self, legal, call, *arguments):
        self.clock += 1
        if legal:
            call(self.builder, *arguments)
        else:
            with pytest.raises(ob.StateError):
                call(self.builder, *arguments)
        return legal

    def find(self, family, index):
        return next(((kind, index) for kind in family if (kind, index) in self.lives), None)

    def is_bound(self, kind):
        return bool(self.allocated) if self.share else (kind in FAMILIES[0]) in self.allocated

    @rule(
        family=families,
        index=indices,
        constant=st.booleans(),
        size=st.integers(0, 20),
        claim=st.booleans(),
    )
    def register(self, family, index, constant, size, claim):
        kind = family[-1] if constant else family[0]
        legal = not self.find(family, index) and not self.is_bound(kind)
        info = ob.OperandInfo((size,), "float32", constant=constant)
        if self.attempt(legal, REGISTER[kind], index, info):
            self.lives[kind, index] = [0] if kind is Kind.TRAINABLE else []
            if claim:
                self.notify(family, index, known=0)

    @rule(family=families, index=indices, known=st.integers(0, 1))
    def notify(self, family, index, known):
        call, name = (FIRST_USE, LAST_USE)[known][family[0]], self.find(family, index)
        if name == (Kind.TRAINABLE, index):
            self.attempt(True, call, index)
            return
        legal = name and len(self.lives[name]) == known and not self.is_bound(name[0])
        if self.attempt(legal, call, index):
            self.lives[name].append(self.clock)

    @rule(forward=st.booleans())
    def allocate(self, forward):
        due = [
            life
            for (kind, _), life in self.lives.items()
            if self.share or (kind in FAMILIES[0]) == forward
        ]
        call = ob.TensorBuilder.allocate if forward else ob.TensorBuilder.allocate_backward
        if self.attempt(forward not in self.allocated and all(due), call):
            self.allocated.add(forward)

    @rule()
    def deallocate(self):
        for tensor, _ in self.bound_tensors():
            tensor.fill(5)
            self.handed_out.append(tensor.numpy())
        self.builder.deallocate()
        self.allocated.clear()

    def bound_tensors(self):
        for (kind, index), life in self.lives.items():
            tensor = self.registry.tensors(kind)[index]
            assert (tensor.buffer is not None) == self.is_bound(kind)
            for each in (tensor, *getattr(tensor, "opt_vars", ())) if tensor.buffer else ():
                yield each, (*life, np.inf)[:2]

    @invariant()
    def live_tensors_never_share_memory(self):
        bound = list(self.bound_tensors())
        for k, (a, (a_born, a_dead)) in enumerate(bound):
            for b, (b_born, b_dead) in bound[:k]:
                if a_born < b_dead and b_born < a_dead:
                    assert not np.shares_memory(a.numpy(), b.numpy())

    @invariant()
    def arrays_handed_out_keep_their_values(self):
        assert all((array == 5).all() for array in self.handed_out)


TestBuilderMachine = BuilderMachine.TestCase
TestBuilderMachine.settings = settings(max_examples=150, stateful_step_count=40)

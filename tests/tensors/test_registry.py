import pytest

import onert_backend as ob

KINDS = ("migrant", *ob.TensorKind)
EXCLUSIVE = ({"migrant", "non_const", "trainable"}, {"back_prop", "gradient"})


def tensor():
    return ob.TrainableTensor(ob.OperandInfo((1,), "float32"))


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", KINDS)
def test_index_holds_one_value_and_one_derivative(first, second):
    registry, held = ob.TensorRegistry(), tensor()
    getattr(registry, f"set_{first}_tensor")(3, held)
    if first == second or any({first, second} <= group for group in EXCLUSIVE):
        with pytest.raises(ob.StateError, match="already registered"):
            getattr(registry, f"set_{second}_tensor")(3, tensor())
    else:
        getattr(registry, f"set_{second}_tensor")(3, tensor())
    assert getattr(registry, f"get_{first}_tensor")(3) is held
    assert getattr(registry, f"get_{first}_tensor")(4) is None
    assert dict(getattr(registry, f"{first}_tensors")) == {3: held}
    assert (registry.get_tensor(3) is held) == (first in EXCLUSIVE[0])


def test_views_are_read_only():
    with pytest.raises(TypeError):
        ob.TensorRegistryTemplate().non_const_tensors[0] = tensor()

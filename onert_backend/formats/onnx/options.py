"""A node's attributes, as plain values."""

from typing import Any

import onnx

_Kind = onnx.AttributeProto
_SINGLE = (_Kind.FLOAT, _Kind.INT, _Kind.STRING)
_LISTED = (_Kind.FLOATS, _Kind.INTS, _Kind.STRINGS)


def options_of(node: onnx.NodeProto) -> dict[str, Any]:
    """Return all but the graphs and the weights. ConstantOfShape's "value" is a number."""
    options: dict[str, Any] = {}
    for attribute in node.attribute:
        if attribute.type in _SINGLE:
            options[attribute.name] = _plain(onnx.helper.get_attribute_value(attribute))
        elif attribute.type in _LISTED:
            options[attribute.name] = tuple(map(_plain, onnx.helper.get_attribute_value(attribute)))
        elif node.op_type == "ConstantOfShape" and not attribute.t.external_data:
            options[attribute.name] = onnx.numpy_helper.to_array(attribute.t).item()
    return options


def _plain(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value

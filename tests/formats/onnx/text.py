"""Models written as text."""

import onnx


def parse(text, opset=21):
    """Parse a graph. Nobody knows the operators of the domain "own"."""
    imports = f'"": {opset}, "com.microsoft": 1, "own": 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>\n{text}")


def named(graph):
    return {operand.name: operand for operand in graph.operands}

"""A script that prints the shapes which LiteRT gives the tensors of one model after another.

It runs apart from its caller, since LiteRT aborts on some shapes and on damaged models. It imports
nothing of ours, so that it starts quickly.
"""

import os
import pickle
import sys
import threading
from pathlib import Path
from typing import Any

_IDLE_SECONDS = 2  # It then exits, and gives its memory back.


def _shapes(model: str | bytes, edits: dict[str, Any] | None) -> tuple[list[Any], str | None]:
    """Return each subgraph's shapes by tensor, and the error that stopped LiteRT, if one did."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    try:
        if edits is not None:
            model = _edited(model, **edits)
        interpreter = Interpreter(
            **{"model_path" if isinstance(model, str) else "model_content": model},
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
    except (RuntimeError, ValueError) as error:
        return [], str(error)
    failure = None
    try:
        interpreter.allocate_tensors()
    except (RuntimeError, ValueError) as error:
        failure = str(error)
    subgraphs = map(interpreter.get_tensor_details, range(interpreter.num_subgraphs()))
    shapes = [{each["index"]: each["shape"].tolist() for each in tensors} for tensors in subgraphs]
    return shapes, failure


def _edited(model: str | bytes, shapes: dict[int, list[int]], left_out: set[int]) -> bytes:
    """Set shapes in the main subgraph, and take what some operators write as given."""
    from ai_edge_litert.tools import flatbuffer_utils

    data = Path(model).read_bytes() if isinstance(model, str) else model
    unpacked = flatbuffer_utils.read_model_from_bytearray(data)
    main = unpacked.subgraphs[0]
    for index, shape in shapes.items():
        main.tensors[index].shape = shape
    main.inputs += [index for position in left_out for index in main.operators[position].outputs]
    main.operators = [op for position, op in enumerate(main.operators) if position not in left_out]
    for index, tensor in enumerate(main.tensors):
        if tensor.externalBuffer:  # Its file need not be there.
            tensor.externalBuffer = 0
            main.inputs.append(index)
        if tensor.quantization and len(tensor.shape or ()) == 1:  # Old converters got it wrong.
            tensor.quantization.quantizedDimension = 0
    unpacked.externalBuffers = None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(unpacked))


def _serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # LiteRT prints to both.
    while True:
        leaving = threading.Timer(_IDLE_SECONDS, os._exit, [0])
        leaving.start()
        if not sys.stdin.buffer.read(1):
            os._exit(0)
        leaving.cancel()
        pickle.dump(_shapes(*pickle.load(sys.stdin.buffer)), answers)
        answers.flush()


if __name__ == "__main__":
    _serve()

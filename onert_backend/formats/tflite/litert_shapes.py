"""A script: reads a model from stdin, and prints the shapes that LiteRT gives its tensors."""

import json
import sys


def main() -> None:
    """Print one line of JSON, with the "shapes" by tensor index or with an "error"."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    try:
        interpreter = Interpreter(
            model_content=sys.stdin.buffer.read(),
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
    except (RuntimeError, ValueError) as error:
        print(json.dumps({"error": str(error)}))
        return
    tensors = interpreter.get_tensor_details()
    print(
        json.dumps({"shapes": [(tensor["index"], tensor["shape"].tolist()) for tensor in tensors]})
    )


if __name__ == "__main__":
    main()

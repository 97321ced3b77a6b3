"""Running small TFLite models in LiteRT's interpreter."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.program.rules.flatbuffer import Model


def start(model):
    """Return a function from the values of a model's inputs to those of its outputs."""
    interpreter = Interpreter(
        model_content=model.to_bytes(),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()

    def run(arrays):
        for index, array in zip(model.graph.inputs, arrays, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in model.graph.outputs]

    return run


def load(case):
    run = start(Model.of(case))
    return lambda arrays: run(case.drawn(arrays))

"""A reference host: NumPy operators that run and train float models, for `model.run`.

    model.run(OPERATORS, loss=cross_entropy, arrays=True)

If a lifetime were wrong, its results would differ from those of a plan that reuses nothing.
NumPy's temporaries are scratch outside the plan, and none of them outlasts its step.
"""

from examples.numpy_host.onnx_operators import ONNX_KERNELS
from examples.numpy_host.operators import TFLITE_KERNELS, cross_entropy

OPERATORS = {name: kernel.operator() for name, kernel in (TFLITE_KERNELS | ONNX_KERNELS).items()}

__all__ = ["OPERATORS", "cross_entropy"]

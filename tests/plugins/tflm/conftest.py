import tests.plugins.tflm.layers  # noqa: F401 (It adds its recipes to the others.)

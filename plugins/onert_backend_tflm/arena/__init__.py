"""TFLite Micro's arena, predicted from a model's Graph with no need of the runtime.

The arena is one block of memory. Its *head* holds the tensors and the kernels' scratch, which
share addresses over time. Its *tail* holds all that lasts as long as the interpreter.
"""

"""A plan and its graph as tensors on a backend, and runs of its steps."""

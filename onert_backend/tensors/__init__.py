"""Tensors, the arenas that they sit in, and the registries that hold them."""

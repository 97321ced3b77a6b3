"""onert's training tensor layer: what a host calls to get its tensors, and to save them."""

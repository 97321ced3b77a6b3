"""Plain values that describe tensors. Nothing here owns memory."""

"""Packers, which place each buffer once and never go back, and `greedy`, which combines them."""

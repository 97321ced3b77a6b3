"""A Graph goes in and a Problem comes out, for inference or for training."""

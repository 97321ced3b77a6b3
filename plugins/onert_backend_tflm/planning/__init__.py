"""Choosing, proving and recording the offline plan of a model."""

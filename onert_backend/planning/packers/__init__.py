"""Planners that place every buffer in one sweep, and never go back."""

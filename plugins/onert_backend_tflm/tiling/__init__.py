"""Rewrites that give the same bits with stock operators in less memory, and the search for them."""

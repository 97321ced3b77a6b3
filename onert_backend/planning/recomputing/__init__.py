"""Trading work for bytes: which values to drop after the forward pass, and compute again."""

"""Training a model file on a user's data, from start to finish."""

"""The levers. Each is one function from a Program to a Program."""

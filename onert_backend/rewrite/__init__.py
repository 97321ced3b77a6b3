"""Graph in, Graph out: rewrites that give the same bits with stock operators, in less memory."""

"""Runtimes that take our plans: one module a host. Each imports its host only when it is used."""

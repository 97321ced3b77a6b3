"""Files that we read and write: one module a format."""

"""What goes into the firmware: the header, and the operators to register."""

HEADER_SUFFIXES = (".h", ".hpp")

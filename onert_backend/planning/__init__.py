"""A Problem goes in and a Plan comes out. Integers only: no tensor, file or device."""

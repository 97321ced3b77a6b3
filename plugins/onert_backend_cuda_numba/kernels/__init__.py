"""The kernels. Importing any module here loads Numba.

Each public function builds one specialisation, with its types and loop lengths as constants, so
that the compiler unrolls the inner loops and keeps their arrays in registers.
"""

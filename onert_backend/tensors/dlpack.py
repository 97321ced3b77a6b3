"""Exporting host arrays through DLPack."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BFLOAT = 4  # kDLBfloat

# Where the type code lies in each of the two structures that a capsule may hold.
_TYPE_CODE_AT = {b"dltensor": 20, b"dltensor_versioned": 52}


def export(array: NDArray[Any], **options: Any) -> Any:
    """Return a capsule that keeps the array's bytes alive."""
    if array.dtype.name != "bfloat16":
        return array.__dlpack__(**options)
    # NumPy cannot export bfloat16, so export its bits and correct the type.
    capsule = array.view(np.uint16).__dlpack__(**options)
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    ctypes.c_uint8.from_address(pointer + _TYPE_CODE_AT[name]).value = _BFLOAT
    return capsule

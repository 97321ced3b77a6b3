// Goes in front of every program. The build options define, for "target" and for "source":
//
//   target_t          the type of a value in memory
//   load_target(x)    such a value, as a number to compute with
//   store_target(x)   a number, rounded to such a value
//
// and real_t, the type that an optimizer computes in. An array arrives as its buffer and the
// offset of its first value, as a sub-buffer cannot start just anywhere.

// A fused multiply-add rounds once where NumPy and the other backends round twice.
#pragma OPENCL FP_CONTRACT OFF

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// A launch may have fewer work-items than there are values.
#define FOR_EACH(i, count) for (ulong i = get_global_id(0); i < (count); i += get_global_size(0))

#define unchanged(x) (x)

// These two built-ins work on devices that have no arithmetic for halves.
float from_half(ushort bits) {
    return vload_half(0, (const half *)&bits);
}

ushort to_half(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}

float from_bfloat(ushort bits) {
    return as_float((uint)bits << 16);
}

ushort to_bfloat(float value) {
    const uint bits = as_uint(value);
    const uint upper = bits >> 16;
    // Rounding could turn a NaN into infinity or zero, so set its quiet bit instead.
    if (isnan(value)) return upper | 0x40;
    // A tie carries into the upper half only if that is odd: it rounds to even.
    return (bits + 0x7fff + (upper & 1)) >> 16;
}

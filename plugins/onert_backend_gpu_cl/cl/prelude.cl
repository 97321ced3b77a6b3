// Goes in front of every program. The build options define, for "target" and for "source":
//
//   target_t          the type of a value in memory
//   load_target(x)    a pack of such values, as numbers to compute with
//   store_target(x)   a pack of numbers, rounded to such values
//
// and real_t, the type that an optimizer computes in. A pack is a vector of LANES values.
//
// Next comes a walk, walk_dense.cl or walk_texels.cl, which says where each pack lies:
//
//   WALK(run, shape, statement)   does the statement for each pack of a run, with its Position `at`
//   DEFINE_ACCESS(role, type)     defines read_role and write_role, for the pack at a Position
//
// The kernels come last, and are written once for both walks.

// A fused multiply-add rounds once where NumPy and the other backends round twice.
#pragma OPENCL FP_CONTRACT OFF

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define PACK(name) JOIN(name, LANES)  // PACK(float) is float4 or float8

// A work-item takes a run of RUN packs, and comes back for another if a launch has too few of them.
#define FOR_EACH(run, runs) \
    for (ulong run = get_global_id(0); run < (runs); run += get_global_size(0))

#define FOR_RANGE(i, start, stop) for (ulong i = (start), limit = (stop); i < limit; i++)

// A texel is up to four channels of one pixel. Dense values count as the channels of one pixel.
typedef struct {
    ulong b, h, w, c;
} Shape;

// Where an operand starts, and the values between neighbours along each axis. It arrives as its
// whole buffer and a View, as a sub-buffer cannot start just anywhere.
typedef struct {
    ulong start, y, slice, x, b, channel;
    ulong padded;  // whether the last slice has room for four channels
} View;

ulong texels_in(Shape shape) {
    return shape.b * shape.h * shape.w * ((shape.c + 3) / 4);
}

ulong packs_in(Shape shape) {
    return (4 * texels_in(shape) + LANES - 1) / LANES;
}

ulong runs_of(ulong packs) {
    return (packs + RUN - 1) / RUN;
}

// A pack is only as aligned as one of its values. vload and vstore allow for that, but compilers
// then move the values one at a time. So a GPU uses them only where it must, and a CPU never.
#if IS_GPU
#define IS_ALIGNED(type, pointer) ((size_t)(pointer) % sizeof(PACK(type)) == 0)
#define LOAD_PACK(type, from) \
    (IS_ALIGNED(type, from) ? *(global const PACK(type) *)(from) : PACK(vload)(0, from))
#define STORE_PACK(type, pack, to)                                    \
    if (IS_ALIGNED(type, to)) *(global PACK(type) *)(to) = (pack);    \
    else PACK(vstore)(pack, 0, to)
#else
#define UNALIGNED(type) struct __attribute__((packed)) { PACK(type) values; }
#define LOAD_PACK(type, from) (((global const UNALIGNED(type) *)(from))->values)
#define STORE_PACK(type, pack, to) ((global UNALIGNED(type) *)(to))->values = (pack)
#endif

// For a function whose callers pass constants, which only pay off once it is inlined.
#define INLINED static inline __attribute__((always_inline))

#define unchanged(x) (x)

// These two built-ins work on devices that have no arithmetic for halves.
PACK(float) from_half(PACK(ushort) bits) {
    return PACK(vload_half)(0, (const half *)&bits);
}

PACK(ushort) to_half(PACK(float) values) {
    PACK(ushort) bits;
    JOIN(PACK(vstore_half), _rte)(values, 0, (half *)&bits);
    return bits;
}

// For a float16 tensor that is stored as float32.
PACK(float) round_to_half(PACK(float) values) {
    return from_half(to_half(values));
}

PACK(float) from_bfloat(PACK(ushort) bits) {
    return PACK(as_float)(PACK(convert_uint)(bits) << 16);
}

PACK(ushort) to_bfloat(PACK(float) values) {
    const PACK(uint) bits = PACK(as_uint)(values);
    const PACK(uint) upper = bits >> 16;
    // A tie carries into the upper half only if that is odd: it rounds to even.
    const PACK(uint) rounded = (bits + 0x7fffu + (upper & 1u)) >> 16;
    // Rounding could turn a NaN into infinity or zero, so set its quiet bit instead.
    return PACK(convert_ushort)(values != values ? upper | 0x40u : rounded);
}

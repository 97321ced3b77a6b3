// Goes in front of every program. The build options define, for "target" and for "source":
//
//   target_t          the type of a value in memory
//   load_target(x)    such a value, as a number to compute with
//   store_target(x)   a number, rounded to such a value
//
// and real_t, the type that an optimizer computes in. An operand arrives as its whole buffer and
// a View, as a sub-buffer cannot start just anywhere.

// A fused multiply-add rounds once where NumPy and the other backends round twice.
#pragma OPENCL FP_CONTRACT OFF

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// A launch may have fewer work-items than there are texels.
#define FOR_EACH(i, count) for (ulong i = get_global_id(0); i < (count); i += get_global_size(0))

// A work-item takes one texel: up to four channels of one pixel. Dense values count as one pixel.
typedef struct {
    ulong b, h, w, c;
} Shape;

typedef struct {
    ulong y, slice, x, b;
    uint channels;  // under 4 in a padded slice
} Texel;

// Where an operand starts, and the values between neighbours along each axis.
typedef struct {
    ulong start, y, slice, x, b, channel;
    ulong padded;  // whether the last slice has room for four channels
} View;

ulong texels_in(Shape shape) {
    return shape.b * shape.h * shape.w * ((shape.c + 3) / 4);
}

// Texels are counted in the order of a sliced buffer, so that neighbours touch neighbouring bytes.
Texel texel_at(ulong i, Shape shape) {
    Texel texel = {0, i, 0, 0, 0};
    if (shape.b * shape.h * shape.w > 1) {  // Dividing is slow, and one pixel needs none.
        const ulong pixel = i / shape.b, row = pixel / shape.w;
        texel.slice = row / shape.h;
        texel.y = row - texel.slice * shape.h;
        texel.x = pixel - row * shape.w;
        texel.b = i - pixel * shape.b;
    }
    texel.channels = min(shape.c - 4 * texel.slice, (ulong)4);
    return texel;
}

ulong at(View view, Texel texel, uint channel) {
    return view.start + texel.y * view.y + texel.slice * view.slice + texel.x * view.x
           + texel.b * view.b + channel * view.channel;
}

#define FOR_PADDING(k, view, texel) for (uint k = (texel).channels; (view).padded && k < 4; k++)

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

// For a float16 tensor that is stored as float32.
float round_to_half(float value) {
    return from_half(to_half(value));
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

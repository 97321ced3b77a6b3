// The walk for operands in any order: textures, and dense values beside slices. A pack is one
// texel, so LANES is 4, and each operand's strides say where its channels lie.

typedef struct {
    ulong y, slice, x, b;
    uint channels;  // under 4 in a padded slice
} Position;

// Texels are counted in the order of a sliced buffer, so that neighbours touch neighbouring bytes.
Position position_of(ulong i, Shape shape) {
    Position texel = {0, i, 0, 0, 0};
    if (shape.b * shape.h * shape.w > 1) {  // Dividing is slow, and one pixel needs none.
        const ulong pixel = i / shape.b;
        const ulong row = pixel / shape.w;
        texel.slice = row / shape.h;
        texel.y = row - texel.slice * shape.h;
        texel.x = pixel - row * shape.w;
        texel.b = i - pixel * shape.b;
    }
    texel.channels = min(shape.c - 4 * texel.slice, (ulong)4);
    return texel;
}

#define WALK(run, shape, statement)                                                            \
    FOR_RANGE(i, RUN * run, min(RUN * (run + 1), packs_in(shape))) {                           \
        const Position at = position_of(i, shape);                                             \
        statement;                                                                             \
    }

ulong start_of(View view, Position at) {
    return view.start + at.y * view.y + at.slice * view.slice + at.x * view.x + at.b * view.b;
}

// A channel that the texel lacks reads as zero, and is written as zero where there is padding.
#define DEFINE_ACCESS(role, type)                                                              \
    INLINED PACK(type) read_##role(global const type *memory, View view, Position at) {        \
        global const type *from = memory + start_of(view, at);                                 \
        PACK(type) pack = 0;                                                                   \
        pack.x = from[0];                                                                      \
        if (at.channels > 1) pack.y = from[view.channel];                                      \
        if (at.channels > 2) pack.z = from[2 * view.channel];                                  \
        if (at.channels > 3) pack.w = from[3 * view.channel];                                  \
        return pack;                                                                           \
    }                                                                                          \
                                                                                               \
    INLINED void write_##role(global type *memory, View view, Position at, PACK(type) pack) {  \
        global type *to = memory + start_of(view, at);                                         \
        const type lanes[] = {pack.x, pack.y, pack.z, pack.w};                                 \
        for (uint k = 0; k < 4; k++) {                                                         \
            if (k < at.channels) to[k * view.channel] = lanes[k];                              \
            else if (view.padded) to[k * view.channel] = 0;                                    \
        }                                                                                      \
    }

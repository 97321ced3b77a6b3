// The walk for operands that are all dense, or all buffers in slices. Their values then lie in one
// order with no gaps, so a pack is the next LANES of them and moves as one vector.

typedef struct {
    bool is_whole;   // whether each lane holds a value
    ulong first;     // the values before this pack
    ulong unpadded;  // those in slices that have all four channels
    ulong end;       // those in all slices, padding included
    uint channels;   // of the texels from `unpadded` on
} Position;

ulong unpadded_in(Shape shape) {
    return shape.b * shape.h * shape.w * (shape.c / 4 * 4);
}

INLINED Position position_of(ulong pack, Shape shape, bool is_whole) {
    const Position at = {
        is_whole, LANES * pack, unpadded_in(shape), 4 * texels_in(shape), shape.c % 4
    };
    return at;
}

// The whole packs have a loop of their own, so that it has no branch.
#define WALK(run, shape, statement)                                                            \
    const ulong run_end = min(RUN * (run + 1), packs_in(shape));                               \
    const ulong whole_end = clamp(unpadded_in(shape) / LANES, RUN * run, run_end);             \
    FOR_RANGE(i, RUN * run, whole_end) {                                                       \
        const Position at = position_of(i, shape, true);                                       \
        statement;                                                                             \
    }                                                                                          \
    FOR_RANGE(i, whole_end, run_end) {                                                         \
        const Position at = position_of(i, shape, false);                                      \
        statement;                                                                             \
    }

bool holds_value(Position at, uint lane) {
    const ulong i = at.first + lane;
    return i < at.unpadded || (i < at.end && lane % 4 < at.channels);
}

// A lane that holds no value reads as zero, and is written as zero where there is padding.
#define DEFINE_ACCESS(role, type)                                                              \
    INLINED PACK(type) read_##role(global const type *memory, View view, Position at) {        \
        global const type *from = memory + view.start + at.first;                              \
        if (at.is_whole) return LOAD_PACK(type, from);                                         \
        type lanes[LANES];                                                                     \
        for (uint k = 0; k < LANES; k++) lanes[k] = holds_value(at, k) ? from[k] : 0;          \
        return PACK(vload)(0, lanes);                                                          \
    }                                                                                          \
                                                                                               \
    INLINED void write_##role(global type *memory, View view, Position at, PACK(type) pack) {  \
        global type *to = memory + view.start + at.first;                                      \
        if (at.is_whole) {                                                                     \
            STORE_PACK(type, pack, to);                                                        \
            return;                                                                            \
        }                                                                                      \
        type lanes[LANES];                                                                     \
        PACK(vstore)(pack, 0, lanes);                                                          \
        for (uint k = 0; k < LANES; k++) {                                                     \
            if (holds_value(at, k)) to[k] = lanes[k];                                          \
            else if (view.padded && at.first + k < at.end) to[k] = 0;                          \
        }                                                                                      \
    }

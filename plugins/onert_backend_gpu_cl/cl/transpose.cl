// Transposes a stack of dense matrices, which is all that a change of layout is. A work-item loads
// a block as packs, turns it in registers, and stores it as packs.
//
// The build options define a block's HEIGHT and WIDTH. Both are LANES, unless the matrices have a
// shorter side, such as three channels. The block then spans that side, and so has no gaps there.

#define AREA (HEIGHT * WIDTH)

// Blocks are counted this far down before they go across, so that those which are done together
// read and write whole cache lines.
#define BAND 8

typedef struct {
    ulong matrices, rows, columns;
} Stack;

void transpose_block(global target_t *to, global const target_t *from, Stack stack) {
    target_t block[AREA], turned[AREA];
    const ulong from_step = WIDTH < LANES ? LANES : stack.columns;
    const ulong to_step = HEIGHT < LANES ? LANES : stack.rows;
#pragma unroll
    for (uint k = 0; k < AREA / LANES; k++) {
        PACK(vstore)(LOAD_PACK(target_t, from + k * from_step), k, block);
    }
#pragma unroll
    for (uint k = 0; k < AREA; k++) turned[k] = block[k % HEIGHT * WIDTH + k / HEIGHT];
#pragma unroll
    for (uint k = 0; k < AREA / LANES; k++) {
        STORE_PACK(target_t, PACK(vload)(k, turned), to + k * to_step);
    }
}

void transpose_edge(global target_t *to, global const target_t *from, Stack stack,
                    uint height, uint width) {
    for (uint column = 0; column < width; column++) {
        for (uint row = 0; row < height; row++) {
            to[column * stack.rows + row] = from[row * stack.columns + column];
        }
    }
}

// Returns the row and the column at which a matrix's block starts.
ulong2 corner_of(ulong block, ulong down, ulong across) {
    if (WIDTH < LANES) return (ulong2)(HEIGHT * block, 0);
    if (HEIGHT < LANES) return (ulong2)(0, WIDTH * block);
    const ulong band_top = block / (BAND * across) * BAND;
    const ulong band_height = min((ulong)BAND, down - band_top);
    const ulong in_band = block - band_top * across;
    return (ulong2)(HEIGHT * (band_top + in_band % band_height), WIDTH * (in_band / band_height));
}

kernel void transpose(Stack stack,
                      global target_t *target, View to,
                      global const target_t *source, View from) {
    const ulong down = (stack.rows + HEIGHT - 1) / HEIGHT;
    const ulong across = (stack.columns + WIDTH - 1) / WIDTH;
    const ulong blocks = stack.matrices * down * across;
    FOR_EACH(run, runs_of(blocks)) {
        FOR_RANGE(i, RUN * run, min(RUN * (run + 1), blocks)) {
            const ulong matrix = i / (down * across);
            const ulong before = matrix * stack.rows * stack.columns;
            const ulong2 corner = corner_of(i - matrix * down * across, down, across);
            const ulong top = corner.x;
            const ulong left = corner.y;
            const uint height = min((ulong)HEIGHT, stack.rows - top);
            const uint width = min((ulong)WIDTH, stack.columns - left);
            global target_t *out = target + to.start + before + left * stack.rows + top;
            global const target_t *in = source + from.start + before + top * stack.columns + left;
            if (height == HEIGHT && width == WIDTH) transpose_block(out, in, stack);
            else transpose_edge(out, in, stack, height, width);
        }
    }
}

// Between dense BHWC values and texels of four channels. A work-item moves one texel.

typedef struct {
    ulong b, h, w, c;
} Shape;

// Where a texel's values lie among the dense ones.
typedef struct {
    ulong first;
    ulong channels;  // under 4 in a padded slice
} Run;

// Texels are ordered [slice, y, x, batch] or, with slices_in_rows, [y, slice, x, batch].
Run run_of(ulong texel, Shape shape, ulong slices_in_rows) {
    const ulong slices = (shape.c + 3) / 4;
    const ulong batch = texel % shape.b;
    const ulong x = texel / shape.b % shape.w;
    const ulong row = texel / shape.b / shape.w;
    const ulong y = slices_in_rows ? row / slices : row % shape.h;
    const ulong slice = slices_in_rows ? row % slices : row / shape.h;
    const ulong pixel = (batch * shape.h + y) * shape.w + x;
    const Run run = {pixel * shape.c + 4 * slice, min(shape.c - 4 * slice, (ulong)4)};
    return run;
}

kernel void pack(ulong count,
                 global target_t *texels, ulong texels_start,
                 global const source_t *dense, ulong dense_start,
                 ulong b, ulong h, ulong w, ulong c, ulong slices_in_rows) {
    const Shape shape = {b, h, w, c};
    texels += texels_start;
    dense += dense_start;
    FOR_EACH(texel, count) {
        const Run run = run_of(texel, shape, slices_in_rows);
        for (uint k = 0; k < 4; k++) {
            texels[4 * texel + k] =
                k < run.channels ? store_target(load_source(dense[run.first + k])) : 0;
        }
    }
}

kernel void unpack(ulong count,
                   global target_t *dense, ulong dense_start,
                   global const source_t *texels, ulong texels_start,
                   ulong b, ulong h, ulong w, ulong c, ulong slices_in_rows) {
    const Shape shape = {b, h, w, c};
    dense += dense_start;
    texels += texels_start;
    FOR_EACH(texel, count) {
        const Run run = run_of(texel, shape, slices_in_rows);
        for (uint k = 0; k < run.channels; k++) {
            dense[run.first + k] = store_target(load_source(texels[4 * texel + k]));
        }
    }
}

// "target" is the type of the weights, and "source" that of the gradients.

// The fields of UpdateStep.
typedef struct {
    real_t rate, scale, keep, beta1, rest1, beta2, rest2, epsilon;
} Step;

// One weight, or one box of it. The texels of a table's rows are numbered on from row to row.
typedef struct {
    ulong first;
    Shape shape;
    View weight, gradient, m, v, master;
} Row;

// The buffers that a launch's rows lie in. Those of variables that the optimizer lacks are null.
#define BUFFERS global target_t *weights, global const source_t *gradients, \
                global real_t *means, global real_t *squares, global real_t *masters

// The first row comes as an argument, so that a launch for one row needs no table.
#define ROWS ulong texels, Row first, global const Row *others, ulong other_count

Row row_of(ulong texel, Row first, global const Row *others, ulong other_count) {
    ulong begun = 0, limit = other_count;  // bounds on how many start at or before the texel
    while (begun < limit) {
        const ulong middle = (begun + limit) / 2;
        if (others[middle].first <= texel) begun = middle + 1;
        else limit = middle;
    }
    return begun ? others[begun - 1] : first;
}

kernel void update(ROWS, BUFFERS, Step step) {
    FOR_EACH(i, texels) {
        const Row row = row_of(i, first, others, other_count);
        const Texel texel = texel_at(i - row.first, row.shape);
        for (uint k = 0; k < texel.channels; k++) {
            const real_t g = step.scale * load_source(gradients[at(row.gradient, texel, k)]);
            real_t change = step.rate * g;
            if (squares) {
                global real_t *m = means + at(row.m, texel, k);
                global real_t *v = squares + at(row.v, texel, k);
                *m = step.beta1 * *m + step.rest1 * g;
                *v = step.beta2 * *v + step.rest2 * (g * g);
                change = step.rate * *m / (sqrt(*v) + step.epsilon);
            } else if (means) {
                global real_t *m = means + at(row.m, texel, k);
                *m = step.beta1 * *m + g;
                change = step.rate * *m;
            }

            global target_t *weight = weights + at(row.weight, texel, k);
            real_t w = load_target(*weight);
            if (masters) {
                // A master that no longer rounds to its weight is stale: the host set the weight.
                const real_t master = masters[at(row.master, texel, k)];
                if (load_target(store_target(master)) == w) w = master;
            }
            w = step.keep * w - change;
            if (masters) masters[at(row.master, texel, k)] = w;
            *weight = store_target(w);
        }
    }
}

// Adds to each of the sums a share of the squares. The shares are fixed, so the result is too.
kernel void add_squares(ROWS, global const source_t *gradients, global real_t *sums, ulong shares) {
    FOR_EACH(share, shares) {
        real_t sum = 0;
        for (ulong i = share; i < texels; i += shares) {
            const Row row = row_of(i, first, others, other_count);
            const Texel texel = texel_at(i - row.first, row.shape);
            for (uint k = 0; k < texel.channels; k++) {
                const real_t g = load_source(gradients[at(row.gradient, texel, k)]);
                sum += g * g;
            }
        }
        sums[share] += sum;
    }
}

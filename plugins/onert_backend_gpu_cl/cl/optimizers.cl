// "target" is the type of the weights, and "source" that of the gradients.

DEFINE_ACCESS(target, target_t)
DEFINE_ACCESS(source, source_t)
DEFINE_ACCESS(real, real_t)

typedef PACK(real_t) Reals;

// The fields of UpdateStep.
typedef struct {
    real_t rate, scale, keep, beta1, rest1, beta2, rest2, epsilon;
} Step;

// One weight, or one box of it. The runs of a table's rows are numbered on from row to row.
typedef struct {
    ulong first;
    Shape shape;
    View weight, gradient, m, v, master;
} Row;

// The buffers that a launch's rows lie in. Those of variables that the optimizer lacks are null.
#define BUFFERS global target_t *weights, global const source_t *gradients, \
                global real_t *means, global real_t *squares, global real_t *masters

// The first row comes as an argument, so that a launch for one row needs no table.
#define ROWS ulong runs, Row first, global const Row *others, ulong other_count

Row row_of(ulong run, Row first, global const Row *others, ulong other_count) {
    ulong begun = 0, limit = other_count;  // bounds on how many start at or before the run
    while (begun < limit) {
        const ulong middle = (begun + limit) / 2;
        if (others[middle].first <= run) begun = middle + 1;
        else limit = middle;
    }
    return begun ? others[begun - 1] : first;
}

INLINED void update_pack(Position at, Row row, BUFFERS, Step step) {
    const Reals g = step.scale * load_source(read_source(gradients, row.gradient, at));
    Reals change = step.rate * g;
    if (squares) {
        const Reals m = step.beta1 * read_real(means, row.m, at) + step.rest1 * g;
        const Reals v = step.beta2 * read_real(squares, row.v, at) + step.rest2 * (g * g);
        write_real(means, row.m, at, m);
        write_real(squares, row.v, at, v);
        change = step.rate * m / (sqrt(v) + step.epsilon);
    } else if (means) {
        const Reals m = step.beta1 * read_real(means, row.m, at) + g;
        write_real(means, row.m, at, m);
        change = step.rate * m;
    }

    Reals w = load_target(read_target(weights, row.weight, at));
    if (masters) {
        // A master that no longer rounds to its weight is stale: the host set the weight.
        const Reals master = read_real(masters, row.master, at);
        w = load_target(store_target(master)) == w ? master : w;
    }
    w = step.keep * w - change;
    if (masters) write_real(masters, row.master, at, w);
    write_target(weights, row.weight, at, store_target(w));
}

kernel void update(ROWS, BUFFERS, Step step) {
    FOR_EACH(run, runs) {
        const Row row = row_of(run, first, others, other_count);
        const ulong run_in_row = run - row.first;
        WALK(run_in_row, row.shape,
             update_pack(at, row, weights, gradients, means, squares, masters, step))
    }
}

Reals squared(Reals values) {
    return values * values;
}

// Each work-item adds its share of the squares to a sum. Shares are fixed, so the result is too.
kernel void add_squares(ROWS, global const source_t *gradients, global real_t *sums) {
    Reals sum = 0;
    FOR_EACH(run, runs) {
        const Row row = row_of(run, first, others, other_count);
        const ulong run_in_row = run - row.first;
        WALK(run_in_row, row.shape,
             sum += squared(load_source(read_source(gradients, row.gradient, at))))
    }
    real_t lanes[LANES];
    PACK(vstore)(sum, 0, lanes);
    for (uint k = 0; k < LANES; k++) sums[get_global_id(0)] += lanes[k];
}

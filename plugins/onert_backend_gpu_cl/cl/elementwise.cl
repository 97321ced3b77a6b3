kernel void convert(ulong count,
                    global target_t *target, ulong target_start,
                    global const source_t *source, ulong source_start) {
    target += target_start;
    source += source_start;
    FOR_EACH(i, count) {
        target[i] = store_target(load_source(source[i]));
    }
}

// Integers arrive as unsigned, for which wrapping around is defined.
kernel void accumulate(ulong count,
                       global target_t *target, ulong target_start,
                       global const source_t *source, ulong source_start) {
    target += target_start;
    source += source_start;
    FOR_EACH(i, count) {
        target[i] = store_target(load_target(target[i]) + load_source(source[i]));
    }
}

// From [batch, rows, columns] to [batch, columns, rows]. Neighbours write neighbouring values.
kernel void transpose(ulong count,
                      global target_t *target, ulong target_start,
                      global const source_t *source, ulong source_start,
                      ulong rows, ulong columns) {
    target += target_start;
    source += source_start;
    FOR_EACH(i, count) {
        const ulong row = i % rows;
        const ulong column = i / rows % columns;
        const ulong batch = i / rows / columns;
        target[i] = source[(batch * rows + row) * columns + column];
    }
}

// Copies or converts. Each write sets the padding too, which an earlier tensor may have dirtied.
kernel void move(Shape shape,
                 global target_t *target, View to,
                 global const source_t *source, View from) {
    FOR_EACH(i, texels_in(shape)) {
        const Texel texel = texel_at(i, shape);
        for (uint k = 0; k < texel.channels; k++) {
            target[at(to, texel, k)] = store_target(load_source(source[at(from, texel, k)]));
        }
        FOR_PADDING(k, to, texel) target[at(to, texel, k)] = 0;
    }
}

// Integers arrive as unsigned, for which wrapping around is defined.
kernel void accumulate(Shape shape,
                       global target_t *target, View to,
                       global const source_t *source, View from) {
    FOR_EACH(i, texels_in(shape)) {
        const Texel texel = texel_at(i, shape);
        for (uint k = 0; k < texel.channels; k++) {
            global target_t *total = target + at(to, texel, k);
            *total = store_target(load_target(*total) + load_source(source[at(from, texel, k)]));
        }
        FOR_PADDING(k, to, texel) target[at(to, texel, k)] = 0;
    }
}

DEFINE_ACCESS(target, target_t)
DEFINE_ACCESS(source, source_t)

#define OPERANDS global target_t *target, View to, global const source_t *source, View from

kernel void fill(Shape shape, global target_t *target, View to, source_t value) {
    const PACK(target_t) pack = store_target(load_source((PACK(source_t))value));
    FOR_EACH(run, runs_of(packs_in(shape))) {
        WALK(run, shape, write_target(target, to, at, pack))
    }
}

INLINED void move_pack(Position at, OPERANDS) {
    write_target(target, to, at, store_target(load_source(read_source(source, from, at))));
}

// Copies or converts.
kernel void move(Shape shape, OPERANDS) {
    FOR_EACH(run, runs_of(packs_in(shape))) {
        WALK(run, shape, move_pack(at, target, to, source, from))
    }
}

// Integers arrive as unsigned, for which wrapping around is defined.
INLINED void add_pack(Position at, OPERANDS) {
    const PACK(target_t) total = read_target(target, to, at);
    const PACK(source_t) term = read_source(source, from, at);
    write_target(target, to, at, store_target(load_target(total) + load_source(term)));
}

kernel void accumulate(Shape shape, OPERANDS) {
    FOR_EACH(run, runs_of(packs_in(shape))) {
        WALK(run, shape, add_pack(at, target, to, source, from))
    }
}

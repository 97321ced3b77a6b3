kernel void sgd(ulong count,
                global target_t *weights, ulong weights_start,
                global const source_t *gradient, ulong gradient_start,
                real_t rate) {
    weights += weights_start;
    gradient += gradient_start;
    FOR_EACH(i, count) {
        weights[i] = store_target(load_target(weights[i]) - rate * load_source(gradient[i]));
    }
}

// The numbers at the end are the fields of AdamStep.
kernel void adam(ulong count,
                 global target_t *weights, ulong weights_start,
                 global const source_t *gradient, ulong gradient_start,
                 global real_t *m, ulong m_start,
                 global real_t *v, ulong v_start,
                 real_t beta1, real_t rest1, real_t beta2, real_t rest2,
                 real_t rate, real_t epsilon) {
    weights += weights_start;
    gradient += gradient_start;
    m += m_start;
    v += v_start;
    FOR_EACH(i, count) {
        const real_t g = load_source(gradient[i]);
        const real_t mean = beta1 * m[i] + rest1 * g;
        const real_t square = beta2 * v[i] + rest2 * (g * g);
        const real_t step = rate * mean / (sqrt(square) + epsilon);
        weights[i] = store_target(load_target(weights[i]) - step);
        m[i] = mean;
        v[i] = square;
    }
}

/* A model for TFLite Micro. Written by onert-backend optimize: do not edit.
 *
${remarks}
 */
#ifndef ${NAME}_${checksum}_H
#define ${NAME}_${checksum}_H

${arena}

#define ${NAME}_OPERATOR_COUNT ${operator_count}

/* The checks below replace this where the library can only be asked as the firmware runs. */
#define ${NAME}_LIBRARY_MATCHES true

${adding_macro}

#define ${NAME}_DATA_SIZE ${size}

#if defined(__GNUC__) || defined(__clang__)
__attribute__((aligned(${alignment}), unused))
#elif defined(__cplusplus)
alignas(${alignment})
#else
_Alignas(${alignment})
#endif
static const unsigned char ${name}_data[${NAME}_DATA_SIZE] = {

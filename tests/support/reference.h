/* Serial, scalar arithmetic on single elements. It shares no code with the library. */
#ifndef TESTS_REFERENCE_H
#define TESTS_REFERENCE_H

#include <stdbool.h>
#include <stdint.h>
#include <tutti.h>

enum {
    LAST_TYPE = TUTTI_BOOL,
    LAST_OP = TUTTI_MAXLOC,
    WIDEST_ELEMENT = 16,
    /* These stand for what only a user can define: `struct affine`, and its two ops in affine.h. */
    AFFINE = LAST_TYPE + 1,
    COMPOSE = LAST_OP + 1,
    ADD_UP,
};

/* x -> scale x + shift. It has gaps, as users' types do. */
struct affine {
    uint16_t scale;
    uint32_t shift;
    uint8_t depth;
};

/* A seeded stream of random numbers (splitmix64). */
static inline uint64_t next_random(uint64_t *state)
{
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

static inline int random_below(uint64_t *state, int limit)
{
    return (int)(next_random(state) % (uint64_t)limit);
}

size_t reference_size(tutti_type type);
bool reference_fits(tutti_type type, tutti_op op);

/* Floats of any width as doubles, and back, rounding to nearest with ties to even. */
double reference_load(tutti_type type, const void *element);
void reference_store(tutti_type type, void *element, double value);

/* What tests reduce. Integers take their whole range. Floats take values whose reduction over up
 * to 15 ranks is exact, and so the same in any order. */
struct inputs {
    tutti_type type;
    tutti_op op;
    uint64_t seed;
    /* Reals of very different magnitudes instead, reduced as a pairwise tree, rounding each pair.
     */
    bool is_wild;
};

void reference_input(const struct inputs *inputs, int rank, size_t index, void *element);
/* The reduction of element `index` over the ranks 0 to `ranks` - 1, in that order. */
void reference_result(const struct inputs *inputs, int ranks, size_t index, void *element);

#endif

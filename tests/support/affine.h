/* The arithmetic of a type that only a user can define. COMPOSE does not commute; ADD_UP does. */
#ifndef TESTS_AFFINE_H
#define TESTS_AFFINE_H

#include <string.h>

#include "reference.h"

static inline void set_affine(void *element, unsigned scale, unsigned shift, unsigned depth)
{
    struct affine map;
    memset(&map, 0, sizeof map);
    map.scale = (uint16_t)scale;
    map.shift = (uint16_t)shift;
    map.depth = (uint8_t)depth;
    memcpy(element, &map, sizeof map);
}

static inline void combine_affines(tutti_op op, char *out, const char *left, const char *right,
                                   size_t count)
{
    for (size_t at = 0; at < count * sizeof(struct affine); at += sizeof(struct affine)) {
        struct affine a;
        struct affine b;
        /* As a careless user would: this is wrong if the output is an operand. */
        memset(out + at, 0, sizeof a);
        memcpy(&a, left + at, sizeof a);
        memcpy(&b, right + at, sizeof b);
        set_affine(out + at, 1U * a.scale * b.scale,
                   (op == COMPOSE ? b.scale : 1) * a.shift + b.shift, 0U + a.depth + b.depth);
    }
}

static inline void compose_affines(void *out, const void *a, const void *b, size_t count,
                                   void *context)
{
    (void)context;
    combine_affines(COMPOSE, out, a, b, count);
}

static inline void add_up_affines(void *out, const void *a, const void *b, size_t count,
                                  void *context)
{
    (void)context;
    combine_affines(ADD_UP, out, a, b, count);
}

#endif

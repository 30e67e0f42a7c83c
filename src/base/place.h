/* A place in a machine is a number with a field for its package, NUMA node and L3 cache, from the
 * top bits down. So places that are near each other sort together. A field is 0 if it is not known,
 * or the rank is not bound within one. */
#ifndef TT_BASE_PLACE_H
#define TT_BASE_PLACE_H

#include "base/util.h"

enum {
    TT_PLACE_LEVELS = 3,
    TT_PLACE_BITS = 10,
};

/* Returns whether two places share an L3 at level 0, a NUMA node at level 1, and so on. */
static inline bool tt_places_meet(uint32_t a, uint32_t b, int level)
{
    return a >> level * TT_PLACE_BITS == b >> level * TT_PLACE_BITS;
}

static inline uint16_t tt_place_numa_node(uint32_t place)
{
    return (uint16_t)(place >> TT_PLACE_BITS) % (1U << TT_PLACE_BITS);
}

static inline uint16_t tt_place_socket(uint32_t place)
{
    return (uint16_t)(place >> (TT_PLACE_LEVELS - 1) * TT_PLACE_BITS);
}

#endif

#include "node/family.h"

#include <stdlib.h>

struct member {
    uint32_t place;
    int rank;
};

static int by_place_then_rank(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    if (a->place != b->place)
        return a->place < b->place ? -1 : 1;
    return a->rank - b->rank;
}

/* The result crosses into each L3 once, to the first rank there. */
static void find_informant(struct tt_family *family, const struct member *members, int rank,
                           int size)
{
    int own = 0;
    while (members[own].rank != rank)
        own++;
    int first = own;
    while (first > 0 && members[first - 1].place == members[own].place)
        first--;
    family->informant = own == 0 ? -1 : members[first == own ? 0 : first].rank;
    family->informs = own == 0 || (first == own && own + 1 < size &&
                                   members[own + 1].place == members[own].place);
}

/* Leaves the first of each group, and returns how many there are. */
static int add_generation(struct tt_family *family, struct member *heads, int count, int level,
                          int rank)
{
    int kept = 0;
    int known = family->generations > 0 ? family->ends[family->generations - 1] : 0;
    int found = known;
    for (int i = 0, in_group = 0; i < count; i++, in_group++) {
        if (i == 0 || in_group == TT_NODE_FAN_IN ||
            !tt_places_meet(heads[i].place, heads[kept - 1].place, level)) {
            heads[kept++] = heads[i];
            in_group = 0;
        } else if (heads[kept - 1].rank == rank) {
            family->children[found++] = heads[i].rank;
        }
    }
    if (found > known)
        family->ends[family->generations++] = found;
    return kept;
}

tutti_status tt_family_find(struct tt_family *family, const uint32_t *places, int rank, int size)
{
    struct member *members = malloc((size_t)size * sizeof *members);
    if (!members)
        return TT_NO_MEMORY("a node's tree");
    for (int i = 0; i < size; i++)
        members[i] = (struct member){places ? places[i] : 0, i};
    qsort(members, (size_t)size, sizeof *members, by_place_then_rank);
    family->generations = 0;
    find_informant(family, members, rank, size);
    for (int level = 0, count = size; level <= TT_PLACE_LEVELS;) {
        int kept = add_generation(family, members, count, level, rank);
        level += kept == count;
        count = kept;
    }
    free(members);
    return TUTTI_OK;
}

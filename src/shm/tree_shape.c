#include "shm/tree_shape.h"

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
static void find_parent(struct tt_tree_shape *tree, const struct member *members, int rank,
                        int size)
{
    int own = 0;
    while (members[own].rank != rank)
        own++;
    int first = own;
    while (first > 0 && members[first - 1].place == members[own].place)
        first--;
    tree->parent = own == 0 ? -1 : members[first == own ? 0 : first].rank;
    tree->forwards = own == 0 || (first == own && own + 1 < size &&
                                  members[own + 1].place == members[own].place);
}

/* Groups the `heads` that meet at that level of the machine, and notes this rank's children. It
 * leaves the first of each group in `heads`, and returns how many those are. */
static int add_level(struct tt_tree_shape *tree, struct member *heads, int count, int level,
                     int rank)
{
    int kept = 0;
    int known = tree->levels > 0 ? tree->ends[tree->levels - 1] : 0;
    int found = known;
    for (int i = 0, in_group = 0; i < count; i++, in_group++) {
        if (i == 0 || in_group == TT_NODE_FAN_IN ||
            !tt_places_meet(heads[i].place, heads[kept - 1].place, level)) {
            heads[kept++] = heads[i];
            in_group = 0;
        } else if (heads[kept - 1].rank == rank) {
            tree->children[found++] = heads[i].rank;
        }
    }
    if (found > known)
        tree->ends[tree->levels++] = found;
    return kept;
}

tutti_status tt_tree_shape_find(struct tt_tree_shape *tree, const uint32_t *places, int rank,
                                int size)
{
    struct member *members = malloc((size_t)size * sizeof *members);
    if (!members)
        return TT_NO_MEMORY("a node's tree");
    for (int i = 0; i < size; i++)
        members[i] = (struct member){places ? places[i] : 0, i};
    qsort(members, (size_t)size, sizeof *members, by_place_then_rank);
    tree->levels = 0;
    find_parent(tree, members, rank, size);
    for (int level = 0, count = size; level <= TT_PLACE_LEVELS;) {
        int kept = add_level(tree, members, count, level, rank);
        level += kept == count;
        count = kept;
    }
    free(members);
    return TUTTI_OK;
}

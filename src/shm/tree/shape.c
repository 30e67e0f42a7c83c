#include "shm/tree/shape.h"

#include <stdlib.h>

#include "base/place.h"

static int by_place_then_rank(const void *left, const void *right, void *all_places)
{
    const uint32_t *places = all_places;
    int a = *(const int *)left;
    int b = *(const int *)right;
    if (places[a] != places[b])
        return places[a] < places[b] ? -1 : 1;
    return a - b;
}

/* The groups of one level, by their first positions, with the node's size after the last. */
struct groups {
    int *starts;
    int count;
};

static bool meet(const struct tt_tree *tree, const uint32_t *places, int a, int b, int height)
{
    return !places || tt_places_meet(places[tree->ranks[a]], places[tree->ranks[b]], height);
}

/* Merges the groups that meet at that height of the machine, and notes the one that holds the
 * position `own`. Returns whether any have merged. */
static bool merge(struct tt_tree *tree, const uint32_t *places, struct groups *groups, int height,
                  int own)
{
    struct tt_tree_level *level = &tree->level[tree->levels];
    int *starts = groups->starts;
    int kept = 0;
    for (int first = 0, end = 0; first < groups->count; first = end) {
        while (end < groups->count && end - first < TT_NODE_FAN_IN &&
               meet(tree, places, starts[first], starts[end], height))
            end++;
        bool is_own = starts[first] <= own && own < starts[end];
        for (int i = 0; is_own && i <= end - first; i++) {
            level->starts[i] = starts[first + i];
            level->count = i;
            level->own = starts[first + i] <= own ? i : level->own;
        }
        starts[kept++] = starts[first];
    }
    starts[kept] = starts[groups->count];
    bool have_merged = kept < groups->count;
    groups->count = kept;
    tree->levels += have_merged;
    return have_merged;
}

struct tt_tree *tt_tree_new(const uint32_t *places, int rank, int size)
{
    /* Behind the two tables is room for the groups while they are worked out. */
    struct tt_tree *tree = malloc(sizeof *tree + (3 * (size_t)size + 1) * sizeof(int));
    if (!tree)
        return NULL;
    tree->levels = 0;
    tree->positions = tree->ranks + size;
    struct groups groups = {tree->positions + size, size};
    for (int i = 0; i < size; i++) {
        tree->ranks[i] = i;
        groups.starts[i] = i;
    }
    groups.starts[size] = size;
    if (places)
        qsort_r(tree->ranks, (size_t)size, sizeof(int), by_place_then_rank, (void *)places);
    for (int i = 0; i < size; i++)
        tree->positions[tree->ranks[i]] = i;
    tree->has_one_place = meet(tree, places, 0, size - 1, 0);
    for (int height = 0; groups.count > 1;)
        height += !merge(tree, places, &groups, height, tree->positions[rank]);
    return tree;
}

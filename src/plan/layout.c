#include "plan/layout.h"

#include <stdlib.h>
#include <string.h>

static int by_key_then_rank(const void *left, const void *right, void *node_keys)
{
    const uint64_t *keys = node_keys;
    int a = *(const int *)left;
    int b = *(const int *)right;
    if (keys[a] != keys[b])
        return keys[a] < keys[b] ? -1 : 1;
    return a - b;
}

/* Puts the lowest rank of each rank's node in `node_of`, and its place on that node in
 * `local_of`. */
static void group_by_key(struct tt_layout *layout, const uint64_t *keys)
{
    int *sorted = layout->members;
    for (int rank = 0; rank < layout->size; rank++)
        sorted[rank] = rank;
    qsort_r(sorted, (size_t)layout->size, sizeof *sorted, by_key_then_rank, (void *)keys);
    for (int i = 0, start = 0; i < layout->size; i++) {
        if (keys[sorted[i]] != keys[sorted[start]])
            start = i;
        layout->node_of[sorted[i]] = sorted[start];
        layout->local_of[sorted[i]] = i - start;
    }
}

static void number_nodes(struct tt_layout *layout)
{
    for (int rank = 0; rank < layout->size; rank++) {
        int lowest = layout->node_of[rank];
        layout->node_of[rank] = lowest == rank ? layout->nodes++ : layout->node_of[lowest];
        layout->node_start[layout->node_of[rank] + 1]++;
    }
    layout->fewest = layout->size;
    for (int node = 0; node < layout->nodes; node++) {
        layout->fewest = tt_min_int(layout->fewest, layout->node_start[node + 1]);
        layout->most = tt_max_int(layout->most, layout->node_start[node + 1]);
        layout->node_start[node + 1] += layout->node_start[node];
    }
    for (int rank = 0; rank < layout->size; rank++)
        layout->members[tt_layout_position(layout, rank)] = rank;
}

static void judge_order(struct tt_layout *layout)
{
    layout->is_in_order = true;
    for (int rank = 0; rank < layout->size; rank++)
        layout->is_in_order &= layout->members[rank] == rank;
    layout->is_aligned = layout->is_in_order && tt_is_power_of_two(layout->most);
    for (int node = 0; node < layout->nodes; node++)
        layout->is_aligned &= layout->node_start[node] == node * layout->most;
}

tutti_status tt_layout_init(struct tt_layout *layout, const uint64_t *node_keys, int size)
{
    size_t count = (size_t)size;
    int *tables = calloc(3 * count, sizeof *tables);
    if (!tables)
        return TT_NO_MEMORY("a communicator's layout");
    *layout = (struct tt_layout){
        .size = size,
        .node_of = tables,
        .local_of = tables + count,
        .members = tables + 2 * count,
    };
    group_by_key(layout, node_keys);
    size_t nodes = 0;
    for (int rank = 0; rank < size; rank++)
        nodes += layout->local_of[rank] == 0;
    layout->node_start =
        calloc(2 * nodes + 1 + tt_min(TT_MOST_DOMAINS * nodes, count), sizeof *layout->node_start);
    if (!layout->node_start) {
        tt_layout_destroy(layout);
        return TT_NO_MEMORY("a communicator's layout");
    }
    layout->leader_of = layout->node_start + nodes + 1;
    layout->domain_leaders = layout->leader_of + nodes;
    layout->domains = 1;
    number_nodes(layout);
    judge_order(layout);
    return TUTTI_OK;
}

/* Lists the first rank of each of a node's domains, and returns how many there are. */
static int list_leaders(const struct tt_layout *layout, int node,
                        uint32_t (*key_of)(const void *, int), const void *argument, int *leaders)
{
    uint32_t keys[TT_MOST_DOMAINS];
    int count = 0;
    for (int local = 0; local < tt_layout_node_size(layout, node) && count < TT_MOST_DOMAINS;
         local++) {
        int domain = 0;
        keys[count] = key_of(argument, tt_layout_rank(layout, node, local));
        while (keys[domain] != keys[count])
            domain++;
        if (domain == count)
            leaders[count++] = local;
    }
    return count;
}

void tt_layout_find_domains(struct tt_layout *layout, uint32_t (*key_of)(const void *, int rank),
                            const void *argument)
{
    int leaders[TT_MOST_DOMAINS];
    layout->domains = TT_MOST_DOMAINS;
    for (int node = 0; node < layout->nodes; node++)
        layout->domains =
            tt_min_int(layout->domains, list_leaders(layout, node, key_of, argument, leaders));
    for (int node = 0; node < layout->nodes; node++) {
        list_leaders(layout, node, key_of, argument, leaders);
        memcpy(layout->domain_leaders + (ptrdiff_t)node * layout->domains, leaders,
               (size_t)layout->domains * sizeof *leaders);
    }
}

void tt_layout_destroy(struct tt_layout *layout)
{
    free(layout->node_of);
    free(layout->node_start);
    layout->node_of = layout->node_start = NULL;
}

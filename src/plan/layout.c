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
    }
}

static void list_members(struct tt_layout *layout)
{
    memset(layout->node_start, 0, (size_t)(layout->nodes + 1) * sizeof *layout->node_start);
    for (int rank = 0; rank < layout->size; rank++)
        layout->node_start[layout->node_of[rank] + 1]++;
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
    list_members(layout);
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

/* ---- Switches ---- */

/* Nodes lie on switches as ranks do on nodes, so `fabric` is a layout whose ranks are the nodes. */
static tutti_status adopt_switches(struct tt_layout *layout, const struct tt_layout *fabric)
{
    size_t starts = (size_t)fabric->nodes + 1;
    layout->switch_of = malloc(((size_t)layout->nodes + starts) * sizeof(int));
    if (!layout->switch_of)
        return TT_NO_MEMORY("a communicator's layout");
    layout->switch_start = layout->switch_of + layout->nodes;
    memcpy(layout->switch_start, fabric->node_start, starts * sizeof(int));
    for (int node = 0; node < layout->nodes; node++)
        layout->switch_of[node] = fabric->node_of[fabric->members[node]];
    layout->switches = fabric->nodes;
    layout->smallest_switch = fabric->fewest;
    layout->largest_switch = fabric->most;
    return TUTTI_OK;
}

/* `keys` has room for all ranks. */
static tutti_status renumber_by_switch(struct tt_layout *layout, const struct tt_layout *fabric,
                                       uint64_t *keys)
{
    struct tt_layout *sorted = layout->by_switch = calloc(1, sizeof *sorted);
    if (!sorted)
        return TT_NO_MEMORY("a communicator's layout");
    for (int rank = 0; rank < layout->size; rank++)
        keys[rank] = (uint64_t)layout->node_of[rank];
    TT_TRY(tt_layout_init(sorted, keys, layout->size));
    for (int rank = 0; rank < layout->size; rank++)
        sorted->node_of[rank] = tt_layout_position(fabric, layout->node_of[rank]);
    list_members(sorted);
    judge_order(sorted);
    tt_layout_settle_leaders(layout);
    return adopt_switches(sorted, fabric);
}

tutti_status tt_layout_find_switches(struct tt_layout *layout,
                                     uint64_t (*key_of)(const void *, int rank),
                                     const void *argument)
{
    if (layout->nodes < 2)
        return TUTTI_OK;
    uint64_t *keys = malloc((size_t)layout->size * sizeof *keys);
    if (!keys)
        return TT_NO_MEMORY("a communicator's layout");
    bool are_known = true;
    for (int node = 0; node < layout->nodes; node++) {
        keys[node] = key_of(argument, tt_layout_rank(layout, node, 0));
        are_known &= keys[node] != 0;
    }
    struct tt_layout fabric = {0};
    tutti_status status = are_known ? tt_layout_init(&fabric, keys, layout->nodes) : TUTTI_OK;
    /* One switch for all tells little. A launcher may have passed its own node's name on. */
    if (status == TUTTI_OK && fabric.nodes > 1)
        status = fabric.is_in_order ? adopt_switches(layout, &fabric)
                                    : renumber_by_switch(layout, &fabric, keys);
    tt_layout_destroy(&fabric);
    free(keys);
    return status;
}

void tt_layout_settle_leaders(struct tt_layout *layout)
{
    struct tt_layout *sorted = layout->by_switch;
    if (!sorted)
        return;
    sorted->domains = layout->domains;
    sorted->spans_sockets = layout->spans_sockets;
    for (int node = 0; node < layout->nodes; node++) {
        int renumbered = sorted->node_of[tt_layout_rank(layout, node, 0)];
        sorted->leader_of[renumbered] = layout->leader_of[node];
        memcpy(sorted->domain_leaders + (ptrdiff_t)renumbered * layout->domains,
               tt_layout_domain_leaders(layout, node), (size_t)layout->domains * sizeof(int));
    }
}

static void free_tables(struct tt_layout *layout)
{
    free(layout->node_of);
    free(layout->node_start);
    free(layout->switch_of);
    layout->node_of = NULL;
    layout->node_start = NULL;
    layout->switch_of = NULL;
}

void tt_layout_destroy(struct tt_layout *layout)
{
    if (layout->by_switch)
        free_tables(layout->by_switch);
    free(layout->by_switch);
    layout->by_switch = NULL;
    free_tables(layout);
}

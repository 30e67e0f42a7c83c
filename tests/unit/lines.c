/* Counts, for nodes that cannot be timed here, the cache lines that a small allreduce moves across
 * L3 and NUMA borders, and its dependent steps. TOPOLOGIES may name a folder with more nodes. */
#include <glob.h>

#include "shm/pattern.h"
#include "topo/nics.h"
#include "topo/places.h"
#include "unit.h"

enum {
    MOST_RANKS = 512
};

struct node {
    hwloc_topology_t topology;
    int size;
    unsigned cpus[MOST_RANKS];
    struct tt_channel channels[MOST_RANKS];
};

struct count {
    int across_l3;
    int across_numa;
    int steps;
};

static struct tt_sources sources_of(struct node *node, int rank, size_t step)
{
    struct tt_node_op op = {&node->channels[rank],
                            &(struct tt_signature){.collective = TT_ALLREDUCE},
                            .blocks = tt_one_block(1, 8)};
    tt_node_start_allreduce(&op);
    assert_int_equal(op.steps, 2);
    op.step = step;
    return op.pattern->sources(&op);
}

/* By hwloc's own sets, and not by the places that the tree was built from. */
static bool share_one(const struct node *node, hwloc_obj_type_t type, int a, int b)
{
    bool has_any = false;
    for (hwloc_obj_t at = NULL; (at = hwloc_get_next_obj_by_type(node->topology, type, at));
         has_any = true)
        if (hwloc_bitmap_isset(at->cpuset, node->cpus[a]) &&
            hwloc_bitmap_isset(at->cpuset, node->cpus[b]))
            return true;
    return !has_any;
}

/* The longest chain of reads that ends in this rank's slot of that step. */
static int chain(struct node *node, int rank, size_t step)
{
    struct tt_sources sources = sources_of(node, rank, step);
    int longest = step > 0 && sources.end == 0 ? chain(node, rank, 0) : 0;
    for (int i = sources.first; i < sources.end; i++)
        longest = tt_max_int(longest, 1 + chain(node, sources.list[i], step));
    return longest;
}

static struct count count_lines(struct node *node)
{
    struct count count = {0};
    for (int rank = 0; rank < node->size; rank++) {
        for (size_t step = 0; step < 2; step++) {
            struct tt_sources sources = sources_of(node, rank, step);
            for (int i = sources.first; i < sources.end; i++) {
                count.across_l3 += !share_one(node, HWLOC_OBJ_L3CACHE, rank, sources.list[i]);
                count.across_numa += !share_one(node, HWLOC_OBJ_NUMANODE, rank, sources.list[i]);
            }
        }
        count.steps = tt_max_int(count.steps, chain(node, rank, 1));
    }
    return count;
}

/* A rank on each processor of every `spacing`, in an order that has nothing to do with the machine.
 */
static struct count count_for(hwloc_topology_t topology, int spacing)
{
    static struct node node;
    uint32_t places[MOST_RANKS];
    uint64_t random = 1;
    node.topology = topology;
    node.size = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU) / spacing;
    assert_in_range(node.size, TT_NODE_FAN_IN + 1, MOST_RANKS);
    for (int rank = 0; rank < node.size; rank++) {
        int other = random_below(&random, rank + 1);
        node.cpus[rank] = node.cpus[other];
        node.cpus[other] =
            hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, (unsigned)(rank * spacing))->os_index;
    }
    for (int rank = 0; rank < node.size; rank++)
        places[rank] = tt_place_of(topology, node.cpus[rank], node.cpus[rank]);
    for (int rank = 0; rank < node.size; rank++) {
        node.channels[rank] = (struct tt_channel){.rank = rank, .size = node.size};
        assert_ok(tt_channel_build_trees(&node.channels[rank], places));
    }
    struct count count = count_lines(&node);
    for (int rank = 0; rank < node.size; rank++)
        free(node.channels[rank].trees);
    return count;
}

static void check_node(const char *name, hwloc_topology_t topology)
{
    int ranks = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
    int caches = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_L3CACHE);
    struct count full = count_for(topology, 1);
    struct count half = count_for(topology, 2);
    print_message(
        "# %s, %d L3s: %d ranks move %d lines across L3s and %d across NUMA nodes, in %d steps; "
        "%d ranks %d, %d and %d\n",
        name, caches, ranks, full.across_l3, full.across_numa, full.steps, ranks / 2,
        half.across_l3, half.across_numa, half.steps);
    /* Once up and once down for each L3 but the root's, which is the least there can be. */
    assert_int_equal(full.across_l3, 2 * (caches - 1));
    assert_int_equal(half.across_l3, full.across_l3);
    assert_int_equal(half.across_numa, full.across_numa);
    assert_true(full.steps <= 2 * TT_PLACE_LEVELS + 2);
    hwloc_topology_destroy(topology);
}

TEST(lines_and_steps_follow_the_machine_and_not_the_ranks)
{
    static const char *const shapes[] = {"pack:2 numa:4 l3:2 core:8 pu:2",
                                         "pack:2 numa:1 l3:1 core:56 pu:1"};
    hwloc_topology_t topology = NULL;
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        assert_int_equal(hwloc_topology_init(&topology) ||
                             hwloc_topology_set_synthetic(topology, shapes[i]) ||
                             hwloc_topology_load(topology),
                         0);
        check_node(shapes[i], topology);
    }
    char pattern[4096];
    glob_t saved = {0};
    snprintf(pattern, sizeof pattern, "%s/*.xml",
             getenv("TOPOLOGIES") ? getenv("TOPOLOGIES") : "/nonexistent");
    glob(pattern, 0, NULL, &saved);
    for (size_t i = 0; i < saved.gl_pathc; i++) {
        assert_ok(tt_topology_load(saved.gl_pathv[i], false, &topology));
        check_node(strrchr(saved.gl_pathv[i], '/') + 1, topology);
    }
    globfree(&saved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_and_steps_follow_the_machine_and_not_the_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

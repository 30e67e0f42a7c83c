/* The choice of an RDMA port, whether a rank has a core of its own, and that core's cache. */
#include "topo/host.h"
#include "topo/nics.h"
#include "unit.h"

#define SETS(cpus, nodes)                                                                          \
    " cpuset=\"" cpus "\" complete_cpuset=\"" cpus "\" nodeset=\"" nodes                           \
    "\" complete_nodeset=\"" nodes "\""
#define SOCKET(n, bit)                                                                             \
    "<object type=\"Package\"" SETS(                                                               \
        bit, bit) ">\n"                                                                            \
                  "<object type=\"NUMANode\" os_index=\"" n                                        \
                  "\"" SETS(bit, bit) "/>\n"                                                       \
                                      "<object type=\"PU\" os_index=\"" n                          \
                                      "\"" SETS(bit, bit) "/>\n"                                   \
                                                          "<object type=\"OSDev\" name=\"mlx5_" n  \
                                                          "\" osdev_type=\"3\"/>\n</object>\n"

static const char two_sockets[] = "<topology version=\"2.0\">\n<object type=\"Machine\"" SETS(
    "0x3", "0x3") ">\n" SOCKET("0", "0x1") SOCKET("1", "0x2") "</object>\n</topology>\n";

static struct tt_nics list;
static struct tt_nic_choice chosen;

static const char *first_choice(int turn)
{
    assert_ok(tt_nics_choose(&list, turn, TT_MAX_RAILS, &chosen));
    return list.nics[chosen.indexes[0]].device;
}

TEST(each_socket_gets_its_own_nic_and_an_unlisted_one_comes_last)
{
    hwloc_topology_t topology = NULL;
    hwloc_topology_init(&topology);
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
    assert_int_equal(hwloc_topology_set_xmlbuffer(topology, two_sockets, sizeof two_sockets), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    list = (struct tt_nics){3, {{.device = "rxe0"}, {.device = "mlx5_0"}, {.device = "mlx5_1"}}};
    for (unsigned core = 0; core < 2; core++) {
        tt_nics_measure(&list, topology, hwloc_get_pu_obj_by_os_index(topology, core)->cpuset);
        assert_string_equal(first_choice(0), core == 0 ? "mlx5_0" : "mlx5_1");
    }
    list.nics[2].unusable = "not active";
    assert_string_equal(first_choice(0), "mlx5_0");
    list.nics[1].unusable = "not active";
    assert_string_equal(first_choice(0), "rxe0");

    /* Ranks that are not bound take turns. */
    list.nics[1].unusable = list.nics[2].unusable = NULL;
    tt_nics_measure(&list, topology, hwloc_topology_get_topology_cpuset(topology));
    for (int turn = 0; turn < 4; turn++)
        assert_string_equal(first_choice(turn), turn % 2 ? "mlx5_1" : "mlx5_0");
    assert_int_equal(chosen.near, 2);
    hwloc_topology_destroy(topology);
}

TEST(speed_decides_among_the_nearest_and_ethernet_yields_to_infiniband)
{
    list = (struct tt_nics){3,
                            {{"slow", 1, .gigabits = 100},
                             {"fast", 1, .gigabits = 200},
                             {"far", 1, .gigabits = 400, .distance = 1}}};
    assert_string_equal(first_choice(1), "fast");
    assert_string_equal(tt_nic_reason(&list, &chosen, 0), "slower");
    list.nics[2].is_infiniband = true;
    assert_string_equal(first_choice(0), "far");
    assert_int_equal(chosen.count, 1);
}

TEST(with_no_usable_port_each_gives_its_reason)
{
    list = (struct tt_nics){
        2, {{"mlx5_0", 1, .unusable = "not active"}, {"mlx5_1", 2, .unusable = "without a GID"}}};
    assert_int_equal(tt_nics_choose(&list, 0, 1, &chosen), TUTTI_ERR_TRANSPORT);
    assert_message("mlx5_0:1 is not active, mlx5_1:2 is without a GID");
}

TEST(a_rank_is_oversubscribed_by_affinity_or_quota)
{
    struct tt_host hosts[3];
    for (int i = 0; i < 3; i++)
        hosts[i] = (struct tt_host){.affinity = 1, .cores = 2, .quota = 8};
    assert_true(tt_host_is_oversubscribed(hosts, 3, 0));
    hosts[2].affinity = 2;
    assert_false(tt_host_is_oversubscribed(hosts, 3, 0));
    hosts[0].quota = 2;
    assert_true(tt_host_is_oversubscribed(hosts, 3, 0));
    hosts[1].cgroup = 1; /* another container on the same machine */
    assert_false(tt_host_is_oversubscribed(hosts, 3, 0));
}

TEST(a_node_has_the_cores_of_all_its_ranks)
{
    struct tt_host hosts[] = {{.node = 1, .cores = 1, .first_cpu = 5, .last_cpu = 5},
                              {.node = 2, .cores = 64, .first_cpu = 0, .last_cpu = 63},
                              {.node = 1, .cores = 2, .first_cpu = 3, .last_cpu = 4}};
    assert_int_equal(tt_host_count_cores(hosts, 3, 0), 3);
    assert_int_equal(tt_host_count_cores(hosts, 3, 1), 64);
    assert_int_equal(tt_host_count_cores(hosts, 3, 2), 3);
    hosts[2] = (struct tt_host){.node = 1, .cores = INT_MAX};
    assert_int_equal(tt_host_count_cores(hosts, 3, 0), INT_MAX);
}

static void the_cache_is_the_one_that_hwloc_finds_above_the_core(void **state)
{
    (void)state;
    hwloc_topology_t topology = NULL;
    assert_ok(tt_topology_load(NULL, false, &topology));
    hwloc_obj_t core = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0);
    assert_int_equal(hwloc_set_cpubind(topology, core->cpuset, HWLOC_CPUBIND_THREAD), 0);
    size_t bytes = 32 * TT_MIB;
    for (hwloc_obj_t above = core; above; above = above->parent)
        if (above->type == HWLOC_OBJ_L2CACHE || above->type == HWLOC_OBJ_L3CACHE)
            bytes = above->attr->cache.size;
    hwloc_topology_destroy(topology);
    assert_int_equal(tt_host_cache_bytes(), bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_socket_gets_its_own_nic_and_an_unlisted_one_comes_last),
        cmocka_unit_test(speed_decides_among_the_nearest_and_ethernet_yields_to_infiniband),
        cmocka_unit_test(with_no_usable_port_each_gives_its_reason),
        cmocka_unit_test(a_rank_is_oversubscribed_by_affinity_or_quota),
        cmocka_unit_test(a_node_has_the_cores_of_all_its_ranks),
        cmocka_unit_test(the_cache_is_the_one_that_hwloc_finds_above_the_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

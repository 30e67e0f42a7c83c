/* The choice of an RDMA port, and whether a rank has a core of its own. */
#include "net/verbs/port.h"
#include "topo/distance.h"
#include "topo/host.h"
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

static struct tt_port_list list;

static const char *choice(void)
{
    static struct tt_port port;
    assert_ok(tt_ports_choose(&list, &port));
    return port.device;
}

TEST(each_socket_gets_its_own_nic_and_an_unlisted_one_comes_last)
{
    hwloc_topology_t topology = NULL;
    hwloc_topology_init(&topology);
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
    assert_int_equal(hwloc_topology_set_xmlbuffer(topology, two_sockets, sizeof two_sockets), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    list =
        (struct tt_port_list){3, {{.device = "rxe0"}, {.device = "mlx5_0"}, {.device = "mlx5_1"}}};
    for (unsigned core = 0; core < 2; core++) {
        hwloc_const_cpuset_t cores = hwloc_get_pu_obj_by_os_index(topology, core)->cpuset;
        for (size_t i = 0; i < list.count; i++)
            list.ports[i].distance = tt_device_distance(topology, cores, list.ports[i].device);
        assert_string_equal(choice(), core == 0 ? "mlx5_0" : "mlx5_1");
    }
    list.ports[2].unusable = "not active";
    assert_string_equal(choice(), "mlx5_0");
    list.ports[1].unusable = "not active";
    assert_string_equal(choice(), "rxe0");
    hwloc_topology_destroy(topology);
}

TEST(with_no_usable_port_each_gives_its_reason)
{
    struct tt_port port;
    list = (struct tt_port_list){
        2, {{"mlx5_0", 1, .unusable = "not active"}, {"mlx5_1", 2, .unusable = "without a GID"}}};
    assert_int_equal(tt_ports_choose(&list, &port), TUTTI_ERR_TRANSPORT);
    assert_message("mlx5_0:1 is not active, mlx5_1:2 is without a GID");
}

TEST(a_rank_is_crowded_by_affinity_or_quota)
{
    struct tt_host hosts[3];
    for (int i = 0; i < 3; i++)
        hosts[i] = (struct tt_host){.affinity = 1, .cores = 2, .quota = 8};
    assert_true(tt_host_is_crowded(hosts, 3, 0));
    hosts[2].affinity = 2;
    assert_false(tt_host_is_crowded(hosts, 3, 0));
    hosts[0].quota = 2;
    assert_true(tt_host_is_crowded(hosts, 3, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_socket_gets_its_own_nic_and_an_unlisted_one_comes_last),
        cmocka_unit_test(with_no_usable_port_each_gives_its_reason),
        cmocka_unit_test(a_rank_is_crowded_by_affinity_or_quota),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The choice of GIDs for RoCE, and of IP addresses for TCP. */
#include <infiniband/verbs.h>

#include "net/tcp/address.h"
#include "net/verbs/gid.h"
#include "unit.h"

enum {
    V1 = IBV_GID_TYPE_ROCE_V1,
    V2 = IBV_GID_TYPE_ROCE_V2
};

struct entry {
    uint8_t index;
    uint8_t type;
    const char *address;
};

#define TABLE(...) table_of((const struct entry[]){__VA_ARGS__, {0}})

static struct in6_addr ip(const char *text)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, text, &v4) == 1)
        return tt_ip_from_v4(v4);
    assert_int_equal(inet_pton(AF_INET6, text, &v6), 1);
    return v6;
}

static struct tt_gid_list table_of(const struct entry *entry)
{
    struct tt_gid_list list = {0};
    for (; entry->address; entry++)
        tt_gid_consider(&list, &(struct tt_gid){ip(entry->address), entry->index, entry->type});
    return list;
}

static void assert_paired(struct tt_gid_list a, struct tt_gid_list b, int of_a, int of_b)
{
    struct tt_gid first;
    struct tt_gid second;
    assert_true(tt_gid_pair(&a, &b, &first, &second) >= 0);
    assert_int_equal(first.index, of_a);
    assert_int_equal(second.index, of_b);
}

TEST(the_routable_v2_gid_beats_gid_0)
{
    assert_paired(
        TABLE({0, V1, "fe80::1"}, {1, V2, "fe80::1"}, {2, V1, "10.0.0.1"}, {3, V2, "10.0.0.1"}),
        TABLE({0, V1, "fe80::2"}, {1, V2, "fe80::2"}, {2, V1, "10.0.0.2"}, {3, V2, "10.0.0.2"}), 3,
        3);
}

TEST(indexes_may_differ_and_tables_have_holes)
{
    assert_paired(TABLE({0, V2, "::"}, {5, V2, "fe80::1"}, {7, V2, "10.0.0.1"}),
                  TABLE({3, V2, "::"}, {9, V2, "fe80::2"}, {11, V2, "10.0.0.2"}), 7, 11);
}

TEST(routable_ipv6_beats_link_local)
{
    assert_paired(TABLE({1, V2, "fe80::1"}, {3, V2, "2001:db8:1::1"}),
                  TABLE({1, V2, "fe80::2"}, {2, V2, "169.254.0.2"}, {5, V2, "2001:db8:2::1"}), 3,
                  5);
}

TEST(a_shared_subnet_decides_between_equals)
{
    assert_paired(TABLE({1, V2, "192.168.1.1"}, {2, V2, "10.0.0.1"}),
                  TABLE({1, V2, "10.0.0.2"}, {2, V2, "172.16.0.2"}), 2, 1);
}

TEST(gids_of_different_kinds_do_not_pair)
{
    struct tt_gid_list a = TABLE({0, V1, "10.0.0.1"}, {1, V2, "2001:db8::1"});
    struct tt_gid_list b = TABLE({0, V2, "10.0.0.2"});
    struct tt_gid unused_gid;
    assert_int_equal(tt_gid_pair(&a, &b, &unused_gid, &unused_gid), -1);
}

TEST(tcp_tries_a_shared_subnet_first_and_never_its_own_address)
{
    struct tt_tcp_endpoint mine = {1, 2, {ip("172.17.0.1"), ip("10.0.0.1")}};
    struct tt_tcp_endpoint theirs = {2, 3, {ip("172.17.0.1"), ip("192.0.2.7"), ip("10.0.0.2")}};
    struct tt_tcp_endpoint expected = {2, 2, {ip("10.0.0.2"), ip("192.0.2.7")}};
    tt_tcp_order_addresses(&mine, false, &theirs);
    assert_memory_equal(&theirs, &expected, sizeof theirs);

    expected = (struct tt_tcp_endpoint){2, 1, {ip("127.0.0.1")}};
    tt_tcp_order_addresses(&mine, true, &theirs);
    assert_memory_equal(&theirs, &expected, sizeof theirs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_routable_v2_gid_beats_gid_0),
        cmocka_unit_test(indexes_may_differ_and_tables_have_holes),
        cmocka_unit_test(routable_ipv6_beats_link_local),
        cmocka_unit_test(a_shared_subnet_decides_between_equals),
        cmocka_unit_test(gids_of_different_kinds_do_not_pair),
        cmocka_unit_test(tcp_tries_a_shared_subnet_first_and_never_its_own_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The choice of GIDs for RoCE, and of IP addresses for TCP. */
#include <infiniband/verbs.h>

#include "net/nic/gid.h"
#include "net/tcp/address.h"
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

static struct tt_address address(const char *text, uint32_t megabits, uint16_t mtu, uint16_t name)
{
    return (struct tt_address){ip(text), megabits, mtu, name};
}

/* The routes as "ADDRESS" or "ADDRESS%SCOPE", in order. */
static const char *routes_to(const struct tt_address_book *book, const struct tt_address *theirs,
                             int count)
{
    static char list[1024];
    struct tt_routes routes;
    *list = '\0';
    assert_ok(tt_routes_rank(book, theirs, count, &routes));
    for (const struct tt_route *route = routes.list; route < routes.list + routes.count; route++) {
        char text[INET6_ADDRSTRLEN];
        tt_append(list, sizeof list, "%s%s", *list ? " " : "", tt_ip_text(&route->to.ip, text));
        if (route->scope)
            tt_append(list, sizeof list, "%%%u", route->scope);
    }
    free(routes.list);
    return list;
}

TEST(tcp_tries_a_shared_subnet_first_and_never_its_own_address)
{
    struct tt_own_address mine[] = {{address("198.51.100.1", 0, 1500, 1), 1},
                                    {address("203.0.113.1", 0, 1500, 2), 2}};
    struct tt_address theirs[] = {address("198.51.100.1", 0, 1500, 1),
                                  address("192.0.2.7", 0, 1500, 3),
                                  address("203.0.113.2", 0, 1500, 2),
                                  {.mtu = 0}};
    struct tt_address_book book = {.own_count = 2, .own = mine};
    assert_string_equal(routes_to(&book, theirs, 4), "203.0.113.2 192.0.2.7");

    book.has_proven = true;
    book.proven = (struct tt_route){address("192.0.2.99", 0, 1500, 3)};
    assert_string_equal(routes_to(&book, theirs, 4), "192.0.2.7 203.0.113.2");
}

TEST(tcp_ranks_links_by_the_speed_of_their_slower_end_and_then_by_mtu)
{
    struct tt_own_address mine[] = {{address("fe80::1", 100000, 1500, 1), 7},
                                    {address("fe80::2", 10000, 9000, 2), 8}};
    struct tt_address theirs[] = {address("fe80::a", 25000, 1500, 1),
                                  address("fe80::b", 10000, 9000, 2)};
    struct tt_address_book book = {.own_count = 2, .own = mine};
    static const char best[] = "fe80::a%7 fe80::b%8 ";
    assert_memory_equal(routes_to(&book, theirs, 2), best, strlen(best));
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
        cmocka_unit_test(tcp_ranks_links_by_the_speed_of_their_slower_end_and_then_by_mtu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

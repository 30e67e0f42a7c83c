/* Finds this host's addresses, and publishes them. */
#include "net/tcp/address.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* An address on the loopback interface counts too, as routed networks put a host's own there. */
static bool may_reach_host(const struct ifaddrs *entry, const struct tt_tcp_settings *settings)
{
    const union tt_socket_address *address = (const void *)entry->ifa_addr;
    if (!address || !(entry->ifa_flags & IFF_UP) ||
        !tt_tcp_settings_allow(settings, entry->ifa_name))
        return false;
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
    return address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

/* This asks through a socket, since /sys may show another network namespace's interfaces. */
static struct tt_own_address describe(const struct ifaddrs *entry, int any_socket)
{
    struct tt_own_address own = {{tt_ip_of((const void *)entry->ifa_addr), .mtu = 1}, 0};
    own.address.name = (uint16_t)tt_hash(TT_HASH_SEED, entry->ifa_name, strlen(entry->ifa_name));
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", entry->ifa_name);
    if (ioctl(any_socket, SIOCGIFINDEX, &request) == 0)
        own.interface = (unsigned)request.ifr_ifindex;
    /* The MTU of the loopback interface says nothing of the links that lead to it. */
    if (!(entry->ifa_flags & IFF_LOOPBACK) && ioctl(any_socket, SIOCGIFMTU, &request) == 0)
        own.address.mtu = (uint16_t)tt_min(tt_max((size_t)request.ifr_mtu, 1), UINT16_MAX);
    struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};
    request.ifr_data = (void *)&link;
    if (ioctl(any_socket, SIOCETHTOOL, &request) == 0 &&
        ethtool_cmd_speed(&link) != (uint32_t)SPEED_UNKNOWN)
        own.address.megabits = ethtool_cmd_speed(&link);
    return own;
}

static int fastest_first(const void *left, const void *right)
{
    const struct tt_own_address *a = left;
    const struct tt_own_address *b = right;
    if (a->address.megabits != b->address.megabits)
        return a->address.megabits > b->address.megabits ? -1 : 1;
    if (a->address.mtu != b->address.mtu)
        return b->address.mtu - a->address.mtu;
    return (int)a->interface - (int)b->interface;
}

/* Each container adds a link-local address, so those are the first to be left out, the slowest
 * first. */
static void keep_the_best(struct tt_address_book *book)
{
    int link_local_room = TT_MOST_ADDRESSES;
    int kept = 0;
    qsort(book->own, (size_t)book->own_count, sizeof *book->own, fastest_first);
    for (int i = 0; i < book->own_count; i++)
        link_local_room -= !IN6_IS_ADDR_LINKLOCAL(&book->own[i].address.ip);
    for (int i = 0; i < book->own_count && kept < TT_MOST_ADDRESSES; i++)
        if (!IN6_IS_ADDR_LINKLOCAL(&book->own[i].address.ip) || link_local_room-- > 0)
            book->own[kept++] = book->own[i];
    book->own_count = kept;
}

static tutti_status list_own(struct tt_address_book *book, const struct ifaddrs *interfaces)
{
    size_t room = 1;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
        room++;
    free(book->own);
    book->own_count = 0;
    book->own = calloc(room, sizeof *book->own);
    if (!book->own)
        return TT_NO_MEMORY("this host's addresses");
    int any_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (any_socket < 0)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "socket: %s", tt_errno_text(errno));
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
        if (may_reach_host(at, book->settings))
            book->own[book->own_count++] = describe(at, any_socket);
    close(any_socket);
    keep_the_best(book);
    if (book->own_count > 0)
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_TRANSPORT, "%s",
                   book->settings->pattern_count > 0
                       ? "no interface that TUTTI_TCP_INTERFACES allows is up and has an address"
                       : "no interface is up and has an address that other hosts could call");
}

static tutti_status find_own(struct tt_address_book *book)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "getifaddrs: %s", tt_errno_text(errno));
    tutti_status status = list_own(book, interfaces);
    freeifaddrs(interfaces);
    return status;
}

int tt_count_addresses(const struct tt_tcp_settings *settings)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return TT_MOST_ADDRESSES;
    int count = 0;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
        count += may_reach_host(at, settings);
    freeifaddrs(interfaces);
    return tt_min_int(count, TT_MOST_ADDRESSES);
}

tutti_status tt_address_book_open(struct tt_address_book *book)
{
    return book->own_count > 0 || book->directory->has_one_loopback ? TUTTI_OK : find_own(book);
}

/* The records of a round have one size, so each has room for the longest list. */
void tt_address_book_post(struct tt_address_book *book)
{
    const struct tt_directory *directory = book->directory;
    struct tt_address record[TT_MOST_ADDRESSES] = {0};
    for (int i = 0; i < book->own_count; i++)
        record[i] = book->own[i].address;
    book->per_rank = directory->has_one_loopback ? 0 : directory->most_addresses;
    book->field = tt_boot_post(directory->boot, record, (size_t)book->per_rank * sizeof *record);
}

void tt_address_book_close(struct tt_address_book *book)
{
    free(book->own);
}

#include "net/tcp/stripes.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/clock.h"

/* While one lane is read, the others' stripes wait in their sockets, whose buffers start at this.
 */
#define STRIPE (128 * TT_KIB)
#define LARGE_MESSAGE (2 * STRIPE)
/* Once a lane has answered, the others have this long from their dialling. */
#define PATIENCE (TT_SECOND / 20)

enum {
    MOST_CALLS = 8,
    /* A rank's large messages mostly go to a few peers, and an alltoall fills the links without. */
    MOST_STRIPED_PEERS = 16,
};

/* The first bytes on a lane that is to be used. */
struct terms {
    uint64_t from; /* the place in the stream where the first stripe begins */
    uint32_t count;
    uint32_t turn;
};

struct direction {
    struct tt_socket *lanes[MOST_CALLS];          /* by their numbers in the hello, less one */
    struct tt_socket *turns[TT_MOST_TCP_SOCKETS]; /* the link has the last */
    uint64_t from;
    uint32_t count; /* 0 until the stripes begin */
};

struct tt_striping {
    struct direction out;
    struct direction in;
    int64_t dialled_at;
    bool has_consent; /* the peer knows where the stripes begin */
    struct tt_socket *watched;
};

static struct tt_striping *striping_of(struct tt_socket *link)
{
    if (link->striping)
        return link->striping;
    link->striping = calloc(1, sizeof *link->striping);
    if (link->striping)
        link->striping->watched = link;
    return link->striping;
}

static struct tt_stripe stripe_at(const struct direction *direction, struct tt_socket *link,
                                  uint64_t place)
{
    if (direction->count == 0)
        return (struct tt_stripe){link, SIZE_MAX};
    if (place < direction->from)
        return (struct tt_stripe){link, direction->from - place};
    place -= direction->from;
    return (struct tt_stripe){direction->turns[place / STRIPE % direction->count],
                              STRIPE - place % STRIPE};
}

/* ---- Sending ---- */

/* Returns the route that the link has taken, or would have if this end had dialled. */
static const struct tt_route *route_of(const struct tt_socket *link, const struct tt_routes *routes)
{
    union tt_socket_address there = {0};
    getpeername(link->fd, &there.any, &(socklen_t){sizeof there});
    struct in6_addr ip = tt_ip_of(&there);
    for (int i = 0; i < routes->count; i++)
        if (IN6_ARE_ADDR_EQUAL(&routes->list[i].to.ip, &ip) &&
            (routes->list[i].scope == 0 || routes->list[i].scope == there.v6.sin6_scope_id))
            return &routes->list[i];
    return NULL;
}

/* Equal stripes go at the pace of the slowest lane, so all routes must be as good as the first. */
static bool adds_bandwidth(const struct tt_route *route, const struct tt_route *const *taken,
                           int count)
{
    bool adds = route->interface != 0 && route->to.megabits == (*taken)->to.megabits &&
                route->to.mtu == (*taken)->to.mtu;
    for (int i = 0; i < count; i++)
        adds &= route->interface != taken[i]->interface && route->to.name != taken[i]->to.name;
    return adds;
}

/* Other networks come first. If the user asks for more sockets, the first network has those. */
static void dial_lanes(struct tt_tcp *tcp, struct tt_socket *link)
{
    const struct tt_route *taken[1 + MOST_CALLS] = {NULL};
    struct tt_routes routes = {0};
    uint16_t port = 0;
    int wanted = tcp->context.settings->tcp.sockets;
    if (tt_listener_find(&tcp->listener, link->peer, &port, &routes) == TUTTI_OK)
        *taken = route_of(link, &routes);
    int count = 1;
    int most_networks = 1 + MOST_CALLS - tt_max_int(wanted - 1, 0);
    for (int i = 0; *taken && i < routes.count && count < most_networks; i++)
        if (adds_bandwidth(&routes.list[i], taken, count))
            taken[count++] = &routes.list[i];
    for (int i = 1; *taken && i < wanted; i++)
        taken[count++] = *taken;
    tcp->striped_peers += count > 1;
    if (count > 1 && striping_of(link)) {
        link->striping->dialled_at = tt_now();
        for (int lane = 1; lane < count; lane++)
            link->striping->out.lanes[lane - 1] =
                tt_tcp_dial_lane(tcp, link, lane, taken[lane], port);
    }
    free(routes.list);
}

static bool have_answered(const struct tt_striping *striping)
{
    int open = 0;
    int calls = 0;
    for (int i = 0; i < MOST_CALLS; i++) {
        calls += striping->out.lanes[i] != NULL;
        open += striping->out.lanes[i] && striping->out.lanes[i]->state == TT_SOCKET_OPEN;
    }
    return open > 0 && (open == calls || tt_now() - striping->dialled_at > PATIENCE);
}

static void begin_stripes(struct tt_tcp *tcp, struct tt_socket *link)
{
    struct direction *out = &link->striping->out;
    int wanted = tcp->context.settings->tcp.sockets;
    uint32_t most = (uint32_t)(wanted > 0 ? wanted : TT_MOST_TCP_SOCKETS);
    for (int i = 0; i < MOST_CALLS; i++) {
        if (out->lanes[i] && out->lanes[i]->state == TT_SOCKET_OPEN && out->count + 1 < most)
            out->turns[out->count++] = out->lanes[i];
        else if (out->lanes[i])
            tt_tcp_close_socket(tcp, out->lanes[i]);
    }
    out->turns[out->count++] = link;
    out->from = link->sent;
    /* An empty socket takes these few bytes, unless it is broken. Then its first stripe fails too.
     */
    for (uint32_t turn = 0; turn + 1 < out->count; turn++) {
        struct terms terms = {out->from, out->count, turn};
        if (send(out->turns[turn]->fd, &terms, sizeof terms, MSG_NOSIGNAL) != sizeof terms)
            shutdown(out->turns[turn]->fd, SHUT_RDWR);
    }
}

/* Until the peer has read the terms, it would take the link's next stripe for the first. A lane
 * that has ended counts as consent, so that the next send fails and says why. */
static bool has_consent(struct tt_striping *striping)
{
    char byte = 0;
    if (!striping->has_consent)
        striping->has_consent = recv(striping->out.turns[0]->fd, &byte, 1, 0) >= 0 ||
                                (errno != EAGAIN && errno != EINTR);
    return striping->has_consent;
}

struct tt_stripe tt_stripe_to_send(struct tt_tcp *tcp, struct tt_socket *link, size_t waiting)
{
    if (waiting >= LARGE_MESSAGE && !link->has_dialled_lanes) {
        link->has_dialled_lanes = true;
        if (tcp->context.settings->tcp.sockets != 1 && tcp->striped_peers < MOST_STRIPED_PEERS)
            dial_lanes(tcp, link);
    }
    struct tt_striping *striping = link->striping;
    if (!striping)
        return (struct tt_stripe){link, SIZE_MAX};
    if (striping->out.count == 0 && waiting >= LARGE_MESSAGE && have_answered(striping))
        begin_stripes(tcp, link);
    struct tt_stripe stripe = stripe_at(&striping->out, link, link->sent);
    if (stripe.socket == link && striping->out.count > 0 && !has_consent(striping))
        stripe.socket = NULL;
    return stripe;
}

/* ---- Receiving ---- */

struct tt_stripe tt_stripe_to_receive(const struct tt_socket *link)
{
    struct tt_socket *own = (struct tt_socket *)link;
    return link->striping ? stripe_at(&link->striping->in, own, link->received)
                          : (struct tt_stripe){own, SIZE_MAX};
}

void tt_stripes_advance(struct tt_tcp *tcp, struct tt_socket *link, size_t bytes)
{
    link->received += bytes;
    struct tt_striping *striping = link->striping;
    struct tt_socket *next = tt_stripe_to_receive(link).socket;
    if (!striping || next == striping->watched)
        return;
    /* Changing a socket's events cannot fail for want of memory, as adding it again could. */
    if (striping->watched)
        tt_tcp_watch(tcp, striping->watched, EPOLL_CTL_MOD, EPOLLONESHOT);
    if (next)
        tt_tcp_watch(tcp, next, EPOLL_CTL_MOD, EPOLLIN);
    striping->watched = next;
}

bool tt_stripes_adopt(struct tt_tcp *tcp, struct tt_socket *caller)
{
    struct tt_socket *link = tcp->links[caller->peer];
    int lane = caller->hello.lane;
    if (!link || link->state != TT_SOCKET_OPEN || lane < 1 || lane > MOST_CALLS ||
        !striping_of(link) || link->striping->in.lanes[lane - 1])
        return false;
    link->striping->in.lanes[lane - 1] = caller;
    caller->first = link;
    caller->awaits_terms = true;
    return true;
}

static void read_terms(struct tt_tcp *tcp, struct tt_socket *lane)
{
    struct direction *in = &lane->first->striping->in;
    struct terms terms = {0};
    ssize_t got = recv(lane->fd, &terms, sizeof terms, MSG_PEEK);
    if (got < 0 ? errno == EAGAIN || errno == EINTR : got > 0 && got < (ssize_t)sizeof terms)
        return;
    /* The peer hangs up on the lanes that it does not need. */
    if (got <= 0 || terms.count < 2 || terms.count > TT_MOST_TCP_SOCKETS ||
        terms.turn >= terms.count - 1 || recv(lane->fd, &terms, sizeof terms, 0) != got) {
        tt_tcp_close_socket(tcp, lane);
        return;
    }
    lane->awaits_terms = false;
    in->from = terms.from;
    in->count = terms.count;
    in->turns[terms.turn] = lane;
    in->turns[terms.count - 1] = lane->first;
    if (terms.turn == 0)
        send(lane->fd, "", 1, MSG_NOSIGNAL);
    tt_tcp_watch(tcp, lane, EPOLL_CTL_MOD, EPOLLONESHOT);
    tt_stripes_advance(tcp, lane->first, 0);
}

void tt_stripes_hear(struct tt_tcp *tcp, struct tt_socket *link)
{
    for (int i = 0; link->striping && i < MOST_CALLS; i++)
        if (link->striping->in.lanes[i] && link->striping->in.lanes[i]->awaits_terms)
            read_terms(tcp, link->striping->in.lanes[i]);
}

void tt_stripes_forget(struct tt_tcp *tcp, struct tt_socket *sock)
{
    struct tt_striping *striping = sock->first ? sock->first->striping : sock->striping;
    for (int i = 0; striping && i < 2 * MOST_CALLS; i++) {
        struct direction *direction = i < MOST_CALLS ? &striping->in : &striping->out;
        struct tt_socket **lane = &direction->lanes[i % MOST_CALLS];
        if (*lane == sock)
            *lane = NULL;
        else if (*lane && !sock->first)
            tt_tcp_close_socket(tcp, *lane);
    }
    sock->first = NULL;
}

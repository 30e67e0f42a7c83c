/* Finds out at the start whether TCP reaches across the job, since later a firewall would look just
 * like an outage.
 *
 * A node's ranks share out the other nodes, and each calls the rank that has its own place there.
 * So every pair of nodes is tried, until a node has more than MOST_CALLS others for each of its
 * ranks. The callee's kernel accepts the call, so nobody has to answer. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/tcp/listener.h"

/* After this long without an answer, twice as many routes are tried. */
#define WIDEN_AFTER (25 * TT_MILLISECOND)
/* Once a route has worked, the better ones get this long to do so too. */
#define GRACE (250 * TT_MILLISECOND)

enum {
    MOST_CALLS = 8
};

/* An attempt connects to one rank, by its routes in order. */
struct attempt {
    struct tt_routes routes;
    uint16_t port;
    struct pollfd *calls;
    int started;
    int pending;
    int winner; /* the best route that has worked, or their count */
    int cause;  /* of the best route's failure */
};

static void note_outcome(struct attempt *attempt, int index, int cause)
{
    if (index == 0)
        attempt->cause = cause;
    if (cause == 0)
        attempt->winner = tt_min_int(attempt->winner, index);
}

static void widen(struct attempt *attempt)
{
    int end = tt_min_int(2 * attempt->started + 1, attempt->winner);
    for (; attempt->started < end; attempt->started++) {
        int fd = tt_route_call(&attempt->routes.list[attempt->started], attempt->port);
        attempt->calls[attempt->started] = (struct pollfd){fd, POLLOUT, 0};
        attempt->pending += fd >= 0;
        if (fd < 0)
            note_outcome(attempt, attempt->started, errno);
    }
}

static void hang_up(struct attempt *attempt, int index)
{
    if (attempt->calls[index].fd < 0)
        return;
    close(attempt->calls[index].fd);
    attempt->calls[index].fd = -1;
    attempt->pending--;
}

static void take_answers(struct attempt *attempt)
{
    if (attempt->pending == 0 ||
        poll(attempt->calls, (nfds_t)attempt->started, WIDEN_AFTER / TT_MILLISECOND) <= 0)
        return;
    for (int i = 0; i < attempt->started; i++) {
        int cause = 0;
        if (attempt->calls[i].fd >= 0 && attempt->calls[i].revents != 0) {
            getsockopt(attempt->calls[i].fd, SOL_SOCKET, SO_ERROR, &cause,
                       &(socklen_t){sizeof cause});
            note_outcome(attempt, i, cause);
        }
        if (attempt->calls[i].revents != 0 || i > attempt->winner)
            hang_up(attempt, i);
    }
}

static bool find_winner(struct attempt *attempt, int64_t patience)
{
    int64_t deadline = tt_now() + patience;
    attempt->winner = attempt->routes.count;
    attempt->cause = ETIMEDOUT;
    do {
        widen(attempt);
        take_answers(attempt);
        if (attempt->winner < attempt->routes.count && deadline > tt_now() + GRACE)
            deadline = tt_now() + GRACE;
    } while ((attempt->pending > 0 || attempt->started < attempt->winner) && tt_now() < deadline);
    for (int i = 0; i < attempt->started; i++)
        hang_up(attempt, i);
    return attempt->winner < attempt->routes.count;
}

static tutti_status try_routes(const struct tt_listener *listener, int rank, int64_t patience,
                               struct attempt *attempt)
{
    struct tt_address_book *book = listener->book;
    TT_TRY(tt_listener_find(listener, rank, &attempt->port, &attempt->routes));
    attempt->calls = calloc((size_t)attempt->routes.count, sizeof *attempt->calls);
    if (!attempt->calls)
        return TT_NO_MEMORY("a call");
    char ip[INET6_ADDRSTRLEN];
    if (!find_winner(attempt, patience))
        return TT_FAIL(TUTTI_ERR_TRANSPORT,
                       "port %u at %s%s: %s; behind a firewall, set TUTTI_TCP_PORTS to open ones",
                       attempt->port, tt_ip_text(&attempt->routes.list->to.ip, ip),
                       attempt->routes.count > 1 ? " and its other addresses" : "",
                       tt_errno_text(attempt->cause));
    if (!book->has_proven && !tt_shares_loopback(book->directory, rank)) {
        book->proven = attempt->routes.list[attempt->winner];
        book->has_proven = true;
    }
    return TUTTI_OK;
}

static tutti_status call(const struct tt_listener *listener, int rank, int64_t patience)
{
    struct attempt attempt = {0};
    tutti_status status = try_routes(listener, rank, patience, &attempt);
    free(attempt.routes.list);
    free(attempt.calls);
    if (status == TUTTI_OK)
        return TUTTI_OK;
    return TT_FAIL(status, "TCP does not reach rank %d (%s): %s", rank,
                   tt_directory_host(listener->book->directory, rank)->name, tutti_last_error());
}

static int by_node(const void *left, const void *right, void *nodes)
{
    int a = *(const int *)left;
    int b = *(const int *)right;
    const uint64_t *keys = nodes;
    return keys[a] != keys[b] ? (keys[a] > keys[b]) - (keys[a] < keys[b]) : a - b;
}

/* `ranks` has room for all, and `starts` for one more. Returns the number of callees. */
static int choose_callees(const struct tt_directory *directory, int *ranks, int *starts,
                          int callees[MOST_CALLS])
{
    const struct tt_boot *boot = directory->boot;
    for (int rank = 0; rank < boot->size; rank++)
        ranks[rank] = rank;
    qsort_r(ranks, (size_t)boot->size, sizeof *ranks, by_node, directory->nodes);
    int nodes = 0;
    int own_node = 0;
    int own_place = 0;
    for (int at = 0; at < boot->size; at++) {
        if (at == 0 || directory->nodes[ranks[at]] != directory->nodes[ranks[at - 1]])
            starts[nodes++] = at;
        if (ranks[at] == boot->rank) {
            own_node = nodes - 1;
            own_place = at - starts[own_node];
        }
    }
    starts[nodes] = boot->size;
    if (nodes <= 1) {
        callees[0] = (boot->rank + 1) % boot->size;
        return 1;
    }
    int count = 0;
    for (int skipped = own_place % (nodes - 1); skipped < nodes - 1 && count < MOST_CALLS;
         skipped += directory->neighbours) {
        int node = (own_node + 1 + skipped) % nodes;
        callees[count++] = ranks[starts[node] + own_place % (starts[node + 1] - starts[node])];
    }
    return count;
}

tutti_status tt_check_reach(const struct tt_listener *listener, int64_t patience)
{
    const struct tt_directory *directory = listener->book->directory;
    size_t size = (size_t)directory->boot->size;
    int *room = calloc(2 * size + 1, sizeof *room);
    if (!room)
        return TT_NO_MEMORY("the table of nodes");
    int callees[MOST_CALLS];
    int count = choose_callees(directory, room, room + size, callees);
    free(room);
    for (int i = 0; i < count; i++)
        TT_TRY(call(listener, callees[i], patience));
    return TUTTI_OK;
}

#include "net/tcp/liveness.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

#define REDIAL_AFTER TT_SECOND
/* After a refusal the other routes get this long, in case one of them still leads to the rank. */
#define GRACE (200 * TT_MILLISECOND)
/* This allows for one lost packet. A job can do without probes, so it waits no longer for them. */
#define FIRST_CALL_LIMIT (1500 * TT_MILLISECOND)

enum {
    KEEP_ALIVES = 3 /* a second apart; a call that goes unanswered for so long is made anew */
};

/* A forked child would keep the port open after this process has died. */
static atomic_int latest_listener = -1;

static void close_in_child(void)
{
    int listener = atomic_exchange(&latest_listener, -1);
    if (listener >= 0)
        close(listener);
}

static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, close_in_child);
}

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

static void hang_up(struct tt_probe *probe, int index)
{
    if (probe->sockets[index] >= 0)
        close(probe->sockets[index]);
    probe->sockets[index] = -1;
}

static void dial(struct tt_probe *probe, int index, int64_t now)
{
    int fd = probe->sockets[index] = tt_route_call(&probe->routes[index], probe->port);
    if (fd < 0) {
        probe->was_refused |= errno == ECONNREFUSED && index == probe->trusted;
        /* That is this rank's trouble, and says nothing of the peer. */
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
            probe->last_sign = now;
        return;
    }
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, KEEP_ALIVES * 1000);
}

static void dial_closed(struct tt_probe *probe, int64_t now)
{
    probe->dialled = now;
    probe->was_refused = false;
    for (int i = 0; i < probe->count; i++)
        if (probe->sockets[i] < 0)
            dial(probe, i, now);
}

bool tt_probe_start(struct tt_probe *probe, const struct tt_listener *listener, int rank,
                    int64_t now)
{
    *probe = (struct tt_probe){.last_sign = now};
    struct tt_routes routes = {0, NULL};
    if (listener->fd < 0)
        return false;
    if (tt_listener_find(listener, rank, &probe->port, &routes) == TUTTI_OK)
        probe->count = tt_min_int(routes.count, TT_PROBED_ROUTES);
    for (int i = 0; i < probe->count; i++) {
        probe->routes[i] = routes.list[i];
        probe->sockets[i] = -1;
    }
    free(routes.list);
    dial_closed(probe, now);
    return probe->count > 0;
}

static enum tt_sign read_socket(struct tt_probe *probe, int index)
{
    struct pollfd call = {probe->sockets[index], POLLOUT, 0};
    if (call.fd < 0 || poll(&call, 1, 0) <= 0)
        return TT_SIGN_NONE;
    char word = 0;
    ssize_t got = recv(call.fd, &word, 1, 0);
    int cause = got < 0 ? errno : 0;
    if (cause == EAGAIN || cause == EINTR)
        return TT_SIGN_EXISTS;
    hang_up(probe, index);
    probe->was_refused |= cause == ECONNREFUSED && index == probe->trusted;
    /* The process has ended just now, as the next call will show. */
    if (got == 0 || cause == ECONNRESET)
        probe->dialled -= REDIAL_AFTER;
    return got > 0 ? TT_SIGN_RUNS : TT_SIGN_NONE;
}

enum tt_sign tt_probe_read(struct tt_probe *probe, int64_t now)
{
    enum tt_sign best = TT_SIGN_NONE;
    bool is_dialling = false;
    for (int i = 0; i < probe->count; i++) {
        enum tt_sign sign = read_socket(probe, i);
        if (sign > best) {
            best = sign;
            probe->trusted = i;
        }
        is_dialling |= probe->sockets[i] >= 0;
    }
    if (best != TT_SIGN_NONE) {
        probe->last_sign = now;
        probe->was_refused = false;
        return best;
    }
    if (probe->was_refused && (!is_dialling || now - probe->dialled >= GRACE))
        return TT_SIGN_ENDED;
    if (now - probe->dialled >= (probe->last_sign >= probe->dialled ? GRACE : REDIAL_AFTER))
        dial_closed(probe, now);
    return TT_SIGN_NONE;
}

void tt_probe_stop(struct tt_probe *probe)
{
    for (int i = 0; i < probe->count; i++)
        hang_up(probe, i);
}

void tt_liveness_answer(const struct tt_listener *listener)
{
    for (int answered = 0; listener->fd >= 0 && answered < SOMAXCONN; answered++) {
        int caller = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (caller < 0)
            return;
        send(caller, "!", 1, MSG_NOSIGNAL);
        close(caller);
    }
}

tutti_status tt_liveness_open(struct tt_listener *listener, struct tt_address_book *book)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TT_TRY(tt_listener_open(listener, book));
    pthread_once(&once, watch_for_forks);
    latest_listener = listener->fd;
    return TUTTI_OK;
}

tutti_status tt_liveness_prove(const struct tt_listener *listener)
{
    return tt_check_reach(listener, FIRST_CALL_LIMIT);
}

void tt_liveness_close(struct tt_listener *listener)
{
    atomic_compare_exchange_strong(&latest_listener, &(int){listener->fd}, -1);
    tt_listener_close(listener);
}

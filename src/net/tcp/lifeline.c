#include "net/tcp/lifeline.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"

#define REDIAL_AFTER TT_SECOND
/* A refusal may come from another host that has the same address, so the rest get this long. */
#define GRACE (200 * TT_MILLISECOND)
#define FIRST_CALL_LIMIT (1500 * TT_MILLISECOND)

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
    union tt_socket_address to;
    socklen_t length =
        tt_socket_address(&probe->endpoint.addresses[index], probe->endpoint.port, &to);
    int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    probe->sockets[index] = fd;
    if (fd < 0) {
        /* That is this rank's trouble, and says nothing of the peer. */
        probe->last_sign = errno == EAFNOSUPPORT ? probe->last_sign : now;
        return;
    }
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, TT_LIFELINE_PATIENCE - 1);
    if (connect(fd, &to.any, length) != 0 && errno != EINPROGRESS) {
        probe->was_refused |= errno == ECONNREFUSED;
        hang_up(probe, index);
    }
}

static void dial_closed(struct tt_probe *probe, int64_t now)
{
    probe->dialled = now;
    probe->was_refused = false;
    for (int i = 0; i < probe->endpoint.count; i++)
        if (probe->sockets[i] < 0)
            dial(probe, i, now);
}

bool tt_probe_start(struct tt_probe *probe, const struct tt_lifeline *lifeline, int rank,
                    int64_t now)
{
    const struct tt_directory *directory = lifeline->directory;
    *probe = (struct tt_probe){.last_sign = now};
    struct tt_tcp_endpoint theirs;
    if (lifeline->listener < 0 ||
        tt_boot_fetch(directory->boot, lifeline->round, rank, &theirs, sizeof theirs) != TUTTI_OK)
        return false;
    tt_tcp_order_addresses(&lifeline->endpoint, tt_shares_loopback(directory, rank), &theirs);
    probe->endpoint = theirs;
    for (int i = 0; i < theirs.count; i++)
        probe->sockets[i] = -1;
    dial_closed(probe, now);
    return theirs.count > 0;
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
    probe->was_refused |= cause == ECONNREFUSED;
    /* The process has ended just now, as the next call will show. */
    if (got == 0 || cause == ECONNRESET)
        probe->dialled -= REDIAL_AFTER;
    /* Keep-alives have gone unanswered for as long as a call would have. */
    if (cause == ETIMEDOUT)
        probe->last_sign -= TT_LIFELINE_PATIENCE * TT_SECOND;
    return got > 0 ? TT_SIGN_RUNS : TT_SIGN_NONE;
}

enum tt_sign tt_probe_read(struct tt_probe *probe, int64_t now)
{
    enum tt_sign best = TT_SIGN_NONE;
    bool is_dialling = false;
    for (int i = 0; i < probe->endpoint.count; i++) {
        enum tt_sign sign = read_socket(probe, i);
        best = sign > best ? sign : best;
        is_dialling |= probe->sockets[i] >= 0;
    }
    if (best != TT_SIGN_NONE) {
        probe->last_sign = now;
        probe->was_refused = false;
        return best;
    }
    if (probe->was_refused && (!is_dialling || now - probe->dialled >= GRACE))
        return TT_SIGN_ENDED;
    if (now - probe->last_sign >= TT_LIFELINE_PATIENCE * TT_SECOND)
        return TT_SIGN_UNREACHABLE;
    if (now - probe->dialled >= (probe->last_sign >= probe->dialled ? GRACE : REDIAL_AFTER))
        dial_closed(probe, now);
    return TT_SIGN_NONE;
}

void tt_probe_stop(struct tt_probe *probe)
{
    for (int i = 0; i < probe->endpoint.count; i++)
        hang_up(probe, i);
}

void tt_lifeline_answer(const struct tt_lifeline *lifeline)
{
    for (int answered = 0; lifeline->listener >= 0 && answered < SOMAXCONN; answered++) {
        int caller = accept4(lifeline->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (caller < 0)
            return;
        send(caller, "!", 1, MSG_NOSIGNAL);
        close(caller);
    }
}

/* The next rank is known to be alive, so this shows whether its answer would get here. */
static tutti_status call_next(const struct tt_lifeline *lifeline)
{
    const struct tt_directory *directory = lifeline->directory;
    int next = (directory->boot->rank + 1) % directory->boot->size;
    struct tt_probe probe;
    int64_t deadline = tt_now() + FIRST_CALL_LIMIT;
    enum tt_sign sign =
        tt_probe_start(&probe, lifeline, next, tt_now()) ? TT_SIGN_NONE : TT_SIGN_UNREACHABLE;
    while (sign == TT_SIGN_NONE && tt_now() < deadline)
        if ((sign = tt_probe_read(&probe, tt_now())) == TT_SIGN_NONE)
            usleep(100);
    tt_probe_stop(&probe);
    if (sign == TT_SIGN_EXISTS || sign == TT_SIGN_RUNS)
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_TRANSPORT, "TCP does not reach rank %d (%s)", next,
                   tt_directory_host(directory, next).name);
}

static tutti_status set_up(struct tt_lifeline *lifeline)
{
    const struct tt_directory *directory = lifeline->directory;
    struct tt_boot *boot = directory->boot;
    TT_TRY(tt_boot_agree(boot, tt_tcp_listen(directory->has_one_loopback, &lifeline->listener,
                                             &lifeline->endpoint)));
    TT_TRY(tt_boot_publish(boot, &lifeline->endpoint, sizeof lifeline->endpoint, &lifeline->round));
    return tt_boot_agree(boot, call_next(lifeline));
}

tutti_status tt_lifeline_open(struct tt_lifeline *lifeline, const struct tt_directory *directory)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *lifeline = (struct tt_lifeline){directory, .listener = -1};
    tutti_status status = set_up(lifeline);
    if (status != TUTTI_OK) {
        tt_lifeline_close(lifeline);
        return status;
    }
    pthread_once(&once, watch_for_forks);
    latest_listener = lifeline->listener;
    return TUTTI_OK;
}

void tt_lifeline_close(struct tt_lifeline *lifeline)
{
    atomic_compare_exchange_strong(&latest_listener, &(int){lifeline->listener}, -1);
    if (lifeline->listener >= 0)
        close(lifeline->listener);
    lifeline->listener = -1;
}

/* Calls, writes and reads that can time out, be reported and be interrupted. */
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "boot/master/protocol.h"

/* An address that leads nowhere must not keep a rank from trying the host's next one. */
#define DIAL_LIMIT (5 * TT_SECOND)

enum {
    LOOK_UP_EVERY = 20 /* milliseconds */
};

static tutti_status fail_with(int cause)
{
    return TT_FAIL(TUTTI_ERR_PEER, "%s", cause ? tt_errno_text(cause) : "it hung up");
}

static tutti_status await(const struct tt_line *line, short events)
{
    while (poll(&(struct pollfd){line->fd, events, 0}, 1, LOOK_UP_EVERY) <= 0) {
        TT_TRY(tt_boot_watch(line->boot, line->wait));
        if (line->deadline != 0 && tt_now() >= line->deadline)
            return TT_FAIL(TUTTI_ERR_PEER, "it does not answer");
    }
    return TUTTI_OK;
}

static tutti_status dial_one(struct tt_line *line, const struct addrinfo *address)
{
    line->fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (line->fd < 0)
        return fail_with(errno);
    /* The kernel may give this end the very port that rank 0 is about to bind. */
    setsockopt(line->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (connect(line->fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)
        return fail_with(errno);
    struct tt_line dialling = *line;
    dialling.deadline = tt_now() + DIAL_LIMIT;
    TT_TRY(await(&dialling, POLLOUT));
    int cause = 0;
    getsockopt(line->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    return cause == 0 ? TUTTI_OK : fail_with(cause);
}

tutti_status tt_line_dial(struct tt_line *line, const char *host, int port)
{
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *addresses = NULL;
    int result =
        getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (result != 0)
        return TT_FAIL(result == EAI_AGAIN ? TUTTI_ERR_PEER : TUTTI_ERR_LAUNCHER,
                       "cannot find rank 0's host \"%s\": %s", host, gai_strerror(result));
    tutti_status status = TUTTI_ERR_PEER;
    for (const struct addrinfo *at = addresses; at && status == TUTTI_ERR_PEER; at = at->ai_next) {
        status = dial_one(line, at);
        if (status != TUTTI_OK)
            tt_line_close(line);
    }
    freeaddrinfo(addresses);
    return status;
}

tutti_status tt_line_write(const struct tt_line *line, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        TT_TRY(await(line, POLLOUT));
        ssize_t sent = send(line->fd, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return fail_with(errno);
        done += sent > 0 ? (size_t)sent : 0;
    }
    return TUTTI_OK;
}

tutti_status tt_line_read(const struct tt_line *line, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        TT_TRY(await(line, POLLIN));
        ssize_t got = recv(line->fd, (char *)data + done, bytes - done, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return fail_with(got == 0 ? 0 : errno);
        done += got > 0 ? (size_t)got : 0;
    }
    return TUTTI_OK;
}

void tt_line_close(struct tt_line *line)
{
    if (line->fd >= 0)
        close(line->fd);
    line->fd = -1;
}

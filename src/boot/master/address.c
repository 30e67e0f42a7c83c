/* Where the master is, as the options or torchrun's variables give it. */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "boot/master/protocol.h"

static bool copy_trimmed(const char *text, char *room, size_t size)
{
    if (snprintf(room, size, "%s", text ? text : "") >= (int)size)
        return false;
    const char *value = tt_unquote(room);
    memmove(room, value, strlen(value) + 1);
    return *room != '\0';
}

/* An IPv6 address may stand in brackets. */
static bool read_host(const char *text, struct tt_master *master)
{
    char *host = master->host;
    if (!copy_trimmed(text, host, sizeof master->host))
        return false;
    size_t length = strlen(host);
    if (host[0] == '[' && host[length - 1] == ']') {
        memmove(host, host + 1, length - 2);
        host[length - 2] = '\0';
    }
    return *host != '\0';
}

static tutti_status read_number(const char *variable, int lowest, int highest, int *value)
{
    char text[64];
    const char *given = getenv(variable);
    if (copy_trimmed(given, text, sizeof text) && tt_parse_int(text, lowest, highest, value))
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_LAUNCHER,
                   "RANK and WORLD_SIZE describe a job, but %s is \"%.60s\", and must be %d to %d",
                   variable, given ? given : "", lowest, highest);
}

static tutti_status read_address_variables(struct tt_master *master)
{
    if (!read_host(getenv("MASTER_ADDR"), master))
        return TT_FAIL(TUTTI_ERR_LAUNCHER,
                       "RANK and WORLD_SIZE describe a job, but MASTER_ADDR does not name rank 0's "
                       "host");
    TT_TRY(read_number("MASTER_PORT", 1, UINT16_MAX, &master->port));
    const char *store = getenv("TORCHELASTIC_USE_AGENT_STORE");
    master->has_store = store && strcmp(store, "True") == 0;
    int local = 0;
    master->has_other_nodes =
        read_number("LOCAL_WORLD_SIZE", 1, INT32_MAX, &local) == TUTTI_OK && local < master->size;
    return TUTTI_OK;
}

tutti_status tt_master_from_environment(struct tt_master *master)
{
    *master = (struct tt_master){0};
    TT_TRY(read_number("WORLD_SIZE", 1, INT32_MAX, &master->size));
    TT_TRY(read_number("RANK", 0, master->size - 1, &master->rank));
    return master->size == 1 ? TUTTI_OK : read_address_variables(master);
}

tutti_status tt_master_from_options(const tutti_options *options, struct tt_master *master)
{
    *master = (struct tt_master){.rank = options->rank, .size = options->size};
    if (options->rank < 0 || options->rank >= options->size)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "tutti_init: a job of %d ranks has no rank %d",
                       options->size, options->rank);
    if (options->size == 1)
        return TUTTI_OK;
    char text[sizeof master->host];
    char *colon = copy_trimmed(options->address, text, sizeof text) ? strrchr(text, ':') : NULL;
    if (colon)
        *colon = '\0';
    if (!colon || !read_host(text, master) ||
        !tt_parse_int(colon + 1, 1, UINT16_MAX, &master->port))
        return TT_FAIL(TUTTI_ERR_ARGUMENT,
                       "tutti_init: the address is \"%.200s\", but must be rank 0's HOST:PORT",
                       options->address ? options->address : "");
    /* A program under torchrun may well build its address from torchrun's variables. */
    struct tt_master torchruns = *master;
    if (read_address_variables(&torchruns) == TUTTI_OK && torchruns.port == master->port &&
        strcmp(torchruns.host, master->host) == 0)
        *master = torchruns;
    return TUTTI_OK;
}

/* Returns the socket, or -1 with errno set. */
static int listen_at(const char *host, struct tt_master_place *place)
{
    char service[16];
    snprintf(service, sizeof service, "%d", (int)place->port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *address = NULL;
    errno = EADDRNOTAVAIL;
    if (getaddrinfo(host, service, &hints, &address) != 0)
        return -1;
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    }
    bool is_listening = fd >= 0 && bind(fd, address->ai_addr, address->ai_addrlen) == 0 &&
                        listen(fd, SOMAXCONN) == 0 &&
                        getsockname(fd, address->ai_addr, &address->ai_addrlen) == 0;
    int cause = errno;
    /* The port lies at the same place in both families. */
    if (is_listening)
        place->port = ntohs(((const struct sockaddr_in *)(void *)address->ai_addr)->sin_port);
    else if (fd >= 0)
        close(fd);
    freeaddrinfo(address);
    errno = cause;
    return is_listening ? fd : -1;
}

/* A host's own name often leads to loopback on that host alone, so only a name that always means
 * loopback keeps the port from the other interfaces. Returns NULL for any other. */
static const char *find_loopback(const struct tt_master *master)
{
    const char *host = master->host;
    if (master->has_other_nodes)
        return NULL;
    if (tt_same_name(host, "localhost"))
        return "127.0.0.1";
    return strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0 ? host : NULL;
}

tutti_status tt_master_listen(const struct tt_master *master, struct tt_master_place *place,
                              int *fd)
{
    const char *loopback = find_loopback(master);
    *fd = listen_at(loopback ? loopback : "::", place);
    if (*fd < 0 && !loopback && errno != EADDRINUSE)
        *fd = listen_at("0.0.0.0", place);
    if (*fd >= 0)
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_LAUNCHER, "rank 0 cannot listen at %s:%d: %s", master->host,
                   (int)place->port, tt_errno_text(errno));
}

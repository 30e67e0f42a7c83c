/* Bootstrap through the PMI-1 wire protocol, which MPICH's mpiexec and srun --mpi=pmi2 both speak
 * on the socket in PMI_FD. They have no client library in common, and the protocol is lines of
 * text. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "boot/boot.h"

enum {
    LONGEST_LINE = 1024,
    /* Of a record, in one value. In hex, with its key, it fits the shortest line of any server. */
    PART_BYTES = 256,
};

struct pmi_boot {
    struct tt_boot base;
    int socket;
    unsigned generation;
    bool is_shared; /* an MPI in this process uses the socket too, and will hang up */
    pthread_mutex_t lock;
    char space[257];
};

static atomic_bool has_hung_up;

static struct pmi_boot *from_base(struct tt_boot *boot)
{
    return TT_CONTAINER(boot, struct pmi_boot, base);
}

static tutti_status lost_server(ssize_t result)
{
    return TT_FAIL(TUTTI_ERR_LAUNCHER, "lost the launcher's PMI server: %s",
                   result < 0 ? tt_errno_text(errno) : "it hung up");
}

static tutti_status converse(int socket, const char *request, char reply[LONGEST_LINE])
{
    for (size_t sent = 0, length = strlen(request); sent < length;) {
        ssize_t result = send(socket, request + sent, length - sent, MSG_NOSIGNAL);
        if (result < 0 && errno != EINTR)
            return lost_server(result);
        sent += result > 0 ? (size_t)result : 0;
    }
    size_t length = 0;
    while (length == 0 || reply[length - 1] != '\n') {
        ssize_t result = recv(socket, reply + length, LONGEST_LINE - 1 - length, 0);
        if (result == 0 || (result < 0 && errno != EINTR))
            return lost_server(result);
        length += result > 0 ? (size_t)result : 0;
    }
    reply[length - 1] = '\0';
    return TUTTI_OK;
}

/* The text from the value of " name=" on, or "". */
static const char *field(const char *reply, const char *name)
{
    const char *found = strstr(reply, name);
    return found ? found + strlen(name) : "";
}

TT_PRINTF(3, 4)
static tutti_status ask(struct pmi_boot *self, char reply[LONGEST_LINE], const char *format, ...)
{
    char request[LONGEST_LINE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request, sizeof request, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&self->lock);
    tutti_status status = converse(self->socket, request, reply);
    pthread_mutex_unlock(&self->lock);
    if (status == TUTTI_OK && strtol(field(reply, " rc="), NULL, 10) != 0)
        return TT_FAIL(TUTTI_ERR_LAUNCHER, "the launcher's PMI server answered \"%.200s\"", reply);
    return status;
}

static tutti_status publish(struct tt_boot *boot, int round, const void *record, size_t bytes)
{
    struct pmi_boot *self = from_base(boot);
    char reply[LONGEST_LINE];
    for (size_t at = 0; at < bytes; at += PART_BYTES) {
        char hex[2 * PART_BYTES + 1];
        for (size_t i = 0; i < tt_clip(at, PART_BYTES, bytes); i++)
            snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)record)[at + i]);
        TT_TRY(ask(self, reply, "cmd=put kvsname=%s key=tutti-%u-%d-%d-%zu value=%s\n", self->space,
                   self->generation, round, boot->rank, at, hex));
    }
    return ask(self, reply, "cmd=barrier_in\n");
}

static tutti_status fetch(struct tt_boot *boot, int round, int rank, void *record, size_t bytes)
{
    struct pmi_boot *self = from_base(boot);
    char reply[LONGEST_LINE];
    for (size_t at = 0; at < bytes; at += PART_BYTES) {
        size_t part = tt_clip(at, PART_BYTES, bytes);
        TT_TRY(ask(self, reply, "cmd=get kvsname=%s key=tutti-%u-%d-%d-%zu\n", self->space,
                   self->generation, round, rank, at));
        const char *hex = field(reply, " value=");
        if (strspn(hex, "0123456789abcdef") != 2 * part)
            return TT_FAIL(TUTTI_ERR_LAUNCHER, "rank %d runs another version of Tutti", rank);
        for (size_t i = 0; i < part; i++)
            ((uint8_t *)record)[at + i] =
                (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    }
    return TUTTI_OK;
}

static void close_pmi(struct tt_boot *boot)
{
    struct pmi_boot *self = from_base(boot);
    char reply[LONGEST_LINE];
    has_hung_up = !self->is_shared;
    if (!self->is_shared)
        converse(self->socket, "cmd=finalize\n", reply);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static bool read_number(const char *variable, int lowest, int highest, int *value)
{
    const char *text = getenv(variable);
    return text && tt_parse_int(text, lowest, highest, value);
}

static tutti_status greet(struct pmi_boot *self)
{
    int (*has_mpi_started)(int *) = dlsym(RTLD_DEFAULT, "PMPI_Initialized");
    int is_open = 0;
    if (has_mpi_started)
        has_mpi_started(&is_open);
    self->is_shared = is_open;
    char reply[LONGEST_LINE];
    if (!is_open)
        TT_TRY(ask(self, reply, "cmd=init pmi_version=1 pmi_subversion=1\n"));
    TT_TRY(ask(self, reply, "cmd=get_my_kvsname\n"));
    const char *space = field(reply, " kvsname=");
    snprintf(self->space, sizeof self->space, "%.*s", (int)strcspn(space, " "), space);
    return TUTTI_OK;
}

tutti_status tt_boot_open_pmi(struct tt_boot **boot)
{
    static const struct tt_boot_ops ops = {publish, fetch, NULL, close_pmi, NULL};
    static atomic_uint generations;
    if (has_hung_up)
        return TT_FAIL(TUTTI_ERR_LAUNCHER,
                       "this process has left its PMI job, and cannot join it again");
    struct pmi_boot given = {.base.ops = &ops, .generation = generations++};
    if (!read_number("PMI_FD", 0, INT32_MAX, &given.socket) ||
        !read_number("PMI_SIZE", 1, INT32_MAX, &given.base.size) ||
        !read_number("PMI_RANK", 0, given.base.size - 1, &given.base.rank))
        return TT_FAIL(TUTTI_ERR_LAUNCHER, "PMI_FD, PMI_SIZE and PMI_RANK do not describe a job");
    struct pmi_boot *self = malloc(sizeof *self);
    if (!self)
        return TT_NO_MEMORY("the bootstrap");
    *self = given;
    pthread_mutex_init(&self->lock, NULL);
    tutti_status status = greet(self);
    if (status == TUTTI_OK) {
        *boot = &self->base;
        return TUTTI_OK;
    }
    pthread_mutex_destroy(&self->lock);
    free(self);
    return status;
}

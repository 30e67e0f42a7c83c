/* Bootstrap through the PMI-1 wire protocol, which MPICH's mpiexec and srun --mpi=pmi2 both speak
 * on the socket in PMI_FD. They have no client library in common, and the protocol is lines of
 * text. An MPI in this process may use the socket too, so nothing is asked after tutti_init. */
#include <dlfcn.h>
#include <errno.h>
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
    /* A value holds this much of a record. In hex, with its key, that fits any server's line. */
    PART_BYTES = 256,
};

struct pmi_boot {
    struct tt_boot base;
    int socket;
    unsigned generation;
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

/* Returns the reply from the value of " name=" on, or "" if it has no such field. */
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
    tutti_status status = converse(self->socket, request, reply);
    if (status == TUTTI_OK && strtol(field(reply, " rc="), NULL, 10) != 0)
        return TT_FAIL(TUTTI_ERR_LAUNCHER, "the launcher's PMI server answered \"%.200s\"", reply);
    return status;
}

static tutti_status put(struct tt_boot *boot, int round, const void *record, size_t bytes)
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

static tutti_status get(struct tt_boot *boot, int round, int rank, void *record, size_t bytes)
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

static tutti_status fetch(struct tt_boot *boot, int round, int first, int count, char *records)
{
    return tt_boot_fetch_each(boot, round, first, count, records, get);
}

enum mpi_state {
    NO_MPI,
    MPI_IS_LOADED,
    MPI_HAS_STARTED,
};

static enum mpi_state state_of_mpi_in(void *library)
{
    int (*ask_if_started)(int *) = dlsym(library, "PMPI_Initialized");
    int has_started = 0;
    if (!ask_if_started)
        return NO_MPI;
    ask_if_started(&has_started);
    return has_started ? MPI_HAS_STARTED : MPI_IS_LOADED;
}

/* Python loads its MPI privately, so the names of MPICH's family are tried too. */
static enum mpi_state state_of_mpi(void)
{
    static const char *const names[] = {"libmpi.so.12", "libmpich.so.12", "libmpi.so.0"};
    enum mpi_state state = state_of_mpi_in(RTLD_DEFAULT);
    for (size_t i = 0; i < TT_LENGTH(names) && state == NO_MPI; i++) {
        void *library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
        if (!library)
            continue;
        state = state_of_mpi_in(library);
        dlclose(library);
    }
    return state;
}

/* An MPI that has started will hang up by itself. */
static void close_pmi(struct tt_boot *boot)
{
    struct pmi_boot *self = from_base(boot);
    char reply[LONGEST_LINE];
    has_hung_up = state_of_mpi() != MPI_HAS_STARTED;
    if (has_hung_up)
        converse(self->socket, "cmd=finalize\n", reply);
    free(self);
}

static bool read_number(const char *variable, int lowest, int highest, int *value)
{
    const char *text = getenv(variable);
    return text && tt_parse_int(text, lowest, highest, value);
}

static tutti_status greet(struct pmi_boot *self)
{
    char reply[LONGEST_LINE];
    if (state_of_mpi() != MPI_HAS_STARTED)
        TT_TRY(ask(self, reply, "cmd=init pmi_version=1 pmi_subversion=1\n"));
    TT_TRY(ask(self, reply, "cmd=get_my_kvsname\n"));
    const char *space = field(reply, " kvsname=");
    snprintf(self->space, sizeof self->space, "%.*s", (int)strcspn(space, " "), space);
    return TUTTI_OK;
}

tutti_status tt_boot_open_pmi(struct tt_boot **boot)
{
    static const struct tt_boot_ops ops = {put, fetch, .close = close_pmi};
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
    tutti_status status = greet(self);
    if (status == TUTTI_OK) {
        *boot = &self->base;
        return TUTTI_OK;
    }
    free(self);
    return status;
}

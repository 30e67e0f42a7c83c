#include "mpi/host.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

struct tt_host_mpi tt_host;
struct tt_library tt_tutti;

/* This is the host's handle, if the program loaded its MPI with RTLD_LOCAL, as Python does. */
static void *_Atomic private_host;

static void *look_up(void *scope, const char *name)
{
    void *symbol = dlsym(scope, name);
    return symbol || !private_host ? symbol : dlsym(private_host, name);
}

/* The program comes first, since it may hold its own copy of a variable. */
void *tt_host_variable(const char *name)
{
    return look_up(RTLD_DEFAULT, name);
}

void *tt_host_function(const char *name)
{
    return look_up(RTLD_NEXT, name);
}

void *tt_tool_function(const char *name, const void *hosts)
{
    void *next = dlsym(RTLD_NEXT, name);
    Dl_info of_next = {0};
    Dl_info of_host = {0};
    if (!next || next == hosts)
        return NULL;
    dladdr(next, &of_next);
    dladdr(hosts, &of_host);
    return of_next.dli_fbase == of_host.dli_fbase ? NULL : next;
}

struct search {
    int skipped;
    const char *path;
};

static int find_next_candidate(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct search *search = argument;
    if (!strstr(object->dlpi_name, "libmpi") || search->skipped-- > 0)
        return 0;
    search->path = object->dlpi_name;
    return 1;
}

bool tt_host_find(void)
{
    for (int tried = 0; !tt_host_function("PMPI_Initialized"); tried++) {
        struct search search = {tried, NULL};
        if (!dl_iterate_phdr(find_next_candidate, &search))
            return false;
        private_host = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
    }
    return true;
}

/* A library with the standard ABI may also hold its maker's own symbols, so that is asked first. */
enum tt_abi tt_host_abi(void)
{
    int (*get_version)(int *, int *) = tt_host_function("PMPI_Abi_get_version");
    int major = -1;
    if (get_version)
        get_version(&major, &(int){0});
    if (major > 0)
        return major == 1 ? TT_ABI_STANDARD : TT_ABI_UNKNOWN;
    if (tt_host_variable("ompi_mpi_comm_world"))
        return TT_ABI_OPENMPI;
    return tt_host_variable("MPIR_Dup_fn") ? TT_ABI_MPICH : TT_ABI_UNKNOWN;
}

bool tt_host_load(void)
{
    if (tt_host_abi() != TT_OWN_ABI)
        return false;
    tt_host = (struct tt_host_mpi){
        .world = MPI_COMM_WORLD,
        .null_comm = MPI_COMM_NULL,
        .null_type = MPI_DATATYPE_NULL,
        .null_request = MPI_REQUEST_NULL,
        .null_op = MPI_OP_NULL,
        .null_info = MPI_INFO_NULL,
        .packed = MPI_PACKED,
        .integer = MPI_INT,
        .errors_return = MPI_ERRORS_RETURN,
    };
#define FIND_IN_HOST(name) tt_host.name = tt_host_function("PMPI_" #name);
    TT_HOST_CALLS(FIND_IN_HOST)
    return true;
}

/* Opens the libtutti that lies beside the interposer, and so is of the same release. */
static void *open_library(void)
{
    Dl_info self = {.dli_fname = ""};
    dladdr(&tt_tutti, &self);
    const char *slash = strrchr(self.dli_fname, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibtutti.so.0", slash ? (int)(slash + 1 - self.dli_fname) : 0,
             self.dli_fname);
    return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

const char *tt_library_load(void)
{
    static char reason[PATH_MAX];
    void *library = open_library();
    if (!library) {
        /* The next call of the loader frees its text. */
        snprintf(reason, sizeof reason, "%s", dlerror());
        return reason;
    }

    bool has_all = true;
#define FIND_IN_LIBRARY(name)                                                                      \
    tt_tutti.name = dlsym(library, "tutti_" #name);                                                \
    has_all &= tt_tutti.name != NULL;
    TT_LIBRARY_CALLS(FIND_IN_LIBRARY)
    return has_all ? NULL : "libtutti is older than the interposer";
}

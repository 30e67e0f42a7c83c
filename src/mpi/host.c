#include "mpi/host.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef OPEN_MPI
#define ABI "Open MPI"
#define OTHER_ABI "mpich"
#define PROOF_OF_ABI "ompi_mpi_comm_world"
#else
#define ABI "MPICH"
#define OTHER_ABI "openmpi"
#define PROOF_OF_ABI "MPIR_Dup_fn"
#endif

struct tt_host_mpi tt_host;
struct tt_library tt_tutti;

static void *private_host; /* set if the program loaded its MPI with RTLD_LOCAL, as Python does */
static bool is_usable;

/* The global scope comes first, since the program may hold its own copy of a variable. */
void *tt_host_symbol(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    return symbol || !private_host ? symbol : dlsym(private_host, name);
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

static void find_private_host(void)
{
    for (int tried = 0; !tt_host_symbol("PMPI_Init"); tried++) {
        struct search search = {tried, NULL};
        if (!dl_iterate_phdr(find_next_candidate, &search))
            return;
        private_host = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
    }
}

static void load_host(void)
{
    find_private_host();
    is_usable = tt_host_symbol(PROOF_OF_ABI) != NULL;
    if (!is_usable) {
        fprintf(stderr, "tutti: this interposer is for " ABI ", and the program uses another MPI; "
                        "try tutti-run --mpi=" OTHER_ABI "\n");
        return;
    }
    tt_host = (struct tt_host_mpi){
        .world = MPI_COMM_WORLD,
        .null_comm = MPI_COMM_NULL,
        .null_type = MPI_DATATYPE_NULL,
        .packed = MPI_PACKED,
        .fortran_in_place = tt_host_symbol("mpi_fortran_in_place_"),
        .fortran_bottom = tt_host_symbol("mpi_fortran_bottom_"),
    };
#define FIND_IN_HOST(name) tt_host.name = tt_host_symbol("PMPI_" #name);
    TT_HOST_CALLS(FIND_IN_HOST)
}

bool tt_host_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_host);
    return is_usable;
}

/* The one beside the interposer, which is of the same release. */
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

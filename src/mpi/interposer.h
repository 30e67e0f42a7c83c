/* libtutti-mpi.so: preloaded under an MPI program, it serves the blocking collectives with Tutti
 * and leaves all else to the host MPI.
 *
 * Whether to serve a call depends only on what MPI requires all its ranks to pass alike. Arguments
 * that MPI forbids go to the host, for its usual errors. */
#ifndef TT_MPI_INTERPOSER_H
#define TT_MPI_INTERPOSER_H

#include "base/names.h"
#include "mpi/host.h"

#define TT_EXPORT __attribute__((visibility("default")))

/* In the place of an MPI error code: the call is the host's. */
enum {
    TT_PASS_ON = -1
};

/* Tutti's communicator for one of MPI's. */
struct tt_twin {
    tutti_comm *comm;
    MPI_Comm original;
    int rank;
    int size;
};

struct tt_interposer {
    struct tt_twin world;
    unsigned served; /* the collectives, as bits; none while Tutti is not running */
    MPI_Comm self;   /* for the interposer's own use */
};

extern struct tt_interposer tt_interposer;

/* twins.c */
void tt_twins_open(void);
void tt_twins_close(void);
tutti_group tt_group_of(MPI_Comm *comm);
int tt_never_copy(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *copies);
const struct tt_twin *tt_twin_look_up(MPI_Comm comm);

/* Made on first use, which is collective. NULL if the call is the host's. */
static inline const struct tt_twin *tt_twin_for(enum tt_collective collective, MPI_Comm comm)
{
    if (TT_UNLIKELY(!(tt_interposer.served >> collective & 1)))
        return NULL;
    return comm == tt_interposer.world.original ? &tt_interposer.world : tt_twin_look_up(comm);
}

/* errors.c. These call the communicator's error handler, and return the code that it was given. */
int tt_mpi_raise(const struct tt_twin *twin, tutti_status status);
/* For a call that this rank cannot make: the others learn why, and do not wait. */
int tt_mpi_abandon(const struct tt_twin *twin, int error_class, const char *format, ...)
    TT_PRINTF(3, 4);

static inline int tt_mpi_result(const struct tt_twin *twin, tutti_status status)
{
    return TT_UNLIKELY(status != TUTTI_OK) ? tt_mpi_raise(twin, status) : MPI_SUCCESS;
}

#endif

/* libtutti-mpi.so: preloaded under an MPI program, it serves the blocking collectives with Tutti
 * and leaves all else to the host MPI.
 *
 * Whether to serve a call depends only on what MPI requires all its ranks to pass alike. Arguments
 * that MPI forbids go to the host for its usual errors, unless hosts are known to serve them. */
#ifndef TT_MPI_INTERPOSER_H
#define TT_MPI_INTERPOSER_H

#include <pthread.h>
#include <sys/types.h>

#include "base/names.h"
#include "base/text.h"
#include "mpi/early.h"
#include "mpi/host.h"

/* A handler returns this in the place of an MPI error code, to leave the call to the host. */
enum {
    TT_PASS_ON = -1
};

/* A shadow is the Tutti communicator that stands behind one of MPI's. */
struct tt_shadow {
    MPI_Comm original;
    tutti_comm *comm;
    int rank;
    int size;
    uint64_t name;     /* the same on all its ranks */
    uint64_t children; /* how many constructors all its ranks have called on it */
    bool is_limited;   /* some rank of it has a limit on its addresses or its files */
    size_t mapped;     /* bytes, if it is limited */
};

struct tt_interposer {
    struct tt_shadow world;
    unsigned served; /* the collectives, as bits; none while Tutti is not running */
    MPI_Comm all;    /* these two are for the interposer's own use */
    MPI_Comm self;
    pid_t process; /* that started MPI; 0 until then */
};

extern struct tt_interposer tt_interposer;

/* Each of these registers its file's handlers with tt_handle. */
void tt_handle_starts(void);
void tt_handle_wrong_abi(void);
void tt_handle_collectives(void);
void tt_handle_passed_on(void);
void tt_handle_communicators(void);
void tt_handle_errors(void);
void tt_handle_revocation(void);

/* Lets the host move its own messages. */
void tt_progress_host(void);

/* shadows.c */
/* Returns false if there is no memory. */
bool tt_shadow_add(const struct tt_shadow *shadow);
/* Returns NULL if the communicator has no shadow. */
struct tt_shadow *tt_shadow_look_up(MPI_Comm comm);
void tt_shadow_drop(MPI_Comm comm);
/* Visits every shadow but the world's. `visit` may not add or drop any. */
void tt_shadows_visit(void (*visit)(const struct tt_shadow *shadow));
/* Empties the table without freeing the communicators, which tutti_finalize does. */
void tt_shadows_forget(void);
/* Returns the bytes that shadows have mapped under limits. */
size_t tt_shadows_mapped(void);

static inline struct tt_shadow *tt_shadow_of(MPI_Comm comm)
{
    if (TT_UNLIKELY(!tt_interposer.served))
        return NULL;
    return comm == tt_interposer.world.original ? &tt_interposer.world : tt_shadow_look_up(comm);
}

/* Returns NULL if the call is to be left to the host. */
static inline const struct tt_shadow *tt_shadow_for(enum tt_collective collective, MPI_Comm comm)
{
    return TT_UNLIKELY(!(tt_interposer.served >> collective & 1)) ? NULL : tt_shadow_of(comm);
}

/* communicators.c */
tutti_group tt_group_of(MPI_Comm *comm);
bool tt_has_limits(void);
/* All its ranks call this to give a new communicator its shadow, if it can have one. Returns an MPI
 * error code. */
int tt_adopt(MPI_Comm comm, MPI_Comm parent);

/* passed_on.c */
void tt_count_passed_on(const char *collective);

/* errors.c. These call the communicator's error handler, and return the code that it was given. */
int tt_mpi_raise(const struct tt_shadow *shadow, tutti_status status);
int tt_mpi_fail(MPI_Comm comm, int error_class, const char *message);
/* Fails a call that this rank cannot make, so that the others learn why and do not wait. */
int tt_mpi_abandon(const struct tt_shadow *shadow, int error_class, const char *format, ...)
    TT_PRINTF(3, 4);

static inline int tt_mpi_result(const struct tt_shadow *shadow, tutti_status status)
{
    return TT_UNLIKELY(status != TUTTI_OK) ? tt_mpi_raise(shadow, status) : MPI_SUCCESS;
}

/* ulfm.c */
/* Tells Tutti, now and then, of the deaths and revocations that the host has learned of. */
void tt_ulfm_poll(void);
bool tt_ulfm_knows_of_death(void);
/* Returns the error class for a call that lost a rank, or whose communicator was aborted. */
int tt_ulfm_class(MPI_Comm comm, tutti_status status);

/* unserved.c. Says once for the job why Tutti serves nothing. Returns true if that is an error. */
bool tt_say_unserved(bool is_first_rank, const char *reason);
/* Returns whether this is rank 0, going by the launcher's variables, for when MPI cannot be
 * asked. */
bool tt_is_first_launched(void);

#endif

/* libtutti-mpi.so: preloaded under an MPI program, it serves the collectives with Tutti
 * and leaves all else to the host MPI.
 *
 * Whether to serve a call depends only on what MPI requires all its ranks to pass alike. Arguments
 * that MPI forbids go to the host for its usual errors, unless hosts are known to serve them. */
#ifndef TT_MPI_INTERPOSER_H
#define TT_MPI_INTERPOSER_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/names.h"
#include "base/text.h"
#include "mpi/early.h"
#include "mpi/host.h"

/* A handler returns this in the place of an MPI error code, to leave the call to the host. */
enum {
    TT_PASS_ON = -1
};

/* MPI's two ways to start, which a program may use side by side. */
enum tt_mpi_model {
    TT_WORLD_MODEL,
    TT_SESSIONS_MODEL,
    TT_MPI_MODELS,
};

/* A job of Tutti's. MPI_Init starts one, and Sessions may start several. */
struct tt_mpi_job {
    tutti_comm *_Atomic world; /* NULL once it has ended */
    enum tt_mpi_model model;
    uint64_t id; /* the same on all its ranks */
    struct tt_mpi_job *next;
};

/* A shadow is the Tutti communicator that stands behind one of MPI's. */
struct tt_shadow {
    MPI_Comm original;
    tutti_comm *comm;
    int rank;
    int size;
    struct tt_mpi_job *job;
    uint64_t name;          /* the same on all its ranks */
    uint64_t children;      /* how many constructors all its ranks have called on it */
    bool is_limited;        /* some rank of it has a limit on its addresses or its files */
    size_t mapped;          /* bytes, if it is limited */
    atomic_int requests;    /* that need it; -1 once it is freed and none does */
    struct tt_shadow *next; /* while many are dropped */

    /* These are read from the host by its first neighbourhood collective. */
    bool has_neighbors;
    int in_degree;
    int out_degree;
};

struct tt_interposer {
    struct tt_shadow world; /* it has no `comm` unless MPI_Init has started Tutti */
    unsigned served;        /* the collectives, as bits; none until Tutti has started */
    atomic_int active;      /* requests that have been started and not yet ended */
    struct tt_mpi_job *_Atomic jobs;
    bool has_threads; /* that may be in MPI at the same time */
    bool has_started_world;
    pid_t process; /* that started Tutti; 0 until then */

    /* These are for the interposer's own use, and are 0 while their model is not running. */
    MPI_Comm all;
    MPI_Comm selves[TT_MPI_MODELS];
    MPI_Request never_done; /* a receive on the Sessions' self */
};

extern struct tt_interposer tt_interposer;

/* Each of these registers its file's handlers with tt_handle. */
void tt_handle_starts(void);
void tt_handle_wrong_abi(void);
void tt_handle_collectives(void);
void tt_handle_sessions(void);
void tt_handle_requests(void);
void tt_handle_completions(void);
void tt_handle_messages(void);
void tt_handle_holds(void);
void tt_handle_communicators(void);
void tt_handle_errors(void);
void tt_handle_revocation(void);

/* Lets the host move its own messages. */
void tt_progress_host(void);

/* Returns a communicator of this process alone, of whichever model is running. */
static inline MPI_Comm tt_self(void)
{
    MPI_Comm self = tt_interposer.selves[TT_WORLD_MODEL];
    return self ? self : tt_interposer.selves[TT_SESSIONS_MODEL];
}

/* jobs.c. These go around the time in which a model is served. The first takes over `self`. The
 * second lets go of all that the model's communicators and requests hold of the host's. */
void tt_model_open(enum tt_mpi_model model, MPI_Comm self);
void tt_model_close(enum tt_mpi_model model);
/* All ranks of `all` call the first together. If it fails, tt_tutti.last_error says why. */
bool tt_job_start(struct tt_mpi_job *job, MPI_Comm all);
void tt_job_end(struct tt_mpi_job *job);

/* meeting.c. While `meet` waits for the other ranks, a thread says why if some never come. The
 * program has called `function`, and an error goes to the handler of `comm`. */
void tt_meet(void (*meet)(void *argument), void *argument, const char *function, MPI_Comm comm);

/* shadows.c */
/* Returns false if there is no memory. */
bool tt_shadow_add(const struct tt_shadow *shadow);
/* Returns NULL if the communicator has no shadow. */
struct tt_shadow *tt_shadow_look_up(MPI_Comm comm);
void tt_shadow_drop(MPI_Comm comm);
/* Visits every shadow but the world's. `visit` may not add or drop any. */
void tt_shadows_visit(void (*visit)(const struct tt_shadow *shadow));
void tt_shadows_drop_all(enum tt_mpi_model model);
/* A shadow outlives its communicator while a request holds it. */
void tt_shadow_hold(struct tt_shadow *shadow);
void tt_shadow_release(struct tt_shadow *shadow);
/* Returns a name that all its ranks derive alike, and that no other call has got. */
uint64_t tt_shadow_next_family(struct tt_shadow *parent);
uint64_t tt_hashed_name(uint64_t hash);
/* Returns the bytes that shadows have mapped under limits. */
size_t tt_shadows_mapped(void);

static inline struct tt_shadow *tt_shadow_of(MPI_Comm comm)
{
    bool is_world = comm == tt_interposer.world.original && tt_interposer.world.comm;
    return is_world ? &tt_interposer.world : tt_shadow_look_up(comm);
}

/* Returns NULL if the call is to be left to the host. */
static inline struct tt_shadow *tt_shadow_for(enum tt_collective collective, MPI_Comm comm)
{
    return TT_UNLIKELY(!(tt_interposer.served >> collective & 1)) ? NULL : tt_shadow_of(comm);
}

/* topology.c. Gives a shadow the neighbours that its original has in the host.
 * Returns an MPI error code, or TT_PASS_ON if there is no topology. */
int tt_copy_topology(struct tt_shadow *shadow);

/* communicators.c */
tutti_group tt_group_of(MPI_Comm *comm);
bool tt_has_limits(void);
/* All its ranks call this to give a new communicator its shadow, if it can have one. Returns an MPI
 * error code. */
int tt_adopt(MPI_Comm comm, MPI_Comm parent);
/* The same if all its ranks are known to be in that job. */
int tt_adopt_into(struct tt_mpi_job *job, MPI_Comm comm);

/* passed_on.c */
/* `function` is its name in MPI, without the prefix. */
void tt_count_passed_on(const char *function);
/* A persistent collective counts each time that it is started. */
void tt_remember_passed_on(MPI_Request request, const char *function);
void tt_forget_passed_on(MPI_Request request);
void tt_count_starts(int count, const MPI_Request *requests);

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

/* What a process holds from tutti_init to tutti_finalize. */
#ifndef TT_API_JOB_H
#define TT_API_JOB_H

#include "api/report/report.h"
#include "api/table.h"
#include "base/fork.h"
#include "fault/failure.h"
#include "progress/request.h"

/* Each layer keeps its own part of a communicator. */
struct tutti_comm {
    struct tt_job *job;
    unsigned generation; /* of the process that made it */
    uint16_t small_limits[TT_COLLECTIVES];
    int64_t entered_at; /* by the latest small call, if it is timed */
    bool is_timed;      /* for TUTTI_REPORT */
    struct tt_tally served[TT_FORMS][TT_COLLECTIVES];
    struct tt_context context;
    struct tt_gpu_comm gpu;
    struct tt_watch watch;
    struct tt_call_queue queue;
    struct tt_table table;                /* for its blocking calls */
    atomic_int holds;                     /* the program's handle, and each request and window */
    tutti_request *_Atomic spare_request; /* taking this one needs no lock */
    struct tt_warm_table *warm;           /* NULL until it has made some calls between nodes */
    bool is_shrunk;
    char algorithm[TT_PLAN_TEXT];
};

/* Each layer keeps its own part of the job. */
struct tt_job {
    const struct tt_kernels *kernels;
    enum tt_simd simd;
    struct tt_settings settings;
    struct tt_boot *boot;
    struct tt_directory directory;
    struct tt_address_book addresses;
    struct tt_arena arena;
    struct tt_shm_pool pool;
    struct tt_transport_context transport_context;
    struct tt_engine engine;
    struct tt_gpus gpus;
    struct tt_watchdog watchdog;
    struct tt_progress progress;

    tutti_comm *world;
    /* tutti_finalize meets on this shadow of the world, which works after the world has failed. */
    tutti_comm *last_meeting;
    bool has_met;
    atomic_bool has_shrunk;
    struct tt_trace *trace; /* NULL unless one is wanted */
    bool is_reported;       /* by rank 0, which needs all ranks' times */
    struct tt_statistics statistics;

    /* The engine's lock guards these. */
    struct tt_link windows;
    struct tt_link requests;
    struct tt_link spare_requests;
};

static inline bool tt_is_inherited(const tutti_comm *comm)
{
    return TT_UNLIKELY(comm->generation != tt_fork_generation);
}

/* Refuses the call of a forked child, before it has touched anything. `comm` may be NULL. */
static inline tutti_status tt_check_process(const tutti_comm *comm, const char *function)
{
    if (comm && tt_is_inherited(comm))
        return TT_FAIL(TUTTI_ERR_ARGUMENT,
                       "%s: this process is a forked child of rank %d, and cannot act for it",
                       function, comm->context.rank);
    return TUTTI_OK;
}

/* comm.c */
/* These two are for the start-up. They do not communicate. `counters` may be NULL. */
tutti_status tt_world_open(struct tt_job *job, const struct tt_field *counters);
void tt_world_close(struct tt_job *job);
/* Makes a communicator from the record of each of its ranks, without communicating. */
tutti_status tt_comm_new(struct tt_job *job, const struct tt_member *members, int size, int rank,
                         tutti_comm **comm);
/* Sets up a named communicator at its first call. If that fails, so does the communicator. */
tutti_status tt_comm_equip_late(tutti_comm *comm);

/* Every call that needs a communicator's layout begins with this. `comm` may be NULL. */
static inline tutti_status tt_comm_enter(tutti_comm *comm, const char *function)
{
    TT_TRY(tt_check_process(comm, function));
    return comm && TT_UNLIKELY(!comm->context.scratch) ? tt_comm_equip_late(comm) : TUTTI_OK;
}

/* Drops one hold on the communicator, and closes it if that was the last. */
void tt_comm_release(tutti_comm *comm);
void tt_comm_close(tutti_comm *comm);

/* job/end.c. Undoes as much of the start as has been done. */
void tt_job_destroy(struct tt_job *job);
/* job/last_meeting.c. Waits for all ranks that are alive. */
tutti_status tt_job_meet_for_last_time(struct tt_job *job);

#define TT_NULL_ARGUMENT(function, name)                                                           \
    TT_FAIL(TUTTI_ERR_ARGUMENT, "%s: %s is null", function, name)

#endif

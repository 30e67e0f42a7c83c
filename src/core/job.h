/* What a process holds from tutti_init to tutti_finalize. */
#ifndef TT_CORE_JOB_H
#define TT_CORE_JOB_H

#include "engine/engine.h"

struct tt_tally {
    uint64_t calls;
    uint64_t bytes;
};

struct tutti_comm {
    struct tt_job *job;
    struct tt_context context;
    struct tt_tally served[TT_COLLECTIVES];
    char algorithm[TT_PLAN_TEXT];
};

struct tt_job {
    const struct tt_kernels *kernels;
    enum tt_simd simd;
    struct tt_settings settings;
    struct tt_boot *boot;
    struct tt_host *hosts; /* by rank */
    struct tt_arena arena;
    struct tt_transport_context transport_context;
    struct tt_engine engine;
    tutti_comm *world;
    /* For the barrier in tutti_finalize, which must work after the world has failed. */
    tutti_comm *farewell;

    struct tt_tally served[TT_COLLECTIVES]; /* by communicators now freed; under the lock */
    _Atomic uint64_t passed_on[TT_COLLECTIVES];
};

/* transports.c. Collective; it fails on all ranks or on none. */
tutti_status tt_job_connect(struct tt_job *job);

/* comm.c */
/* Collective over `boot`'s ranks; it fails on all or on none. */
tutti_status tt_comm_open(struct tt_job *job, struct tt_boot *boot, tutti_comm **comm);
void tt_comm_close(tutti_comm *comm);

/* report.c */
void tt_report_print(struct tt_job *job);

#define TT_NULL_ARGUMENT(function, name)                                                           \
    TT_FAIL(TUTTI_ERR_ARGUMENT, "%s: %s is null", function, name)

#endif

/* Tutti: collective communication for parallel programs.
 *
 * Every rank of a communicator makes the same collective calls in the same order. A call that can
 * fail returns a status, and tutti_last_error() then says why. Counts are in elements, buffers may
 * have any alignment, and in == out means in place. doc/api.md has the details. */
#ifndef TUTTI_H
#define TUTTI_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* Later releases may add values. */
typedef enum tutti_status {
    TUTTI_OK = 0,
    TUTTI_ERR_ARGUMENT = 1,  /* the call was refused, and wrote nothing */
    TUTTI_ERR_SETTING = 2,   /* a TUTTI_* variable is wrong */
    TUTTI_ERR_LAUNCHER = 3,  /* the ranks could not find each other */
    TUTTI_ERR_TRANSPORT = 4, /* a transport is absent, or a link failed */
    TUTTI_ERR_RESOURCE = 5,  /* no memory, no descriptors */
    TUTTI_ERR_MISMATCH = 6,  /* ranks disagree about a call */
    TUTTI_ERR_PEER = 7,      /* another rank gave up or left */
    TUTTI_ERR_TIMEOUT = 8,   /* no progress for TUTTI_TIMEOUT seconds */
} tutti_status;

typedef int tutti_type;
enum {
    TUTTI_I8 = 1,
    TUTTI_U8 = 2,
    TUTTI_I16 = 3,
    TUTTI_U16 = 4,
    TUTTI_I32 = 5,
    TUTTI_U32 = 6,
    TUTTI_I64 = 7,
    TUTTI_U64 = 8,
    TUTTI_F16 = 9,   /* IEEE binary16 */
    TUTTI_BF16 = 10, /* the upper half of an f32 */
    TUTTI_F32 = 11,
    TUTTI_F64 = 12,
};

typedef int tutti_op;
enum {
    TUTTI_SUM = 1, /* integers wrap */
    TUTTI_PROD = 2,
    TUTTI_MIN = 3, /* a NaN wins */
    TUTTI_MAX = 4,
    TUTTI_AVG = 5,  /* the sum over the number of ranks; integers round toward zero */
    TUTTI_LAND = 6, /* the logical and bitwise ops take integers only */
    TUTTI_LOR = 7,
    TUTTI_LXOR = 8,
    TUTTI_BAND = 9,
    TUTTI_BOR = 10,
    TUTTI_BXOR = 11,
};

typedef struct tutti_comm tutti_comm;
typedef struct tutti_options tutti_options;

/* ---- Starting and ending ---- */

/* Joins the job that the launcher started; with no launcher, makes a job of one rank. It fails on
 * all ranks or on none. `options` may be NULL. */
tutti_status tutti_init(const tutti_options *options, tutti_comm **world);

/* Waits for all ranks to get here, then releases the job and its communicators, even on failure. */
tutti_status tutti_finalize(tutti_comm *world);

/* Why this thread's latest failed call failed. Valid until its next failure. */
const char *tutti_last_error(void);

/* The library's version, such as "1.2.3". */
const char *tutti_version(void);

/* ---- Communicators ---- */

/* Both return -1 for NULL. */
int tutti_rank(const tutti_comm *comm);
int tutti_size(const tutti_comm *comm);

/* Releases a communicator other than the world, without waiting for its other ranks. */
tutti_status tutti_comm_free(tutti_comm *comm);

/* The algorithm of the latest collective on `comm`, for people to read. Valid until the next. */
const char *tutti_last_algorithm(const tutti_comm *comm);

/* ---- Collectives ---- */

/* Returns once all ranks have called it. */
tutti_status tutti_barrier(tutti_comm *comm);

/* Copies the root's buffer to all ranks. They must agree on the bytes, not on the type. */
tutti_status tutti_bcast(void *buffer, size_t count, tutti_type type, int root, tutti_comm *comm);

/* out[i] = op over all ranks' in[i]. Every rank gets the same bits. */
tutti_status tutti_allreduce(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                             tutti_comm *comm);

/* ---- Living inside another runtime, such as an MPI ---- */

/* A set of processes that can already talk to each other. */
typedef struct tutti_group {
    size_t struct_size; /* sizeof(tutti_group) */
    int rank;
    int size;
    /* Gathers `bytes` from each member into `all`, in rank order. Returns 0 on success. */
    int (*allgather)(const void *mine, void *all, size_t bytes, void *context);
    void *context;
} tutti_group;

/* Start from {sizeof(tutti_options)}: zero is the default of every other field. */
struct tutti_options {
    size_t struct_size;
    /* Bootstrap through this group and not through PMIx. Used only during tutti_init. */
    const tutti_group *group;
    /* Called now and then by a thread that waits, to keep the other runtime moving. */
    void (*idle)(void *context);
    void *idle_context;
};

/* Makes a communicator of some of the world's ranks. Only the members of `group` call it. */
tutti_status tutti_comm_create(tutti_comm *world, const tutti_group *group, tutti_comm **comm);

/* Counts a collective, such as "bcast", that the caller left to another library: TUTTI_REPORT. */
void tutti_count_passed_on(tutti_comm *world, const char *collective);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif

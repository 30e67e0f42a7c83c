/* Tutti: collective communication for parallel programs.
 *
 * Every rank of a communicator makes the same collective calls in the same order. A call that can
 * fail returns a status, and tutti_last_error() then says why. Counts are in elements, buffers may
 * have any alignment, and in == out means in place. doc/api.md has the details. */
#ifndef TUTTI_H
#define TUTTI_H

#include <stddef.h>
#include <stdint.h>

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
    TUTTI_ERR_TRANSPORT = 4, /* no transport reaches all ranks */
    TUTTI_ERR_RESOURCE = 5,  /* no memory, no descriptors */
    TUTTI_ERR_MISMATCH = 6,  /* ranks disagree about a call */
    TUTTI_ERR_PEER = 7,      /* another rank gave up or left */
    TUTTI_ERR_TIMEOUT = 8,   /* no progress for TUTTI_TIMEOUT seconds */
    TUTTI_ERR_ABORTED = 9,   /* some rank called tutti_comm_abort or tutti_comm_shrink */
    TUTTI_ERR_LOST = 10,     /* a rank has died, or cannot be reached */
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
    TUTTI_COMPLEX_F32 = 13, /* the real part, then the imaginary one */
    TUTTI_COMPLEX_F64 = 14,
    TUTTI_I16_INT = 15, /* for MINLOC and MAXLOC: struct { int16_t value; int index; } */
    TUTTI_I32_INT = 16,
    TUTTI_I64_INT = 17,
    TUTTI_F32_INT = 18,
    TUTTI_F64_INT = 19,
};

/* Elements of 1 to 4096 bytes that only a user's op understands. */
tutti_type tutti_opaque_type(size_t bytes);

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
    TUTTI_MINLOC = 12, /* of equal values, the lowest index wins */
    TUTTI_MAXLOC = 13,
};

/* out[i] = a[i] op b[i], for an associative op. Unless the op commutes, `a` comes from lower ranks
 * than `b`. `out` overlaps neither. It may run on any thread, and must not call Tutti. */
typedef void tutti_op_fn(void *out, const void *a, const void *b, size_t count, void *context);

/* Both are local. Requests that were made with an op outlive it. */
tutti_status tutti_op_create(tutti_op_fn *function, void *context, int commutes, tutti_op *op);
tutti_status tutti_op_free(tutti_op op);

/* As a peer, the message goes nowhere. As a colour, the rank joins no communicator. */
enum {
    TUTTI_NOBODY = -2
};

typedef struct tutti_comm tutti_comm;
typedef struct tutti_request tutti_request;
typedef struct tutti_window tutti_window;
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

/* These three are collective. A split joins the ranks of one colour, ordered by key, then rank. */
tutti_status tutti_comm_split(tutti_comm *comm, int colour, int key, tutti_comm **part);
tutti_status tutti_comm_split_node(tutti_comm *comm, tutti_comm **node);
tutti_status tutti_comm_dup(tutti_comm *comm, tutti_comm **copy);

/* Releases a communicator other than the world, without waiting for its other ranks. Its requests
 * keep working. */
tutti_status tutti_comm_free(tutti_comm *comm);

/* Fails the communicator's calls, present and future: here at once, and on other ranks when they
 * next wait for this one. Any thread may call it at any time. `reason` may be NULL. */
tutti_status tutti_comm_abort(tutti_comm *comm, const char *reason);

/* All living ranks of a communicator call it, once, usually after TUTTI_ERR_LOST. It ends `comm` as
 * an abort does, and gives a new one of the ranks that they agree are left, in the same order.
 * `is_gone`, if not NULL, gets a 0 or 1 for each rank of `comm`. */
tutti_status tutti_comm_shrink(tutti_comm *comm, unsigned char *is_gone, tutti_comm **survivors);

/* The algorithm of the latest collective on `comm`, for people to read. Valid until the next. */
const char *tutti_last_algorithm(const tutti_comm *comm);

/* What carries messages to `rank`: "shm", "verbs", "tcp", or "none" for this or no rank. */
const char *tutti_transport_to(const tutti_comm *comm, int rank);

/* ---- Collectives ---- */

/* Returns once all ranks have called it. */
tutti_status tutti_barrier(tutti_comm *comm);

/* Copies the root's buffer to all ranks. They must agree on the bytes, not on the type. */
tutti_status tutti_bcast(void *buffer, size_t count, tutti_type type, int root, tutti_comm *comm);

/* out[i] = op over all ranks' in[i]: on all ranks, with the same bits, or on the root alone. */
tutti_status tutti_allreduce(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                             tutti_comm *comm);
tutti_status tutti_reduce(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                          int root, tutti_comm *comm);

/* The same over the ranks up to this one, with it or without. Exscan leaves rank 0's `out` alone.
 */
tutti_status tutti_scan(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                        tutti_comm *comm);
tutti_status tutti_exscan(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                          tutti_comm *comm);

/* In the rest, a buffer has a block for each rank, and `count` is the size of one block. */
tutti_status tutti_allgather(const void *in, void *out, size_t count, tutti_type type,
                             tutti_comm *comm);
tutti_status tutti_gather(const void *in, void *out, size_t count, tutti_type type, int root,
                          tutti_comm *comm);
tutti_status tutti_scatter(const void *in, void *out, size_t count, tutti_type type, int root,
                           tutti_comm *comm);
tutti_status tutti_alltoall(const void *in, void *out, size_t count, tutti_type type,
                            tutti_comm *comm);
tutti_status tutti_reduce_scatter_block(const void *in, void *out, size_t count, tutti_type type,
                                        tutti_op op, tutti_comm *comm);

/* Here rank r's block is counts[r] elements from element offsets[r] on. Without offsets, the blocks
 * follow each other. Only the root of a gatherv or scatterv needs the arrays. */
tutti_status tutti_allgatherv(const void *in, size_t count, void *out, const size_t *counts,
                              const size_t *offsets, tutti_type type, tutti_comm *comm);
tutti_status tutti_gatherv(const void *in, size_t count, void *out, const size_t *counts,
                           const size_t *offsets, tutti_type type, int root, tutti_comm *comm);
tutti_status tutti_scatterv(const void *in, const size_t *counts, const size_t *offsets, void *out,
                            size_t count, tutti_type type, int root, tutti_comm *comm);
tutti_status tutti_alltoallv(const void *in, const size_t *in_counts, const size_t *in_offsets,
                             void *out, const size_t *out_counts, const size_t *out_offsets,
                             tutti_type type, tutti_comm *comm);
tutti_status tutti_reduce_scatter(const void *in, void *out, const size_t *counts, tutti_type type,
                                  tutti_op op, tutti_comm *comm);

/* ---- Messages between two ranks ---- */

/* Messages of one sender, communicator and tag (0 or more) arrive in order. A send may wait for
 * its receive. */
tutti_status tutti_send(const void *buffer, size_t count, tutti_type type, int to, int tag,
                        tutti_comm *comm);

/* With `received`, the message may be shorter than `count`; with NULL, it must be just as long. */
tutti_status tutti_recv(void *buffer, size_t count, tutti_type type, int from, int tag,
                        tutti_comm *comm, size_t *received);

/* ---- Requests ---- */

/* These end a request that has finished, and return its status. A non-blocking one is then freed
 * and set to NULL; a persistent one can start again. NULL and idle requests count as finished. */
tutti_status tutti_wait(tutti_request **request);
tutti_status tutti_test(tutti_request **request, int *finished);
/* Ends them all, and returns the first failure. */
tutti_status tutti_waitall(size_t count, tutti_request **requests);

/* For persistent requests. Starting a collective counts as calling it. */
tutti_status tutti_start(tutti_request *request);
tutti_status tutti_request_free(tutti_request **request);

/* The non-blocking form of each call. Its buffers are Tutti's until the request is ended. */
tutti_status tutti_ibarrier(tutti_comm *comm, tutti_request **request);
tutti_status tutti_ibcast(void *buffer, size_t count, tutti_type type, int root, tutti_comm *comm,
                          tutti_request **request);
tutti_status tutti_iallreduce(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                              tutti_comm *comm, tutti_request **request);
tutti_status tutti_ireduce(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                           int root, tutti_comm *comm, tutti_request **request);
tutti_status tutti_iscan(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                         tutti_comm *comm, tutti_request **request);
tutti_status tutti_iexscan(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                           tutti_comm *comm, tutti_request **request);
tutti_status tutti_iallgather(const void *in, void *out, size_t count, tutti_type type,
                              tutti_comm *comm, tutti_request **request);
tutti_status tutti_igather(const void *in, void *out, size_t count, tutti_type type, int root,
                           tutti_comm *comm, tutti_request **request);
tutti_status tutti_iscatter(const void *in, void *out, size_t count, tutti_type type, int root,
                            tutti_comm *comm, tutti_request **request);
tutti_status tutti_ialltoall(const void *in, void *out, size_t count, tutti_type type,
                             tutti_comm *comm, tutti_request **request);
tutti_status tutti_ireduce_scatter_block(const void *in, void *out, size_t count, tutti_type type,
                                         tutti_op op, tutti_comm *comm, tutti_request **request);
tutti_status tutti_iallgatherv(const void *in, size_t count, void *out, const size_t *counts,
                               const size_t *offsets, tutti_type type, tutti_comm *comm,
                               tutti_request **request);
tutti_status tutti_igatherv(const void *in, size_t count, void *out, const size_t *counts,
                            const size_t *offsets, tutti_type type, int root, tutti_comm *comm,
                            tutti_request **request);
tutti_status tutti_iscatterv(const void *in, const size_t *counts, const size_t *offsets, void *out,
                             size_t count, tutti_type type, int root, tutti_comm *comm,
                             tutti_request **request);
tutti_status tutti_ialltoallv(const void *in, const size_t *in_counts, const size_t *in_offsets,
                              void *out, const size_t *out_counts, const size_t *out_offsets,
                              tutti_type type, tutti_comm *comm, tutti_request **request);
tutti_status tutti_ireduce_scatter(const void *in, void *out, const size_t *counts, tutti_type type,
                                   tutti_op op, tutti_comm *comm, tutti_request **request);
tutti_status tutti_isend(const void *buffer, size_t count, tutti_type type, int to, int tag,
                         tutti_comm *comm, tutti_request **request);
tutti_status tutti_irecv(void *buffer, size_t count, tutti_type type, int from, int tag,
                         tutti_comm *comm, size_t *received, tutti_request **request);

/* The persistent form: it checks and keeps the arguments, locally, for tutti_start. */
tutti_status tutti_barrier_init(tutti_comm *comm, tutti_request **request);
tutti_status tutti_bcast_init(void *buffer, size_t count, tutti_type type, int root,
                              tutti_comm *comm, tutti_request **request);
tutti_status tutti_allreduce_init(const void *in, void *out, size_t count, tutti_type type,
                                  tutti_op op, tutti_comm *comm, tutti_request **request);
tutti_status tutti_reduce_init(const void *in, void *out, size_t count, tutti_type type,
                               tutti_op op, int root, tutti_comm *comm, tutti_request **request);
tutti_status tutti_scan_init(const void *in, void *out, size_t count, tutti_type type, tutti_op op,
                             tutti_comm *comm, tutti_request **request);
tutti_status tutti_exscan_init(const void *in, void *out, size_t count, tutti_type type,
                               tutti_op op, tutti_comm *comm, tutti_request **request);
tutti_status tutti_allgather_init(const void *in, void *out, size_t count, tutti_type type,
                                  tutti_comm *comm, tutti_request **request);
tutti_status tutti_gather_init(const void *in, void *out, size_t count, tutti_type type, int root,
                               tutti_comm *comm, tutti_request **request);
tutti_status tutti_scatter_init(const void *in, void *out, size_t count, tutti_type type, int root,
                                tutti_comm *comm, tutti_request **request);
tutti_status tutti_alltoall_init(const void *in, void *out, size_t count, tutti_type type,
                                 tutti_comm *comm, tutti_request **request);
tutti_status tutti_reduce_scatter_block_init(const void *in, void *out, size_t count,
                                             tutti_type type, tutti_op op, tutti_comm *comm,
                                             tutti_request **request);
tutti_status tutti_allgatherv_init(const void *in, size_t count, void *out, const size_t *counts,
                                   const size_t *offsets, tutti_type type, tutti_comm *comm,
                                   tutti_request **request);
tutti_status tutti_gatherv_init(const void *in, size_t count, void *out, const size_t *counts,
                                const size_t *offsets, tutti_type type, int root, tutti_comm *comm,
                                tutti_request **request);
tutti_status tutti_scatterv_init(const void *in, const size_t *counts, const size_t *offsets,
                                 void *out, size_t count, tutti_type type, int root,
                                 tutti_comm *comm, tutti_request **request);
tutti_status tutti_alltoallv_init(const void *in, const size_t *in_counts, const size_t *in_offsets,
                                  void *out, const size_t *out_counts, const size_t *out_offsets,
                                  tutti_type type, tutti_comm *comm, tutti_request **request);
tutti_status tutti_reduce_scatter_init(const void *in, void *out, const size_t *counts,
                                       tutti_type type, tutti_op op, tutti_comm *comm,
                                       tutti_request **request);
tutti_status tutti_send_init(const void *buffer, size_t count, tutti_type type, int to, int tag,
                             tutti_comm *comm, tutti_request **request);
tutti_status tutti_recv_init(void *buffer, size_t count, tutti_type type, int from, int tag,
                             tutti_comm *comm, size_t *received, tutti_request **request);

/* ---- Memory that the node's ranks and the NIC reach directly ---- */

/* Local. It gives zeros on a page boundary, which serve on all of the job's communicators until
 * they are freed or the job ends. Large collectives on such buffers skip the copy between ranks. */
tutti_status tutti_alloc(size_t bytes, tutti_comm *comm, void **memory);
tutti_status tutti_free(void *memory, tutti_comm *comm);

/* ---- GPU memory ---- */

/* Collectives and messages take CUDA device and managed pointers as they take any other. Such a
 * call begins after the earlier work in the default stream, and when it ends its results are there
 * for all streams.
 *
 * This has the next call on `comm` begin after the work that is in `stream` now instead. It is a
 * CUstream or a cudaStream_t. Local, and may be called for several streams. */
tutti_status tutti_after_stream(void *stream, tutti_comm *comm);

/* ---- Windows: memory that all ranks of a communicator reach ---- */

enum {
    TUTTI_IN_NIC_MEMORY = 1 << 0 /* a wish: where there is none to spare, host memory serves */
};

/* Collective. Each rank gets `bytes` of zeros, and all must ask for as many. */
tutti_status tutti_window_create(size_t bytes, unsigned flags, tutti_comm *comm,
                                 tutti_window **window);
/* This rank's part, or NULL if that is in the NIC. */
void *tutti_window_base(const tutti_window *window);
/* Collective. It flushes first. */
tutti_status tutti_window_free(tutti_window *window);

/* These only start an access, and two may take effect in any order unless a flush lies between.
 * A put is done with `data` when it returns. The results of the others are there after a flush. */
tutti_status tutti_put(const void *data, size_t bytes, int target, size_t offset,
                       tutti_window *window);
tutti_status tutti_get(void *data, size_t bytes, int target, size_t offset, tutti_window *window);
/* Atomic against each other, from any rank. `offset` is a multiple of 8, and `old` may be NULL. */
tutti_status tutti_fetch_add(uint64_t addend, uint64_t *old, int target, size_t offset,
                             tutti_window *window);
tutti_status tutti_compare_swap(uint64_t expected, uint64_t desired, uint64_t *old, int target,
                                size_t offset, tutti_window *window);
/* Waits until this rank's accesses have taken effect at their targets. */
tutti_status tutti_flush(tutti_window *window);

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
    unsigned long long flags;
};

enum {
    TUTTI_WITH_PROGRESS_THREAD = 1 << 0 /* it moves requests along while the program computes */
};

/* Makes a communicator of some of the world's ranks. Only the members of `group` call it. */
tutti_status tutti_comm_create(tutti_comm *world, const tutti_group *group, tutti_comm **comm);

/* Whether TUTTI_LEAVE_TO_HOST lists a collective, such as "bcast". The same on all ranks. */
int tutti_is_left_to_host(const tutti_comm *world, const char *collective);

/* Counts a collective that the caller left to another library, for TUTTI_REPORT. */
void tutti_count_passed_on(tutti_comm *world, const char *collective);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif

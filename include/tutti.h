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
    TUTTI_ERR_ARGUMENT = 1,   /* the call was refused, and wrote nothing */
    TUTTI_ERR_SETTING = 2,    /* a TUTTI_* variable is wrong */
    TUTTI_ERR_LAUNCHER = 3,   /* the ranks could not find each other */
    TUTTI_ERR_TRANSPORT = 4,  /* no transport reaches all ranks */
    TUTTI_ERR_RESOURCE = 5,   /* no memory, no descriptors */
    TUTTI_ERR_MISMATCH = 6,   /* ranks disagree about a call */
    TUTTI_ERR_PEER = 7,       /* another rank gave up or left */
    TUTTI_ERR_TIMEOUT = 8,    /* no progress for as long as the communicator's timeout */
    TUTTI_ERR_ABORTED = 9,    /* some rank aborted or shrank the communicator, or was interrupted */
    TUTTI_ERR_LOST = 10,      /* a rank has died, or cannot be reached */
    TUTTI_ERR_PENDING = 11,   /* the wait has ended, but its request goes on */
    TUTTI_ERR_CANCELLED = 12, /* the message was given up before it had been matched */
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
    TUTTI_BOOL = 20, /* one byte, 0 or 1; a sum is "or", and a product "and" */
};

/* Elements of 1 to 4096 bytes that only a user's op understands. */
tutti_type tutti_opaque_type(size_t bytes);

/* `count` elements of any type, `stride` bytes apart, from `offset` bytes on. */
typedef struct tutti_part {
    ptrdiff_t offset;
    size_t count;
    ptrdiff_t stride;
    tutti_type type;
} tutti_part;

/* Makes a derived type, whose data is that of its parts, in their order. In an array, its elements
 * are `extent` bytes apart. Both are local. Types and requests that were made with it outlive it.
 */
tutti_status tutti_type_create(const tutti_part *parts, size_t count, ptrdiff_t extent,
                               tutti_type *type);
tutti_status tutti_type_free(tutti_type type);

typedef struct tutti_type_info {
    size_t size; /* of an element's data, without the gaps */
    ptrdiff_t extent;
    ptrdiff_t lowest; /* the data lies from here up to `highest` */
    ptrdiff_t highest;
    int is_contiguous; /* it fills that range, in order */
} tutti_type_info;

tutti_status tutti_type_describe(tutti_type type, tutti_type_info *info);

/* These copy between `count` elements in host memory and their data without the gaps. */
tutti_status tutti_pack(const void *elements, size_t count, tutti_type type, void *packed);
tutti_status tutti_unpack(void *elements, size_t count, tutti_type type, const void *packed);

typedef int tutti_op;
enum {
    TUTTI_SUM = 1, /* integers wrap */
    TUTTI_PROD = 2,
    TUTTI_MIN = 3, /* a NaN wins */
    TUTTI_MAX = 4,
    TUTTI_AVG = 5,  /* the sum over the number of ranks; integers round toward zero */
    TUTTI_LAND = 6, /* the logical and bitwise ops take integers and bool only */
    TUTTI_LOR = 7,
    TUTTI_LXOR = 8,
    TUTTI_BAND = 9,
    TUTTI_BOR = 10,
    TUTTI_BXOR = 11,
    TUTTI_MINLOC = 12, /* of equal values, the lowest index wins */
    TUTTI_MAXLOC = 13,
};

/* out[i] = a[i] op b[i], for an associative op. Unless the op commutes, `a` comes from lower ranks
 * than `b`. `out` overlaps neither. It must not call Tutti. A blocking call runs it on the calling
 * thread, and a request on any. */
typedef void tutti_op_fn(void *out, const void *a, const void *b, size_t count, void *context);

/* All three are local. Requests that were made with an op outlive it. */
tutti_status tutti_op_create(tutti_op_fn *function, void *context, int commutes, tutti_op *op);
/* A sum for which this rank's input is first multiplied by `factor`, which may differ from rank to
 * rank. It takes real and complex types in host memory. */
tutti_status tutti_op_create_scaled_sum(double factor, tutti_op *op);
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

/* Joins the job that `options`, the launcher or torchrun's variables describe. Without any of these
 * it makes a job of one rank. It fails on all ranks or on none. `options` may be NULL. */
tutti_status tutti_init(const tutti_options *options, tutti_comm **world);

/* Waits for all ranks to get here, then releases the job and its communicators, even on failure. */
tutti_status tutti_finalize(tutti_comm *world);

/* Releases the job without waiting for any rank. The others' calls that need this one fail. */
tutti_status tutti_drop(tutti_comm *world);

/* Gets each line that Tutti would print on stderr, without "tutti: " and the newline. It may run on
 * any thread, and must neither call Tutti nor wait for a thread that does. */
typedef void tutti_log_fn(const char *line, void *context);

/* It holds for the whole process. With NULL, the lines go to stderr again. */
void tutti_set_log(tutti_log_fn *log, void *context);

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

/* From now on, this rank's calls on `comm` fail after so many seconds without progress, or with 0
 * never. A new communicator starts with TUTTI_TIMEOUT. The world's also holds for tutti_finalize.
 */
tutti_status tutti_comm_set_timeout(tutti_comm *comm, double seconds);

/* Fails the communicator's calls, present and future: here at once, and on other ranks when they
 * next wait for this one. Any thread may call it at any time. `reason` may be NULL. */
tutti_status tutti_comm_abort(tutti_comm *comm, const char *reason);

/* All living ranks of a communicator call it, once, usually after TUTTI_ERR_LOST. It ends `comm` as
 * an abort does, and gives a new one of the ranks that they agree are left, in the same order.
 * `is_gone`, if not NULL, gets a 0 or 1 for each rank of `comm`. */
tutti_status tutti_comm_shrink(tutti_comm *comm, unsigned char *is_gone, tutti_comm **survivors);

/* These give a communicator its neighbours, for the neighbourhood collectives. Each rank calls one
 * of them once, locally. Block i of the output comes from sources[i], and block i of the input goes
 * to destinations[i]. Either may be TUTTI_NOBODY. Several edges between two ranks match in order.
 */
tutti_status tutti_comm_set_graph(tutti_comm *comm, const int *sources, int in_degree,
                                  const int *destinations, int out_degree);
/* The ranks fill a grid with these sides, the last dimension fastest. Blocks 2d and 2d + 1 are for
 * the neighbours below and above in dimension d. */
tutti_status tutti_comm_set_grid(tutti_comm *comm, int dimensions, const int *sides,
                                 const int *is_periodic);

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

/* Here each block has a type of its own, and the offsets are in bytes. */
tutti_status tutti_alltoallw(const void *in, const size_t *in_counts, const ptrdiff_t *in_offsets,
                             const tutti_type *in_types, void *out, const size_t *out_counts,
                             const ptrdiff_t *out_offsets, const tutti_type *out_types,
                             tutti_comm *comm);

/* In these, a buffer has a block for each neighbour. None works in place. */
tutti_status tutti_neighbor_allgather(const void *in, void *out, size_t count, tutti_type type,
                                      tutti_comm *comm);
tutti_status tutti_neighbor_allgatherv(const void *in, size_t count, void *out,
                                       const size_t *counts, const size_t *offsets, tutti_type type,
                                       tutti_comm *comm);
tutti_status tutti_neighbor_alltoall(const void *in, void *out, size_t count, tutti_type type,
                                     tutti_comm *comm);
tutti_status tutti_neighbor_alltoallv(const void *in, const size_t *in_counts,
                                      const size_t *in_offsets, void *out, const size_t *out_counts,
                                      const size_t *out_offsets, tutti_type type, tutti_comm *comm);
tutti_status tutti_neighbor_alltoallw(const void *in, const size_t *in_counts,
                                      const ptrdiff_t *in_offsets, const tutti_type *in_types,
                                      void *out, const size_t *out_counts,
                                      const ptrdiff_t *out_offsets, const tutti_type *out_types,
                                      tutti_comm *comm);

/* ---- Any collective, described as data ---- */

typedef enum tutti_collective_kind {
    TUTTI_BARRIER = 0,
    TUTTI_BCAST = 1,
    TUTTI_ALLREDUCE = 2,
    TUTTI_REDUCE = 3,
    TUTTI_SCAN = 4,
    TUTTI_EXSCAN = 5,
    TUTTI_ALLGATHER = 6,
    TUTTI_GATHER = 7,
    TUTTI_SCATTER = 8,
    TUTTI_ALLTOALL = 9,
    TUTTI_REDUCE_SCATTER_BLOCK = 10,
    TUTTI_ALLGATHERV = 11,
    TUTTI_GATHERV = 12,
    TUTTI_SCATTERV = 13,
    TUTTI_ALLTOALLV = 14,
    TUTTI_REDUCE_SCATTER = 15,
    TUTTI_ALLTOALLW = 16,
    TUTTI_NEIGHBOR_ALLGATHER = 17,
    TUTTI_NEIGHBOR_ALLGATHERV = 18,
    TUTTI_NEIGHBOR_ALLTOALL = 19,
    TUTTI_NEIGHBOR_ALLTOALLV = 20,
    TUTTI_NEIGHBOR_ALLTOALLW = 21,
} tutti_collective_kind;

/* Each array has an entry for each block, or is NULL. */
typedef struct tutti_buffer {
    void *base;
    size_t count;    /* of each block, unless there are `counts` */
    tutti_type type; /* of each block, unless there are `types` */
    const size_t *counts;
    const tutti_type *types;
    const ptrdiff_t *offsets; /* in bytes; without them, the blocks follow each other */
} tutti_buffer;

/* Start from {sizeof(tutti_call)}. A broadcast has only `out`. A reduction takes its counts and its
 * type from `in`, and has no offsets or `types`. */
typedef struct tutti_call {
    size_t struct_size;
    tutti_collective_kind kind;
    int root;
    tutti_op op;
    int is_in_place; /* the input is in `out`; at a scatter's root, the output stays in `in` */
    tutti_buffer in;
    tutti_buffer out;
} tutti_call;

/* Unlike the calls above, it lets the input and the output have different types. */
tutti_status tutti_collective(const tutti_call *call, tutti_comm *comm);

/* ---- Messages between two ranks ---- */

/* Messages of one sender, communicator and tag (0 or more) arrive in order. A send may wait for
 * its receive. */
tutti_status tutti_send(const void *buffer, size_t count, tutti_type type, int to, int tag,
                        tutti_comm *comm);

/* With `received`, the message may be shorter than `count`; with NULL, it must be just as long. */
tutti_status tutti_recv(void *buffer, size_t count, tutti_type type, int from, int tag,
                        tutti_comm *comm, size_t *received);

/* The same from whichever rank sends first. `from`, if not NULL, gets that rank. */
tutti_status tutti_recv_any(void *buffer, size_t count, tutti_type type, int *from, int tag,
                            tutti_comm *comm, size_t *received);

/* ---- Requests ---- */

/* These end a request that has finished, and return its status. A non-blocking one is then freed
 * and set to NULL; a persistent one can start again. NULL and idle requests count as finished. */
tutti_status tutti_wait(tutti_request **request);
tutti_status tutti_test(tutti_request **request, int *finished);
/* Ends them all, and returns the first failure. */
tutti_status tutti_waitall(size_t count, tutti_request **requests);

/* These return TUTTI_ERR_PENDING after `seconds`, which may be INFINITY. The second ends the first
 * request to finish, and gives its index. That is `count` if it has ended none. */
tutti_status tutti_wait_for(tutti_request **request, double seconds);
tutti_status tutti_waitany(size_t count, tutti_request **requests, double seconds, size_t *index);

/* Makes a receive finish with TUTTI_ERR_CANCELLED, unless a message has already matched it. Either
 * way it must still be ended. */
tutti_status tutti_cancel(tutti_request *request);

/* Within it, tutti_last_error() has the request's message. It may call Tutti, but should return
 * soon, since its thread also answers the other ranks. */
typedef void tutti_finished_fn(tutti_status status, void *context);

/* Leaves a started request to the rank's own thread, which moves it, ends it and calls `finished`.
 * A non-blocking one is set to NULL at once. A persistent one is the program's again by that call.
 */
tutti_status tutti_when_finished(tutti_request **request, tutti_finished_fn *finished,
                                 void *context);

/* Moves the collectives of all the job's communicators along, without waiting or ending any.
 * Returns 1 if some are still unfinished, and else 0. Any thread may call it at any time. */
int tutti_progress(tutti_comm *comm);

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
tutti_status tutti_ialltoallw(const void *in, const size_t *in_counts, const ptrdiff_t *in_offsets,
                              const tutti_type *in_types, void *out, const size_t *out_counts,
                              const ptrdiff_t *out_offsets, const tutti_type *out_types,
                              tutti_comm *comm, tutti_request **request);
tutti_status tutti_ineighbor_allgather(const void *in, void *out, size_t count, tutti_type type,
                                       tutti_comm *comm, tutti_request **request);
tutti_status tutti_ineighbor_allgatherv(const void *in, size_t count, void *out,
                                        const size_t *counts, const size_t *offsets,
                                        tutti_type type, tutti_comm *comm, tutti_request **request);
tutti_status tutti_ineighbor_alltoall(const void *in, void *out, size_t count, tutti_type type,
                                      tutti_comm *comm, tutti_request **request);
tutti_status tutti_ineighbor_alltoallv(const void *in, const size_t *in_counts,
                                       const size_t *in_offsets, void *out,
                                       const size_t *out_counts, const size_t *out_offsets,
                                       tutti_type type, tutti_comm *comm, tutti_request **request);
tutti_status tutti_ineighbor_alltoallw(const void *in, const size_t *in_counts,
                                       const ptrdiff_t *in_offsets, const tutti_type *in_types,
                                       void *out, const size_t *out_counts,
                                       const ptrdiff_t *out_offsets, const tutti_type *out_types,
                                       tutti_comm *comm, tutti_request **request);
tutti_status tutti_icollective(const tutti_call *call, tutti_comm *comm, tutti_request **request);
tutti_status tutti_isend(const void *buffer, size_t count, tutti_type type, int to, int tag,
                         tutti_comm *comm, tutti_request **request);
tutti_status tutti_irecv(void *buffer, size_t count, tutti_type type, int from, int tag,
                         tutti_comm *comm, size_t *received, tutti_request **request);
tutti_status tutti_irecv_any(void *buffer, size_t count, tutti_type type, int *from, int tag,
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
tutti_status tutti_alltoallw_init(const void *in, const size_t *in_counts,
                                  const ptrdiff_t *in_offsets, const tutti_type *in_types,
                                  void *out, const size_t *out_counts, const ptrdiff_t *out_offsets,
                                  const tutti_type *out_types, tutti_comm *comm,
                                  tutti_request **request);
tutti_status tutti_neighbor_allgather_init(const void *in, void *out, size_t count, tutti_type type,
                                           tutti_comm *comm, tutti_request **request);
tutti_status tutti_neighbor_allgatherv_init(const void *in, size_t count, void *out,
                                            const size_t *counts, const size_t *offsets,
                                            tutti_type type, tutti_comm *comm,
                                            tutti_request **request);
tutti_status tutti_neighbor_alltoall_init(const void *in, void *out, size_t count, tutti_type type,
                                          tutti_comm *comm, tutti_request **request);
tutti_status tutti_neighbor_alltoallv_init(const void *in, const size_t *in_counts,
                                           const size_t *in_offsets, void *out,
                                           const size_t *out_counts, const size_t *out_offsets,
                                           tutti_type type, tutti_comm *comm,
                                           tutti_request **request);
tutti_status tutti_neighbor_alltoallw_init(const void *in, const size_t *in_counts,
                                           const ptrdiff_t *in_offsets, const tutti_type *in_types,
                                           void *out, const size_t *out_counts,
                                           const ptrdiff_t *out_offsets,
                                           const tutti_type *out_types, tutti_comm *comm,
                                           tutti_request **request);
tutti_status tutti_collective_init(const tutti_call *call, tutti_comm *comm,
                                   tutti_request **request);
tutti_status tutti_send_init(const void *buffer, size_t count, tutti_type type, int to, int tag,
                             tutti_comm *comm, tutti_request **request);
tutti_status tutti_recv_init(void *buffer, size_t count, tutti_type type, int from, int tag,
                             tutti_comm *comm, size_t *received, tutti_request **request);
tutti_status tutti_recv_any_init(void *buffer, size_t count, tutti_type type, int *from, int tag,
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
    /* Optional, for a key-value store. With it, `allgather` gets NULL for `all`, and only waits
     * until all members have stored their bytes. Mostly one rank of a node then reads them by this
     * call, which gives those of `count` members from `first` on. Returns 0 on success. */
    int (*fetch)(int first, int count, void *records, size_t bytes, void *context);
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
    /* With a size, the ranks need no launcher: they meet at `address`, a "HOST:PORT" of rank 0. */
    int rank;
    int size;
    const char *address;
    /* Entries such as "TUTTI_TIMEOUT=30", up to a NULL. They come before the environment's. */
    const char *const *settings;
    /* Called about 50 times a second by a thread that waits, which sleeps in between. Unless it
     * returns 0, a wait for a request returns TUTTI_ERR_PENDING, and a blocking call is aborted. */
    int (*interrupt)(void *context);
    void *interrupt_context;
};

enum {
    TUTTI_WITH_PROGRESS_THREAD = 1 << 0, /* it moves requests along while the program computes */
    TUTTI_OUTWAITS_SILENCE = 1 << 1,     /* a silent node is lost only if TUTTI_LOST_AFTER is set */
    TUTTI_WITH_BACKUP_THREAD = 1 << 2,   /* it moves collectives that the program leaves alone */
    TUTTI_REPORTS_FORMS = 1 << 3,        /* the report has rows such as iallreduce, as in MPI */
};

/* Makes a communicator of some of the world's ranks. Only the members of `group` call it. */
tutti_status tutti_comm_create(tutti_comm *world, const tutti_group *group, tutti_comm **comm);

/* The same without any communication or waiting. `ranks` lists `size` different ranks of `parent`,
 * or is NULL for all of them. Each member passes the same list and `name`, a number below 2^62 that
 * no other communicator of the job has had. Its shared memory is mapped by its first collective. */
tutti_status tutti_comm_create_named(tutti_comm *parent, uint64_t name, const int *ranks, int size,
                                     tutti_comm **comm);

/* Tells this rank that another has died, for a runtime that has proof. Calls that wait for that
 * rank then fail, on all communicators. Any thread may call it, and so may the idle callback. */
tutti_status tutti_declare_dead(tutti_comm *comm, int rank, const char *reason);

/* Whether TUTTI_LEAVE_TO_HOST lists a collective, such as "bcast". The same on all ranks. */
int tutti_is_left_to_host(const tutti_comm *world, const char *collective);

/* Counts a collective that the caller left to another library, for TUTTI_REPORT. It need not be one
 * that Tutti has: the report has room for 128 names of up to 31 bytes. */
void tutti_count_passed_on(tutti_comm *world, const char *collective);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif

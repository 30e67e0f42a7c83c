/* Non-blocking and persistent collectives.
 *
 * They move whenever the program waits, tests, sends or receives, and Tutti's own thread moves them
 * when it does none of that. While none is active, each of those calls goes straight to the host.
 */
#ifndef TT_MPI_REQUESTS_REQUESTS_H
#define TT_MPI_REQUESTS_REQUESTS_H

#include "mpi/requests/table.h"

/* Returns an MPI error code, or TT_PASS_ON. */
int tt_request_make(const struct tt_mpi_call *call, struct tt_shadow *shadow, enum tt_mpi_form form,
                    MPI_Request *handle);

/* These two go around the start of a call that needs no operation. The first returns NULL if there
 * is no memory. The second takes the call's status, and returns an MPI error code. */
struct tt_mpi_request *tt_request_open(struct tt_shadow *shadow, bool is_persistent);
int tt_request_launch(struct tt_mpi_request *request, tutti_status status, MPI_Request *handle);

/* Returns whether an active request is complete, after waiting for that if it `waits`. */
bool tt_request_poll(struct tt_mpi_request *request, bool waits);
/* Makes a complete request inactive, or frees it and its handle. Returns its error code, which has
 * been raised. */
int tt_request_retire(struct tt_mpi_request *request, MPI_Request *handle);

static inline bool tt_has_active_requests(void)
{
    return TT_UNLIKELY(atomic_load_explicit(&tt_interposer.active, memory_order_relaxed) > 0);
}

/* Moves all requests along once. Returns whether any still needs that. */
bool tt_requests_progress(void);

/* Waits for the requests that the program has freed while they ran. */
void tt_requests_finish_freed(void);
void tt_requests_close(enum tt_mpi_model model);

/* completion.c. This is MPI_Wait for a request of the host's. */
int tt_wait_for_host(MPI_Request *handle, MPI_Status *status);

/* holds.c. A program may free the types and the op of a request that has yet to end. If that still
 * needs them, this puts the freeing off. It returns false, and holds nothing, without memory. */
bool tt_hold_handles(const struct tt_operation *operation);
void tt_release_handles(const struct tt_operation *operation);

#endif

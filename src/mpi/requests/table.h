/* The interposer's requests, by the handles that the program holds.
 *
 * Such a handle is a *token*: a persistent request of the host's that is never started. So it is
 * valid wherever the program takes it, in Fortran too. In an array, the host passes over it as over
 * any inactive request, and gives it the empty status that a collective has. */
#ifndef TT_MPI_REQUESTS_TABLE_H
#define TT_MPI_REQUESTS_TABLE_H

#include "mpi/calls.h"

enum tt_request_state {
    TT_REQUEST_IDLE,
    TT_REQUEST_RUNNING,
    TT_REQUEST_COMPLETE,
};

struct tt_mpi_request {
    MPI_Request token;
    enum tt_mpi_model model; /* of the token */
    struct tt_mpi_request *_Atomic next_in_bucket;
    struct tt_mpi_request *next; /* among the spare ones, or those freed while they ran */

    enum tt_request_state state;
    int result; /* once it is complete */
    bool is_persistent;
    bool has_operation;
    bool has_holds;
    struct tt_shadow *parent; /* NULL while it is spare */
    struct tt_shadow own;     /* only a persistent one has this */
    tutti_request *request;
    struct tt_operation operation;
};

/* Returns one with a token and no parent, or NULL if there is no memory. */
struct tt_mpi_request *tt_request_take(enum tt_mpi_model model, bool is_persistent);
void tt_request_give_back(struct tt_mpi_request *request);

/* Returns NULL for a request of the host's, and mostly takes no lock to find that out. */
struct tt_mpi_request *tt_request_find(MPI_Request handle);

/* Visits the shadow of each persistent request. */
void tt_requests_visit(void (*visit)(const struct tt_shadow *shadow));
/* Frees all of a model's requests and their tokens, after `close` has seen those that are in use.
 */
void tt_requests_clear(enum tt_mpi_model model, void (*close)(struct tt_mpi_request *request));

#endif

/* libtutti-mpi.so: preloaded under an MPI program, it serves some collectives with Tutti and leaves
 * all else to the host MPI. Whether to serve a call depends only on what MPI requires all its ranks
 * to pass alike. */
#ifndef TT_MPI_INTERPOSER_H
#define TT_MPI_INTERPOSER_H

#include <mpi.h>
#include <stdbool.h>
#include <tutti.h>

#define TT_EXPORT __attribute__((visibility("default")))

/* NULL while Tutti is not running. */
extern tutti_comm *tt_mpi_world;

/* Tutti's twin of `comm`, made on first use, or NULL if its calls are the host's. Collective. */
tutti_comm *tt_mpi_twin(MPI_Comm comm);

/* Turns a status into MPI's return value, by way of the communicator's error handler. */
int tt_mpi_result(tutti_status status, MPI_Comm comm);

/* False if Tutti has no equal of this reduction. */
bool tt_mpi_reduction(MPI_Datatype datatype, MPI_Op mpi_op, tutti_type *type, tutti_op *op);

/* The data of a buffer as one run of bytes: the buffer itself if it is one, else a copy. */
struct tt_mpi_bytes {
    void *data;
    size_t size;
    bool is_copy;
};

/* These return MPI error codes. `wants_contents` fills a copy from the buffer. */
int tt_mpi_bytes_open(void *buffer, int count, MPI_Datatype datatype, bool wants_contents,
                      struct tt_mpi_bytes *bytes);
/* `has_changed` writes a copy back to the buffer. */
int tt_mpi_bytes_close(void *buffer, int count, MPI_Datatype datatype, bool has_changed,
                       struct tt_mpi_bytes *bytes);

#endif

/* What the steps of the random MPI program share. */
#ifndef TESTS_MPI_DIFFERENTIAL_H
#define TESTS_MPI_DIFFERENTIAL_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "../support/twins.h"

enum {
    MOST_RANKS = 8
};

struct step {
    MPI_Comm comm;
    int rank;
    int size;
    int root;
    bool in_place;
    bool is_large; /* it takes the large-count form, where there is one */
    uint64_t hash; /* of all that the step leaves defined */
};

/* Below `bound`: the same on all ranks, or this rank's own. */
int shared_choice(int bound);
int own_choice(int bound);
/* Mostly small, now and then 0 or past the sizes at which methods change. */
int shared_count(void);
void absorb(struct step *step, const void *data, size_t bytes);

/* Uploaded. It draws no choice, so that the program is the same on any memory. */
struct twin make_twin(void *host, size_t bytes);

/* They return the name of the call. */
const char *move_something(struct step *step);
const char *reduce_something(struct step *step);
/* random_habits.c */
const char *replace_comm(MPI_Comm *comm);
const char *call_from_callbacks(struct step *step);
const char *reduce_on_threads(struct step *step);
const char *pass_forbidden_buffers(struct step *step);

/* The run on the host alone. It leaves out what would corrupt that host's heap, or what it refuses,
 * and gets the same results by legal means. */
static inline bool is_reference(void)
{
    return getenv("AS_REFERENCE") != NULL;
}

/* random_types.c. A record is six ints, which each of these describes in its own way. */
enum {
    RECORD_INTS = 6
};

enum shape {
    SINGLE_INTS,
    CONTIGUOUS,
    VECTOR,
    HVECTOR,
    INDEXED,
    HINDEXED,
    BACKWARDS,
    STRUCT,
    SUBARRAY,
    DARRAY,
    RESIZED,
    DUPLICATE,
    F90_KIND,
    ABSOLUTE, /* from MPI_BOTTOM */
    SHAPES,
};

/* The ints that a record spans, gaps included. */
int record_width(enum shape shape);
/* It is committed, and needs freeing unless it is MPI_INT. */
MPI_Datatype record_type(enum shape shape, const int *start);

/* Counts and displacements, in both forms. */
struct table {
    int counts[MOST_RANKS];
    int places[MOST_RANKS];
    MPI_Count large_counts[MOST_RANKS];
    MPI_Aint large_places[MOST_RANKS];
};

#if MPI_VERSION >= 4
#define IN_EITHER_FORM(name, small, large) (step->is_large ? name##_c large : name small)
#else
#define IN_EITHER_FORM(name, small, large) name small
#endif
#define CALL(name, ...) IN_EITHER_FORM(name, (__VA_ARGS__), (__VA_ARGS__))

#endif

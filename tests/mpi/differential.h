/* What the steps of the random MPI program share. */
#ifndef TESTS_MPI_DIFFERENTIAL_H
#define TESTS_MPI_DIFFERENTIAL_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "../support/twins.h"
#include "forms.h"

enum {
    MOST_RANKS = 8,
    MOST_BLOCKS = 3 * MOST_RANKS,
};

struct step {
    MPI_Comm comm;
    int rank;
    int size;
    int root;
    bool in_place;
    bool is_large; /* it takes the large-count form, where there is one */
    enum form form;
    int runs; /* of a persistent call */
    struct flight *flight;
    uint64_t hash; /* of all that the step leaves defined */
};

/* Below `bound`: the same on all ranks, or this rank's own. */
int shared_choice(int bound);
int own_choice(int bound);
/* Starts both sequences afresh, for that call of the present step. */
void reseed(int call);
/* Mostly small, now and then 0 or past the sizes at which methods change. */
int shared_count(void);
void absorb(struct step *step, const void *data, size_t bytes);

/* Uploaded. It draws no choice, so that the program is the same on any memory. */
struct twin make_twin(void *host, size_t bytes);

/* They return the name of the call. */
const char *move_something(struct step *step);
const char *reduce_something(struct step *step);
const char *exchange_with_neighbors(struct step *step);
const char *move_nested_type(struct step *step);
/* Draws a communicator and all that `step` says of a call. */
void draw_call(struct step *step);

/* random_requests.c. A flight is the requests of one step. */
const char *fly(struct step *step);
/* Returns where the step's call puts its request. */
MPI_Request *next_request(const struct step *step);
/* Follows each call. It may make further calls, and returns once all of them are over. */
void see_through(struct step *step);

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
    DEEP,     /* only the host can pack it */
    ABSOLUTE, /* from MPI_BOTTOM */
    SHAPES,
};

/* Below `bound`. Plain ints come often, as they have paths of their own. */
enum shape draw_shape(enum shape bound);
/* The ints that a record spans, gaps included. */
int record_width(enum shape shape);
/* It is committed, and needs freeing unless it is MPI_INT. */
MPI_Datatype record_type(enum shape shape, const int *start);

/* Counts and displacements, in both forms. */
struct table {
    int counts[MOST_BLOCKS];
    int places[MOST_BLOCKS];
    MPI_Count large_counts[MOST_BLOCKS];
    MPI_Aint large_places[MOST_BLOCKS];
};

/* random_buffers.c. A buffer has blocks of records. */
enum spacing {
    EVEN_BLOCKS,
    UNEVEN_BLOCKS,
    TYPED_BLOCKS, /* each has a type of its own, and its place is in bytes */
};

struct buffer {
    int *memory;
    size_t ints;
    struct twin twin;
    void *base;
    MPI_Datatype type;
    MPI_Datatype types[MOST_BLOCKS];
    MPI_Aint starts[MOST_BLOCKS]; /* in bytes, whatever the spacing */
    int blocks;
    enum spacing spacing;
    struct table table;
};

struct buffer make_buffer(enum shape shape, const int *records, int blocks, enum spacing spacing);
/* A program may do this as soon as it has made the call. */
void free_types(struct buffer *buffer);
void finish_buffer(struct step *step, struct buffer *buffer);

/* The sum is formed as an integer, because MPI_BOTTOM is a null pointer. */
static inline void *block_of(const struct buffer *buffer, int block)
{
    uintptr_t address = (uintptr_t)buffer->base + (uintptr_t)buffer->starts[block];
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

#define EVEN(buffer) (buffer)->base, (buffer)->table.counts[0], (buffer)->type
#define SMALL(buffer) (buffer)->base, (buffer)->table.counts, (buffer)->table.places
#define LARGE(buffer) (buffer)->base, (buffer)->table.large_counts, (buffer)->table.large_places

/* The reference makes only blocking calls, as hosts' other forms have faults of their own. */
#define IN_ANY_FORM(name, iname, suffix, ...)                                                      \
    (is_reference() || step->form == BLOCKING ? MPI_##name##suffix(__VA_ARGS__)                    \
     : step->form == NON_BLOCKING                                                                  \
         ? MPI_##iname##suffix(__VA_ARGS__, next_request(step))                                    \
         : PERSISTENT_FORM(name, suffix)(__VA_ARGS__, MPI_INFO_NULL, next_request(step)))
#define LIST(...) __VA_ARGS__
#if MPI_VERSION >= 4
#define IN_EITHER_SIZE(name, iname, small, large)                                                  \
    (step->is_large ? IN_ANY_FORM(name, iname, _c, LIST large)                                     \
                    : IN_ANY_FORM(name, iname, , LIST small))
#else
#define IN_EITHER_SIZE(name, iname, small, large) IN_ANY_FORM(name, iname, , LIST small)
#endif
#define CALL(name, iname, ...) IN_EITHER_SIZE(name, iname, (__VA_ARGS__), (__VA_ARGS__))

/* The reference repeats a call as often as the others start it. */
static inline int times_to_call(const struct step *step)
{
    return is_reference() ? step->runs : 1;
}

#endif

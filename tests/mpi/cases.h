/* An MPI program whose arguments name the cases to run. */
#ifndef TESTS_MPI_CASES_H
#define TESTS_MPI_CASES_H

#include <mpi.h>
#include <string.h>

#include "../support/expect.h"

static int rank;
static int size;

struct named_case {
    const char *name;
    void (*run)(void);
};

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

static inline int run_cases(int argc, char **argv, const struct named_case *cases, size_t count)
{
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 1; i < argc; i++) {
        size_t which = 0;
        while (which < count && strcmp(cases[which].name, argv[i]) != 0)
            which++;
        EXPECT(which < count, "%s is no case", argv[i]);
        cases[which].run();
    }
    return MPI_Finalize();
}

static inline void expect_ranks(MPI_Comm comm, int expected)
{
    int ranks = 0;
    MPI_Allreduce(&(int){1}, &ranks, 1, MPI_INT, MPI_SUM, comm);
    EXPECT(ranks == expected, "it counts %d ranks, and not %d", ranks, expected);
}

#endif

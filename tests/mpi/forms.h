/* The three forms of a collective, under every MPI's names. */
#ifndef TESTS_MPI_FORMS_H
#define TESTS_MPI_FORMS_H

#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum form {
    BLOCKING,
    NON_BLOCKING,
    PERSISTENT,
    FORMS,
};

/* `suffix` is empty, or _c for large counts. */
#if defined OPEN_MPI && OMPI_MAJOR_VERSION < 5
#define PERSISTENT_FORM(name, suffix) MPIX_##name##_init##suffix
#else
#define PERSISTENT_FORM(name, suffix) MPI_##name##_init##suffix
#endif

#endif

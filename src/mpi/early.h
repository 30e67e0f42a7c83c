/* What the interposer and tutti-run need to know before libtutti is loaded, or without it. */
#ifndef TT_MPI_EARLY_H
#define TT_MPI_EARLY_H

#include <stdbool.h>

/* A bad value counts as unset here, since tutti_init will report it. */
bool tt_setting_is_on(const char *name);
double tt_setting_seconds(const char *name, double fallback);

/* Returns whether the program in that file has Open MPI or MPICH linked into it. */
bool tt_has_static_mpi(const char *path);

#define TT_STATIC_MPI "its MPI is linked statically, so no call can be intercepted"

#endif

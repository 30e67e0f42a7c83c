/* Makes one of the library's allocations, system calls or verbs calls fail. The linker's --wrap
 * sends the library's calls here, for the names in tests/Makefile.inc. */
#ifndef TESTS_SABOTAGE_H
#define TESTS_SABOTAGE_H

#include "crew.h"

struct sabotage {
    atomic_int countdown; /* calls until the one that fails */
    char failed[32];      /* its name, or "" while none has */
};

/* With NULL, none fails. */
void sabotage_begin(struct sabotage *sabotage);
/* The library's blocks that have not been freed. */
long blocks_held(void);

#endif

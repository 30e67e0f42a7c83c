/* A seeded stream of calls that may fail, and whose results are checked whenever they do not. */
#ifndef TESTS_STEPS_H
#define TESTS_STEPS_H

#include "crew.h"

/* With a `twist` above 0, this rank's call differs from the others' in one argument. */
tutti_status take_step(tutti_comm *comm, uint64_t seed, int twist);

#endif

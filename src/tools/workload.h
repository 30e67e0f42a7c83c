/* The checked job that tutti-info --check --deep runs over each path. */
#ifndef TT_TOOLS_WORKLOAD_H
#define TT_TOOLS_WORKLOAD_H

#include "base/error.h"

/* All ranks call this together. It fails if a call does, or gives a wrong result. */
tutti_status tt_run_checked_calls(tutti_comm *world);

struct tt_speed {
    double allreduce_microseconds; /* of 8 bytes, on all ranks */
    double gigabytes_a_second;     /* to this rank's partner; 0 if it has none */
};

/* The same for the timing. Each node's first rank has a partner on a neighbouring node. */
tutti_status tt_measure_speed(tutti_comm *world, struct tt_speed *speed);

#endif

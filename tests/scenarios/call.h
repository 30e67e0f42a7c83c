/* One collective call, with guarded buffers and its result worked out serially. */
#ifndef TESTS_CALL_H
#define TESTS_CALL_H

#include "job.h"

enum kind {
    BCAST,
    ALLREDUCE,
};

struct call {
    enum kind kind;
    struct inputs inputs;
    size_t count;
    int root;
    bool in_place;
};

/* Makes the call, and expects the right output, the input unchanged and no other byte written. */
void check_call(const struct call *call, tutti_comm *comm);

#endif

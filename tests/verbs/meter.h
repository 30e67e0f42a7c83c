/* Counts what libtutti does in this thread, by standing in for libc's functions. */
#ifndef TESTS_METER_H
#define TESTS_METER_H

#include <stdbool.h>

#include "../model/counters.h"

enum {
    LONGEST_HEADER = 128
};

struct reading {
    struct model_counters model;
    int64_t allocations;
    int64_t held_bytes;   /* allocated, and not yet freed */
    int64_t copied_bytes; /* in pieces longer than a header */
    int64_t system_calls;
};

/* While libtutti has the model loaded. */
struct reading meter_read(void);
/* Until the next reading. False if the kernel cannot. */
bool meter_count_system_calls(void);

#endif

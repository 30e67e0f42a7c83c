/* What TUTTI_REPORT prints. */
#ifndef TT_API_REPORT_REPORT_H
#define TT_API_REPORT_REPORT_H

#include <pthread.h>

#include "base/signature.h"

struct tt_job;

enum tt_form {
    TT_BLOCKING,
    TT_NON_BLOCKING,
    TT_PERSISTENT,
    TT_FORMS,
};

struct tt_tally {
    uint64_t calls;
    uint64_t bytes;
};

struct tt_statistics {
    pthread_mutex_t lock;
    bool has_row_for_each_form;
    struct tt_tally served[TT_FORMS][TT_COLLECTIVES]; /* by communicators now freed */
    struct tt_passed_on *passed_on;                   /* by name, in the order of first use */
    size_t passed_on_count;
    struct tt_profile *profile; /* NULL unless rank 0 wants a report */
};

void tt_statistics_print(struct tt_job *job);

/* profile.c. When a rank was inside one call, in nanoseconds. */
struct tt_timing {
    int64_t entered;
    int64_t wait_began; /* for a blocking call, that is when it was entered */
    int64_t ended;
    int64_t inside; /* a request's time counts only while the program is in Tutti for it */
};

/* All ranks call these two together. A failure costs only the report's times. */
void tt_profile_open(struct tt_job *job);
void tt_profile_merge(struct tt_job *job);

/* `bytes` is the size of the vector, or of the largest block. Any thread may call it. */
void tt_profile_add(const tutti_comm *comm, const struct tt_signature *signature, size_t bytes,
                    const struct tt_timing *timing);
void tt_profile_print(const struct tt_profile *profile);
void tt_profile_close(struct tt_profile *profile);

#endif

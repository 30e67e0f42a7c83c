/* The jobs of one process. A thread that waits in one of them moves the others' requests too, since
 * the rank that it waits for may itself be waiting for one of those. */
#ifndef TT_PROGRESS_JOBS_H
#define TT_PROGRESS_JOBS_H

#include "progress/progress.h"

/* The second returns once no other job's thread is in this one. It may come without the first. */
void tt_jobs_add(struct tt_progress *progress);
void tt_jobs_remove(struct tt_progress *progress);

/* The caller holds no engine's lock. Returns whether anything moved. */
bool tt_other_jobs_poll(const struct tt_progress *own);

#endif

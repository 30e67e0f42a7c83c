/* tutti-bench --tune: measures the cost model's figures, and writes them for TUTTI_TUNING. */
#ifndef BENCH_TUNE_H
#define BENCH_TUNE_H

#include <stdbool.h>
#include <tutti.h>

/* Collective. False, after a message, if it fails; a file that was there is then left as it was. */
bool tune(const char *path, tutti_comm *world);

#endif

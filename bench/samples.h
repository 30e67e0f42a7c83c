/* Statistics of timings. */
#ifndef BENCH_SAMPLES_H
#define BENCH_SAMPLES_H

#include <stdlib.h>

#include "base/util.h"

static inline int compare_samples(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The smallest sample that `percent` of them do not exceed. Sorts them. */
static inline double samples_percentile(double *samples, size_t count, size_t percent)
{
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[tt_divide_up(count * percent, 100) - 1];
}

#endif

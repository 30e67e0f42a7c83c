/* The results, on stdout. doc/benchmark.md describes the formats. */
#ifndef BENCH_OUTPUT_H
#define BENCH_OUTPUT_H

#include "measure.h"

struct output {
    enum format format;
    int rows;
};

void output_begin(const struct output *output, const struct options *options, int ranks);
void output_row(struct output *output, const struct workload *work,
                const struct measurement *result);
/* False if anything could not be written. */
bool output_end(const struct output *output);

#endif

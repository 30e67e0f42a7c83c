/* Test data whose right result is known without any communication.
 *
 * It repeats with a prime period, so filling and checking run at the speed of memory. Each call
 * starts at another phase, so a result left over from an earlier call is wrong. */
#ifndef BENCH_PATTERN_H
#define BENCH_PATTERN_H

#include <stdbool.h>
#include <tutti.h>

enum {
    PATTERN_PERIOD = 1021,
    PATTERN_WIDEST = 8,
};

struct pattern {
    size_t unit;
    char elements[PATTERN_PERIOD * PATTERN_WIDEST];
};

/* Whether there are patterns for this reduction: they exist wherever the op fits the type. */
bool pattern_can_reduce(tutti_type type, tutti_op op);

/* For calls that only move data. */
void pattern_of_noise(struct pattern *pattern, tutti_type type);

/* The reduction of the inputs of the ranks [first, end) of `size`; of one rank, its input. The
 * values are so small that no order of operations rounds them. An average is over `divisor`. */
struct rank_range {
    int first;
    int end;
    int size;
    int divisor;
};
void pattern_of_ranks(struct pattern *pattern, tutti_type type, tutti_op op,
                      struct rank_range ranks);

void pattern_fill(const struct pattern *pattern, void *buffer, size_t count, size_t phase);
bool pattern_matches(const struct pattern *pattern, const void *buffer, size_t count, size_t phase);

#endif

/* Symbolic values: a rank's contribution to a block, or an expression of such. */
#ifndef TESTS_TERMS_H
#define TESTS_TERMS_H

#include <stdbool.h>
#include <stdint.h>

typedef int32_t term;

enum {
    NO_TERM = 0 /* what memory holds before it is written */
};

/* Forgets all terms. */
void terms_reset(int ranks, int blocks);

term term_input(int rank, int block);
term term_combine(term left, term right);
term term_divide(term sum);

int term_block(term value);
/* What was divided, or NO_TERM if the last operation was no division. */
term term_dividend(term value);
bool term_equal(term a, term b);

/* Whether it combines the inputs of the ranks 0 to `ranks` - 1, each once, and nothing else. */
bool term_has_each_once(term value, int ranks);
bool term_is_in_rank_order(term value, int ranks);
bool term_is_pairwise_tree(term value, int ranks);

#endif

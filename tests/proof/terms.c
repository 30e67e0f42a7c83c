#include "terms.h"

#include <string.h>

#include "../support/expect.h"

/* Inputs are negative numbers. Other terms are indexes of these. */
struct operation {
    term left;
    term right; /* NO_TERM for a division */
    int block;
};

static struct operation *operations;
static int count;
static int capacity;
static int block_count;
static bool *seen; /* by rank */

void terms_reset(int ranks, int blocks)
{
    count = 1;
    block_count = blocks;
    free(seen);
    seen = allocate((size_t)ranks);
}

term term_input(int rank, int block)
{
    return -1 - (rank * block_count + block);
}

static int rank_of(term input)
{
    return (-1 - input) / block_count;
}

int term_block(term value)
{
    return value < 0 ? (-1 - value) % block_count : operations[value].block;
}

term term_combine(term left, term right)
{
    if (count >= capacity) {
        capacity = 2 * capacity + 1024;
        struct operation *grown = realloc(operations, (size_t)capacity * sizeof *operations);
        EXPECT(grown, "no memory for terms");
        operations = grown;
    }
    operations[count] = (struct operation){left, right, term_block(left)};
    return count++;
}

term term_divide(term sum)
{
    return term_combine(sum, NO_TERM);
}

term term_dividend(term value)
{
    return value > 0 && operations[value].right == NO_TERM ? operations[value].left : NO_TERM;
}

bool term_equal(term a, term b)
{
    return a == b || (a > 0 && b > 0 && term_equal(operations[a].left, operations[b].left) &&
                      term_equal(operations[a].right, operations[b].right));
}

/* Walks the inputs from left to right. */
struct walk {
    int ranks;
    int met;
    bool is_sound;
    bool is_in_order;
};

static void visit(term value, struct walk *walk)
{
    if (value > 0 && walk->is_sound) {
        visit(operations[value].left, walk);
        visit(operations[value].right, walk);
        return;
    }
    walk->is_sound =
        walk->is_sound && value < 0 && rank_of(value) < walk->ranks && !seen[rank_of(value)];
    if (walk->is_sound) {
        seen[rank_of(value)] = true;
        walk->is_in_order &= rank_of(value) == walk->met++;
    }
}

static struct walk walk_over(term value, int ranks)
{
    struct walk walk = {ranks, 0, true, true};
    memset(seen, 0, (size_t)ranks);
    visit(value, &walk);
    walk.is_sound &= walk.met == ranks;
    return walk;
}

bool term_has_each_once(term value, int ranks)
{
    return walk_over(value, ranks).is_sound;
}

bool term_is_in_rank_order(term value, int ranks)
{
    struct walk walk = walk_over(value, ranks);
    return walk.is_sound && walk.is_in_order;
}

static bool is_tree_of(term value, int first, int ranks)
{
    if (ranks == 1 || value <= 0)
        return ranks == 1 && value < 0 && rank_of(value) == first;
    int left = 1;
    while (2 * left < ranks)
        left *= 2;
    return is_tree_of(operations[value].left, first, left) &&
           is_tree_of(operations[value].right, first + left, ranks - left);
}

bool term_is_pairwise_tree(term value, int ranks)
{
    return is_tree_of(value, 0, ranks);
}

#include "exec/counters.h"

#include <stdlib.h>

enum {
    COUNT_BITS = 2,
    COUNT_MASK = (1 << COUNT_BITS) - 1,
    PER_WORD = sizeof(uint64_t),
};

static int shift_of(int counter)
{
    return counter % PER_WORD * 8;
}

bool tt_counters_begin(struct tt_counters *counters, const struct tt_schedule *schedule,
                       const struct tt_signature *signature)
{
    int sends = 0;
    for (int i = 0; counters->sets && i < schedule->length; i++)
        sends += schedule->steps[i].kind == TT_STEP_SEND;
    if (sends == 0 || sends > TT_COUNTERS_IN_SET)
        return false;
    counters->previous_value = counters->value;
    counters->value = (uint8_t)((signature->call ^ signature->past) << COUNT_BITS |
                                ((counters->value + 1U) & COUNT_MASK));
    counters->announced = counters->expected = counters->seen = 0;
    counters->unreached = -1;
    return true;
}

bool tt_counters_announce(struct tt_counters *counters, int rank, int job_rank)
{
    int counter = counters->announced;
    /* The byte goes from one value to another, so whatever it borrows or carries cancels out. */
    uint64_t addend = ((uint64_t)counters->value - counters->previous_value) << shift_of(counter);
    bool is_posted = counters->transport->one_sided->add_to_counter(
        counters->transport, job_rank, counters->sets[rank], counter / PER_WORD, addend);
    counters->announced += is_posted;
    counters->unreached = is_posted ? -1 : job_rank;
    return is_posted;
}

void tt_counters_expect(struct tt_counters *counters, int job_rank)
{
    counters->partners[counters->expected++] = job_rank;
}

bool tt_counters_poll(struct tt_counters *counters)
{
    for (; counters->seen < counters->expected; counters->seen++) {
        int counter = counters->seen;
        uint64_t word = counters->transport->one_sided->read_counter(
            counters->transport, counters->own_set, counter / PER_WORD);
        uint8_t value = (uint8_t)(word >> shift_of(counter));
        bool is_ahead = ((value - counters->value) & COUNT_MASK) == 1;
        if (value != counters->value && !is_ahead)
            return false;
    }
    return true;
}

int tt_counters_awaited(const struct tt_counters *counters)
{
    if (counters->unreached >= 0 || counters->seen == counters->expected)
        return counters->unreached;
    return counters->partners[counters->seen];
}

void tt_counters_close(struct tt_counters *counters, bool is_settled)
{
    if (counters->sets && is_settled)
        counters->transport->one_sided->return_counters(counters->transport, counters->own_set);
    free(counters->sets);
    counters->sets = NULL;
}

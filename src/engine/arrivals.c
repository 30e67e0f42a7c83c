#include "engine/arrivals.h"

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

bool tt_arrivals_begin(struct tt_arrivals *arrivals, const struct tt_schedule *schedule,
                       const struct tt_signature *signature)
{
    int sends = 0;
    for (int i = 0; arrivals->sets && i < schedule->length; i++)
        sends += schedule->steps[i].kind == TT_STEP_SEND;
    if (sends == 0 || sends > TT_COUNTERS_IN_SET)
        return false;
    arrivals->previous_value = arrivals->value;
    arrivals->value = (uint8_t)((signature->call ^ signature->past) << COUNT_BITS |
                                ((arrivals->value + 1U) & COUNT_MASK));
    arrivals->announced = arrivals->expected = arrivals->seen = 0;
    arrivals->unreached = -1;
    return true;
}

bool tt_arrivals_announce(struct tt_arrivals *arrivals, int rank, int job_rank)
{
    int counter = arrivals->announced;
    /* The byte goes from one value to another, so whatever it borrows or carries cancels out. */
    uint64_t addend = ((uint64_t)arrivals->value - arrivals->previous_value) << shift_of(counter);
    bool is_posted = arrivals->transport->one_sided->add_to_counter(
        arrivals->transport, job_rank, arrivals->sets[rank], counter / PER_WORD, addend);
    arrivals->announced += is_posted;
    arrivals->unreached = is_posted ? -1 : job_rank;
    return is_posted;
}

void tt_arrivals_expect(struct tt_arrivals *arrivals, int job_rank)
{
    arrivals->partners[arrivals->expected++] = job_rank;
}

bool tt_arrivals_poll(struct tt_arrivals *arrivals)
{
    uint64_t word = 0;
    for (int first = arrivals->seen; arrivals->seen < arrivals->expected; arrivals->seen++) {
        int counter = arrivals->seen;
        /* Reading device memory crosses the bus, so each word is read once. */
        if (counter == first || counter % PER_WORD == 0)
            word = arrivals->transport->one_sided->read_counter(
                arrivals->transport, arrivals->own_set, counter / PER_WORD);
        uint8_t value = (uint8_t)(word >> shift_of(counter));
        bool is_ahead = ((value - arrivals->value) & COUNT_MASK) == 1;
        if (value != arrivals->value && !is_ahead)
            return false;
    }
    return true;
}

int tt_arrivals_awaited(const struct tt_arrivals *arrivals)
{
    if (arrivals->unreached >= 0 || arrivals->seen == arrivals->expected)
        return arrivals->unreached;
    return arrivals->partners[arrivals->seen];
}

void tt_arrivals_close(struct tt_arrivals *arrivals, bool is_settled)
{
    if (arrivals->sets && is_settled)
        arrivals->transport->one_sided->return_counters(arrivals->transport, arrivals->own_set);
    free(arrivals->sets);
    arrivals->sets = NULL;
}

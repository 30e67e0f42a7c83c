/* Bruck's alltoall: ceil(log_k n) rounds, for up to that many times the bytes.
 *
 * Slot i of scratch starts with the block for the member i on. In each round a block travels by one
 * digit of its slot's number and stays in that slot, so it ends up i members from where it began.
 */
#include "plan/algorithm.h"

/* The slots whose number has a certain digit form some whole runs, and maybe a short one. */
struct selection {
    int first;
    int unit;
    int stride;
    int runs;
    int rest;
};

static struct selection select_slots(int size, int radix, int unit, int digit)
{
    int stride = unit * radix;
    int rest = tt_min_int(tt_max_int(size % stride - digit * unit, 0), unit);
    return (struct selection){digit * unit, unit, stride, size / stride, rest};
}

static int slot_count(struct selection selection)
{
    return selection.runs * selection.unit + selection.rest;
}

static void pack(struct tt_team *team, struct selection from, int to)
{
    tt_copy_strided(team, tt_slots(to, from.unit), from.unit, tt_slots(from.first, from.unit),
                    from.stride, from.runs);
    tt_copy(team, tt_slots(to + from.runs * from.unit, from.rest),
            tt_slots(from.first + from.runs * from.stride, from.rest));
}

static void unpack(struct tt_team *team, struct selection to, int from)
{
    tt_copy_strided(team, tt_slots(to.first, to.unit), to.stride, tt_slots(from, to.unit), to.unit,
                    to.runs);
    tt_copy(team, tt_slots(to.first + to.runs * to.stride, to.rest),
            tt_slots(from + to.runs * to.unit, to.rest));
}

/* Runs one round. Behind the n slots lie n more for what is sent, and n for what is received. */
static void travel(struct tt_team *team, int unit)
{
    int digits = tt_min_int(team->radix, (team->size - 1) / unit + 1);
    for (int digit = 1, used = 0; digit < digits; digit++) {
        struct selection moved = select_slots(team->size, team->radix, unit, digit);
        pack(team, moved, team->size + used);
        tt_send(team, team->me + digit * unit, tt_slots(team->size + used, slot_count(moved)));
        tt_receive(team, team->me - digit * unit,
                   tt_slots(2 * team->size + used, slot_count(moved)));
        used += slot_count(moved);
    }
    tt_wait(team);
    for (int digit = 1, used = 0; digit < digits; digit++) {
        struct selection moved = select_slots(team->size, team->radix, unit, digit);
        unpack(team, moved, 2 * team->size + used);
        used += slot_count(moved);
    }
}

static void build(struct tt_team *team)
{
    int me = team->me;
    int after = team->size - me;
    tt_copy(team, tt_slots(0, after), tt_in(team, me, after));
    tt_copy(team, tt_slots(after, me), tt_in(team, 0, me));
    for (int unit = 1; unit < team->size; unit *= team->radix)
        travel(team, unit);
    tt_copy_strided(team, tt_out(team, me, 1), -1, tt_slots(0, 1), 1, me + 1);
    tt_copy_strided(team, tt_out(team, team->size - 1, 1), -1, tt_slots(me + 1, 1), 1, after - 1);
}

static void estimate(struct tt_estimate *cost)
{
    tt_cost_copy(cost, 2 * cost->bytes);
    for (int unit = 1; unit < cost->size; unit *= cost->radix) {
        int messages = tt_min_int(cost->radix - 1, (cost->size - 1) / unit);
        int staying = slot_count(select_slots(cost->size, cost->radix, unit, 0));
        double moved = cost->bytes * (cost->size - staying) / cost->size;
        tt_cost_exchange(cost, tt_route_shift(cost->team, unit * (messages + 1) / 2), messages,
                         moved / messages);
        /* Packing overlaps the sending, and unpacking does not. */
        tt_cost_copy(cost, moved);
    }
    cost->scratch += 3 * cost->bytes;
}

const struct tt_algorithm tt_bruck_alltoall = {build, estimate,
                                               TT_HAS_RADIX | TT_MOVES_RUNS | TT_IS_FLAT};

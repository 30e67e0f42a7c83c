#include "algo/circulant.h"

/* A run of blocks that wraps past the last one travels as two messages, and so needs no copy. */
struct run {
    int first[2];
    int count[2];
    int parts;
};

static struct run run_after_own(const struct tt_team *team, int offset, int count)
{
    int first = tt_wrap(team, team->me + offset);
    int before_end = tt_min_int(count, team->size - first);
    return (struct run){{first, 0}, {before_end, count - before_end}, 1 + (count > before_end)};
}

static int half_of(int window)
{
    return (window + 1) / 2;
}

/* The window that `window` came from by halving. */
static int before_halving(int window, int size)
{
    while (half_of(size) > window)
        size = half_of(size);
    return size;
}

void tt_circulant_reduce_scatter(struct tt_team *team)
{
    enum tt_buffer partial = team->in;
    /* The middle block of an odd window sits out the round, so it must be brought along. */
    if (team->size % 2 == 1) {
        int middle = tt_wrap(team, team->me + team->size / 2);
        tt_copy(team, tt_out(team, middle, 1), tt_in(team, middle, 1));
    }
    for (int window = team->size; window > 1; window = half_of(window)) {
        int kept = half_of(window);
        struct run sent = run_after_own(team, kept, window - kept);
        struct run got = run_after_own(team, 0, window - kept);
        for (int i = 0; i < sent.parts; i++)
            tt_send(team, team->me + kept,
                    tt_blocks_of(team, partial, sent.first[i], sent.count[i]));
        for (int i = 0; i < got.parts; i++)
            tt_receive(team, team->me - kept,
                       tt_temp(i * got.count[0], tt_out(team, got.first[i], got.count[i])));
        tt_wait(team);
        for (int i = 0; i < got.parts; i++) {
            struct tt_span own = tt_blocks_of(team, partial, got.first[i], got.count[i]);
            tt_combine(team, tt_out(team, got.first[i], got.count[i]), own, 0,
                       tt_temp(i * got.count[0], own), 2);
        }
        partial = team->out;
    }
}

void tt_circulant_allgather(struct tt_team *team, bool root_has_all)
{
    for (int held = 1; held < team->size; held = before_halving(held, team->size)) {
        int missing = before_halving(held, team->size) - held;
        struct run sent = run_after_own(team, 0, missing);
        struct run got = run_after_own(team, held, missing);
        for (int i = 0; i < sent.parts && !(root_has_all && team->me == held); i++)
            tt_send(team, team->me - held, tt_out(team, sent.first[i], sent.count[i]));
        for (int i = 0; i < got.parts && !(root_has_all && team->me == 0); i++)
            tt_receive(team, team->me + held, tt_out(team, got.first[i], got.count[i]));
        tt_wait(team);
    }
}

void tt_cost_circulant_allgather(struct tt_estimate *cost)
{
    for (int window = cost->size; window > 1; window = half_of(window))
        tt_cost_exchange(cost, 1, (window - half_of(window)) * cost->bytes / cost->size);
}

void tt_cost_circulant_reduce_scatter(struct tt_estimate *cost)
{
    tt_cost_circulant_allgather(cost);
    tt_cost_reduce(cost, cost->size, cost->bytes / cost->size);
    cost->scratch += cost->bytes / 2;
}

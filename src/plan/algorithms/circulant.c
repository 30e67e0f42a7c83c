#include "plan/algorithms/circulant.h"

#include <math.h>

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

static int shrink(int window, int radix)
{
    return (window + radix - 1) / radix;
}

/* Returns the size that the window had one round before it shrank to `window`. */
static int before_shrinking(int window, int size, int radix)
{
    while (shrink(size, radix) > window)
        size = shrink(size, radix);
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
    for (int window = team->size; window > 1; window = shrink(window, 2)) {
        int kept = shrink(window, 2);
        struct run sent = run_after_own(team, kept, window - kept);
        struct run got = run_after_own(team, 0, window - kept);
        int slots[2] = {0, got.count[0]};
        for (int i = 0; i < sent.parts; i++)
            tt_send(team, team->me + kept,
                    tt_blocks_of(team, partial, sent.first[i], sent.count[i]));
        for (int i = 0; i < got.parts; i++)
            tt_receive(team, team->me - kept,
                       tt_temp(slots[i], tt_out(team, got.first[i], got.count[i])));
        tt_wait(team);
        for (int i = 0; i < got.parts; i++) {
            struct tt_span own = tt_blocks_of(team, partial, got.first[i], got.count[i]);
            tt_combine(team, tt_out(team, got.first[i], got.count[i]), own, 0,
                       tt_temp(slots[i], own), 2);
        }
        partial = team->out;
    }
    tt_complete(team);
}

/* Gets `count` blocks from the member `distance` on, and sends as many to the one as far back. */
static void pass_back(struct tt_team *team, int distance, int count, int skipped)
{
    struct run sent = run_after_own(team, 0, count);
    struct run got = run_after_own(team, distance, count);
    for (int i = 0; i < sent.parts && tt_wrap(team, team->me - distance) != skipped; i++)
        tt_send(team, team->me - distance, tt_out(team, sent.first[i], sent.count[i]));
    for (int i = 0; i < got.parts && team->me != skipped; i++)
        tt_receive(team, team->me + distance, tt_out(team, got.first[i], got.count[i]));
}

void tt_circulant_allgather(struct tt_team *team, int radix, bool root_has_all)
{
    for (int held = 1, next = 0; held < team->size; held = next) {
        next = before_shrinking(held, team->size, radix);
        for (int distance = held; distance < next; distance += held)
            pass_back(team, distance, tt_min_int(held, next - distance),
                      root_has_all ? team->root : -1);
        tt_wait(team);
    }
}

void tt_cost_circulant_allgather(struct tt_estimate *cost, int radix)
{
    for (int window = cost->size; window > 1; window = shrink(window, radix)) {
        int held = shrink(window, radix);
        int messages = (window - 1) / held;
        double bytes = (window - held) * cost->bytes / cost->size / messages;
        /* uneven blocks average out in long runs */
        bytes *= 1 + (cost->imbalance - 1) / sqrt(held);
        struct tt_route route = tt_route_shift(cost->team, held * (messages + 1) / 2);
        struct tt_estimate splits = tt_cost_fresh(cost);
        double before = cost->path;
        tt_cost_exchange(cost, route, messages, bytes);
        /* A member whose run wraps has twice as many messages, and holds up the others. */
        tt_cost_exchange(&splits, route, held > 1 ? 2 * messages : 0, bytes / 2);
        cost->path += fmax(before + splits.path - cost->path, 0);
    }
}

void tt_cost_circulant_reduce_scatter(struct tt_estimate *cost)
{
    tt_cost_circulant_allgather(cost, 2);
    tt_cost_reduce(cost, cost->size, cost->bytes / cost->size);
    cost->scratch += cost->bytes / 2;
}

static void allgather(struct tt_team *team)
{
    tt_circulant_allgather(team, team->radix, false);
}

static void estimate_allgather(struct tt_estimate *cost)
{
    tt_cost_circulant_allgather(cost, cost->radix);
}

const struct tt_algorithm tt_bruck_allgather = {allgather, estimate_allgather,
                                                TT_HAS_RADIX | TT_MOVES_RUNS};

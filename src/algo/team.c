#include "algo/team.h"

#include <stdlib.h>

void tt_schedule_destroy(struct tt_schedule *schedule)
{
    free(schedule->steps);
    *schedule = (struct tt_schedule){0};
}

void tt_add_step(struct tt_team *team, struct tt_step step)
{
    struct tt_schedule *schedule = team->schedule;
    if (schedule->length == schedule->capacity) {
        int capacity = 2 * schedule->capacity + 8;
        struct tt_step *steps = realloc(schedule->steps, (size_t)capacity * sizeof *steps);
        schedule->starved |= !steps;
        if (!steps)
            return;
        schedule->steps = steps;
        schedule->capacity = capacity;
    }
    schedule->steps[schedule->length++] = step;
    if (step.to.buffer == TT_TEMP)
        schedule->temp_slots = tt_max_int(schedule->temp_slots, step.to.index + step.count);
}

struct tt_span tt_blocks_of(const struct tt_team *team, enum tt_buffer buffer, int first, int count)
{
    int block = team->first_block + first;
    return (struct tt_span){{buffer, block}, block, count};
}

struct tt_span tt_temp(int slot, struct tt_span like)
{
    like.place = (struct tt_place){TT_TEMP, slot};
    return like;
}

static int rank_of(const struct tt_team *team, int member)
{
    int index = tt_wrap(team, member + team->rotation);
    if (team->column < 0)
        return index;
    if (team->root >= 0 && team->layout->node_of[team->root] == index)
        return team->root;
    return tt_layout_rank(team->layout, index, team->column);
}

static void add_transfer(struct tt_team *team, struct tt_step step)
{
    tt_add_step(team, step);
    team->schedule->transfers = tt_max_int(team->schedule->transfers, ++team->started);
}

void tt_send(struct tt_team *team, int member, struct tt_span from)
{
    add_transfer(team, (struct tt_step){TT_STEP_SEND, rank_of(team, member), .block = from.block,
                                        .count = from.count, .from = from.place});
}

void tt_receive(struct tt_team *team, int member, struct tt_span to)
{
    add_transfer(team, (struct tt_step){TT_STEP_RECEIVE, rank_of(team, member), .block = to.block,
                                        .count = to.count, .to = to.place});
}

void tt_wait(struct tt_team *team)
{
    if (team->started > 0)
        tt_add_step(team, (struct tt_step){.kind = TT_STEP_WAIT});
    team->started = 0;
}

void tt_copy(struct tt_team *team, struct tt_span to, struct tt_span from)
{
    if (to.count > 0 &&
        (to.place.buffer != from.place.buffer || to.place.index != from.place.index))
        tt_add_step(team, (struct tt_step){TT_STEP_COPY, .block = from.block, .count = from.count,
                                           .to = to.place, .from = from.place});
}

void tt_combine(struct tt_team *team, struct tt_span to, struct tt_span own, int position,
                struct tt_span others, int operands)
{
    if (operands == 1)
        tt_copy(team, to, own);
    else
        tt_add_step(team, (struct tt_step){TT_STEP_REDUCE, position, operands, own.block, own.count,
                                           to.place, others.place, own.place});
}

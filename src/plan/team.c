#include "plan/team.h"

#include <stdlib.h>

void tt_schedule_destroy(struct tt_schedule *schedule)
{
    free(schedule->steps);
    *schedule = (struct tt_schedule){0};
}

static void make_room(struct tt_schedule *schedule, const struct tt_step *step)
{
    struct tt_place to = step->to;
    int end = to.index + step->count;
    if (step->kind == TT_STEP_COPY)
        end += tt_max_int((step->width - 1) * to.stride, 0);
    if (step->kind == TT_STEP_NODE_REDUCE || step->kind == TT_STEP_NODE_ALLGATHER)
        end = to.index + step->width * step->count;
    if (step->kind == TT_STEP_NODE_GATHER)
        end = to.index + step->width;
    if (to.buffer == TT_TEMP)
        schedule->temp_slots = tt_max_int(schedule->temp_slots, end);
    if (to.buffer != TT_WORK)
        return;
    bool is_first = schedule->work_end == 0;
    schedule->work_first = is_first ? to.index : tt_min_int(schedule->work_first, to.index);
    schedule->work_end = tt_max_int(schedule->work_end, end);
}

void tt_add_step(struct tt_team *team, struct tt_step step)
{
    struct tt_schedule *schedule = team->schedule;
    if (schedule->length == schedule->capacity) {
        int capacity = schedule->capacity + schedule->capacity / 4 + 4;
        struct tt_step *steps = realloc(schedule->steps, (size_t)capacity * sizeof *steps);
        schedule->is_out_of_memory |= !steps;
        if (!steps)
            return;
        schedule->steps = steps;
        schedule->capacity = capacity;
    }
    schedule->steps[schedule->length++] = step;
    make_room(schedule, &step);
}

struct tt_span tt_blocks_of(const struct tt_team *team, enum tt_buffer buffer, int first, int count)
{
    int block = team->first_block + first;
    if (team->starts) {
        block = team->starts[first];
        count = team->starts[first + count] - block;
    }
    return (struct tt_span){{buffer, buffer == TT_TEMP ? team->slot : block, 0}, block, count};
}

struct tt_span tt_temp(int slot, struct tt_span like)
{
    like.place = (struct tt_place){TT_TEMP, slot, 0};
    return like;
}

int tt_team_rank(const struct tt_team *team, int member)
{
    const struct tt_layout *layout = team->layout;
    member = tt_wrap(team, member);
    switch (team->kind) {
    case TT_TEAM_BY_RANK:
        return member;
    case TT_TEAM_BY_NODE:
        return layout->members[member];
    case TT_TEAM_OF_NODE:
        return tt_layout_rank(layout, team->node, member);
    default:
        if (team->stand_in >= 0 && layout->node_of[team->stand_in] == member)
            return team->stand_in;
        if (team->has_domain_leaders)
            return tt_layout_rank(layout, member,
                                  tt_layout_domain_leaders(layout, member)[team->rail]);
        return tt_layout_rank(layout, member,
                              team->has_node_leaders ? layout->leader_of[member] : team->rail);
    }
}

static void add_transfer(struct tt_team *team, struct tt_step step)
{
    tt_add_step(team, step);
    team->schedule->transfers = tt_max_int(team->schedule->transfers, ++team->started);
}

void tt_send(struct tt_team *team, int member, struct tt_span from)
{
    add_transfer(team,
                 (struct tt_step){TT_STEP_SEND, tt_team_rank(team, member), .block = from.block,
                                  .count = from.count, .from = from.place});
}

void tt_receive(struct tt_team *team, int member, struct tt_span to)
{
    add_transfer(team, (struct tt_step){TT_STEP_RECEIVE, tt_team_rank(team, member),
                                        .block = to.block, .count = to.count, .to = to.place});
}

void tt_wait(struct tt_team *team)
{
    if (team->started > 0)
        tt_add_step(team, (struct tt_step){.kind = TT_STEP_WAIT});
    team->started = 0;
}

void tt_copy_strided(struct tt_team *team, struct tt_span to, int to_stride, struct tt_span from,
                     int from_stride, int times)
{
    to.place.stride = to_stride;
    from.place.stride = from_stride;
    if (from.count > 0 && times > 0)
        tt_add_step(team,
                    (struct tt_step){TT_STEP_COPY, .width = times, .block = from.block,
                                     .count = from.count, .to = to.place, .from = from.place});
}

void tt_copy(struct tt_team *team, struct tt_span to, struct tt_span from)
{
    if (to.place.buffer != from.place.buffer || to.place.index != from.place.index)
        tt_copy_strided(team, to, 0, from, 0, 1);
}

void tt_combine(struct tt_team *team, struct tt_span to, struct tt_span own, int position,
                struct tt_span others, int operands)
{
    if (operands == 1)
        tt_copy(team, to, own);
    else
        tt_add_step(team, (struct tt_step){TT_STEP_REDUCE, position, operands, own.block, own.count,
                                           to.place, others.place, own.place, false});
}

void tt_complete(struct tt_team *team)
{
    struct tt_schedule *schedule = team->schedule;
    if (team->size > 1 && !schedule->is_out_of_memory)
        schedule->steps[schedule->length - 1].completes = true;
}

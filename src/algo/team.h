/* The words in which algorithms are written.
 *
 * An algorithm runs on a team: all ranks, or one from each node. Its members are numbered from the
 * root, if there is one, and its blocks from 0. */
#ifndef TT_ALGO_TEAM_H
#define TT_ALGO_TEAM_H

#include "algo/plan.h"

struct tt_team {
    int size;
    int me;
    int radix;
    int strand;
    enum tt_buffer in; /* the same as `out` for a call in place */
    enum tt_buffer out;

    /* The builder's own. */
    struct tt_schedule *schedule;
    const struct tt_layout *layout;
    int column; /* the members' place on their nodes; -1 for a team of all ranks */
    int root;   /* a rank that stands for its node whatever its place, or -1 */
    int rotation;
    int first_block;
    int started; /* transfers since the last wait */
};

/* Some consecutive blocks, and where they are kept. */
struct tt_span {
    struct tt_place place;
    int block;
    int count;
};

struct tt_span tt_blocks_of(const struct tt_team *team, enum tt_buffer buffer, int first,
                            int count);
/* Room for the same blocks in scratch, from `slot` on. */
struct tt_span tt_temp(int slot, struct tt_span like);

/* Members are taken modulo the team's size. */
void tt_send(struct tt_team *team, int member, struct tt_span from);
void tt_receive(struct tt_team *team, int member, struct tt_span to);
void tt_wait(struct tt_team *team);
void tt_copy(struct tt_team *team, struct tt_span to, struct tt_span from);
/* `to` = the reduction of `operands`: `own` at `position`, the rest in a row from `others` on. */
void tt_combine(struct tt_team *team, struct tt_span to, struct tt_span own, int position,
                struct tt_span others, int operands);

void tt_add_step(struct tt_team *team, struct tt_step step);

static inline struct tt_span tt_in(const struct tt_team *team, int first, int count)
{
    return tt_blocks_of(team, team->in, first, count);
}

static inline struct tt_span tt_out(const struct tt_team *team, int first, int count)
{
    return tt_blocks_of(team, team->out, first, count);
}

/* `value` modulo the team's size, for values from minus that size on. */
static inline int tt_wrap(const struct tt_team *team, int value)
{
    return (value + team->size) % team->size;
}

#endif

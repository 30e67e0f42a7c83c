/* An algorithm writes its schedule by calling these functions.
 *
 * It runs on a team: all ranks, one node's ranks, or one rank from each node. A team's members and
 * its blocks are numbered from 0. */
#ifndef TT_PLAN_TEAM_H
#define TT_PLAN_TEAM_H

#include "plan/levels.h"
#include "plan/plan.h"

enum tt_team_kind {
    TT_TEAM_BY_RANK,
    TT_TEAM_BY_NODE, /* all ranks, node after node, so that most neighbours share one */
    TT_TEAM_OF_NODE,
    TT_TEAM_OF_RAIL_LEADERS,
};

struct tt_team {
    int size;
    int me;
    int root; /* 0 if the collective has none */
    int radix;
    struct tt_levels levels;
    bool has_switch_level; /* its members are the layout's nodes */
    int strand;
    bool in_place;
    enum tt_buffer in;
    enum tt_buffer out;           /* also for partial results */
    const struct tt_graph *graph; /* these two are for a halo exchange */
    bool has_halo_step;

    /* The rest is private to build.c and team.c. */
    struct tt_schedule *schedule;
    const struct tt_layout *layout;
    enum tt_team_kind kind;
    int node;
    int rail;              /* the members' place on their nodes, or the domain that they lead */
    bool has_node_leaders; /* its members are the node leaders, whatever their places */
    bool has_domain_leaders;
    int stand_in; /* a rank that stands for its node whatever its place, or -1 */
    int first_block;
    int slot;          /* where the vector is, if `in` or `out` is TT_TEMP */
    const int *starts; /* if set, block i stands for the schedule's [starts[i], starts[i + 1]) */
    int started;       /* transfers since the last wait */
};

/* A span is some consecutive blocks, and the place where they are kept. */
struct tt_span {
    struct tt_place place;
    int block;
    int count;
};

struct tt_span tt_blocks_of(const struct tt_team *team, enum tt_buffer buffer, int first,
                            int count);
/* Returns room for the same blocks in scratch memory, from `slot` on. */
struct tt_span tt_temp(int slot, struct tt_span like);

/* Members are taken modulo the team's size. */
int tt_team_rank(const struct tt_team *team, int member);
void tt_send(struct tt_team *team, int member, struct tt_span from);
void tt_receive(struct tt_team *team, int member, struct tt_span to);
void tt_wait(struct tt_team *team);
void tt_copy(struct tt_team *team, struct tt_span to, struct tt_span from);
/* Copies `times` times, moving each span on by its stride. The blocks must be of one size. */
void tt_copy_strided(struct tt_team *team, struct tt_span to, int to_stride, struct tt_span from,
                     int from_stride, int times);
/* Reduces into `to`. `own` is operand number `position`; the others lie in a row from `others`
 * on. */
void tt_combine(struct tt_team *team, struct tt_span to, struct tt_span own, int position,
                struct tt_span others, int operands);
/* Says that the latest tt_combine took in the last of the contributions. */
void tt_complete(struct tt_team *team);

void tt_add_step(struct tt_team *team, struct tt_step step);

/* Returns slots of scratch for an alltoall, whose blocks are all of one size. */
static inline struct tt_span tt_slots(int first, int count)
{
    return (struct tt_span){{TT_TEMP, first, 0}, 0, count};
}

static inline struct tt_span tt_in(const struct tt_team *team, int first, int count)
{
    return tt_blocks_of(team, team->in, first, count);
}

static inline struct tt_span tt_out(const struct tt_team *team, int first, int count)
{
    return tt_blocks_of(team, team->out, first, count);
}

/* A team without a switch level is taken to lie under one switch. */
static inline int tt_switch_count(const struct tt_team *team)
{
    return team->has_switch_level ? team->layout->switches : 1;
}

static inline int tt_switch_of(const struct tt_team *team, int member)
{
    return team->has_switch_level ? team->layout->switch_of[member] : 0;
}

/* Returns a switch's first member, or past the last switch the team's size. */
static inline int tt_switch_start(const struct tt_team *team, int index)
{
    if (index >= tt_switch_count(team))
        return team->size;
    return team->has_switch_level ? team->layout->switch_start[index] : 0;
}

/* Returns `value` modulo the team's size. It may be as low as minus that size. */
static inline int tt_wrap(const struct tt_team *team, int value)
{
    return (value + team->size) % team->size;
}

#endif

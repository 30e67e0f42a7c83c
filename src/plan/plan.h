/* Chooses how to run a collective, and writes one rank's schedule for it. A plan depends only on
 * what all ranks know alike, so all choose the same. */
#ifndef TT_PLAN_PLAN_H
#define TT_PLAN_PLAN_H

#include "base/graph.h"
#include "base/settings.h"
#include "base/shape.h"
#include "plan/layout.h"
#include "plan/model.h"
#include "plan/schedule.h"

/* How a reduction's operands may be combined, from the freest to the strictest. */
enum tt_order {
    TT_ANY_ORDER,
    TT_RANK_ORDER,
    TT_PAIRWISE_ORDER, /* ((0 1) (2 3)) ((4 5) 6) */
};

struct tt_problem {
    enum tt_collective collective;
    size_t bytes; /* of the vector, or of the largest block */
    enum tt_order order;
    bool has_private_counts; /* the counts are private, and the ranks have not agreed on the largest
                              */
    bool is_wide; /* a slot of the node's channel cannot hold an element for each of its ranks */
};

struct tt_plan {
    enum tt_algorithm_id algorithm;
    int radix;         /* 0 if the algorithm has none */
    int rail_leaders;  /* ranks of each node that work across nodes; 0 if there is no node level */
    bool is_in_halves; /* an allreduce has its node level only after it has reduced in rank order */
    bool has_switch_level;
    bool by_switch; /* it runs on the layout of that name */
    bool by_node;   /* the algorithm takes the ranks node by node, which is not their own order */
    bool packs;     /* blocks that lie apart in the user's buffer go by way of TT_WORK */
    bool pads;      /* private counts travel as even ones, each block behind a header */
    size_t chunk;   /* the most bytes of the vector, or of each block, that travel together */
    int fragments;  /* chunks under way at once */
    double seconds;
    double scratch; /* bytes, roughly */
};

/* What a communicator's plans depend on, besides the problem. */
struct tt_planner {
    const struct tt_layout *layout;
    const struct tt_model *model;
    const struct tt_forced *forced;
};

/* A role says whose part of a plan a schedule is. */
struct tt_role {
    int rank;
    int root; /* -1 if there is none */
    bool in_place;
    const struct tt_graph *graph; /* that rank's neighbours, if it has any */
};

enum {
    TT_PLAN_TEXT = 64,
    TT_PADDING_HEADER = sizeof(uint64_t),
};

/* A plan that needs more scratch than this is taken only if there is no other. */
#define TT_SCRATCH_BUDGET (32.0 * TT_MIB)

/* Returns whether the collective runs straight on shared memory, with no plan at all. */
bool tt_plan_is_direct(const struct tt_planner *planner, enum tt_collective collective);

/* These say whether a halo exchange has a node step, and whether that takes one of a rank's edges.
 */
bool tt_plan_has_halo_step(const struct tt_planner *planner);
bool tt_is_in_halo_step(const struct tt_layout *layout, int rank, const struct tt_edges *edges,
                        int edge);

/* In alltoallv, gatherv and scatterv, a rank knows only its own counts. This returns whether such a
 * call should begin with a survey: an allreduce that finds the largest count. */
bool tt_plan_needs_survey(const struct tt_planner *planner, enum tt_collective collective);

struct tt_plan tt_plan_choose(const struct tt_planner *planner, const struct tt_problem *problem);

/* Calls `visit` for each algorithm, radix and node level that is allowed, at its best chunk
 * size. */
typedef void tt_plan_visitor(const struct tt_plan *plan, void *context);
void tt_plan_each(const struct tt_planner *planner, const struct tt_problem *problem,
                  tt_plan_visitor *visit, void *context);

/* Writes one rank's schedule, and reuses the memory of the schedule that was there. */
tutti_status tt_plan_build(const struct tt_plan *plan, enum tt_collective collective,
                           const struct tt_layout *layout, struct tt_role role,
                           struct tt_schedule *schedule);

/* Returns `text`, with a name such as "shm+recursive-4" or, with 8 rail leaders, "shm8+ring". */
const char *tt_plan_name(const struct tt_plan *plan, char text[TT_PLAN_TEXT]);

/* Fails if an algorithm is forced on a collective that does not have it. */
tutti_status tt_plan_check_forced(const struct tt_forced *forced);

#endif

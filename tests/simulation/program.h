/* The schedules of all ranks, boiled down to what costs time. */
#ifndef TESTS_PROGRAM_H
#define TESTS_PROGRAM_H

#include "plan/plan.h"

struct instruction {
    uint8_t kind;  /* an enum tt_step_kind */
    bool provides; /* in a node step: others wait for this rank */
    bool consumes; /* it waits for them */
    int peer;      /* of a node step, how many provide */
    int mate;      /* the instruction at the other end of a transfer */
    int flow;      /* of a send: its rank's first send to that peer */
    float amount;  /* bytes of a transfer; else seconds of the core */
};

struct experiment {
    const struct tt_planner *planner;
    struct tt_problem problem;
    struct tt_plan plan;
    int root;
};

struct program {
    struct instruction *instructions;
    int length;
    int strands;
    int *starts; /* of rank r's strand s at [r x strands + s], and one more */
    int chunks;
};

/* What some ranks' schedules tell of a plan, at little cost. */
struct outlook {
    double least_seconds; /* no run of it can take less */
    double steps;         /* of all ranks in all chunks, roughly */
    double length;        /* of the program, roughly */
};

struct outlook program_outlook(const struct experiment *experiment);
struct program program_compile(const struct experiment *experiment);
void program_destroy(struct program *program);

static inline const struct tt_link_model *link_between(const struct tt_planner *planner, int a,
                                                       int b)
{
    bool is_local = planner->layout->node_of[a] == planner->layout->node_of[b];
    return &planner->model->links[is_local ? TT_TRANSPORT_SHM : planner->model->network];
}

#endif

/* Predicts the time of a whole plan, from its algorithm's estimate for one chunk. */
#ifndef TT_PLAN_PREDICT_H
#define TT_PLAN_PREDICT_H

#include "plan/plan.h"

/* Sets the plan's fragments, seconds and scratch. */
void tt_plan_predict(struct tt_plan *plan, const struct tt_planner *planner,
                     const struct tt_problem *problem);

#endif

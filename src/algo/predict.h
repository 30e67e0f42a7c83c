/* What a whole plan will cost. */
#ifndef TT_ALGO_PREDICT_H
#define TT_ALGO_PREDICT_H

#include "algo/plan.h"

/* Sets the plan's lanes, seconds and scratch. */
void tt_plan_predict(struct tt_plan *plan, const struct tt_planner *planner,
                     const struct tt_problem *problem);

#endif

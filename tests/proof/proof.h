/* Sets the machine up for one call, and judges what it leaves in the outputs. */
#ifndef TESTS_PROOF_H
#define TESTS_PROOF_H

#include "halo.h"
#include "machine.h"

struct claim {
    const struct tt_layout *layout;
    struct tt_problem problem;
    struct tt_plan plan;
    int root; /* -1 if there is none */
    bool in_place;
    struct tt_schedule *schedules; /* by rank */
    const struct halo *halo;       /* NULL unless it is a halo exchange */
};

/* Writes the real schedules of all ranks. */
void claim_build(struct claim *claim);
void claim_destroy(struct claim *claim);

/* NULL if the claim holds, else why not. Valid until the next call. */
const char *claim_refute(const struct claim *claim);

#endif

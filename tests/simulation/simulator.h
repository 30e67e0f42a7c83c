/* A discrete-event simulation of a plan, chunk by chunk and fragment by fragment as the engine runs
 * it.
 *
 * It shares the model's figures and none of its formulas. Each rank has one core. Each node has one
 * link, which takes turns among the peers that it sends to. The switches never congest. */
#ifndef TESTS_SIMULATOR_H
#define TESTS_SIMULATOR_H

#include "program.h"

struct outcome {
    double seconds; /* until the last rank is done; infinite if that is past the deadline */
    int rounds;     /* the longest chain of messages between nodes, up to 63 */
};

struct outcome simulate(const struct experiment *experiment, double deadline);

#endif

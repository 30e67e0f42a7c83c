/* Finds out which leaf switch this host hangs on. */
#ifndef TT_TOPO_SWITCH_H
#define TT_TOPO_SWITCH_H

#include "base/util.h"

/* Returns a number for the switch of that name, which is never 0. */
uint64_t tt_switch_named(const char *name, size_t length);

/* Asks `setting`, which is the value of TUTTI_SWITCH, and then Slurm. Returns 0 if neither knows.
 */
uint64_t tt_switch_of_host(const char *setting);

#endif

/* Ranks take other paths when they share cores, and on a small machine they always would. So with
 * OWN_CORES=1, each rank is told that it has a core to itself. Tutti then runs as on a large node,
 * while the kernel still shares out the real cores. */
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "api/job.h"
#include "job.h"

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
__attribute__((visibility("default"))) int sched_getaffinity(pid_t pid, size_t bytes,
                                                             cpu_set_t *set)
{
    const char *rank = getenv("PMIX_RANK");
    CPU_ZERO_S(bytes, set);
    if (!getenv("OWN_CORES") || !rank)
        return syscall(SYS_sched_getaffinity, pid, bytes, set) < 0 ? -1 : 0;
    CPU_SET_S(strtoul(rank, NULL, 10), bytes, set);
    return 0;
}

/* For several ranks: on one real core, or with OWN_CORES. */
void cores_are_as_meant(tutti_comm *world)
{
    const struct tt_node_traits *node = &world->context.engine->node;
    bool is_meant_to_share = !getenv("OWN_CORES");
    EXPECT(node->is_oversubscribed == is_meant_to_share &&
               node->is_any_oversubscribed == is_meant_to_share,
           "Tutti takes the other paths");
}

#include <sys/resource.h>

#include "base/clock.h"
#include "job.h"

enum {
    /* A rank's sleeps grow to 4 ms, which takes about 140 of them. */
    WHILE_THEY_GROW = 200,
    EACH_SECOND = 250,
};

static long sleeps_so_far(void)
{
    struct rusage usage;
    EXPECT(getrusage(RUSAGE_THREAD, &usage) == 0, "getrusage");
    return usage.ru_nvcsw;
}

/* For 2 ranks. The late one's answers to the watchdog must not make the sleeps short again. A busy
 * machine only lowers the count. */
void sleeps_through_answers(tutti_comm *world)
{
    EXPECT_OK(tutti_barrier(world));
    if (tutti_rank(world) == 1)
        usleep(2000000);
    int64_t start = tt_now();
    long before = sleeps_so_far();
    EXPECT_OK(tutti_barrier(world));
    long sleeps = sleeps_so_far() - before;
    double seconds = (double)(tt_now() - start) / TT_SECOND;
    EXPECT(tutti_rank(world) == 1 ||
               (sleeps > 0 && (double)sleeps < WHILE_THEY_GROW + EACH_SECOND * seconds),
           "%ld sleeps in %.1f s", sleeps, seconds);
}

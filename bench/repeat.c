/* usage: repeat BYTES CALLS MICROSECONDS
 * Repeats one allreduce, with a pause of that length before each, for tools that count.
 * The last rank prints the share of a core that it used. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tutti.h>
#include <unistd.h>

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(int argc, char **argv)
{
    tutti_comm *world = NULL;
    if (argc != 4 || tutti_init(NULL, &world) != TUTTI_OK)
        return 2;
    size_t count = strtoul(argv[1], NULL, 10) / sizeof(float);
    long calls = strtol(argv[2], NULL, 10);
    useconds_t delay = (useconds_t)strtoul(argv[3], NULL, 10);
    float *data = calloc(2 * count, sizeof *data);
    tutti_status status = data ? tutti_barrier(world) : TUTTI_ERR_RESOURCE;

    double wall = seconds(CLOCK_MONOTONIC);
    double used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    for (long call = 0; call < calls && status == TUTTI_OK; call++) {
        if (delay)
            usleep(delay);
        status = tutti_allreduce(data, data + count, count, TUTTI_F32, TUTTI_SUM, world);
    }
    if (tutti_rank(world) == tutti_size(world) - 1)
        printf("%.1f%% of a core\n", 100 * (seconds(CLOCK_PROCESS_CPUTIME_ID) - used) /
                                         (seconds(CLOCK_MONOTONIC) - wall));
    bool has_ended = tutti_finalize(world) == TUTTI_OK;
    free(data);
    return status != TUTTI_OK || !has_ended;
}

/* usage: scarcity HOSTS RANK
 * Runs a small job again and again, each time with the next of that rank's allocations, system
 * calls and verbs calls failing. Every rank must get right results or an error, and give everything
 * back.
 */
#include <dlfcn.h>

#include "../model/counters.h"
#include "../support/holdings.h"
#include "mem/watch.h"
#include "sabotage.h"
#include "steps.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        if ((call) != TUTTI_OK)                                                                    \
            return false;                                                                          \
    } while (0)

struct plan {
    int victim;
    struct sabotage sabotage;
    atomic_int failures;
};

static bool use_window(tutti_comm *comm)
{
    tutti_window *window = NULL;
    uint64_t old = 1;
    TRY(tutti_window_create(8, TUTTI_IN_NIC_MEMORY, comm, &window));
    TRY(tutti_fetch_add(5, &old, (tutti_rank(comm) + 1) % tutti_size(comm), 0, window));
    TRY(tutti_flush(window));
    EXPECT(old == 0, "got %lu", (unsigned long)old);
    TRY(tutti_window_free(window));
    return true;
}

static bool use_everything(tutti_comm *world)
{
    static int32_t large[30000];
    static int32_t got[MOST_MEMBERS];
    static const size_t ones[MOST_MEMBERS] = {1, 1, 1, 1, 1, 1, 1, 1};
    int rank = tutti_rank(world);
    int size = tutti_size(world);
    tutti_comm *copy = NULL;
    tutti_request *request = NULL;
    TRY(take_step(world, 1, 0));
    TRY(tutti_comm_dup(world, &copy));
    TRY(tutti_barrier(copy));
    void *shared = NULL;
    TRY(tutti_alloc(sizeof large, world, &shared));
    TRY(tutti_bcast(rank == 0 ? shared : large, LENGTH(large), TUTTI_I32, 0, copy));
    TRY(tutti_free(shared, world));
    large[LENGTH(large) - 1] = 1;
    TRY(tutti_iallreduce(large, large, LENGTH(large), TUTTI_I32, TUTTI_SUM, copy, &request));
    TRY(tutti_wait(&request));
    EXPECT(large[LENGTH(large) - 1] == size, "got %d", large[LENGTH(large) - 1]);
    TRY(tutti_allgatherv(&rank, 1, got, ones, NULL, TUTTI_I32, world));
    EXPECT(got[size - 1] == size - 1, "got %d", got[size - 1]);
    TRY(tutti_send(&rank, 1, TUTTI_I32, (rank + 1) % size, 0, world));
    TRY(tutti_recv(got, 1, TUTTI_I32, (rank + size - 1) % size, 0, world, NULL));
    if (!use_window(world))
        return false;
    TRY(tutti_comm_shrink(copy, NULL, &copy));
    TRY(tutti_barrier(copy));
    return true;
}

static void expect_idle_model(void)
{
    const char *transports = getenv("TUTTI_TRANSPORTS");
    if (!transports || !strstr(transports, "verbs"))
        return;
    void *model = dlopen("libibverbs.so.1", RTLD_NOW);
    ((void (*)(void *))dlsym(model, "ibv_free_device_list"))(
        ((void *(*)(int *))dlsym(model, "ibv_get_device_list"))(NULL));
    struct model_counters held =
        ((__typeof__(verbs_model_counters) *)dlsym(model, "verbs_model_counters"))();
    EXPECT(held.queue_pairs == 0 && held.registered_bytes == 0 && held.device_memory_bytes == 0,
           "the device still holds something");
}

static void work(const tutti_options *options, void *argument)
{
    struct plan *plan = argument;
    /* Its one descriptor and thread serve the process for life. */
    tt_watcher_open(&(struct tt_watcher){0});
    int descriptors = count_descriptors();
    tutti_comm *world = NULL;
    sabotage_begin(options->group->rank == plan->victim ? &plan->sabotage : NULL);
    bool has_worked = tutti_init(options, &world) == TUTTI_OK && use_everything(world);
    EXPECT(has_worked || *tutti_last_error(), "an error without a message");
    if (world)
        has_worked &= tutti_finalize(world) == TUTTI_OK;
    sabotage_begin(NULL);
    plan->failures += !has_worked;
    EXPECT(blocks_held() == 0, "%ld blocks are left", blocks_held());
    EXPECT(count_descriptors() == descriptors && count_shared_mappings() == 0, "something is left");
    expect_idle_model();
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3, "a letter for each rank's host, and the rank whose calls fail");
    struct plan *plan = share(sizeof *plan);
    int turn = 0;
    int errors = 0;
    do {
        *plan = (struct plan){(int)strtol(argv[2], NULL, 10), {turn++}};
        struct crew crew = {(int)strlen(argv[1]), argv[1], work, plan};
        crew_start(&crew);
        EXPECT(crew_wait(&crew, 60), "it hung after call %d, %s", turn - 1, plan->sabotage.failed);
        for (int rank = 0; rank < crew.size; rank++)
            EXPECT(crew.statuses[rank] == 0, "rank %d ended with %#x after call %d, %s", rank,
                   crew.statuses[rank], turn - 1, plan->sabotage.failed);
        errors += plan->failures > 0;
    } while (*plan->sabotage.failed);
    EXPECT(plan->failures == 0 && errors > 0, "it fails with sabotage, and only then");
    printf("%d calls failed in turn: %d gave an error, and the rest a fallback\n", turn - 1,
           errors);
    return 0;
}

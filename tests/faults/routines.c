/* A familiar small call between nodes runs as a routine. If that must hand over to a request, and
 * there is no memory for one, it leaves nothing that could still write to the program's buffer. */
#include "core/job.h"
#include "crew.h"
#include "engine/run.h"

enum {
    ROOT = 1,
    TRIES = 200
};

struct plan {
    atomic_int calls_begun_by_root;
    atomic_bool has_given_up;
};

static _Thread_local bool is_out_of_memory;

void *__real_calloc(size_t count, size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes)
{
    return is_out_of_memory ? NULL : __real_calloc(count, bytes);
}

/* A routine needs none, so whether they come back shows which way a call took. */
static void forget_schedules(struct tt_context *context)
{
    tt_cache_destroy(&context->cache);
    context->cache = (struct tt_cache){0};
}

static void repeat_with_early_root(struct plan *plan, tutti_comm *world)
{
    bool is_root = tutti_rank(world) == ROOT;
    int routines = 0;
    for (int call = 1; call <= TRIES; call++) {
        int32_t value = is_root ? call : 0;
        plan->calls_begun_by_root += is_root;
        while (plan->calls_begun_by_root < call)
            usleep(100);
        usleep(is_root ? 0 : 500);
        forget_schedules(&world->context);
        EXPECT_OK(tutti_bcast(&value, 1, TUTTI_I32, ROOT, world));
        EXPECT(value == call, "got %d in call %d", value, call);
        routines += !world->context.cache.entries;
    }
    EXPECT(is_root || (routines > 0 && routines < TRIES), "%d calls were routines", routines);
}

static void fail_to_hand_over(struct plan *plan, tutti_comm *world)
{
    struct tt_context *context = &world->context;
    int32_t value = 0;
    forget_schedules(context);
    is_out_of_memory = true;
    tutti_status status = tutti_bcast(&value, 1, TUTTI_I32, ROOT, world);
    is_out_of_memory = false;
    EXPECT(status == TUTTI_ERR_RESOURCE, "status %d: %s", status, tutti_last_error());
    EXPECT(strstr(tutti_last_error(), "schedules"), "%s", tutti_last_error());

    const struct tt_headway *headway = &context->routines.headway;
    EXPECT(headway->run && headway->transfers > 0, "the routine had not begun");
    const struct tt_transfer *transfers =
        (void *)((char *)headway->run->memory + context->routines.latest->transfers_at);
    for (int i = 0; i < headway->transfers; i++)
        EXPECT(transfers[i].done, "transfer %d is still open", i);
    plan->has_given_up = true;
}

static void work(const tutti_options *options, void *argument)
{
    struct plan *plan = argument;
    tutti_comm *world = NULL;
    EXPECT_OK(tutti_init(options, &world));
    repeat_with_early_root(plan, world);
    if (tutti_rank(world) != ROOT)
        fail_to_hand_over(plan, world);
    while (!plan->has_given_up)
        usleep(100);
    tutti_finalize(world);
}

int main(void)
{
    struct crew crew = {2, "ab", work, share(sizeof(struct plan))};
    crew_start(&crew);
    EXPECT(crew_wait(&crew, 60), "it hung");
    for (int rank = 0; rank < crew.size; rank++)
        EXPECT(crew.statuses[rank] == 0, "rank %d ended with %#x", rank, crew.statuses[rank]);
    return 0;
}

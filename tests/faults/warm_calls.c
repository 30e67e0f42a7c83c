/* A call between nodes that has been made before needs no memory, whether its root moves or is
 * late. A new one for which there is none fails, and leaves nothing that could write to its buffer.
 */
#include "crew.h"

enum {
    LAPS = 50
};

static _Thread_local bool is_out_of_memory;

void *__real_calloc(size_t count, size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes)
{
    return is_out_of_memory ? NULL : __real_calloc(count, bytes);
}

static void broadcast_from_each(tutti_comm *world, int32_t lap)
{
    for (int root = 0; root < tutti_size(world); root++) {
        bool is_root = tutti_rank(world) == root;
        int32_t value = is_root ? lap : -1;
        usleep(is_root == lap % 2 ? 500 : 0);
        EXPECT_OK(tutti_bcast(&value, 1, TUTTI_I32, root, world));
        EXPECT(value == lap, "got %d in lap %d", value, lap);
    }
}

static void work(const tutti_options *options, void *argument)
{
    atomic_bool *has_failed = argument;
    tutti_comm *world = NULL;
    tutti_comm *other = NULL;
    EXPECT_OK(tutti_init(options, &world));
    EXPECT_OK(tutti_comm_dup(world, &other));
    for (int32_t lap = 0; lap < LAPS; lap++) {
        is_out_of_memory = lap >= LAPS / 2;
        broadcast_from_each(world, lap);
    }
    is_out_of_memory = tutti_rank(world) == 0;
    int64_t value = tutti_rank(world);
    while (tutti_rank(world) == 1 && !*has_failed)
        usleep(100);
    tutti_status status = tutti_bcast(&value, 1, TUTTI_I64, 1, world);
    is_out_of_memory = false;
    *has_failed = true;
    EXPECT(tutti_rank(world) == 1 ||
               (status == TUTTI_ERR_RESOURCE && strstr(tutti_last_error(), "schedules")),
           "status %d: %s", status, tutti_last_error());
    EXPECT_OK(tutti_barrier(other));
    EXPECT(value == tutti_rank(world), "the failed call has written to its buffer");
    tutti_finalize(world);
}

int main(void)
{
    struct crew crew = {2, "ab", work, share(sizeof(atomic_bool))};
    crew_start(&crew);
    EXPECT(crew_wait(&crew, 60), "it hung");
    for (int rank = 0; rank < crew.size; rank++)
        EXPECT(crew.statuses[rank] == 0, "rank %d ended with %#x", rank, crew.statuses[rank]);
    return 0;
}

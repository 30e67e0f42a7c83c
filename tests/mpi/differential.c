/* usage: differential SEED STEPS FILE
 * A random MPI program. Rank r writes a line for each step to FILE.r, with a hash of its
 * buffers, gaps included. The lines must be the same with and without the interposer. */
#include "differential.h"

#include <inttypes.h>

enum {
    COMMS = 6
};

static MPI_Comm comms[COMMS];
static uint64_t step_seed;
static int world_rank;
static uint64_t shared_state;
static uint64_t own_state;

static int draw(uint64_t *state, int bound)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((*state >> 33) % (uint64_t)bound);
}

int shared_choice(int bound)
{
    return draw(&shared_state, bound);
}

int own_choice(int bound)
{
    return draw(&own_state, bound);
}

void reseed(int call)
{
    shared_state = (step_seed + ((uint64_t)call << 24)) * UINT64_C(0x9e3779b97f4a7c15);
    own_state = shared_state ^ (uint64_t)(world_rank + 1) * UINT64_C(0xc2b2ae3d27d4eb4f);
}

int shared_count(void)
{
    static const int bounds[] = {1, 3, 3, 10, 10, 100, 1000, 12000};
    return shared_choice(bounds[shared_choice(LENGTH(bounds))]);
}

void absorb(struct step *step, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        step->hash = (step->hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
}

struct twin make_twin(void *host, size_t bytes)
{
    struct twin twin = twin_of(host, bytes, own_state >> 33);
    twin_upload(&twin);
    return twin;
}

/* A message and a non-blocking collective stay open across the blocking call. */
static const char *with_traffic(struct step *step)
{
    static int sent[1 << 16];
    static int received[LENGTH(sent)];
    int sum = step->rank;
    MPI_Request requests[3];
    sent[LENGTH(sent) - 1] = own_choice(1000);
    MPI_Irecv(received, LENGTH(sent), MPI_INT, (step->rank + 1) % step->size, 0, step->comm,
              &requests[0]);
    MPI_Isend(sent, LENGTH(sent), MPI_INT, (step->rank + step->size - 1) % step->size, 0,
              step->comm, &requests[1]);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, step->comm, &requests[2]);
    int early = own_choice(2);
    for (int i = 0; i < early; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    MPI_Barrier(step->comm);
    for (int i = early; i < 3; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    absorb(step, &sum, sizeof sum);
    absorb(step, &received[LENGTH(sent) - 1], sizeof(int));
    return "barrier";
}

void draw_call(struct step *step)
{
    step->comm = comms[shared_choice(COMMS)];
    MPI_Comm_rank(step->comm, &step->rank);
    MPI_Comm_size(step->comm, &step->size);
    step->root = shared_choice(step->size);
    step->in_place = shared_choice(3) == 0;
    step->is_large = own_choice(2);
}

static const char *take_step(struct step *step)
{
    int kind = shared_choice(36);
    if (kind < 3)
        return replace_comm(&comms[1 + shared_choice(COMMS - 1)]);
    if (kind >= 13)
        return fly(step);
    draw_call(step);
    if (kind < 5)
        return with_traffic(step);
    if (kind == 5)
        return call_from_callbacks(step);
    if (kind == 6)
        return reduce_on_threads(step);
    if (kind < 10)
        return pass_forbidden_buffers(step);
    return move_nested_type(step);
}

int main(int argc, char **argv)
{
    int size = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(argc == 4 && size <= MOST_RANKS, "a seed, steps and a file, and few ranks");
    open_gpu_if_wanted(0);
    char path[4096];
    snprintf(path, sizeof path, "%s.%d", argv[3], world_rank);
    FILE *file = fopen(path, "w");
    EXPECT(file, "cannot write %s", path);
    comms[0] = MPI_COMM_WORLD;
    for (int i = 1; i < COMMS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (long i = 0; i < strtol(argv[2], NULL, 10); i++) {
        /* Communicators of different sizes draw different amounts, so each step starts afresh. */
        step_seed = strtoull(argv[1], NULL, 10) << 32 | (uint64_t)i;
        reseed(0);
        struct step step = {0};
        const char *name = take_step(&step);
        fprintf(file, "%ld %s on %d%s: %016" PRIx64 "\n", i, name, step.size,
                step.in_place ? " in place" : "", step.hash);
    }
    EXPECT(fclose(file) == 0, "cannot write %s", path);
    return MPI_Finalize();
}

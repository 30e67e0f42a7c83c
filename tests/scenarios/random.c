/* Seeded random programs. SEED and STEPS in the environment choose another, or a longer one. */
#include <pthread.h>

#include "call.h"

enum {
    COMMS = 5,
    IN_FLIGHT = 12,
    THREADS = 3,
};

struct program {
    uint64_t shared; /* random numbers that all ranks draw alike */
    uint64_t own;
    int steps;
    tutti_comm *comms[COMMS];
    struct trial trials[IN_FLIGHT];
    bool is_in_flight[IN_FLIGHT];
};

static int number_from(const char *variable, int fallback)
{
    const char *value = getenv(variable);
    return value ? (int)strtol(value, NULL, 10) : fallback;
}

static struct call draw_call(uint64_t *random, int size)
{
    struct call call = {(enum kind)random_below(random, KINDS)};
    do {
        call.inputs.type = 1 + random_below(random, AFFINE);
        call.inputs.op = 1 + random_below(random, ADD_UP);
        /* Or else these would be rare. */
        if (random_below(random, 400) < 20)
            call.inputs = (struct inputs){AFFINE, COMPOSE};
    } while (!kind_fits(call.kind, call.inputs));
    call.inputs.seed = next_random(random) >> 8;
    call.inputs.is_wild = number_from("TUTTI_REPRODUCIBLE", 0) && call.inputs.op != TUTTI_AVG;
    size_t largest = (size_t)number_from("LARGEST", 400000) / reference_size(call.inputs.type);
    call.count =
        (size_t)random_below(random, (int)largest / (call.kind >= ALLGATHER ? size : 1) + 1);
    call.count >>= random_below(random, 16);
    call.root = random_below(random, size);
    call.in_place = random_below(random, 2);
    call.form = (enum form)random_below(random, FORMS);
    return call;
}

/* Each rank ends its requests in an order of its own, some by polling. */
static void finish(struct program *program, int slot)
{
    if (!program->is_in_flight[slot])
        return;
    for (int finished = random_below(&program->own, 2); !finished;)
        EXPECT_OK(tutti_test(&program->trials[slot].request, &finished));
    trial_finish(&program->trials[slot], false);
    program->is_in_flight[slot] = false;
}

static void start_call(struct program *program, tutti_comm *comm)
{
    /* Parts of a split differ in size, so they must not draw from the shared numbers directly. */
    uint64_t random = next_random(&program->shared);
    struct call call = draw_call(&random, tutti_size(comm));
    if (call.form == BLOCKING || random_below(&random, 8) == 0) {
        check_call(&call, comm);
        return;
    }
    int slot = random_below(&program->own, IN_FLIGHT);
    finish(program, slot);
    trial_start(&program->trials[slot], &call, comm);
    program->is_in_flight[slot] = true;
}

/* The old one is freed with its requests still in flight. */
static void replace_comm(struct program *program, tutti_comm *parent)
{
    tutti_comm **comm = &program->comms[1 + random_below(&program->shared, COMMS - 1)];
    tutti_comm *old = *comm;
    int way = random_below(&program->shared, 4);
    if (way == 0)
        EXPECT_OK(tutti_comm_dup(parent, comm));
    else if (way == 1)
        EXPECT_OK(tutti_comm_split_node(parent, comm));
    else
        EXPECT_OK(tutti_comm_split(parent, way == 2 ? 0 : random_below(&program->own, 2),
                                   random_below(&program->own, 9), comm));
    if (old)
        EXPECT_OK(tutti_comm_free(old));
}

static void shift_messages(struct program *program, tutti_comm *comm)
{
    int rank = tutti_rank(comm);
    int size = tutti_size(comm);
    int distance = random_below(&program->shared, size);
    int tag = random_below(&program->shared, 3);
    size_t count = (size_t)random_below(&program->shared, number_from("LARGEST", 400000) / 4);
    count >>= random_below(&program->shared, 16);
    uint32_t *sent = allocate(2 * count * sizeof *sent);
    uint32_t *got = sent + count;
    for (size_t i = 0; i < count; i++)
        sent[i] = (uint32_t)(i * 100) + (uint32_t)rank;
    struct twin twin = twin_of(sent, 2 * count * sizeof *sent, (uint64_t)rank * 7919 + count);
    twin_upload(&twin);
    tutti_request *request = NULL;
    int from = (rank - distance + size) % size;
    EXPECT_OK(tutti_isend(twin_address(&twin, sent), count, TUTTI_U32, (rank + distance) % size,
                          tag, comm, &request));
    EXPECT_OK(tutti_recv(twin_address(&twin, got), count, TUTTI_U32, from, tag, comm, NULL));
    EXPECT_OK(tutti_wait(&request));
    twin_download(&twin);
    twin_free(&twin);
    for (size_t i = 0; i < count; i++)
        EXPECT(got[i] == i * 100 + (size_t)from, "at %zu", i);
    free(sent);
}

static void *play(void *argument)
{
    struct program *program = argument;
    for (int step = 0; step < program->steps; step++) {
        tutti_comm *comm = program->comms[random_below(&program->shared, COMMS)];
        int choice = random_below(&program->shared, 20);
        if (random_below(&program->own, 30) == 0)
            usleep((useconds_t)random_below(&program->own, 4000));
        if (!comm || choice == 0)
            replace_comm(program,
                         comm && random_below(&program->shared, 3) == 0 ? comm : program->comms[0]);
        else if (choice < 3)
            shift_messages(program, comm);
        else
            start_call(program, comm);
    }
    for (int slot = 0; slot < IN_FLIGHT; slot++)
        finish(program, slot);
    for (int i = 1; i < COMMS; i++)
        if (program->comms[i])
            EXPECT_OK(tutti_comm_free(program->comms[i]));
    return NULL;
}

static struct program program_on(tutti_comm *comm, int number)
{
    uint64_t seed = (uint64_t)number_from("SEED", 1) * 100 + (uint64_t)number;
    return (struct program){
        seed, seed * 1000003 + (uint64_t)tutti_rank(comm), number_from("STEPS", 600), {comm}};
}

void random_program(tutti_comm *world)
{
    struct program program = program_on(world, 0);
    play(&program);
}

void random_threads(tutti_comm *world)
{
    struct program programs[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        tutti_comm *comm = NULL;
        EXPECT_OK(tutti_comm_dup(world, &comm));
        programs[i] = program_on(comm, 1 + i);
        programs[i].steps /= THREADS;
        EXPECT(pthread_create(&threads[i], NULL, play, &programs[i]) == 0, "no thread");
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

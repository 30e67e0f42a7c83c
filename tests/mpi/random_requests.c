/* Several collectives under way at once, among sends and receives. Each rank starts the persistent
 * ones in an order of its own, and ends them all by any of MPI's calls. */
#include "differential.h"

enum {
    MOST_CALLS = 5,
    MOST_REQUESTS = 3 * MOST_CALLS,
    MESSAGE_INTS = 1 << 15,
};

struct flight {
    int calls;
    int count;
    unsigned seed; /* what it draws with this may depend on timing */
    MPI_Request requests[MOST_REQUESTS];
    int runs[MOST_REQUESTS]; /* that a persistent one has left; else 0 */
    bool is_persistent[MOST_REQUESTS];
    int tags[MOST_REQUESTS]; /* of a receive, or -1 */
    bool is_active[MOST_REQUESTS];
};

static MPI_Request *add_request(struct flight *flight, int runs, int tag)
{
    int at = flight->count++;
    flight->runs[at] = runs;
    flight->is_persistent[at] = runs > 0;
    flight->is_active[at] = runs == 0;
    flight->tags[at] = tag;
    return &flight->requests[at];
}

MPI_Request *next_request(const struct step *step)
{
    return add_request(step->flight, step->form == PERSISTENT ? step->runs : 0, -1);
}

static void note_end(struct flight *flight, int at, const MPI_Status *status)
{
    EXPECT(flight->is_active[at], "request %d ends only once", at);
    EXPECT(flight->tags[at] < 0 || status->MPI_TAG == flight->tags[at], "the status of %d", at);
    EXPECT((flight->requests[at] != MPI_REQUEST_NULL) == flight->is_persistent[at],
           "the handle of %d", at);
    flight->is_active[at] = false;
}

static void start_idle(struct flight *flight)
{
    MPI_Request idle[MOST_REQUESTS];
    int count = 0;
    for (int i = 0, turn = rand_r(&flight->seed) % MOST_REQUESTS; i < flight->count; i++) {
        int at = (i + turn) % flight->count;
        if (flight->runs[at] == 0)
            continue;
        flight->runs[at]--;
        flight->is_active[at] = true;
        if (rand_r(&flight->seed) % 2)
            MPI_Start(&flight->requests[at]);
        else
            idle[count++] = flight->requests[at];
    }
    MPI_Startall(count, idle);
}

static void end_one(struct flight *flight, int way)
{
    int at = rand_r(&flight->seed) % flight->count;
    int has_ended = 1;
    MPI_Status status;
    if (way == 0)
        MPI_Wait(&flight->requests[at], &status);
    else if (way == 1)
        MPI_Test(&flight->requests[at], &has_ended, &status);
    else
        MPI_Request_get_status(flight->requests[at], &has_ended, &status);
    EXPECT(has_ended || flight->is_active[at], "an idle request counts as complete");
    if (way == 2 && has_ended) {
        MPI_Test(&flight->requests[at], &has_ended, &status);
        EXPECT(has_ended, "a complete request stays so");
    }
    if (has_ended && flight->is_active[at])
        note_end(flight, at, &status);
}

/* At least one request is active. */
static void end_some(struct flight *flight)
{
    MPI_Status statuses[MOST_REQUESTS];
    int indices[MOST_REQUESTS];
    int count = 1;
    int way = rand_r(&flight->seed) % 16;
    if (way < 2)
        MPI_Waitany(flight->count, flight->requests, indices, statuses);
    else if (way < 4)
        MPI_Testany(flight->count, flight->requests, indices, &count, statuses);
    else if (way < 6)
        MPI_Waitsome(flight->count, flight->requests, &count, indices, statuses);
    else if (way < 8)
        MPI_Testsome(flight->count, flight->requests, &count, indices, statuses);
    else if (way == 8)
        MPI_Waitall(flight->count, flight->requests, statuses);
    else if (way < 11)
        MPI_Testall(flight->count, flight->requests, &count, statuses);
    else
        end_one(flight, way % 3);
    EXPECT(count != MPI_UNDEFINED && (way >= 8 || count == 0 || *indices != MPI_UNDEFINED),
           "one is active");
    for (int i = 0; way < 8 && i < count; i++)
        note_end(flight, indices[i], &statuses[i]);
    for (int at = 0; way >= 8 && way < 11 && count && at < flight->count; at++)
        if (flight->is_active[at])
            note_end(flight, at, &statuses[at]);
}

static bool has_active(const struct flight *flight)
{
    for (int at = 0; at < flight->count; at++)
        if (flight->is_active[at])
            return true;
    return false;
}

static void land(struct flight *flight)
{
    for (start_idle(flight); has_active(flight); start_idle(flight))
        while (has_active(flight))
            end_some(flight);
    for (int at = 0; at < flight->count; at++)
        if (flight->is_persistent[at])
            MPI_Request_free(&flight->requests[at]);
}

static const char *wait_for_all(struct step *step)
{
    EXPECT(IN_ANY_FORM(Barrier, Ibarrier, , step->comm) == MPI_SUCCESS, "a barrier");
    see_through(step);
    return "barrier";
}

static const char *call_something(struct step *step)
{
    int kind = shared_choice(24);
    draw_call(step);
    step->form = (enum form)shared_choice(FORMS);
    step->runs = step->form == PERSISTENT ? 1 + shared_choice(2) : 1;
    if (kind == 0)
        return wait_for_all(step);
    return kind < 6    ? exchange_with_neighbors(step)
           : kind < 16 ? move_something(step)
                       : reduce_something(step);
}

/* Messages go round the world, and their ends are not all requests. */
static void go_on_among_messages(struct step *step)
{
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int tag = 100 + step->flight->calls;
    int count = shared_choice(2) ? 1 : MESSAGE_INTS;
    int *data = allocate(2 * (size_t)count * sizeof *data);
    int from = (rank + 1) % size;
    int to = (rank + size - 1) % size;
    int way = own_choice(4);
    data[count - 1] = own_choice(1000);
    if (way == 0) {
        MPI_Sendrecv(data, count, MPI_INT, to, tag, data + count, count, MPI_INT, from, tag,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (way == 1) {
        MPI_Isend(data, count, MPI_INT, to, tag, MPI_COMM_WORLD, add_request(step->flight, 0, -1));
        MPI_Probe(from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(data + count, count, MPI_INT, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(data + count, count, MPI_INT, from, tag, MPI_COMM_WORLD,
                  add_request(step->flight, 0, tag));
        MPI_Isend(data, count, MPI_INT, to, tag, MPI_COMM_WORLD, add_request(step->flight, 0, -1));
    }
    call_something(step);
    absorb(step, &data[2 * count - 1], sizeof *data);
    free(data);
}

/* Ranks in different communicators have drawn different amounts, so each call starts afresh. */
void see_through(struct step *step)
{
    struct flight *flight = step->flight;
    struct step outer = *step;
    reseed(++flight->calls);
    if (flight->calls == MOST_CALLS || shared_choice(2))
        land(flight);
    else if (shared_choice(2))
        go_on_among_messages(step);
    else
        call_something(step);
    outer.hash = step->hash;
    *step = outer;
}

const char *fly(struct step *step)
{
    struct flight flight = {.seed = (unsigned)own_choice(1 << 30)};
    step->flight = &flight;
    const char *name = call_something(step);
    step->flight = NULL;
    return name;
}

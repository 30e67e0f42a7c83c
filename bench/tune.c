#include "tune.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "measure.h"
#include "samples.h"

enum {
    MOST_SAMPLES = 400,
    FEWEST_SAMPLES = 5,
    BURST = 16,
    LARGE = 1 << 20,
    FILE_TEXT = 2048,
    FEWEST_NODES_FOR_UPLINKS = 4,
};
#define SECONDS_PER_FIGURE 0.5

/* Two ranks that talk, with the first failure of their calls. */
struct pair {
    tutti_comm *comm;
    int peer;
    char *in;
    char *out;
    tutti_status status;
};

/* Returns the seconds of the part that counts, as rank 0 saw them. */
typedef double probe_fn(struct pair *pair);

static void keep(struct pair *pair, tutti_status status)
{
    if (pair->status == TUTTI_OK)
        pair->status = status;
}

static double seconds_since(int64_t start)
{
    return (double)(tt_now() - start) / TT_SECOND;
}

/* Rank 0 sends the messages, and its peer acknowledges them. */
static double send_and_hear_back(struct pair *pair, int messages, size_t bytes, double *sending)
{
    int64_t start = tt_now();
    for (int i = 0; i < messages; i++)
        keep(pair, pair->peer == 1
                       ? tutti_send(pair->in, bytes, TUTTI_U8, 1, 0, pair->comm)
                       : tutti_recv(pair->out, bytes, TUTTI_U8, 0, 0, pair->comm, NULL));
    *sending = seconds_since(start);
    keep(pair, pair->peer == 1 ? tutti_recv(pair->out, 8, TUTTI_U8, 1, 0, pair->comm, NULL)
                               : tutti_send(pair->in, 8, TUTTI_U8, 0, 0, pair->comm));
    return seconds_since(start);
}

static double one_way(struct pair *pair)
{
    double unused = 0;
    return send_and_hear_back(pair, 1, 8, &unused) / 2;
}

static double one_of_a_burst(struct pair *pair)
{
    double sending = 0;
    send_and_hear_back(pair, BURST, 8, &sending);
    return sending / BURST;
}

static void exchange(struct pair *pair, size_t bytes)
{
    tutti_request *requests[2] = {NULL, NULL};
    keep(pair,
         tutti_irecv(pair->out, bytes, TUTTI_U8, pair->peer, 0, pair->comm, NULL, &requests[0]));
    keep(pair, tutti_isend(pair->in, bytes, TUTTI_U8, pair->peer, 0, pair->comm, &requests[1]));
    keep(pair, tutti_waitall(2, requests));
}

static double large_exchange(struct pair *pair)
{
    int64_t start = tt_now();
    exchange(pair, LARGE);
    return seconds_since(start);
}

static double one_barrier(struct pair *pair)
{
    int64_t start = tt_now();
    for (int i = 0; i < BURST; i++)
        keep(pair, tutti_barrier(pair->comm));
    return seconds_since(start) / BURST;
}

static double large_copy(struct pair *pair)
{
    int64_t start = tt_now();
    keep(pair, tutti_bcast(pair->out, LARGE, TUTTI_U8, 1, pair->comm));
    return seconds_since(start);
}

static double large_reduction(struct pair *pair)
{
    int64_t start = tt_now();
    keep(pair, tutti_reduce(pair->in, pair->out, LARGE / sizeof(float), TUTTI_F32, TUTTI_SUM, 0,
                            pair->comm));
    return seconds_since(start);
}

static double median_of(struct pair *pair, probe_fn *probe)
{
    double samples[MOST_SAMPLES];
    size_t count = 0;
    int64_t start = tt_now();
    for (uint8_t goes_on = 1; goes_on && count < MOST_SAMPLES && pair->status == TUTTI_OK;) {
        samples[count++] = probe(pair);
        goes_on = count < FEWEST_SAMPLES || seconds_since(start) < SECONDS_PER_FIGURE;
        keep(pair, tutti_allreduce(&goes_on, &goes_on, 1, TUTTI_U8, TUTTI_LAND, pair->comm));
    }
    return count > 0 ? samples_percentile(samples, count, 50) : 1;
}

static void add_figure(char *text, const char *prefix, const char *name, double value,
                       const char *meaning)
{
    char setting[64];
    snprintf(setting, sizeof setting, "%s%s = %.4g", prefix, name, fmin(fmax(value, 1e-4), 1e6));
    tt_append(text, FILE_TEXT, "%-30s# %s\n", setting, meaning);
}

static void measure_pair(struct pair *pair, char *text)
{
    const char *transport = tutti_transport_to(pair->comm, pair->peer);
    double flight = median_of(pair, one_way);
    double overhead = fmin(median_of(pair, one_of_a_burst), 0.45 * flight);
    double moving = fmax(median_of(pair, large_exchange) - 3 * flight, flight);
    tt_append(text, FILE_TEXT, "\n# Messages over %s\n", transport);
    add_figure(text, transport, "_latency_us", (flight - 2 * overhead) * 1e6,
               "one way, less the overheads");
    add_figure(text, transport, "_overhead_us", overhead * 1e6, "of the CPU, at either end");
    add_figure(text, transport, "_gb_s", LARGE / moving / 1e9, "each way, while both are busy");
    if (strcmp(transport, "shm") != 0)
        return;
    tt_append(text, FILE_TEXT, "\n# Collectives within a node\n");
    add_figure(text, "", "node_step_us", median_of(pair, one_barrier) * 1e6,
               "one exchange of cache lines");
    add_figure(text, "", "copy_gb_s", LARGE / median_of(pair, large_copy) / 1e9,
               "from another core");
    add_figure(text, "", "reduce_gb_s", LARGE / median_of(pair, large_reduction) / 1e9,
               "of each operand but the first");
}

/* With the first rank that rank 0 reaches through shared memory, or the first that it does not. */
static tutti_status measure_link(tutti_comm *world, bool is_local, struct pair pair, char *text)
{
    int32_t partner = 1;
    while (partner < tutti_size(world) &&
           (strcmp(tutti_transport_to(world, partner), "shm") == 0) != is_local)
        partner++;
    keep(&pair, tutti_bcast(&partner, 1, TUTTI_I32, 0, world));
    bool takes_part =
        partner < tutti_size(world) && (tutti_rank(world) == 0 || tutti_rank(world) == partner);
    keep(&pair, tutti_comm_split(world, takes_part ? 0 : TUTTI_NOBODY, 0, &pair.comm));
    if (pair.comm) {
        pair.peer = 1 - tutti_rank(pair.comm);
        measure_pair(&pair, text);
        tutti_comm_free(pair.comm);
    }
    return pair.status;
}

/* ---- Uplinks ---- */

/* All ranks work at once, and the slowest counts. One with no peer only waits. */
static double slowest(struct pair *pair, size_t bytes, int times)
{
    keep(pair, tutti_barrier(pair->comm));
    int64_t start = tt_now();
    for (int i = 0; i < times && pair->peer >= 0; i++)
        exchange(pair, bytes);
    double seconds = seconds_since(start) / times;
    keep(pair, tutti_allreduce(&seconds, &seconds, 1, TUTTI_F64, TUTTI_MAX, pair->comm));
    return seconds;
}

static double slowest_large(struct pair *pair)
{
    return slowest(pair, LARGE, 2);
}

static double slowest_small(struct pair *pair)
{
    return slowest(pair, 8, BURST);
}

/* Returns the partner of `rank`, if the first `size` pair up at that distance, or -1. */
static int partner_at(int distance, int rank, int size)
{
    int partner = rank / distance % 2 ? rank - distance : rank + distance;
    return rank < size && partner < size ? partner : -1;
}

/* Nothing is assumed about where the nodes lie. They pair up at several distances, and the best
 * that one pair does alone is set against the worst that all do together. */
static void measure_uplinks(struct pair *pair, char *text)
{
    int rank = tutti_rank(pair->comm);
    int size = tutti_size(pair->comm);
    double alone = INFINITY;
    double together = 0;
    double nearest = INFINITY;
    double farthest = 0;
    for (int distance = size / 2; distance > 0; distance /= 2) {
        pair->peer = rank == 0 ? distance : rank == distance ? 0 : -1;
        alone = fmin(alone, median_of(pair, slowest_large));
        double flight = median_of(pair, slowest_small);
        nearest = fmin(nearest, flight);
        farthest = fmax(farthest, flight);
        pair->peer = partner_at(distance, rank, size);
        together = fmax(together, median_of(pair, slowest_large));
    }
    const char *transport = tutti_transport_to(pair->comm, rank == 0);
    tt_append(text, FILE_TEXT, "\n# Between the switches of these %d nodes\n", size);
    add_figure(text, transport, "_uplink_latency_us", (farthest - nearest) * 1e6,
               "more than within one");
    add_figure(text, transport, "_taper", fmax(together / alone, 1),
               "times as slow, if all nodes send");
}

/* With the first rank of each node. */
static tutti_status measure_fabric(tutti_comm *world, struct pair pair, char *text)
{
    bool is_first = true;
    for (int rank = 0; rank < tutti_rank(world); rank++)
        is_first &= strcmp(tutti_transport_to(world, rank), "shm") != 0;
    keep(&pair, tutti_comm_split(world, is_first ? 0 : TUTTI_NOBODY, 0, &pair.comm));
    if (!pair.comm)
        return pair.status;
    if (tutti_size(pair.comm) >= FEWEST_NODES_FOR_UPLINKS)
        measure_uplinks(&pair, text);
    tutti_comm_free(pair.comm);
    return pair.status;
}

/* By way of another name, so that a job that starts meanwhile never reads half a file. */
static bool save(const char *path, const char *text)
{
    char draft[4096 + 32];
    snprintf(draft, sizeof draft, "%.4096s.%d", path, getpid());
    FILE *file = fopen(draft, "wx");
    bool is_written = file && fputs(text, file) >= 0;
    if (file && fclose(file) == 0 && is_written && rename(draft, path) == 0) {
        printf("%s\n# Written to %s. To use it: export TUTTI_TUNING=its-full-path\n", text, path);
        return true;
    }
    fprintf(stderr, "tutti-bench: cannot write %s: %s\n", path, strerror(errno));
    if (file)
        unlink(draft);
    return false;
}

bool tune(const char *path, tutti_comm *world)
{
    if (tutti_size(world) < 2) {
        fprintf(stderr, "tutti-bench: --tune needs 2 ranks or more, best 2 on each of 2 nodes\n");
        return false;
    }
    char text[FILE_TEXT] = "";
    tt_append(text, sizeof text,
              "# The figures of Tutti's cost model, measured by tutti-bench %s --tune.\n"
              "# You may edit them. One that is left out keeps its default.\n"
              "format = 1\n",
              tutti_version());
    static char buffers[2][LARGE];
    struct pair pair = {.in = memset(buffers[0], 0, LARGE), .out = buffers[1]};
    bool is_measured = measure_link(world, true, pair, text) == TUTTI_OK &&
                       measure_link(world, false, pair, text) == TUTTI_OK &&
                       measure_fabric(world, pair, text) == TUTTI_OK;
    if (!is_measured)
        fprintf(stderr, "tutti-bench: %s\n", tutti_last_error());
    return all_ranks_agree(is_measured, world) && (tutti_rank(world) > 0 || save(path, text));
}

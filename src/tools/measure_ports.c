/* Each trial is a job of two nodes, in which one may use a single port and the other any. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "tools/check.h"

#define LARGE (2 * TT_MIB)
#define TRIAL_TIMEOUT "3"

enum {
    REPEATS = 5
};

struct pair {
    tutti_comm *leaders;
    int peer;
    bool is_tested; /* it is rank 0 of the trial */
};

static int swap_records(const void *mine, void *all, size_t bytes, void *context)
{
    const struct pair *pair = context;
    char *records = all;
    memcpy(records + (pair->is_tested ? 0 : bytes), mine, bytes);
    return tutti_send(mine, bytes, TUTTI_U8, pair->peer, 0, pair->leaders) != TUTTI_OK ||
           tutti_recv(records + (pair->is_tested ? bytes : 0), bytes, TUTTI_U8, pair->peer, 0,
                      pair->leaders, NULL) != TUTTI_OK;
}

/* Returns half of the quickest of a few round trips. */
static tutti_status time_trip(tutti_comm *trial, size_t bytes, double *nanoseconds)
{
    static char data[LARGE];
    int64_t quickest = INT64_MAX;
    for (int i = 0; i < REPEATS; i++) {
        int64_t start = tt_now();
        TT_TRY(tutti_bcast(data, bytes, TUTTI_U8, 0, trial));
        TT_TRY(tutti_bcast(data, bytes, TUTTI_U8, 1, trial));
        int64_t trip = tt_now() - start;
        quickest = trip < quickest ? trip : quickest;
    }
    *nanoseconds = (double)quickest / 2;
    return TUTTI_OK;
}

static void run_trial(struct pair *pair, struct tt_port_record *port, const char *all_nics)
{
    setenv("TUTTI_TRANSPORTS", port->mtu > 0 ? "verbs" : "tcp", 1);
    setenv("TUTTI_NICS", pair->is_tested && port->mtu > 0 ? port->name : all_nics, 1);
    tutti_group group = {sizeof group, !pair->is_tested, 2, swap_records, .context = pair};
    tutti_comm *trial = NULL;
    double small = 0;
    double large = 0;
    bool has_worked =
        tutti_init(&(tutti_options){sizeof(tutti_options), .group = &group}, &trial) == TUTTI_OK &&
        time_trip(trial, 8, &small) == TUTTI_OK && time_trip(trial, LARGE, &large) == TUTTI_OK;
    if (!has_worked && !*port->trouble)
        tt_append(port->trouble, sizeof port->trouble, "%s", tutti_last_error());
    if (has_worked && (double)LARGE / large > port->gigabytes_a_second) {
        port->gigabytes_a_second = (double)LARGE / large;
        port->microseconds = small / TT_MICROSECOND;
    }
    if (trial)
        tutti_finalize(trial);
}

static tutti_status test_each_other(tutti_comm *leaders, int peer, struct tt_node_record *own,
                                    const char *all_nics)
{
    static struct tt_node_record theirs;
    TT_TRY(tutti_send(own, sizeof *own, TUTTI_U8, peer, 1, leaders));
    TT_TRY(tutti_recv(&theirs, sizeof theirs, TUTTI_U8, peer, 1, leaders, NULL));
    for (int turn = 0; turn < 2; turn++) {
        struct pair pair = {leaders, peer, (tutti_rank(leaders) < peer) == (turn == 0)};
        struct tt_node_record *tested = pair.is_tested ? own : &theirs;
        for (int i = 0; i < tt_min_int(tested->port_count, TT_CHECKED_PORTS); i++)
            if (tested->ports[i].is_usable)
                run_trial(&pair, &tested->ports[i], all_nics);
    }
    return TUTTI_OK;
}

tutti_status tt_measure_ports(tutti_comm *leaders, struct tt_node_record *own)
{
    int rank = tutti_rank(leaders);
    int size = tutti_size(leaders);
    int sides[] = {(rank + 1) % size, (rank + size - 1) % size};
    char all_nics[TT_SETTING_MAX] = "";
    const char *given = getenv("TUTTI_NICS");
    tt_append(all_nics, sizeof all_nics, "%s", given ? given : "");
    setenv("TUTTI_TIMEOUT", TRIAL_TIMEOUT, 1);
    /* Even nodes turn to the next one first, and odd ones to the one before, so that pairs meet. */
    for (int i = 0; i < tt_min_int(size - 1, 2); i++)
        TT_TRY(test_each_other(leaders, sides[(rank + i) % 2], own, all_nics));
    setenv("TUTTI_NICS", all_nics, 1);
    return TUTTI_OK;
}

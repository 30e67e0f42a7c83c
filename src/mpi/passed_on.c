/* Counts the collectives that go to the host, for TUTTI_REPORT. */
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/interposer.h"

struct persistent {
    MPI_Request request;
    const char *name;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *persistents;
static atomic_bool has_persistents; /* until one has been made, MPI_Start takes no lock */

/* A large-count form counts with the usual one. Of several jobs, the latest reports the call. */
void tt_count_passed_on(const char *function)
{
    const struct tt_mpi_job *job = tt_interposer.jobs;
    char usual[32] = "";
    size_t length = strlen(function);
    if (strcmp(function + length - 2, "_c") == 0)
        function = memcpy(usual, function, length - 2);
    if (job && job->world)
        tt_tutti.count_passed_on(job->world, function);
}

static int by_request(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct persistent *)left)->request;
    uintptr_t b = (uintptr_t)((const struct persistent *)right)->request;
    return (a > b) - (a < b);
}

/* If there is no memory, its starts go uncounted. */
void tt_remember_passed_on(MPI_Request request, const char *function)
{
    struct persistent *entry = tt_setting_is_on("TUTTI_REPORT") ? malloc(sizeof *entry) : NULL;
    if (!entry)
        return;
    *entry = (struct persistent){request, function};
    has_persistents = true;
    pthread_mutex_lock(&lock);
    struct persistent **node = tsearch(entry, &persistents, by_request);
    if (!node || *node != entry)
        free(entry);
    pthread_mutex_unlock(&lock); // NOLINT(clang-analyzer-unix.Malloc): the tree holds the entry
}

static struct persistent *find(MPI_Request request)
{
    struct persistent **node = tfind(&(struct persistent){request, NULL}, &persistents, by_request);
    return node ? *node : NULL;
}

void tt_count_starts(int count, const MPI_Request *requests)
{
    if (!has_persistents || !requests)
        return;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < count; i++) {
        const struct persistent *entry = find(requests[i]);
        if (entry)
            tt_count_passed_on(entry->name);
    }
    pthread_mutex_unlock(&lock);
}

void tt_forget_passed_on(MPI_Request request)
{
    if (!has_persistents)
        return;
    pthread_mutex_lock(&lock);
    struct persistent *entry = find(request);
    if (entry)
        tdelete(entry, &persistents, by_request);
    pthread_mutex_unlock(&lock);
    free(entry);
}

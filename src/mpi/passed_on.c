/* Counts the collectives that always go to the host, for TUTTI_REPORT. A persistent one counts each
 * time that it is started. */
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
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

void tt_count_passed_on(const char *collective)
{
    if (tt_interposer.world.comm)
        tt_tutti.count_passed_on(tt_interposer.world.comm, collective);
}

/* A large-count form counts with the usual one. */
static void count_function(const char *name)
{
    char usual[32];
    size_t length = strlen(name);
    if (strcmp(name + length - 2, "_c") == 0) {
        snprintf(usual, sizeof usual, "%.*s", (int)length - 2, name);
        name = usual;
    }
    tt_count_passed_on(name);
}

static int by_request(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct persistent *)left)->request;
    uintptr_t b = (uintptr_t)((const struct persistent *)right)->request;
    return (a > b) - (a < b);
}

/* Notes a persistent collective's request. If there is no memory, its starts go uncounted. */
static void remember(MPI_Request request, const char *name)
{
    struct persistent *entry = malloc(sizeof *entry);
    if (!entry)
        return;
    *entry = (struct persistent){request, name};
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

static void count_starts(int count, const MPI_Request *requests)
{
    if (!has_persistents || !requests)
        return;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < count; i++) {
        const struct persistent *entry = find(requests[i]);
        if (entry)
            count_function(entry->name);
    }
    pthread_mutex_unlock(&lock);
}

static int start(MPI_Request *request)
{
    count_starts(1, request);
    return TT_HOSTS(Start)(request);
}

static int start_all(int count, MPI_Request *requests)
{
    count_starts(count, requests);
    return TT_HOSTS(Startall)(count, requests);
}

static int request_free(MPI_Request *request)
{
    if (has_persistents && request) {
        pthread_mutex_lock(&lock);
        struct persistent *entry = find(*request);
        if (entry)
            tdelete(entry, &persistents, by_request);
        pthread_mutex_unlock(&lock);
        free(entry);
    }
    return TT_HOSTS(Request_free)(request);
}

#define COUNTED(prefix, name, count)                                                               \
    static int pass_on_##prefix##_##name(TT_WORDS(count, tt_word))                                 \
    {                                                                                              \
        count_function(#name);                                                                     \
        return TT_CALL_WITH_WORDS(tt_hosts_function[TT_##prefix##_##name], count);                 \
    }

#define REMEMBERED(prefix, name, count)                                                            \
    static int pass_on_##prefix##_##name(TT_WORDS(count, tt_word))                                 \
    {                                                                                              \
        int result = TT_CALL_WITH_WORDS(tt_hosts_function[TT_##prefix##_##name], count);           \
        if (result == MPI_SUCCESS)                                                                 \
            remember(*(MPI_Request *)tt_pointer(w##count), #name);                                 \
        return result;                                                                             \
    }

TT_PASSED_ON(COUNTED)
TT_PERSISTENT(REMEMBERED)

/* Without a report, these calls go straight to the host. */
void tt_handle_passed_on(void)
{
    if (!tt_setting_is_on("TUTTI_REPORT"))
        return;
#define HANDLE(prefix, name, count) tt_handle(TT_##prefix##_##name, pass_on_##prefix##_##name);
    TT_PASSED_ON(HANDLE)
    TT_PERSISTENT(HANDLE)
    tt_handle(TT_MPI_Start, start);
    tt_handle(TT_MPI_Startall, start_all);
    tt_handle(TT_MPI_Request_free, request_free);
}

/* Collects the ranks' events, and writes them in Chrome's trace event format. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/report/trace.h"

enum {
    CLOCK_READINGS = 8
};

static tutti_status cannot_write(const char *path)
{
    return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot write the trace %.300s: %s", path,
                   tt_errno_text(errno));
}

tutti_status tt_trace_open(struct tt_job *job)
{
    const char *path = job->settings.trace_file;
    if (!*path)
        return TUTTI_OK;
    if (job->boot->rank == 0) {
        FILE *file = fopen(path, "ae");
        if (!file)
            return cannot_write(path);
        fclose(file);
    }
    job->trace = calloc(1, sizeof *job->trace);
    if (!job->trace)
        return TT_NO_MEMORY("the trace");
    job->trace->start = tt_now();
    return TUTTI_OK;
}

/* This prints whole numbers, since a locale may print a comma for the decimal point. */
static void print_microseconds(FILE *file, const char *key, int64_t nanoseconds)
{
    int64_t positive = nanoseconds > 0 ? nanoseconds : 0;
    fprintf(file, "\"%s\":%" PRId64 ".%03" PRId64 ",", key, positive / 1000, positive % 1000);
}

static void print_event(FILE *file, int rank, const struct tt_trace_event *event, int64_t start)
{
    const struct tt_signature *signature = &event->signature;
    char call[TT_SIGNATURE_TEXT];
    const char *name = !event->is_message
                           ? tt_collective_names[signature->collective % TT_COLLECTIVES]
                       : event->is_send ? "send"
                                        : "recv";
    fprintf(file, ",\n{\"name\":\"%s%s\",\"ph\":\"X\",\"pid\":1,\"tid\":%d,",
            event->is_wait ? "wait for " : "", name, rank + 1);
    print_microseconds(file, "ts", event->began - start);
    print_microseconds(file, "dur", event->ended - event->began);
    fprintf(file, "\"args\":{\"communicator\":\"%" PRIu32 ".%" PRIu32 "\",",
            (uint32_t)(event->context >> 32), (uint32_t)event->context);
    if (event->is_message)
        fprintf(file, "\"peer\":%d,\"bytes\":%" PRIu64 "}}", signature->root, signature->count);
    else
        fprintf(file, "\"call\":%" PRIu32 ",\"what\":\"%s\"}}", signature->call,
                tt_signature_text(signature, call));
}

static void print_row(FILE *file, const struct tt_job *job, int rank, size_t count, int64_t start)
{
    struct tt_host host = *tt_directory_host(&job->directory, rank);
    fprintf(file,
            ",\n{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":1,\"tid\":%d,"
            "\"args\":{\"name\":\"rank %d (",
            rank + 1, rank);
    for (const unsigned char *at = (const unsigned char *)host.name; *at; at++)
        fprintf(file, *at < ' ' || *at > '~' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    fputs(")\"}}", file);
    for (size_t i = 0; i < count; i++)
        print_event(file, rank, &job->trace->events[i], start);
}

/* Gives how far the rank's clock is ahead, by the quickest of a few round trips. */
static tutti_status compare_clocks(struct tt_job *job, int rank, int64_t *lead)
{
    int64_t quickest = INT64_MAX;
    for (int i = 0; i < CLOCK_READINGS; i++) {
        int64_t sent = tt_now();
        int64_t theirs = 0;
        TT_TRY(tutti_send(NULL, 0, TUTTI_U8, rank, 0, job->last_meeting));
        TT_TRY(tutti_recv(&theirs, 1, TUTTI_I64, rank, 0, job->last_meeting, NULL));
        int64_t trip = tt_now() - sent;
        if (trip < quickest && !tt_is_neighbour(&job->directory, rank))
            *lead = theirs - (sent + trip / 2);
        quickest = trip < quickest ? trip : quickest;
    }
    return TUTTI_OK;
}

static tutti_status hand_in(struct tt_job *job, size_t count)
{
    for (int i = 0; i < CLOCK_READINGS; i++) {
        TT_TRY(tutti_recv(NULL, 0, TUTTI_U8, 0, 0, job->last_meeting, NULL));
        TT_TRY(tutti_send(&(int64_t){tt_now()}, 1, TUTTI_I64, 0, 0, job->last_meeting));
    }
    return tutti_send(job->trace->events, count, tutti_opaque_type(sizeof(struct tt_trace_event)),
                      0, 0, job->last_meeting);
}

/* Takes each rank's events in turn. It does so even without a file, so that none is left
 * waiting. */
static tutti_status collect(FILE *file, struct tt_job *job)
{
    for (int rank = 1; rank < job->boot->size; rank++) {
        int64_t lead = 0;
        size_t count = 0;
        TT_TRY(compare_clocks(job, rank, &lead));
        TT_TRY(tutti_recv(job->trace->events, TT_TRACE_EVENTS,
                          tutti_opaque_type(sizeof(struct tt_trace_event)), rank, 0,
                          job->last_meeting, &count));
        if (file)
            print_row(file, job, rank, count, job->trace->start + lead);
    }
    return TUTTI_OK;
}

tutti_status tt_trace_write(struct tt_job *job)
{
    if (!job->trace)
        return TUTTI_OK;
    size_t count = tt_min(job->trace->added, TT_TRACE_EVENTS);
    int rank = job->boot->rank;
    if (job->has_met && rank > 0)
        return hand_in(job, count);
    char path[TT_SETTING_MAX + 16];
    snprintf(path, sizeof path, job->has_met ? "%s" : "%s.%d", job->settings.trace_file, rank);
    FILE *file = fopen(path, "we");
    if (!file) {
        int cause = errno;
        if (job->has_met)
            collect(NULL, job);
        errno = cause;
        return cannot_write(path);
    }
    fputs("[{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":1,\"args\":{\"name\":\"Tutti\"}}",
          file);
    print_row(file, job, rank, count, job->trace->start);
    tutti_status status = job->has_met ? collect(file, job) : TUTTI_OK;
    fputs("]\n", file);
    bool has_failed = ferror(file);
    return fclose(file) != 0 || has_failed ? cannot_write(path) : status;
}

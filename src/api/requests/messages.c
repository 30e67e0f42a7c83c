/* Sends and receives, in their three forms. */
#include "api/report/trace.h"
#include "api/requests/request.h"
#include "api/types.h"

struct arguments {
    bool is_send;
    const void *buffer;
    size_t count;
    tutti_type type;
    int peer;
    int tag;
    size_t *received;
    bool is_from_any; /* then `peer` is 0 */
    int *sender;
};

static tutti_status describe_derived(const struct arguments *arguments, struct tt_view *view,
                                     struct tt_message *message)
{
    struct tt_element element;
    struct tt_run run;
    TT_TRY(tt_find_derived(arguments->type, &element));
    TT_TRY(tt_run_of_array(&element, (uintptr_t)arguments->buffer, arguments->count, &run));
    message->bytes = run.count * run.bytes;
    message->unit = tt_max(element.size, 1);
    message->data = tt_pointer((uintptr_t)run.offset);
    if (tt_run_is_contiguous(&run) || arguments->peer == TUTTI_NOBODY)
        return TUTTI_OK;
    TT_TRY(tt_check_gapped(&run, "data"));
    TT_TRY(tt_runs_add(&view->runs, run));
    TT_TRY(tt_view_open(view));
    message->data = view->start;
    return TUTTI_OK;
}

static tutti_status describe(const struct arguments *arguments, const tutti_comm *comm,
                             struct tt_table *table, struct tt_request *request)
{
    struct tt_message *message = &request->message;
    request->is_message = true;
    message->data = (char *)arguments->buffer;
    message->unit = tt_type_size(arguments->type);
    if (tt_is_derived(arguments->type))
        TT_TRY(describe_derived(arguments, table->views, message));
    else
        TT_TRY(tt_check_count(arguments->count, arguments->type, &message->bytes));
    if (arguments->tag < 0)
        return TT_REFUSE("the tag %d is negative", arguments->tag);
    if (arguments->peer != TUTTI_NOBODY) {
        TT_TRY(tt_check_rank(arguments->peer, "peer", comm));
        TT_TRY(tt_check_buffer(message->data, message->bytes, "data"));
    }
    message->is_send = arguments->is_send;
    message->peer = arguments->is_from_any ? TT_ANY_PEER : arguments->peer;
    message->sender = arguments->sender;
    message->tag = arguments->tag;
    message->received = arguments->received;
    return TUTTI_OK;
}

static const char *name_of(const struct arguments *arguments)
{
    return arguments->is_send ? "send" : "recv";
}

static tutti_status refuse(const struct arguments *arguments, tutti_status status)
{
    return TT_FAIL(status, "%s: %s", name_of(arguments), tutti_last_error());
}

static tutti_status describe_and_run(const struct arguments *arguments, tutti_comm *comm)
{
    struct tt_request request;
    tutti_status status = describe(arguments, comm, &comm->table, &request);
    if (status != TUTTI_OK)
        return refuse(arguments, status);
    request.queue = &comm->queue;
    int64_t began = tt_trace_begin(comm->job);
    tt_request_start(&request);
    status = tt_request_wait(&request);
    tt_trace_end(comm->job, &request, began, false);
    return status;
}

static tutti_status run(const struct arguments *arguments, tutti_comm *comm)
{
    if (!comm)
        return refuse(arguments, TT_REFUSE("the communicator is null"));
    TT_TRY(tt_check_process(comm, name_of(arguments)));
    tutti_status status = describe_and_run(arguments, comm);
    tt_table_clear(&comm->table);
    return status;
}

static tutti_status make(const struct arguments *arguments, tutti_comm *comm, enum tt_form form,
                         tutti_request **request)
{
    if (request)
        *request = NULL;
    TT_TRY(tt_check_process(comm, name_of(arguments)));
    tutti_status status = tt_request_new(comm, form, request);
    if (request && status == TUTTI_OK)
        status = tt_request_submit(
            request, describe(arguments, comm, &(*request)->table, &(*request)->base));
    return status == TUTTI_OK ? TUTTI_OK : refuse(arguments, status);
}

#define THREE_FORMS(name, arguments, ...)                                                          \
    tutti_status tutti_##name(__VA_ARGS__)                                                         \
    {                                                                                              \
        return run(arguments, comm);                                                               \
    }                                                                                              \
    tutti_status tutti_i##name(__VA_ARGS__, tutti_request **request)                               \
    {                                                                                              \
        return make(arguments, comm, TT_NON_BLOCKING, request);                                    \
    }                                                                                              \
    tutti_status tutti_##name##_init(__VA_ARGS__, tutti_request **request)                         \
    {                                                                                              \
        return make(arguments, comm, TT_PERSISTENT, request);                                      \
    }

THREE_FORMS(send, (&(struct arguments){true, buffer, count, type, to, .tag = tag}),
            const void *buffer, size_t count, tutti_type type, int to, int tag, tutti_comm *comm)

THREE_FORMS(recv,
            (&(struct arguments){false, buffer, count, type, from, tag, .received = received}),
            void *buffer, size_t count, tutti_type type, int from, int tag, tutti_comm *comm,
            size_t *received)

THREE_FORMS(recv_any,
            (&(struct arguments){false, buffer, count, type, 0, tag, received, true, from}),
            void *buffer, size_t count, tutti_type type, int *from, int tag, tutti_comm *comm,
            size_t *received)

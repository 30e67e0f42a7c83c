/* Streams and events. Work is done only when somebody asks after it, and then one piece a time. */
#include "stand_in.h"

struct work {
    struct work *next;
    enum {
        COPY,
        KERNEL,
        EVENT,
        WAIT,
    } kind;
    char *to;
    const char *from; /* for a wait, the word */
    size_t bytes;     /* for a wait, the value */
    void *kept;       /* a kernel's parameter, or a source that was pageable */
    const struct program *program;
    unsigned blocks;
    unsigned threads;
};

struct stream {
    struct stream *next;
    struct work *first;
    uint64_t added;
    uint64_t done;
};

struct event {
    struct stream *stream;
    uint64_t position;
};

struct rows {
    size_t x;
    size_t y;
    int memory_type;
    void *host;
    char *address;
    void *array;
    size_t pitch;
};

struct copy_2d {
    struct rows from;
    struct rows to;
    size_t width;
    size_t height;
};

/* The head of the list of all. Only streams that do not wait for it are modelled. */
static struct stream default_stream;

static struct stream *resolve(struct stream *given)
{
    struct stream *at = &default_stream;
    while (given && at && at != given)
        at = at->next;
    EXPECT(at, "%p is no stream", (void *)given);
    return at;
}

static void enqueue(struct stream *stream, struct work work)
{
    struct work **link = &stream->first;
    while (*link)
        link = &(*link)->next;
    *link = allocate(sizeof work);
    **link = work;
    stream->added++;
}

static void copy(char *to, const char *from, size_t bytes)
{
    char piece[4096];
    EXPECT((uintptr_t)to + bytes <= (uintptr_t)from || (uintptr_t)from + bytes <= (uintptr_t)to,
           "a copy overlaps itself");
    for (size_t at = 0; at < bytes; at += sizeof piece) {
        size_t length = bytes - at < sizeof piece ? bytes - at : sizeof piece;
        gpu_read(piece, from + at, length);
        gpu_write(to + at, piece, length);
    }
}

static bool do_next(struct stream *stream)
{
    struct work *work = stream->first;
    if (!work || (work->kind == WAIT && *(const volatile uint32_t *)work->from < work->bytes))
        return false;
    if (work->kind == COPY)
        copy(work->to, work->from, work->bytes);
    else if (work->kind == KERNEL)
        program_run(work->program, work->kept, work->blocks, work->threads);
    stream->first = work->next;
    stream->done++;
    free(work->kept);
    free(work);
    return true;
}

static void finish(struct stream *stream)
{
    while (stream->first)
        EXPECT(do_next(stream), "this would wait for ever for a stream that the program holds up");
}

void finish_all_streams(void)
{
    for (struct stream *stream = &default_stream; stream; stream = stream->next)
        finish(stream);
}

CALL(cuStreamCreate, struct stream **stream, unsigned flags)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    EXPECT(flags == 1, "the stream would wait for the default one");
    *stream = allocate(sizeof **stream);
    (*stream)->next = default_stream.next;
    default_stream.next = *stream;
    live_objects++;
    return SUCCESS;
}

CALL(cuStreamDestroy_v2, struct stream *stream)
{
    LOCK;
    finish(resolve(stream));
    struct stream *before = &default_stream;
    while (before->next != stream)
        before = before->next;
    before->next = stream->next;
    free(stream);
    live_objects--;
    return SUCCESS;
}

CALL(cuStreamGetCtx, struct stream *stream, void **context)
{
    LOCK;
    *context = &the_context;
    return resolve(stream) != &default_stream || has_context() ? SUCCESS : INVALID_CONTEXT;
}

CALL(cuStreamIsCapturing, struct stream *stream, int *status)
{
    NEEDS_CONTEXT;
    resolve(stream);
    *status = 0;
    return SUCCESS;
}

CALL(cuStreamQuery, struct stream *stream)
{
    NEEDS_CONTEXT;
    return resolve(stream)->first ? NOT_READY : SUCCESS;
}

CALL(cuStreamSynchronize, struct stream *stream)
{
    NEEDS_CONTEXT;
    finish(resolve(stream));
    return SUCCESS;
}

CALL(cuStreamWaitValue32_v2, struct stream *stream, const char *word, uint32_t value,
     unsigned flags)
{
    NEEDS_CONTEXT;
    enqueue(resolve(stream), (struct work){.kind = WAIT, .from = word, .bytes = value});
    return flags == 0 ? SUCCESS : INVALID_VALUE;
}

CALL(cuEventCreate, struct event **event, unsigned flags)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    *event = allocate(sizeof **event);
    live_objects++;
    return flags == 2 ? SUCCESS : INVALID_VALUE;
}

CALL(cuEventDestroy_v2, struct event *event)
{
    LOCK;
    free(event);
    live_objects--;
    return SUCCESS;
}

CALL(cuEventRecord, struct event *event, struct stream *stream)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    event->stream = resolve(stream);
    enqueue(event->stream, (struct work){.kind = EVENT});
    event->position = event->stream->added;
    return SUCCESS;
}

CALL(cuEventQuery, const struct event *event)
{
    LOCK;
    EXPECT(event->stream, "the event was never recorded");
    if (event->stream->done >= event->position)
        return SUCCESS;
    do_next(event->stream);
    return NOT_READY;
}

/* A pageable source is read at once and lands later. A pageable target is there on return. */
static enum result start_copy(char *to, const char *from, size_t bytes, struct stream *stream)
{
    const struct allocation *ends[] = {allocation_at(to), allocation_at(from)};
    if ((ends[0] && to + bytes > ends[0]->start + ends[0]->bytes) ||
        (ends[1] && from + bytes > ends[1]->start + ends[1]->bytes))
        return INVALID_VALUE;
    char *kept = ends[1] ? NULL : memcpy(allocate(bytes), from, bytes);
    enqueue(stream, (struct work){NULL, COPY, to, kept ? kept : from, bytes, kept});
    if (!ends[0])
        finish(stream);
    return SUCCESS;
}

CALL(cuMemcpyAsync, char *to, const char *from, size_t bytes, struct stream *stream)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    return start_copy(to, from, bytes, resolve(stream));
}

CALL(cuMemcpy, char *to, const char *from, size_t bytes)
{
    NEEDS_CONTEXT;
    enum result result = start_copy(to, from, bytes, &default_stream);
    const struct allocation *ends[] = {allocation_at(to), allocation_at(from)};
    if (!ends[0] || !ends[0]->window || (ends[1] && !ends[1]->window))
        finish(&default_stream);
    return result;
}

CALL(cuMemcpy2DUnaligned_v2, const struct copy_2d *rows)
{
    NEEDS_CONTEXT;
    if (rows->from.memory_type != 4 || rows->to.memory_type != 4 ||
        rows->width > rows->from.pitch || rows->width > rows->to.pitch)
        return INVALID_VALUE;
    finish(&default_stream);
    for (size_t row = 0; row < rows->height; row++)
        copy(rows->to.address + row * rows->to.pitch, rows->from.address + row * rows->from.pitch,
             rows->width);
    return SUCCESS;
}

/* ---- Kernels. A module has one, so the two are the same thing here. ---- */

CALL(cuModuleLoadData, struct program **module, const char *ptx)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    *module = program_parse(ptx);
    live_objects++;
    return SUCCESS;
}

CALL(cuModuleGetFunction, struct program **function, struct program *module, const char *name)
{
    NEEDS_CONTEXT;
    *function = module;
    return program_is_named(module, name) ? SUCCESS : NOT_FOUND;
}

CALL(cuModuleUnload, struct program *module)
{
    NEEDS_CONTEXT;
    finish_all_streams();
    free(module);
    live_objects--;
    return SUCCESS;
}

CALL(cuLaunchKernel, const struct program *function, unsigned blocks, unsigned grid_y,
     unsigned grid_z, unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
     struct stream *stream, void **parameters, void **extra)
{
    NEEDS_CONTEXT;
    MAY_FAIL;
    if (blocks == 0 || threads > 1024 || grid_y * grid_z * block_y * block_z != 1 ||
        shared_bytes > 0 || extra)
        return INVALID_VALUE;
    size_t bytes = program_parameter_bytes(function);
    enqueue(resolve(stream), (struct work){.kind = KERNEL,
                                           .kept = memcpy(allocate(bytes), parameters[0], bytes),
                                           .program = function,
                                           .blocks = blocks,
                                           .threads = threads});
    return SUCCESS;
}

/* Feeds any bytes to a running job, as if a rank had sent them, while it has receives and a window
 * open. The job has one rank, so the bytes come from itself. */
#include <stdlib.h>

#include "api/job.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const size_t sizes[] = {0, 8, 300, 70000};
    tutti_comm *world = NULL;
    tutti_window *window = NULL;
    tutti_request *requests[TT_LENGTH(sizes)];
    char *buffers[TT_LENGTH(sizes)];
    size_t received = 0;
    if (tutti_init(NULL, &world) != TUTTI_OK ||
        tutti_window_create(64, 0, world, &window) != TUTTI_OK)
        abort();
    for (size_t i = 0; i < TT_LENGTH(sizes); i++) {
        buffers[i] = calloc(sizes[i] + (sizes[i] == 0), 1);
        tutti_irecv(buffers[i], sizes[i], TUTTI_U8, 0, (int)i, world, i % 2 ? &received : NULL,
                    &requests[i]);
    }
    struct tt_engine *engine = &world->job->engine;
    tt_engine_lock(engine);
    for (size_t at = 1, piece = bytes > 0 ? data[0] + 1U : 1; at < bytes; at += piece) {
        tt_stream_deliver(engine->net, 0, data + at, tt_min(piece, bytes - at));
        tt_progress_poll(&world->job->progress, NULL);
        tt_watchdog_tick(&world->job->watchdog, world->job->watchdog.clock.read_at + 100000000);
    }
    tt_engine_unlock(engine);
    tutti_finalize(world);
    for (size_t i = 0; i < TT_LENGTH(sizes); i++)
        free(buffers[i]);
    return 0;
}

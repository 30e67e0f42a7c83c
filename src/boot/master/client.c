/* A rank's side of the bootstrap through the master. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "boot/master/protocol.h"

/* Whoever holds the port and says nothing for this long is not the master, or will be asked again.
 */
#define ANSWER_LIMIT (2 * TT_SECOND)
#define SHORTEST_PAUSE (2 * TT_MILLISECOND)
#define LONGEST_PAUSE (250 * TT_MILLISECOND)

struct master_boot {
    struct tt_boot base;
    struct tt_master master;
    struct tt_master_server *server; /* NULL but on rank 0 */
    struct tt_master_place place;
    struct tt_line line;
    struct tt_boot_wait wait;
    char awaited[TT_ERROR_MAX - 128];
};

static struct master_boot *from_base(struct tt_boot *boot)
{
    return TT_CONTAINER(boot, struct master_boot, base);
}

static tutti_status visit_store(struct master_boot *self)
{
    struct tt_line store = {&self->base, &self->wait, .fd = -1};
    TT_TRY(tt_line_dial(&store, self->master.host, self->master.port));
    store.deadline = tt_now() + ANSWER_LIMIT;
    tutti_status status = tt_store_greet(&store);
    if (status == TUTTI_OK)
        status = self->server ? tt_store_post(&store, &self->place)
                              : tt_store_look_up(&store, &self->place);
    tt_line_close(&store);
    return status;
}

static tutti_status hear_greeting(const struct master_boot *self)
{
    struct tt_line line = self->line;
    struct tt_master_greeting greeting;
    line.deadline = tt_now() + ANSWER_LIMIT;
    TT_TRY(tt_line_read(&line, &greeting, sizeof greeting));
    if (greeting.magic != TT_MASTER_MAGIC ||
        (self->master.has_store && greeting.token != self->place.token))
        return TT_FAIL(TUTTI_ERR_PEER, "another program answers there");
    if (greeting.size != (uint64_t)self->base.size)
        return TT_FAIL(
            TUTTI_ERR_LAUNCHER,
            "rank %d is of a job of %d ranks, but the rank 0 at %s:%d is of one of %" PRIu64,
            self->base.rank, self->base.size, self->master.host, self->master.port, greeting.size);
    return TUTTI_OK;
}

static tutti_status try_to_reach_master(struct master_boot *self)
{
    if (self->master.has_store)
        TT_TRY(visit_store(self));
    if (self->server)
        return TUTTI_OK;
    TT_TRY(tt_line_dial(&self->line, self->master.host, (int)self->place.port));
    tutti_status status = hear_greeting(self);
    if (status != TUTTI_OK)
        tt_line_close(&self->line);
    return status;
}

/* Rank 0 may be late, and a port from the store may be stale, so each try starts from the top. */
static tutti_status reach_master(struct master_boot *self)
{
    const char *whom = self->server ? "torchrun's store" : "rank 0";
    int64_t pause = SHORTEST_PAUSE;
    snprintf(self->awaited, sizeof self->awaited, "%s at %s:%d", whom, self->master.host,
             self->master.port);
    size_t length = strlen(self->awaited);
    tutti_status status = try_to_reach_master(self);
    while (status == TUTTI_ERR_PEER) {
        snprintf(self->awaited + length, sizeof self->awaited - length, " (%.100s)",
                 tutti_last_error());
        TT_TRY(tt_boot_watch(&self->base, &self->wait));
        struct timespec rest = tt_timespec(pause);
        nanosleep(&rest, NULL);
        pause = 2 * pause < LONGEST_PAUSE ? 2 * pause : LONGEST_PAUSE;
        status = try_to_reach_master(self);
    }
    return status;
}

static tutti_status blame_master(const struct master_boot *self, tutti_status status)
{
    if (status != TUTTI_ERR_PEER)
        return status;
    return TT_FAIL(TUTTI_ERR_LOST, "during start-up, rank %d lost rank 0 (%s): %s", self->base.rank,
                   self->master.host, tutti_last_error());
}

static tutti_status send_record(const struct master_boot *self, const void *record, size_t bytes)
{
    struct {
        struct tt_master_request request;
        char record[TT_LONGEST_RECORD];
    } message;
    message.request = (struct tt_master_request){TT_MASTER_MAGIC, TT_MASTER_PUBLISH,
                                                 (uint32_t)self->base.rank, 1, (uint32_t)bytes};
    memcpy(message.record, record, bytes);
    return tt_line_write(&self->line, &message, sizeof message.request + bytes);
}

static tutti_status publish(struct tt_boot *boot, int round, const void *record, size_t bytes)
{
    struct master_boot *self = from_base(boot);
    /* If rank 0 is the one that is missing, rank 1 reports that. */
    self->wait = (struct tt_boot_wait){self->awaited, tt_now(), boot->rank < 2};
    if (round == 0)
        TT_TRY(reach_master(self));
    self->wait.may_report = boot->rank == 0;
    snprintf(self->awaited, sizeof self->awaited, "all ranks to call tutti_init");
    TT_TRY(blame_master(self, send_record(self, record, bytes)));
    struct tt_master_reply reply = {TUTTI_ERR_PENDING, ""};
    while (reply.status == TUTTI_ERR_PENDING) {
        TT_TRY(blame_master(self, tt_line_read(&self->line, &reply, sizeof reply)));
        snprintf(self->awaited, sizeof self->awaited, "%.*s", (int)sizeof reply.text, reply.text);
    }
    if (reply.status == TUTTI_OK)
        return TUTTI_OK;
    return TT_FAIL(reply.status == TUTTI_ERR_LOST ? TUTTI_ERR_LOST : TUTTI_ERR_LAUNCHER, "%s",
                   self->awaited);
}

static tutti_status fetch(struct tt_boot *boot, int round, int first, int count, char *records)
{
    struct master_boot *self = from_base(boot);
    size_t bytes = boot->tables[round].record_bytes;
    self->wait = (struct tt_boot_wait){"rank 0 to send the ranks' records", tt_now(), true};
    struct tt_master_request request = {TT_MASTER_MAGIC, TT_MASTER_FETCH, (uint32_t)first,
                                        (uint32_t)count, (uint32_t)bytes};
    TT_TRY(blame_master(self, tt_line_write(&self->line, &request, sizeof request)));
    return blame_master(self, tt_line_read(&self->line, records, (size_t)count * bytes));
}

static void hang_up(struct tt_boot *boot)
{
    tt_line_close(&from_base(boot)->line);
}

static void close_master(struct tt_boot *boot)
{
    hang_up(boot);
    tt_master_stop(from_base(boot)->server);
    free(from_base(boot));
}

tutti_status tt_boot_open_master(const struct tt_master *master, struct tt_boot **boot)
{
    static const struct tt_boot_ops ops = {publish, fetch, .close = close_master, .end = hang_up};
    struct master_boot *self = calloc(1, sizeof *self);
    if (!self)
        return TT_NO_MEMORY("the bootstrap");
    self->base = (struct tt_boot){.ops = &ops, .rank = master->rank, .size = master->size};
    self->master = *master;
    self->place.port = master->has_store ? 0 : (uint64_t)master->port;
    self->line = (struct tt_line){&self->base, &self->wait, .fd = -1};
    tutti_status status = TUTTI_OK;
    if (master->rank == 0)
        status = tt_master_serve(master, &self->place, &self->server, &self->line.fd);
    if (status == TUTTI_OK)
        *boot = &self->base;
    else
        free(self);
    return status;
}

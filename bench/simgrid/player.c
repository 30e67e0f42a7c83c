/* Chunks run side by side on the plan's fragments. Copies and arithmetic are free, as they are for
 * the rivals. A node step is played as messages within the host, which is what the rivals pay
 * there.
 *
 * SimGrid shares a link among all messages that are under way, while a connection sends one after
 * the other. So at most two chunks make the same send at once: one that is on the wire, and one
 * that is in SimGrid's latency, which on a real link would overlap it. */
#include "player.h"

#include <mpi.h>
#include <stdlib.h>
#include <xbt/asserts.h>

/* A send, a receive or a wait. */
struct action {
    enum tt_step_kind kind;
    int peer;
    int blocks;
    size_t last_chunk; /* that may make this send yet */
};

struct strand {
    struct action *actions;
    int length;
};

struct fragment {
    size_t chunk;
    int at;
    int open; /* transfers that have been reached, and have not ended */
};

struct transfer {
    struct fragment *fragment;
    struct action *action;
};

struct player {
    const struct score *score;
    int rank;
    struct tt_schedule schedule;
    struct strand strands[TT_MAX_STRANDS];
    size_t chunks;
    size_t chunks_done;
    size_t fragment_count;
    struct fragment *fragments;
    int under_way;
    MPI_Request *requests;
    struct transfer *transfers;
    int held_back;
    struct transfer *waiting;
};

static void add(struct strand *strand, enum tt_step_kind kind, int peer, int blocks)
{
    strand->actions =
        realloc(strand->actions, (size_t)(strand->length + 1) * sizeof *strand->actions);
    strand->actions[strand->length++] = (struct action){kind, peer, blocks, 0};
}

static bool owns(const struct tt_layout *layout, const struct tt_step *step, int rank)
{
    int local = layout->local_of[rank];
    if (step->kind == TT_STEP_NODE_GATHER || step->kind == TT_STEP_NODE_SCATTER)
        return local == step->peer;
    if (step->peer == TT_DOMAIN_LEADERS)
        return tt_layout_domain_led_by(layout, rank) >= 0;
    return local >= step->peer && local < step->peer + step->width;
}

static bool flows(const struct tt_layout *layout, const struct tt_step *step, int from, int to)
{
    if (step->kind == TT_STEP_NODE_SCAN)
        return from < to;
    bool goes_up = step->kind == TT_STEP_NODE_REDUCE || step->kind == TT_STEP_NODE_GATHER;
    return from != to && owns(layout, step, goes_up ? to : from);
}

static void add_node_step(const struct player *player, struct strand *strand,
                          const struct tt_step *step)
{
    const struct tt_layout *layout = player->score->layout;
    int node = layout->node_of[player->rank];
    for (int local = 0; local < tt_layout_node_size(layout, node); local++) {
        int other = tt_layout_rank(layout, node, local);
        if (flows(layout, step, other, player->rank))
            add(strand, TT_STEP_RECEIVE, other, step->count);
        if (flows(layout, step, player->rank, other))
            add(strand, TT_STEP_SEND, other, step->count);
    }
    add(strand, TT_STEP_WAIT, 0, 0);
}

/* The simulated fabrics have no multicast, so its tree runs. */
static void transcribe(struct player *player, int index)
{
    const struct tt_schedule *schedule = &player->schedule;
    struct strand *strand = &player->strands[index];
    for (int at = schedule->start[index]; at < schedule->start[index + 1]; at++) {
        const struct tt_step *step = &schedule->steps[at];
        if (step->kind <= TT_STEP_WAIT)
            add(strand, step->kind, step->peer, step->count);
        else if (step->kind >= TT_STEP_NODE_REDUCE)
            add_node_step(player, strand, step);
    }
    for (int at = 0; at < strand->length; at++)
        strand->actions[at].last_chunk = (size_t)(index + schedule->strands);
}

static int bytes_of(const struct player *player, const struct action *action)
{
    const struct tt_problem *problem = &player->score->problem;
    size_t block = problem->bytes + (player->score->plan.pads ? TT_PADDING_HEADER : 0);
    size_t parts = tt_has_blocks(problem->collective) ? 1 : (size_t)player->schedule.blocks;
    return (int)tt_divide_up(block * (size_t)action->blocks, parts * player->chunks);
}

static void start(struct player *player, struct transfer transfer)
{
    const struct action *action = transfer.action;
    int tag = (int)transfer.fragment->chunk;
    MPI_Request *request = &player->requests[player->under_way];
    player->transfers[player->under_way++] = transfer;
    if (action->kind == TT_STEP_SEND)
        MPI_Isend(player->score->buffer, bytes_of(player, action), MPI_BYTE, action->peer, tag,
                  MPI_COMM_WORLD, request);
    else
        MPI_Irecv(player->score->buffer, bytes_of(player, action), MPI_BYTE, action->peer, tag,
                  MPI_COMM_WORLD, request);
}

static bool has_turn(struct transfer transfer)
{
    return transfer.action->kind == TT_STEP_RECEIVE ||
           transfer.fragment->chunk <= transfer.action->last_chunk;
}

/* Returns whether the fragment's chunk is over. */
static bool advance(struct player *player, struct fragment *fragment)
{
    struct strand *strand = &player->strands[fragment->chunk % (size_t)player->schedule.strands];
    for (; fragment->at < strand->length; fragment->at++) {
        struct transfer transfer = {fragment, &strand->actions[fragment->at]};
        if (transfer.action->kind == TT_STEP_WAIT && fragment->open > 0)
            return false;
        if (transfer.action->kind == TT_STEP_WAIT)
            continue;
        fragment->open++;
        if (has_turn(transfer))
            start(player, transfer);
        else
            player->waiting[player->held_back++] = transfer;
    }
    return true;
}

/* Chunks end in order, and each then hands its fragment on. */
static void advance_all(struct player *player)
{
    size_t count = player->fragment_count;
    for (size_t chunk = player->chunks_done;
         chunk < tt_min(player->chunks_done + count, player->chunks); chunk++) {
        struct fragment *fragment = &player->fragments[chunk % count];
        if (advance(player, fragment) && chunk == player->chunks_done) {
            player->chunks_done++;
            *fragment = (struct fragment){.chunk = chunk + count};
        }
    }
}

static void await_any(struct player *player)
{
    int index = 0;
    MPI_Waitany(player->under_way, player->requests, &index, MPI_STATUS_IGNORE);
    struct transfer ended = player->transfers[index];
    player->under_way--;
    player->requests[index] = player->requests[player->under_way];
    player->transfers[index] = player->transfers[player->under_way];
    ended.fragment->open--;
    ended.action->last_chunk += (size_t)player->schedule.strands;
    for (int i = 0; i < player->held_back; i++) {
        if (has_turn(player->waiting[i])) {
            start(player, player->waiting[i]);
            player->waiting[i] = player->waiting[--player->held_back];
            break;
        }
    }
}

void play(const struct score *score, int rank)
{
    struct player player = {score, .rank = rank};
    tutti_status status =
        tt_plan_build(&score->plan, score->problem.collective, score->layout,
                      (struct tt_role){.rank = rank, .root = score->root}, &player.schedule);
    xbt_assert(status == TUTTI_OK, "%s", tutti_last_error());
    for (int strand = 0; strand < player.schedule.strands; strand++)
        transcribe(&player, strand);
    player.chunks = tt_max(tt_divide_up(score->problem.bytes, score->plan.chunk), 1);
    player.fragment_count = tt_min((size_t)score->plan.fragments, player.chunks);
    size_t most =
        player.fragment_count * (size_t)(player.schedule.transfers + 2 * score->layout->most);
    player.fragments = calloc(player.fragment_count, sizeof *player.fragments);
    player.requests = calloc(most, sizeof(MPI_Request));
    player.transfers = calloc(2 * most, sizeof *player.transfers);
    player.waiting = player.transfers + most;
    for (size_t i = 0; i < player.fragment_count; i++)
        player.fragments[i].chunk = i;

    for (advance_all(&player); player.chunks_done < player.chunks; advance_all(&player))
        await_any(&player);

    for (int strand = 0; strand < player.schedule.strands; strand++)
        free(player.strands[strand].actions);
    free(player.fragments);
    free(player.requests);
    free(player.transfers);
    tt_schedule_destroy(&player.schedule);
}

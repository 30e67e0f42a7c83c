/* Chunks run side by side on the plan's fragments. Copies and arithmetic are free, as they are for
 * the rivals. A node step is played as messages within the host, which is what the rivals pay
 * there.
 *
 * SimGrid shares a link among all messages that are under way, while a connection sends one after
 * the other. It also leaves the link idle during a message's latency, which a connection does not.
 * So only a few chunks make the same send at once. With fewer the link would idle more, and with
 * more each chunk would be later. Any number makes Tutti look slower than a connection would. */
#include "player.h"

#include <smpi/smpi.h>
#include <stdlib.h>
#include <xbt/asserts.h>

enum {
    UNDER_WAY = 3
};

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

/* A node's ranks, counted from one of them. */
struct circle {
    const struct tt_layout *layout;
    int node;
    int size;
    int origin;
    int me;
};

static void add_within(struct strand *strand, enum tt_step_kind kind, const struct circle *circle,
                       int distance, int blocks)
{
    int local = (circle->origin + circle->me + distance + circle->size) % circle->size;
    add(strand, kind, tt_layout_rank(circle->layout, circle->node, local), blocks);
}

/* One owner is served by a binomial tree, and all of them by Bruck's rounds. */
static void add_node_round(struct strand *strand, const struct tt_step *step,
                           const struct circle *circle, int distance, bool goes_up)
{
    enum tt_step_kind inward = goes_up ? TT_STEP_SEND : TT_STEP_RECEIVE;
    enum tt_step_kind outward = goes_up ? TT_STEP_RECEIVE : TT_STEP_SEND;
    bool has_block_each = step->kind >= TT_STEP_NODE_GATHER;
    int me = circle->me;
    int left = circle->size - me;
    if (step->kind == TT_STEP_NODE_SCAN) {
        if (me >= distance)
            add_within(strand, TT_STEP_RECEIVE, circle, -distance, step->count);
        if (left > distance)
            add_within(strand, TT_STEP_SEND, circle, distance, step->count);
    } else if (step->width > 1 && !has_block_each) {
        int blocks = step->count * tt_min_int(distance, circle->size - distance);
        add_within(strand, inward, circle, distance, blocks);
        add_within(strand, outward, circle, -distance, blocks);
    } else if (me % (2 * distance) == distance) {
        add_within(strand, inward, circle, -distance,
                   has_block_each ? tt_min_int(distance, left) : step->count);
    } else if (me % (2 * distance) == 0 && left > distance) {
        add_within(strand, outward, circle, distance,
                   has_block_each ? tt_min_int(distance, left - distance) : step->count);
    }
    add(strand, TT_STEP_WAIT, 0, 0);
}

static void add_node_step(const struct player *player, struct strand *strand,
                          const struct tt_step *step)
{
    const struct tt_layout *layout = player->score->layout;
    int node = layout->node_of[player->rank];
    int size = tt_layout_node_size(layout, node);
    struct circle circle = {layout, node, size, step->peer,
                            (layout->local_of[player->rank] - step->peer + size) % size};
    bool goes_up = step->kind == TT_STEP_NODE_REDUCE || step->kind == TT_STEP_NODE_GATHER;
    bool has_one_owner = step->width == 1 || step->kind >= TT_STEP_NODE_GATHER;
    bool starts_near = step->kind == TT_STEP_NODE_SCAN || goes_up == has_one_owner;
    int farthest = 1;
    while (2 * farthest < size)
        farthest *= 2;
    for (int distance = 1; distance <= farthest; distance *= 2)
        add_node_round(strand, step, &circle, starts_near ? distance : farthest / distance,
                       goes_up);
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
        strand->actions[at].last_chunk =
            (size_t)index + (UNDER_WAY - 1) * (size_t)schedule->strands;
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
    size_t most = player.fragment_count * (size_t)(player.schedule.transfers + 2);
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

#include "simulator.h"

#include <math.h>

#include "../support/expect.h"
#include "agenda.h"

enum event_kind {
    FRAGMENT_GOES_ON,
    NODE_STEP_ENDS,
    /* A small message is data at once. A large one is an RTS, a CTS, and then data. */
    RTS_ARRIVES,
    RTS_IS_READ,
    CTS_ARRIVES,
    DATA_LEAVES,
    BURST_ENDS,
    DATA_LANDS,
    DATA_IS_READ,
    PROVIDERS_ARE_SEEN,
};

/* Of a receive in one chunk. The lower bits hold the rounds of the message. */
enum {
    MOST_ROUNDS = 63,
    IS_POSTED = 64,
    HAS_COME = 128,
};

struct fragment {
    int chunk;
    int at;
    int end;
    int pending;
    int node_steps;
    int rounds;
    double busy_until;
    enum {
        RUNS,
        AWAITS_TRANSFERS,
        AWAITS_TURN,
        AWAITS_PROVIDERS,
        AWAITS_OLDER_CHUNKS,
    } state;
};

struct rank {
    double core_free;
    int in_node; /* the chunk in a node step, or -1 */
    int node_steps_done[2];
    int chunks_done;
};

struct meeting {
    int providers;
    int rounds;
    double all_provided;
};

struct node {
    double out_free;
    double in_free;
};

/* The messages from one rank to another, which leave in order. The first is leaving. */
struct flow {
    struct queued *first;
    struct queued *last;
};

struct queued {
    struct queued *next;
    struct event event;
    double bytes_left;
};

struct simulator {
    const struct tt_planner *planner;
    struct program program;
    struct agenda agenda;
    double now;
    int fragments_each;
    struct fragment *fragments;
    struct rank *ranks;
    struct node *nodes;
    struct meeting *meetings; /* by node, chunk and node step */
    uint8_t *receives;        /* by instruction and chunk */
    struct flow *flows;       /* by instruction; those with one peer use that of the first */
    long chunks_left;
    int rounds;
};

static void plan_event(struct simulator *simulator, struct event event, enum event_kind kind,
                       double time)
{
    event.kind = (int)kind;
    /* To the picosecond, so that sums in different orders give the same moment. */
    agenda_add(&simulator->agenda, round(time * 1e12) / 1e12, event);
}

/* Returns when the work will be done. */
static double use_core(struct simulator *simulator, int rank, double seconds)
{
    double *free_at = &simulator->ranks[rank].core_free;
    *free_at = fmax(*free_at, simulator->now) + seconds;
    return *free_at;
}

static struct fragment *fragment_of(const struct simulator *simulator, int rank, int chunk)
{
    return &simulator->fragments[(size_t)rank * (size_t)simulator->fragments_each +
                                 (size_t)(chunk % simulator->fragments_each)];
}

static void start_chunk(const struct simulator *simulator, int rank, int chunk)
{
    const int *start =
        &simulator->program
             .starts[rank * simulator->program.strands + chunk % simulator->program.strands];
    *fragment_of(simulator, rank, chunk) = (struct fragment){chunk, start[0], start[1]};
}

static void advance(struct simulator *simulator, int rank, int chunk);

/* ---- Messages. An event's rank and instruction are those of the end at which it happens. ---- */

struct message {
    const struct tt_link_model *link;
    bool is_local;
    bool is_eager;
    double handling; /* of the data, at either end */
    struct event other_end;
};

static struct message message_of(const struct simulator *simulator, struct event event)
{
    const struct instruction *instruction = &simulator->program.instructions[event.at];
    const struct tt_link_model *link =
        link_between(simulator->planner, event.rank, instruction->peer);
    bool is_local = link == &simulator->planner->model->links[TT_TRANSPORT_SHM];
    double moving = instruction->amount * link->per_byte;
    event.rank = instruction->peer;
    event.at = instruction->mate;
    return (struct message){link, is_local, instruction->amount <= link->eager_limit,

                            link->overhead + (is_local ? moving / 2
                                                       : tt_model_staging(simulator->planner->model,
                                                                          instruction->amount)),
                            event};
}

static struct node *node_of(const struct simulator *simulator, int rank)
{
    return &simulator->nodes[simulator->planner->layout->node_of[rank]];
}

static void end_transfer(struct simulator *simulator, struct event event)
{
    struct fragment *fragment = fragment_of(simulator, event.rank, event.chunk);
    if (--fragment->pending == 0 && fragment->state == AWAITS_TRANSFERS)
        advance(simulator, event.rank, event.chunk);
}

/* The later of a receive and its message, or RTS, sets the rest going. */
static void match(struct simulator *simulator, struct event event, int news)
{
    uint8_t *state =
        &simulator
             ->receives[(size_t)event.at * (size_t)simulator->program.chunks + (size_t)event.chunk];
    *state |= (uint8_t)news;
    if (!(*state & IS_POSTED) || !(*state & HAS_COME))
        return;
    struct message message = message_of(simulator, event);
    struct fragment *fragment = fragment_of(simulator, event.rank, event.chunk);
    fragment->rounds = tt_max_int(fragment->rounds, *state & MOST_ROUNDS);
    if (message.is_eager)
        end_transfer(simulator, event);
    else
        plan_event(simulator, message.other_end, CTS_ARRIVES,
                   use_core(simulator, event.rank, message.link->overhead) + message.link->latency);
}

/* A link takes turns among its flows, as a NIC does. A burst stands for many packets. */
static double burst_of(const struct simulator *simulator, const struct queued *queued)
{
    return fmin(queued->bytes_left,
                fmax(simulator->program.instructions[queued->event.at].amount / 8, 4096));
}

static void start_burst(struct simulator *simulator, const struct queued *queued)
{
    double *free_at = &node_of(simulator, queued->event.rank)->out_free;
    *free_at = fmax(*free_at, simulator->now) +
               burst_of(simulator, queued) * message_of(simulator, queued->event).link->per_byte;
    plan_event(simulator, queued->event, BURST_ENDS, *free_at);
}

static struct flow *flow_of(const struct simulator *simulator, struct event event)
{
    return &simulator->flows[simulator->program.instructions[event.at].flow];
}

static void end_burst(struct simulator *simulator, struct event event, struct message message)
{
    struct flow *flow = flow_of(simulator, event);
    struct queued *queued = flow->first;
    double burst = burst_of(simulator, queued);
    double *landed = &node_of(simulator, message.other_end.rank)->in_free;
    *landed =
        fmax(*landed + burst * message.link->per_byte, simulator->now + message.link->latency);
    queued->bytes_left -= burst;
    if (queued->bytes_left <= 0)
        flow->first = queued->next;
    if (flow->first)
        start_burst(simulator, flow->first);
    if (flow->first == queued)
        return;
    free(queued);
    plan_event(simulator, message.other_end, DATA_LANDS, *landed);
    if (!message.is_eager)
        end_transfer(simulator, event);
}

static void send_data(struct simulator *simulator, struct event event, struct message message)
{
    if (message.is_local) {
        plan_event(simulator, message.other_end, DATA_LANDS,
                   simulator->now + message.link->latency);
    } else {
        struct flow *flow = flow_of(simulator, event);
        struct queued *queued = allocate(sizeof *queued);
        *queued = (struct queued){NULL, event, simulator->program.instructions[event.at].amount};
        *(flow->first ? &flow->last->next : &flow->first) = queued;
        flow->last = queued;
        if (flow->first == queued)
            start_burst(simulator, queued);
    }
    if (!message.is_eager && message.is_local)
        end_transfer(simulator, event);
}

static void start_send(struct simulator *simulator, struct event event, struct fragment *fragment)
{
    struct message message = message_of(simulator, event);
    event.rounds = message.other_end.rounds =
        tt_min_int(event.rounds + !message.is_local, MOST_ROUNDS);
    fragment->busy_until = use_core(simulator, event.rank,
                                    message.is_eager ? message.handling : message.link->overhead);
    fragment->pending += !message.is_eager;
    if (message.is_eager)
        plan_event(simulator, event, DATA_LEAVES, fragment->busy_until);
    else
        plan_event(simulator, message.other_end, RTS_ARRIVES,
                   fragment->busy_until + message.link->latency);
}

static void move_message(struct simulator *simulator, struct event event)
{
    struct message message = message_of(simulator, event);
    switch (event.kind) {
    case RTS_ARRIVES:
        plan_event(simulator, event, RTS_IS_READ,
                   use_core(simulator, event.rank, message.link->overhead));
        break;
    case CTS_ARRIVES:
        plan_event(simulator, event, DATA_LEAVES,
                   use_core(simulator, event.rank, message.link->overhead + message.handling));
        break;
    case DATA_LEAVES:
        send_data(simulator, event, message);
        break;
    case BURST_ENDS:
        end_burst(simulator, event, message);
        break;
    case DATA_LANDS:
        plan_event(simulator, event, DATA_IS_READ,
                   use_core(simulator, event.rank, message.handling));
        break;
    default:
        if (event.kind == RTS_IS_READ || message.is_eager)
            match(simulator, event, HAS_COME | event.rounds);
        else
            end_transfer(simulator, event);
    }
}

/* ---- Node steps. They stream, so a rank can begin once those that it reads have begun. ---- */

static struct meeting *meeting_of(const struct simulator *simulator, int rank,
                                  const struct fragment *fragment)
{
    int node = simulator->planner->layout->node_of[rank];
    return &simulator->meetings[((size_t)node * (size_t)simulator->program.chunks +
                                 (size_t)fragment->chunk) *
                                    2 +
                                (size_t)fragment->node_steps];
}

static bool has_turn(const struct simulator *simulator, const struct rank *rank,
                     const struct fragment *fragment)
{
    if (rank->in_node >= 0 || rank->node_steps_done[fragment->node_steps] != fragment->chunk)
        return false;
    return fragment->node_steps == 0 ||
           rank->node_steps_done[0] ==
               tt_min_int(fragment->chunk + simulator->fragments_each, simulator->program.chunks);
}

static void wake_consumer(struct simulator *simulator, int rank)
{
    int chunk = simulator->ranks[rank].in_node;
    struct fragment *fragment = chunk < 0 ? NULL : fragment_of(simulator, rank, chunk);
    if (!fragment || fragment->state != AWAITS_PROVIDERS ||
        meeting_of(simulator, rank, fragment)->providers <
            simulator->program.instructions[fragment->at].peer)
        return;
    fragment->state = RUNS;
    plan_event(simulator, (struct event){.rank = rank, .chunk = chunk, .at = fragment->at},
               PROVIDERS_ARE_SEEN,
               simulator->now + tt_model_node_step(simulator->planner->model,
                                                   simulator->planner->layout->most, false));
}

static void start_node_step(struct simulator *simulator, struct event event,
                            struct fragment *fragment)
{
    const struct tt_layout *layout = simulator->planner->layout;
    const struct instruction *instruction = &simulator->program.instructions[event.at];
    struct meeting *meeting = meeting_of(simulator, event.rank, fragment);
    simulator->ranks[event.rank].in_node = event.chunk;
    fragment->state = instruction->consumes ? AWAITS_PROVIDERS : RUNS;
    if (!instruction->consumes) {
        double provided = use_core(simulator, event.rank, instruction->amount);
        meeting->all_provided = fmax(meeting->all_provided, provided);
        plan_event(simulator, event, NODE_STEP_ENDS, provided);
    }
    meeting->rounds = tt_max_int(meeting->rounds, fragment->rounds);
    meeting->providers += instruction->provides;
    int node = layout->node_of[event.rank];
    if (!instruction->provides)
        wake_consumer(simulator, event.rank);
    else if (meeting->providers == instruction->peer)
        for (int local = 0; local < tt_layout_node_size(layout, node); local++)
            wake_consumer(simulator, tt_layout_rank(layout, node, local));
}

static void consume(struct simulator *simulator, struct event event)
{
    struct fragment *fragment = fragment_of(simulator, event.rank, event.chunk);
    const struct meeting *meeting = meeting_of(simulator, event.rank, fragment);
    double done = use_core(simulator, event.rank, simulator->program.instructions[event.at].amount);
    fragment->rounds = tt_max_int(fragment->rounds, meeting->rounds);
    plan_event(simulator, event, NODE_STEP_ENDS, fmax(done, meeting->all_provided));
}

static void end_node_step(struct simulator *simulator, struct event event)
{
    struct rank *rank = &simulator->ranks[event.rank];
    struct fragment *fragment = fragment_of(simulator, event.rank, event.chunk);
    rank->in_node = -1;
    rank->node_steps_done[fragment->node_steps++]++;
    fragment->at++;
    advance(simulator, event.rank, event.chunk);
    for (int step = 1; step >= 0; step--) {
        const struct fragment *next =
            fragment_of(simulator, event.rank, rank->node_steps_done[step]);
        if (next->state == AWAITS_TURN)
            advance(simulator, event.rank, next->chunk);
    }
}

/* ---- Fragments ---- */

/* False if the fragment must now wait for an event. */
static bool take_step(struct simulator *simulator, int rank, struct fragment *fragment)
{
    const struct instruction *instruction = &simulator->program.instructions[fragment->at];
    struct event event = {
        .rank = rank, .chunk = fragment->chunk, .at = fragment->at, .rounds = fragment->rounds};
    if (instruction->kind >= TT_STEP_NODE_REDUCE) {
        fragment->state = AWAITS_TURN;
        if (has_turn(simulator, &simulator->ranks[rank], fragment))
            start_node_step(simulator, event, fragment);
        return false;
    }
    if (instruction->kind == TT_STEP_WAIT && fragment->pending > 0) {
        fragment->state = AWAITS_TRANSFERS;
        return false;
    }
    fragment->at++;
    if (instruction->kind == TT_STEP_RECEIVE) {
        fragment->pending++;
        match(simulator, event, IS_POSTED);
    } else if (instruction->kind == TT_STEP_SEND) {
        start_send(simulator, event, fragment);
    } else if (instruction->kind != TT_STEP_WAIT) {
        fragment->busy_until = use_core(simulator, rank, instruction->amount);
    }
    return true;
}

/* A fragment keeps the core until it comes to a step that can wait. */
static bool must_catch_up(const struct simulator *simulator, const struct fragment *fragment)
{
    enum tt_step_kind next = fragment->at < fragment->end
                                 ? simulator->program.instructions[fragment->at].kind
                                 : TT_STEP_WAIT;
    return (next == TT_STEP_WAIT || next >= TT_STEP_NODE_REDUCE) &&
           fragment->busy_until > simulator->now + 1e-12;
}

static void advance(struct simulator *simulator, int rank, int chunk)
{
    struct fragment *fragment = fragment_of(simulator, rank, chunk);
    fragment->state = RUNS;
    while (!must_catch_up(simulator, fragment) && fragment->at < fragment->end)
        if (!take_step(simulator, rank, fragment))
            return;
    if (must_catch_up(simulator, fragment)) {
        plan_event(simulator, (struct event){.rank = rank, .chunk = chunk}, FRAGMENT_GOES_ON,
                   fragment->busy_until);
        return;
    }
    fragment->state = AWAITS_OLDER_CHUNKS;
    int *done = &simulator->ranks[rank].chunks_done;
    while ((fragment = fragment_of(simulator, rank, *done))->state == AWAITS_OLDER_CHUNKS) {
        int next = (*done)++ + simulator->fragments_each;
        simulator->rounds = tt_max_int(simulator->rounds, fragment->rounds);
        simulator->chunks_left--;
        start_chunk(simulator, rank, next);
        if (next < simulator->program.chunks)
            plan_event(simulator, (struct event){.rank = rank, .chunk = next}, FRAGMENT_GOES_ON,
                       simulator->now);
    }
}

static void handle(struct simulator *simulator, struct event event)
{
    if (event.kind == FRAGMENT_GOES_ON)
        advance(simulator, event.rank, event.chunk);
    else if (event.kind == PROVIDERS_ARE_SEEN)
        consume(simulator, event);
    else if (event.kind == NODE_STEP_ENDS)
        end_node_step(simulator, event);
    else
        move_message(simulator, event);
}

struct outcome simulate(const struct experiment *experiment, double deadline)
{
    const struct tt_layout *layout = experiment->planner->layout;
    struct simulator simulator = {experiment->planner, program_compile(experiment),
                                  .fragments_each = experiment->plan.fragments};
    size_t chunks = (size_t)simulator.program.chunks;
    simulator.fragments = allocate((size_t)layout->size * (size_t)simulator.fragments_each *
                                   sizeof *simulator.fragments);
    simulator.ranks = allocate((size_t)layout->size * sizeof *simulator.ranks);
    simulator.nodes = allocate((size_t)layout->nodes * sizeof *simulator.nodes);
    simulator.meetings = allocate((size_t)layout->nodes * chunks * 2 * sizeof *simulator.meetings);
    simulator.receives = allocate((size_t)simulator.program.length * chunks);
    simulator.flows = allocate((size_t)simulator.program.length * sizeof *simulator.flows);
    simulator.chunks_left = layout->size * (long)chunks;
    for (int rank = 0; rank < layout->size; rank++) {
        simulator.ranks[rank].in_node = -1;
        for (int chunk = 0; chunk < simulator.fragments_each; chunk++) {
            start_chunk(&simulator, rank, chunk);
            plan_event(&simulator, (struct event){.rank = rank, .chunk = chunk}, FRAGMENT_GOES_ON,
                       0);
        }
    }
    while (simulator.agenda.count > 0 && simulator.now <= deadline)
        handle(&simulator, agenda_take(&simulator.agenda, &simulator.now));
    EXPECT(simulator.chunks_left == 0 || simulator.now > deadline, "the fragments are in deadlock");

    for (struct flow *flow = simulator.flows; flow < simulator.flows + simulator.program.length;
         flow++) {
        for (struct queued *next = NULL; flow->first; flow->first = next) {
            next = flow->first->next;
            free(flow->first);
        }
    }
    free(simulator.flows);
    program_destroy(&simulator.program);
    agenda_destroy(&simulator.agenda);
    free(simulator.fragments);
    free(simulator.ranks);
    free(simulator.nodes);
    free(simulator.meetings);
    free(simulator.receives);
    return (struct outcome){simulator.now > deadline ? INFINITY : simulator.now, simulator.rounds};
}

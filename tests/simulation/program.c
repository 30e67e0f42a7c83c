#include "program.h"

#include <math.h>
#include <string.h>

#include "../support/expect.h"

static int chunks_of(const struct experiment *experiment)
{
    return (int)tt_max(tt_divide_up(experiment->problem.bytes, experiment->plan.chunk), 1);
}

static void build(const struct experiment *experiment, int rank, struct tt_schedule *schedule)
{
    EXPECT(tt_plan_build(&experiment->plan, experiment->problem.collective,
                         experiment->planner->layout,
                         (struct tt_role){rank, experiment->root, false}, schedule) == TUTTI_OK,
           "%s", tutti_last_error());
}

static struct instruction compile_node_step(const struct experiment *experiment, int rank,
                                            const struct tt_schedule *schedule,
                                            const struct tt_step *step, double owned)
{
    const struct tt_model *model = experiment->planner->model;
    const struct tt_layout *layout = experiment->planner->layout;
    int size = tt_layout_node_size(layout, layout->node_of[rank]);
    bool leads = layout->local_of[rank] == step->peer;
    float copying = (float)((leads ? size : 1) * owned * model->copy_per_byte);
    if (step->kind == TT_STEP_NODE_GATHER)
        return (struct instruction){step->kind, true, leads, size, .amount = copying};
    if (step->kind == TT_STEP_NODE_SCATTER)
        return (struct instruction){step->kind, leads, !leads, 1, .amount = copying};
    bool owns = tt_owner_index(schedule, step) >= 0;
    if (step->kind == TT_STEP_NODE_ALLGATHER)
        return (struct instruction){TT_STEP_NODE_ALLGATHER, owns, !owns || step->width > 1,
                                    step->width,
                                    .amount = (float)(step->width * owned * model->copy_per_byte)};
    double seconds = (step->width - owns) * owned * model->copy_per_byte +
                     owns * (size - 1) * owned * model->reduce_per_byte;
    if (size > TT_MODEL_FAN_IN)
        seconds = tt_model_tree_reduce(model, size, step->width * owned) +
                  owns * owned * model->copy_per_byte;
    return (struct instruction){TT_STEP_NODE_REDUCE, true, owns, size, .amount = (float)seconds};
}

static struct instruction compile_step(const struct experiment *experiment, int rank,
                                       const struct tt_schedule *schedule, int at)
{
    const struct tt_model *model = experiment->planner->model;
    const struct tt_step *step = &schedule->steps[at];
    double bytes = (double)experiment->problem.bytes * step->count / chunks_of(experiment);
    if (!tt_has_blocks(experiment->problem.collective))
        bytes /= schedule->blocks;
    if (step->kind >= TT_STEP_NODE_REDUCE)
        return compile_node_step(experiment, rank, schedule, step, bytes);
    if (step->kind == TT_STEP_COPY)
        bytes *= step->width * model->copy_per_byte;
    if (step->kind == TT_STEP_REDUCE)
        bytes *= (step->width - 1) * model->reduce_per_byte;
    return (struct instruction){(uint8_t)step->kind, .peer = step->peer, .mate = -1,
                                .amount = (float)bytes};
}

/* The seconds for which one chunk keeps a rank's core and its node's link busy. */
struct load {
    double core;
    double sent;
    double received;
};

static void add_load(const struct experiment *experiment, int rank,
                     const struct tt_schedule *schedule, struct load *load)
{
    const struct tt_link_model *shm = &experiment->planner->model->links[TT_TRANSPORT_SHM];
    for (int at = 0; at < schedule->length; at++) {
        struct instruction instruction = compile_step(experiment, rank, schedule, at);
        if (instruction.kind > TT_STEP_RECEIVE) {
            load->core += instruction.amount;
            continue;
        }
        const struct tt_link_model *link =
            link_between(experiment->planner, rank, instruction.peer);
        double moving = instruction.amount * link->per_byte;
        load->core += link->overhead + (link == shm ? moving / 2
                                                    : tt_model_staging(experiment->planner->model,
                                                                       instruction.amount));
        *(instruction.kind == TT_STEP_SEND ? &load->sent : &load->received) +=
            link == shm ? 0 : moving;
    }
}

struct outlook program_outlook(const struct experiment *experiment)
{
    const struct tt_layout *layout = experiment->planner->layout;
    int samples[] = {0, layout->nodes / 2, layout->nodes - 1};
    struct outlook outlook = {0};
    struct tt_schedule schedule = {0};
    int sampled = 0;
    for (size_t i = 0; i < LENGTH(samples); i++) {
        struct load load = {0};
        for (int local = 0; local < tt_layout_node_size(layout, samples[i]); local++, sampled++) {
            int rank = tt_layout_rank(layout, samples[i], local);
            build(experiment, rank, &schedule);
            load.core = 0;
            add_load(experiment, rank, &schedule, &load);
            int whole_turns = chunks_of(experiment) / schedule.strands;
            outlook.least_seconds =
                fmax(outlook.least_seconds,
                     whole_turns * fmax(load.core, fmax(load.sent, load.received)));
            /* A root's schedule may be as long as all others together, so it is no sample of them.
             */
            outlook.length += rank == experiment->root ? 0 : schedule.length;
        }
    }
    outlook.length *= (double)layout->size / sampled;
    outlook.steps = outlook.length * chunks_of(experiment) / schedule.strands;
    tt_schedule_destroy(&schedule);
    return outlook;
}

/* Pairs each send with the first free receive from its rank. `cursors` skips those that are taken.
 */
static void find_mates(struct program *program, int ranks)
{
    struct instruction *all = program->instructions;
    int parts = ranks * program->strands;
    int *cursors = memcpy(allocate((size_t)parts * sizeof *cursors), program->starts,
                          (size_t)parts * sizeof *cursors);
    for (int part = 0; part < parts; part++) {
        for (int at = program->starts[part]; at < program->starts[part + 1]; at++) {
            if (all[at].kind != TT_STEP_SEND)
                continue;
            int theirs = all[at].peer * program->strands + part % program->strands;
            while (all[cursors[theirs]].kind != TT_STEP_RECEIVE || all[cursors[theirs]].mate >= 0)
                cursors[theirs]++;
            int mate = cursors[theirs];
            while (all[mate].kind != TT_STEP_RECEIVE || all[mate].mate >= 0 ||
                   all[mate].peer != part / program->strands)
                mate++;
            all[at].mate = mate;
            all[mate].mate = at;
        }
    }
    free(cursors);
}

static void find_flows(struct program *program, int ranks)
{
    int *first_send_to = allocate((size_t)ranks * sizeof *first_send_to); /* plus one */
    for (int rank = 0; rank < ranks; rank++) {
        int start = program->starts[rank * program->strands];
        for (int at = start; at < program->starts[(rank + 1) * program->strands]; at++) {
            struct instruction *send = &program->instructions[at];
            if (send->kind != TT_STEP_SEND)
                continue;
            if (first_send_to[send->peer] <= start)
                first_send_to[send->peer] = at + 1;
            send->flow = first_send_to[send->peer] - 1;
        }
    }
    free(first_send_to);
}

struct program program_compile(const struct experiment *experiment)
{
    int ranks = experiment->planner->layout->size;
    struct program program = {.starts =
                                  allocate(((size_t)ranks * TT_MAX_STRANDS + 1) * sizeof(int)),
                              .chunks = chunks_of(experiment)};
    struct tt_schedule schedule = {0};
    size_t capacity = 0;
    for (int rank = 0; rank < ranks; rank++) {
        build(experiment, rank, &schedule);
        size_t needed = (size_t)program.length + (size_t)schedule.length + 1;
        if (needed > capacity) {
            capacity = 2 * needed;
            struct instruction *grown = allocate(capacity * sizeof *grown);
            if (program.instructions)
                memcpy(grown, program.instructions, (size_t)program.length * sizeof *grown);
            free(program.instructions);
            program.instructions = grown;
        }
        program.strands = schedule.strands;
        for (int strand = 0; strand <= schedule.strands; strand++)
            program.starts[rank * schedule.strands + strand] =
                program.length + schedule.start[strand];
        for (int at = 0; at < schedule.length; at++)
            program.instructions[program.length++] = compile_step(experiment, rank, &schedule, at);
    }
    tt_schedule_destroy(&schedule);
    find_mates(&program, ranks);
    find_flows(&program, ranks);
    return program;
}

void program_destroy(struct program *program)
{
    free(program->instructions);
    free(program->starts);
}

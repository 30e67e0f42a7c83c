#include "plan/cost.h"

#include <math.h>

/* With its headers, its acknowledgement and the NIC's work, a message holds a node's link as long
 * as this many more bytes would. At 100 Gb/s that makes 47 million messages a second. */
#define MESSAGE_WEIGHT 256.0

/* The cost of a batch of messages on one link, in seconds. */
struct traffic {
    double until_last; /* until an idle receiver has the last message */
    double cpu;        /* at either end */
    double wire;
};

static struct traffic traffic_on(const struct tt_link_model *link, int messages, double bytes,
                                 double copying, double on_wire, bool is_receiver_first)
{
    /* A large message takes the receiver's announcement, and then the data. A receiver that is
     * there first has sent the former by the time it is needed. */
    int messages_each = bytes > link->eager_limit ? 2 : 1;
    int crossings = is_receiver_first ? 1 : messages_each;
    double flight = link->latency + 2 * link->overhead;
    double cpu = messages_each * link->overhead + copying;
    double first = crossings * flight + 2 * copying + on_wire;
    return (struct traffic){first + (messages - 1) * fmax(cpu, on_wire), messages * cpu,
                            messages * on_wire};
}

/* The slowest member sets the pace, whether its messages stay in the node or leave it. */
static struct traffic traffic_of(const struct tt_model *model, struct tt_route route, int messages,
                                 double bytes, bool is_receiver_first)
{
    const struct tt_link_model *shm = &model->links[TT_TRANSPORT_SHM];
    const struct tt_link_model *network = &model->links[model->network];
    struct traffic local = {0, 0, 0};
    struct traffic remote = {0, 0, 0};
    if (messages > 0 && route.has_local)
        local = traffic_on(shm, messages, bytes, bytes * shm->per_byte / 2, 0, is_receiver_first);
    if (messages > 0 && route.sharers > 0) {
        struct tt_link_model way = *network;
        way.latency += route.uplink_load > 0 ? network->uplink_latency : 0;
        way.per_byte *= fmax(route.uplink_load * network->taper, 1);
        remote =
            traffic_on(&way, messages, bytes, tt_model_staging(model, bytes),
                       route.sharers * (bytes + MESSAGE_WEIGHT) * way.per_byte, is_receiver_first);
    }
    /* A node's members fall out of step, so one's latency hides partly behind others' bytes. */
    if (route.sharers > 1)
        remote.until_last -=
            fmin(remote.wire * (1 - 1 / route.sharers), network->latency + 2 * network->overhead) /
            4;
    return (struct traffic){fmax(local.until_last, remote.until_last), fmax(local.cpu, remote.cpu),
                            remote.wire};
}

static void note_size(struct tt_estimate *cost, struct tt_route route, int messages, double bytes)
{
    cost->registers |= messages > 0 && route.sharers > 0 &&
                       bytes > cost->model->links[cost->model->network].eager_limit;
}

void tt_cost_exchange(struct tt_estimate *cost, struct tt_route route, int messages, double bytes)
{
    struct traffic traffic = traffic_of(cost->model, route, messages, bytes, false);
    note_size(cost, route, messages, bytes);
    double path = fmax(traffic.until_last, 2 * traffic.cpu);
    double busier = fmax(traffic.wire, 2 * traffic.cpu);
    cost->rounds += messages > 0;
    cost->pauses += path - busier;
    cost->in_step += busier;
    cost->path += path;
    cost->cpu += 2 * traffic.cpu;
    cost->wire += traffic.wire;
}

/* Below the first level of a tree, a receiver has been waiting for some time. */
void tt_cost_fan_out(struct tt_estimate *cost, struct tt_route route, int messages, double bytes)
{
    struct traffic traffic = traffic_of(cost->model, route, messages, bytes, cost->path > 0);
    note_size(cost, route, messages, bytes);
    cost->path += traffic.until_last;
    cost->cpu += traffic.cpu;
    cost->wire += traffic.wire;
}

void tt_cost_fan_in(struct tt_estimate *cost, struct tt_route route, int messages, double bytes)
{
    struct traffic traffic = traffic_of(cost->model, route, messages, bytes, false);
    tt_cost_fan_out(cost, route, messages, bytes);
    /* The messages' packets interleave, so all arrive at about once and then queue for the core. */
    if (messages > 1 && (route.sharers > 1 || bytes > 4 * TT_KIB))
        cost->path += fmin(traffic.cpu, traffic.wire) * (messages - 1) / messages / 2;
}

static void add_work(struct tt_estimate *cost, double seconds)
{
    cost->path += seconds;
    cost->cpu += seconds;
}

void tt_cost_reduce(struct tt_estimate *cost, int operands, double bytes)
{
    add_work(cost, (operands - 1) * bytes * cost->model->reduce_per_byte);
}

void tt_cost_copy(struct tt_estimate *cost, double bytes)
{
    add_work(cost, bytes * cost->model->copy_per_byte);
}

void tt_cost_node_reduce(struct tt_estimate *cost, const struct tt_layout *layout, int owners,
                         double bytes)
{
    int ranks = layout->most;
    add_work(cost, tt_model_node_step(cost->model, ranks, layout->spans_sockets));
    if (ranks > TT_MODEL_FAN_IN) {
        add_work(cost, tt_model_tree_reduce(cost->model, ranks, bytes));
        tt_cost_copy(cost, bytes / owners);
        return;
    }
    /* A lone owner's reducing overlaps the others' copying in. */
    if (owners == 1 && (ranks - 1) * cost->model->reduce_per_byte < cost->model->copy_per_byte) {
        tt_cost_copy(cost, bytes);
        return;
    }
    tt_cost_copy(cost, bytes - bytes / owners);
    tt_cost_reduce(cost, ranks, bytes / owners);
}

void tt_cost_node_allgather(struct tt_estimate *cost, const struct tt_layout *layout, int owners,
                            double bytes)
{
    /* Short parts of several owners must first meet in the tree, where one owner's only goes down.
     * That takes a line of each, however little it has. */
    int meeting_steps = (owners + TT_MODEL_FAN_IN - 1) / TT_MODEL_FAN_IN;
    if (owners > 1 && layout->most > TT_MODEL_FAN_IN && bytes <= TT_MODEL_SHORT)
        add_work(cost, meeting_steps * cost->model->node_step);
    add_work(cost, tt_model_node_step(cost->model, layout->most, layout->spans_sockets));
    /* A rank copies its own part in, and the others' parts out. */
    tt_cost_copy(cost, bytes);
}

/* At each level of the node's tree, a rank reduces the vectors of those before it in its group. */
void tt_cost_node_scan(struct tt_estimate *cost, const struct tt_layout *layout, double bytes)
{
    add_work(cost, tt_model_node_step(cost->model, layout->most, layout->spans_sockets));
    for (int left = layout->most; left > 1; left = (left + TT_MODEL_FAN_IN - 1) / TT_MODEL_FAN_IN) {
        tt_cost_copy(cost, bytes);
        tt_cost_reduce(cost, tt_min_int(left, TT_MODEL_FAN_IN), bytes);
    }
}

struct tt_estimate tt_cost_fresh(const struct tt_estimate *like)
{
    struct tt_estimate fresh = *like;
    fresh.path = fresh.wire = fresh.cpu = fresh.scratch = 0;
    fresh.rounds = fresh.pauses = fresh.in_step = 0;
    return fresh;
}

void tt_cost_repeat(struct tt_estimate *whole, const struct tt_estimate *part, double in_a_row,
                    double per_member)
{
    whole->registers |= part->registers;
    whole->path += in_a_row * part->path;
    whole->wire += per_member * part->wire;
    whole->cpu += per_member * part->cpu;
    whole->rounds += per_member * part->rounds;
    whole->pauses += per_member * part->pauses;
    whole->in_step += per_member * part->in_step;
}

void tt_cost_hops(struct tt_estimate *cost, int operands, double bytes, int per_member)
{
    struct tt_route route = tt_route_shift(cost->team, 1);
    struct tt_estimate local = tt_cost_fresh(cost);
    struct tt_estimate remote = tt_cost_fresh(cost);
    if (route.has_local)
        tt_cost_exchange(&local, TT_WITHIN_NODE, 1, bytes);
    if (route.sharers > 0)
        tt_cost_exchange(&remote, (struct tt_route){false, route.sharers, route.uplink_load}, 1,
                         bytes);
    /* If ranks are scattered, a single chunk has each node's link to itself whenever it passes. */
    if (cost->team->is_scattered && per_member == 1)
        remote.path -= remote.wire * (1 - 1 / route.sharers);

    cost->registers |= remote.registers;
    double hops = cost->size - 1;
    double remote_hops = route.sharers > 0 ? hops / cost->team->run : 0;
    double reducing = (operands - 1) * bytes * cost->model->reduce_per_byte;
    /* A rank at a node's border has one message within the node and one across the network. */
    double cpu = fmax(cost->team->run == 2 ? (local.cpu + remote.cpu) / 2 : local.cpu,
                      route.has_local ? (local.cpu + remote.cpu) / 2 : remote.cpu) +
                 reducing;
    double path = (hops - remote_hops) * local.path + remote_hops * remote.path + hops * reducing;
    /* A sender that waits for its receiver keeps the whole ring at the pace of its slowest hop. */
    if (bytes > cost->model->links[cost->model->network].eager_limit)
        path = fmax(path, per_member * (fmax(local.path, remote.path) + reducing));
    cost->path += fmax(path, per_member * fmax(cpu, remote.wire));
    cost->cpu += per_member * cpu;
    cost->wire += per_member * remote.wire;
    if (per_member == 1)
        return;
    cost->rounds += per_member;
    cost->pauses += fmax(path - per_member * fmax(cpu, remote.wire), 0);
    cost->in_step += per_member * fmax(cpu, remote.wire);
}

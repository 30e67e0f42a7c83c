/* Alltoall with a node level: one message for each pair of nodes.
 *
 * The first ranks of each node are its rail leaders, as many as the radix. Two nodes are served by
 * the rail that the sum of their numbers gives. A leader collects what its node's ranks have for
 * its partner nodes, swaps that with their leaders, and deals out what it gets. */
#include <math.h>

#include "plan/algorithm.h"

enum {
    WINDOW = 32, /* nodes that a leader swaps with at once */
    /* Moving a tiny block by itself takes about as long as copying so many bytes. */
    LEAST_COPY = 32,
};

/* Scratch has a slot for each rank's block, sorted by rail. A leader has two tables behind those,
 * each with a slot for every pair of a rank of its own node and a rank of its partners. */
struct exchange {
    struct tt_team *team;
    const struct tt_layout *layout;
    int rails;
    int first; /* member of this node */
    int ranks; /* on this node */
    int local;
    int partner_ranks; /* on all of this leader's partners */
    int tables[2];
};

static int rails_for(const struct tt_layout *layout, int radix)
{
    return tt_min_int(radix, tt_min_int(layout->fewest, layout->nodes));
}

/* The other partners of that rail follow at intervals of `rails`. */
static int first_partner(const struct exchange *exchange, int rail)
{
    return (rail + exchange->rails - exchange->team->node % exchange->rails) % exchange->rails;
}

static int count_partner_ranks(const struct exchange *exchange, int rail)
{
    int ranks = 0;
    for (int node = first_partner(exchange, rail); node < exchange->layout->nodes;
         node += exchange->rails)
        ranks += tt_layout_node_size(exchange->layout, node);
    return ranks;
}

/* Copies the blocks of the input to their slots, or the slots to those of the output. */
static void sort_by_rail(const struct exchange *exchange, bool is_back)
{
    const struct tt_layout *layout = exchange->layout;
    struct tt_team *team = exchange->team;
    for (int rail = 0, slot = 0; rail < exchange->rails; rail++) {
        for (int node = first_partner(exchange, rail); node < layout->nodes;
             node += exchange->rails) {
            int count = tt_layout_node_size(layout, node);
            if (is_back)
                tt_copy(team, tt_out(team, layout->node_start[node], count), tt_slots(slot, count));
            else
                tt_copy(team, tt_slots(slot, count), tt_in(team, layout->node_start[node], count));
            slot += count;
        }
    }
}

/* Moves each rank's slots for a rail to its row in that leader's table, or back. */
static void pass_within_node(const struct exchange *exchange, int table, bool is_back)
{
    struct tt_team *team = exchange->team;
    int row = exchange->partner_ranks;
    for (int local = 0; local < exchange->ranks && row > 0; local++)
        if (local != exchange->local)
            (is_back ? tt_send : tt_receive)(team, exchange->first + local,
                                             tt_slots(table + local * row, row));
    for (int rail = 0, slot = 0; rail < exchange->rails; rail++) {
        struct tt_span own = tt_slots(slot, count_partner_ranks(exchange, rail));
        struct tt_span in_table = tt_slots(table + rail * row, row);
        if (rail == exchange->local)
            tt_copy(team, is_back ? own : in_table, is_back ? in_table : own);
        else
            (is_back ? tt_receive : tt_send)(team, exchange->first + rail, own);
        slot += own.count;
    }
    tt_wait(team);
}

/* Calls `visit` for each of this leader's partners, with the number of ranks on those before it. */
static void each_partner(const struct exchange *exchange,
                         void (*visit)(const struct exchange *, int node, int before))
{
    int before = 0;
    for (int node = first_partner(exchange, exchange->local);
         exchange->partner_ranks > 0 && node < exchange->layout->nodes; node += exchange->rails) {
        visit(exchange, node, before);
        before += tt_layout_node_size(exchange->layout, node);
    }
}

/* The one block that a lone rank has for itself is already where a received one would be. */
static bool needs_no_move(const struct exchange *exchange, int node)
{
    return node == exchange->team->node && exchange->ranks == 1;
}

/* A message has its blocks in the order of their receivers, and then of their senders. */
static void compose(const struct exchange *exchange, int node, int before)
{
    int message = exchange->tables[1] + before * exchange->ranks;
    for (int sender = 0; sender < exchange->ranks && !needs_no_move(exchange, node); sender++)
        tt_copy_strided(
            exchange->team, tt_slots(message + sender, 1), exchange->ranks,
            tt_slots(exchange->tables[0] + sender * exchange->partner_ranks + before, 1), 1,
            tt_layout_node_size(exchange->layout, node));
}

/* A window holds the pairs of nodes whose numbers have some consecutive sums, so both ends agree.
 */
static void swap_with_partners(const struct exchange *exchange)
{
    const struct tt_layout *layout = exchange->layout;
    struct tt_team *team = exchange->team;
    int before = 0;
    for (int node = first_partner(exchange, exchange->local); node < layout->nodes;
         node += exchange->rails) {
        int count = exchange->ranks * tt_layout_node_size(layout, node);
        struct tt_span got = tt_slots(exchange->tables[0] + before, count);
        struct tt_span sent = tt_slots(exchange->tables[1] + before, count);
        if (node != team->node) {
            tt_receive(team, layout->node_start[node] + exchange->local, got);
            tt_send(team, layout->node_start[node] + exchange->local, sent);
        } else if (!needs_no_move(exchange, node)) {
            tt_copy(team, got, sent);
        }
        if ((node + team->node) / exchange->rails % WINDOW == WINDOW - 1)
            tt_wait(team);
        before += count;
    }
    tt_wait(team);
}

static void deal_out(const struct exchange *exchange, int node, int before)
{
    int senders = tt_layout_node_size(exchange->layout, node);
    tt_copy_strided(exchange->team, tt_slots(exchange->tables[1] + before, senders),
                    exchange->partner_ranks,
                    tt_slots(exchange->tables[0] + before * exchange->ranks, senders), senders,
                    exchange->ranks);
}

static void build(struct tt_team *team)
{
    const struct tt_layout *layout = team->layout;
    struct exchange exchange = {team, layout, rails_for(layout, team->radix),
                                layout->node_start[team->node],
                                .ranks = tt_layout_node_size(layout, team->node)};
    exchange.local = team->me - exchange.first;
    bool leads = exchange.local < exchange.rails;
    exchange.partner_ranks = leads ? count_partner_ranks(&exchange, exchange.local) : 0;
    exchange.tables[0] = team->size;
    exchange.tables[1] = team->size + exchange.ranks * exchange.partner_ranks;

    sort_by_rail(&exchange, false);
    pass_within_node(&exchange, exchange.tables[0], false);
    each_partner(&exchange, compose);
    if (leads)
        swap_with_partners(&exchange);
    each_partner(&exchange, deal_out);
    pass_within_node(&exchange, exchange.tables[1], true);
    sort_by_rail(&exchange, true);
}

static void estimate(struct tt_estimate *cost)
{
    const struct tt_layout *layout = cost->team->layout;
    int rails = rails_for(layout, cost->radix);
    int partners = (layout->nodes + rails - 1) / rails;
    double block = cost->bytes / cost->size;
    double row = block * partners * layout->most;
    double table = row * layout->most;
    struct tt_route across = tt_route_group(cost->team, 1, cost->size);
    across = (struct tt_route){false, rails * (1 - 1.0 / layout->nodes), across.uplink_load};

    tt_cost_copy(cost, 2 * cost->bytes + table);
    tt_cost_copy(cost, fmax(block, LEAST_COPY) * partners * layout->most * layout->most);
    for (int way = 0; way < 2; way++)
        tt_cost_fan_out(cost, TT_WITHIN_NODE, layout->most + rails - 2, row);
    tt_cost_exchange(cost, across, partners, table / partners);
    cost->scratch += cost->bytes + 2 * table;
}

const struct tt_algorithm tt_aggregated_alltoall = {
    build, estimate, TT_HAS_RADIX | TT_MOVES_RUNS | TT_IS_FLAT | TT_IS_NODE_LEVEL};

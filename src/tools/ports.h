/* All that tutti-info asks of this host's RDMA ports. */
#ifndef TT_TOOLS_PORTS_H
#define TT_TOOLS_PORTS_H

#include "net/transport.h"
#include "tools/check.h"

struct tt_rails_in_use {
    char features[TT_ERROR_MAX]; /* of the first */
    bool has_dc;
    int gigabits; /* of those that large messages are striped over */
};

void tt_show_ports(const struct tt_settings *settings);
/* Adds the ports that TUTTI_NICS allows to the node's record. */
void tt_look_at_ports(const struct tt_settings *settings, struct tt_node_record *node);
/* `transport` must be that of verbs. */
struct tt_rails_in_use tt_look_at_rails(struct tt_transport *transport);

#endif

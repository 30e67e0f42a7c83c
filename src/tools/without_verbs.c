/* This takes the place of ports.c in a build without rdma-core's headers. */
#include <stdio.h>

#include "net/verbs/verbs.h"
#include "tools/ports.h"

void tt_show_ports(const struct tt_settings *settings)
{
    (void)settings;
    puts("verbs: " TT_BUILT_WITHOUT_VERBS);
}

void tt_look_at_ports(const struct tt_settings *settings, struct tt_node_record *node)
{
    (void)settings;
    (void)node;
}

struct tt_rails_in_use tt_look_at_rails(struct tt_transport *transport)
{
    (void)transport;
    return (struct tt_rails_in_use){.has_dc = false};
}

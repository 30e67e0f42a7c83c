/* tutti-info's view of RDMA ports, and of the choice among them. */
#ifndef TT_TOOLS_DEVICES_H
#define TT_TOOLS_DEVICES_H

#include "base/settings.h"

enum {
    TT_MAX_SAVED_RANKS = 4096
};

struct tt_saved_node {
    const char *file;
    int ranks;
    bool is_json;
};

void tt_show_host(const struct tt_settings *settings);
tutti_status tt_show_saved_node(const struct tt_saved_node *node,
                                const struct tt_settings *settings);

#endif

/* tutti-info's view of the choice among the RDMA ports of a saved node. */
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

tutti_status tt_show_saved_node(const struct tt_saved_node *node,
                                const struct tt_settings *settings);

#endif

/* The TUTTI_* variables. One table declares, parses and documents them. */
#ifndef TT_BASE_SETTINGS_H
#define TT_BASE_SETTINGS_H

#include "base/names.h"

enum {
    TT_SETTING_MAX = 4096,
    TT_MAX_RADIX = 64,
    TT_MAX_RAILS = 4,
    TT_MOST_TCP_SOCKETS = 4,
    TT_MAX_NIC_FILTERS = 16,
    TT_NIC_NAME_MAX = 64,
};

struct tt_nic_filter {
    bool excludes;
    int count;
    struct {
        char device[TT_NIC_NAME_MAX];
        int port; /* 0: any */
    } entries[TT_MAX_NIC_FILTERS];
};

/* What the user has taken out of the cost model's hands. Zero leaves a choice to it. */
struct tt_forced {
    enum tt_algorithm_id algorithm[TT_COLLECTIVES];
    enum tt_algorithm_id wherever_possible;
    int radix;
    size_t chunk;
    enum tt_hierarchy {
        TT_HIERARCHY_AUTO,
        TT_HIERARCHY_OFF,
        TT_HIERARCHY_ON
    } hierarchy;
};

struct tt_verbs_settings {
    unsigned features; /* those allowed, as bits */
    bool uses_rdmacm;
    int rails;
    int rc_peers;
    int service_level;
    int traffic_class;
    bool has_traffic_class; /* if not, each port has its own */
    int pkey;               /* 0: the first that the port is a full member of */
    int ack_timeout;
    int retries;
};

struct tt_tcp_settings {
    bool excludes;
    int pattern_count;
    char patterns[TT_MAX_NIC_FILTERS][TT_NIC_NAME_MAX];
    int first_port; /* 0: any */
    int last_port;
    int sockets; /* for large messages to a peer; 0: one for each network */
};

struct tt_gpu_settings {
    size_t direct_from; /* bytes in a block, below which it is staged */
    bool uses_ipc;
    bool uses_rdma;
};

struct tt_settings {
    enum tt_transport_id transports[TT_TRANSPORTS];
    int transport_count;
    struct tt_nic_filter nics;
    struct tt_verbs_settings verbs;
    struct tt_tcp_settings tcp;
    struct tt_gpu_settings gpu;
    int peer_cache;
    struct tt_forced forced;
    enum tt_simd widest_simd;
    double timeout; /* these three are seconds; 0: never */
    double late_after;
    double lost_after;
    bool has_lost_after; /* if not, the job fills in a default */
    bool is_required;
    unsigned left_to_host; /* collectives, as bits */
    bool report;
    bool reproducible;
    bool progress_thread;
    char tuning_file[TT_SETTING_MAX]; /* these three are "" if there is none */
    char switches[TT_SETTING_MAX];
    char trace_file[TT_SETTING_MAX];
};

struct tt_setting {
    const char *name;
    const char *fallback; /* "" if unset has a meaning of its own */
    const char *expects;
    const char *meaning;
    bool (*parse)(char *value, struct tt_settings *settings);
};

extern const struct tt_setting tt_setting_table[];
extern const size_t tt_setting_count;

/* Reads the environment. An empty variable counts as unset. */
tutti_status tt_settings_load(struct tt_settings *settings);
/* The same, but the `entries` of tutti_options come first. They may be NULL. */
tutti_status tt_settings_load_with(struct tt_settings *settings, const char *const *entries);

/* Warns of each TUTTI_* variable that is not in the table. */
void tt_settings_warn_of_unknown(void);

/* Returns the name in the table that is most like `name`. */
const char *tt_settings_nearest(const char *name);

/* Hashes the settings that must be the same on all ranks, and names them. */
uint64_t tt_settings_fingerprint(const struct tt_settings *settings);
#define TT_SHARED_SETTINGS                                                                         \
    "TUTTI_TRANSPORTS, TUTTI_RDMACM, TUTTI_PKEY, TUTTI_REPRODUCIBLE, TUTTI_ALGORITHM, "            \
    "TUTTI_RADIX, TUTTI_CHUNK, TUTTI_HIERARCHY, TUTTI_GPU, TUTTI_GPU_FROM, "                       \
    "TUTTI_TRACE and TUTTI_LEAVE_TO_HOST"

bool tt_nic_filter_allows(const struct tt_nic_filter *filter, const char *device, int port);
bool tt_tcp_settings_allow(const struct tt_tcp_settings *tcp, const char *interface);

#endif

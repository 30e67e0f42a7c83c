#include "base/settings.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"

static bool parse_transports(char *value, struct tt_settings *settings)
{
    unsigned seen = 0;
    for (char *item = NULL; (item = tt_next_item(&value, ","));) {
        int id = tt_find_name(item, tt_transport_names, TT_TRANSPORTS);
        if (id < 0)
            return false;
        if (!(seen & 1U << id))
            settings->transports[settings->transport_count++] = (enum tt_transport_id)id;
        seen |= 1U << id;
    }
    return true;
}

static bool parse_nics(char *value, struct tt_settings *settings)
{
    struct tt_nic_filter *filter = &settings->nics;
    filter->excludes = *value == '^';
    value += filter->excludes;
    for (char *item = NULL; (item = tt_next_item(&value, ","));) {
        const char *device = tt_next_item(&item, ":");
        if (filter->count == TT_MAX_NIC_FILTERS || !*device || *device == '^' ||
            strlen(device) >= TT_NIC_NAME_MAX)
            return false;
        if (item && !tt_parse_int(item, 1, UINT8_MAX, &filter->entries[filter->count].port))
            return false;
        snprintf(filter->entries[filter->count++].device, TT_NIC_NAME_MAX, "%s", device);
    }
    return true;
}

static bool parse_verbs_off(char *value, struct tt_settings *settings)
{
    settings->verbs.features = (1U << TT_FEATURES) - 1;
    for (char *item = NULL; (item = tt_next_item(&value, ","));) {
        int feature = tt_find_name(item, tt_feature_names, TT_FEATURES);
        if (feature >= 0)
            settings->verbs.features &= ~(1U << feature);
        else if (!tt_same_name(item, "none"))
            return false;
    }
    return true;
}

static bool parse_leave_to_host(char *value, struct tt_settings *settings)
{
    for (char *item = NULL; (item = tt_next_item(&value, ","));) {
        const char *name = strncasecmp(item, "MPI_", 4) == 0 ? item + 4 : item;
        int collective = tt_find_name(name, tt_collective_names, TT_COLLECTIVES);
        if (collective >= 0)
            settings->left_to_host |= 1U << collective;
        else if (tt_same_name(item, "all"))
            settings->left_to_host = (1U << TT_COLLECTIVES) - 1;
        else if (!tt_same_name(item, "none"))
            return false;
    }
    return true;
}

static bool parse_rdmacm(char *value, struct tt_settings *settings)
{
    return tt_parse_flag(value, &settings->verbs.uses_rdmacm);
}

/* Administrators give P_Keys in hex. The top bit says only whether the port is a full member. */
static bool parse_pkey(char *value, struct tt_settings *settings)
{
    char *end = NULL;
    long pkey = strtol(value, &end, strpbrk(value, "xX") ? 16 : 10);
    settings->verbs.pkey = (int)(pkey & 0x7fff);
    return *end == '\0' && pkey <= UINT16_MAX && pkey > 0 && settings->verbs.pkey != 0;
}

#define WHOLE_NUMBER(name, field, lowest, highest)                                                 \
    static bool parse_##name(char *value, struct tt_settings *settings)                            \
    {                                                                                              \
        return tt_parse_int(value, lowest, highest, &settings->field);                             \
    }

WHOLE_NUMBER(rails, verbs.rails, 1, TT_MAX_RAILS)
WHOLE_NUMBER(rc_peers, verbs.rc_peers, 0, 1000)
WHOLE_NUMBER(service_level, verbs.service_level, 0, 15)
WHOLE_NUMBER(ack_timeout, verbs.ack_timeout, 1, 31)
WHOLE_NUMBER(retries, verbs.retries, 0, 7)
WHOLE_NUMBER(peer_cache, peer_cache, 4, 1000000)

static bool parse_traffic_class(char *value, struct tt_settings *settings)
{
    settings->verbs.has_traffic_class = true;
    return tt_parse_int(value, 0, UINT8_MAX, &settings->verbs.traffic_class);
}

static bool parse_timeout(char *value, struct tt_settings *settings)
{
    return tt_parse_real(value, &settings->timeout);
}

static bool parse_late_after(char *value, struct tt_settings *settings)
{
    return tt_parse_real(value, &settings->late_after);
}

static bool parse_lost_after(char *value, struct tt_settings *settings)
{
    settings->has_lost_after = true;
    return tt_parse_real(value, &settings->lost_after);
}

static bool parse_switch(char *value, struct tt_settings *settings)
{
    snprintf(settings->switches, sizeof settings->switches, "%s", value);
    for (char *item = NULL; (item = tt_next_item(&value, ","));) {
        bool has_first = *tt_next_item(&item, "=") != '\0';
        /* A bare name is for all hosts that are left, so nothing can follow it. */
        bool is_whole = item ? *tt_next_item(&item, "=") != '\0' && !item : !value;
        if (!has_first || !is_whole)
            return false;
    }
    return true;
}

static bool parse_tcp_sockets(char *value, struct tt_settings *settings)
{
    return tt_same_name(value, "auto") ||
           tt_parse_int(value, 1, TT_MOST_TCP_SOCKETS, &settings->tcp.sockets);
}

static bool parse_required(char *value, struct tt_settings *settings)
{
    return tt_parse_flag(value, &settings->is_required);
}

static bool parse_tcp_interfaces(char *value, struct tt_settings *settings)
{
    struct tt_tcp_settings *tcp = &settings->tcp;
    tcp->excludes = *value == '^';
    value += tcp->excludes;
    for (char *item = NULL; (item = tt_next_item(&value, ","));) {
        if (tcp->pattern_count == TT_MAX_NIC_FILTERS || !*item || strpbrk(item, "^ ") ||
            strlen(item) >= TT_NIC_NAME_MAX)
            return false;
        snprintf(tcp->patterns[tcp->pattern_count++], TT_NIC_NAME_MAX, "%s", item);
    }
    return true;
}

static bool parse_tcp_ports(char *value, struct tt_settings *settings)
{
    struct tt_tcp_settings *tcp = &settings->tcp;
    const char *first = tt_next_item(&value, "-:");
    return value && tt_parse_int(first, 1, UINT16_MAX, &tcp->first_port) &&
           tt_parse_int(value, tcp->first_port, UINT16_MAX, &tcp->last_port);
}

static bool parse_trace(char *value, struct tt_settings *settings)
{
    snprintf(settings->trace_file, sizeof settings->trace_file, "%s", value);
    return true;
}

static bool parse_report(char *value, struct tt_settings *settings)
{
    return tt_parse_flag(value, &settings->report);
}

static bool parse_reproducible(char *value, struct tt_settings *settings)
{
    return tt_parse_flag(value, &settings->reproducible);
}

static bool parse_progress_thread(char *value, struct tt_settings *settings)
{
    return tt_parse_flag(value, &settings->progress_thread);
}

static bool parse_tuning(char *value, struct tt_settings *settings)
{
    snprintf(settings->tuning_file, sizeof settings->tuning_file, "%s", value);
    return true;
}

static bool parse_algorithm(char *value, struct tt_settings *settings)
{
    for (char *item = NULL; (item = tt_next_item(&value, ","));) {
        const char *first = tt_next_item(&item, ":=");
        int id = tt_find_name(item ? tt_trim(item) : first, tt_algorithm_names, TT_ALGORITHMS);
        int collective = tt_find_name(first, tt_collective_names, TT_COLLECTIVES);
        if (id < 0 || (item && collective < 0))
            return false;
        if (item)
            settings->forced.algorithm[tt_runs_as((enum tt_collective)collective)] =
                (enum tt_algorithm_id)id;
        else
            settings->forced.wherever_possible = (enum tt_algorithm_id)id;
    }
    return true;
}

static bool parse_radix(char *value, struct tt_settings *settings)
{
    return tt_same_name(value, "auto") ||
           tt_parse_int(value, 2, TT_MAX_RADIX, &settings->forced.radix);
}

static bool parse_chunk(char *value, struct tt_settings *settings)
{
    size_t *chunk = &settings->forced.chunk;
    return tt_same_name(value, "auto") ||
           (tt_parse_size(value, chunk) && *chunk >= 64 && *chunk <= 1024 * TT_MIB);
}

static bool parse_hierarchy(char *value, struct tt_settings *settings)
{
    bool on = false;
    if (!tt_parse_flag(value, &on))
        return tt_same_name(value, "auto");
    settings->forced.hierarchy = on ? TT_HIERARCHY_ON : TT_HIERARCHY_OFF;
    return true;
}

static bool parse_simd(char *value, struct tt_settings *settings)
{
    int level = tt_find_name(value, tt_simd_names, TT_SIMD_LEVELS);
    if (level >= 0)
        settings->widest_simd = (enum tt_simd)level;
    return level >= 0;
}

static bool parse_gpu(char *value, struct tt_settings *settings)
{
    for (char *item = NULL; (item = tt_next_item(&value, ","));) {
        if (tt_same_name(item, "ipc"))
            settings->gpu.uses_ipc = true;
        else if (tt_same_name(item, "rdma"))
            settings->gpu.uses_rdma = true;
        else if (!tt_same_name(item, "staging"))
            return false;
    }
    return true;
}

static bool parse_gpu_from(char *value, struct tt_settings *settings)
{
    return tt_parse_size(value, &settings->gpu.direct_from) && settings->gpu.direct_from > 0;
}

const struct tt_setting tt_setting_table[] = {
    {"TUTTI_TRANSPORTS", "shm,verbs,tcp", "a list of shm, verbs and tcp",
     "the transports allowed, in order of preference", parse_transports},
    {"TUTTI_NICS", "", "up to 16 of DEVICE or DEVICE:PORT, with one ^ in front to avoid them",
     "the RDMA devices to use or to avoid", parse_nics},
    {"TUTTI_TCP_INTERFACES", "",
     "up to 16 names of interfaces, such as eth1 or ib*, with one ^ in front to avoid them",
     "the interfaces for TCP to use or to avoid", parse_tcp_interfaces},
    {"TUTTI_TCP_PORTS", "", "a range of ports, such as 10000-10999",
     "where TCP listens, on two ports a rank; unset, the kernel chooses", parse_tcp_ports},
    {"TUTTI_TCP_SOCKETS", "auto", "auto, or 1 to 4",
     "connections that carry large messages to a peer; auto, one for each equally fast network",
     parse_tcp_sockets},
    {"TUTTI_TIMEOUT", "", "a number of seconds",
     "fail a call that makes no progress for this long; unset or 0, only report it", parse_timeout},
    {"TUTTI_LATE_AFTER", "60", "a number of seconds",
     "report who holds up a call that has stood still this long; 0, never", parse_late_after},
    {"TUTTI_LOST_AFTER", "", "a number of seconds",
     "a silent node is lost after this long; 0, never; unset, 120, or never under the interposer",
     parse_lost_after},
    {"TUTTI_TRACE", "", "a path", "rank 0 ends by writing a trace for Perfetto there", parse_trace},
    {"TUTTI_REPORT", "0", "0 or 1", "rank 0 ends with a table of what ran, on stderr",
     parse_report},
    {"TUTTI_REPRODUCIBLE", "0", "0 or 1",
     "the same bits whatever the placement, transport and algorithm", parse_reproducible},
    {"TUTTI_PROGRESS_THREAD", "0", "0 or 1",
     "a thread moves requests along while the program computes", parse_progress_thread},
    {"TUTTI_LEAVE_TO_HOST", "none", "none, all, or a list of collectives, such as bcast,alltoallv",
     "collectives that the MPI interposer passes on", parse_leave_to_host},
    {"TUTTI_REQUIRED", "0", "0 or 1", "it is an error if the MPI interposer can serve nothing",
     parse_required},
    {"TUTTI_TUNING", "", "a path", "the cost model's figures, as tutti-bench --tune writes them",
     parse_tuning},
    {"TUTTI_SWITCH", "", "a name, or a list of HOSTS=NAME such as a*=left,n0[0-3]=right",
     "the leaf switch that this node hangs on; unset, as Slurm or PMIx says", parse_switch},
    {"TUTTI_ALGORITHM", "auto",
     "a list of ALGORITHM or COLLECTIVE:ALGORITHM, as tutti-info --algorithms names them",
     "force algorithms", parse_algorithm},
    {"TUTTI_RADIX", "auto", "auto, or 2 to 64", "force the radix of trees and exchanges",
     parse_radix},
    {"TUTTI_CHUNK", "auto", "auto, or a size from 64 to 1G",
     "force the bytes that go through a schedule together", parse_chunk},
    {"TUTTI_HIERARCHY", "auto", "auto, 0 or 1",
     "force or forbid a node level beneath the network level", parse_hierarchy},
    {"TUTTI_RAILS", "4", "1 to 4", "the most RDMA ports that a rank opens", parse_rails},
    {"TUTTI_VERBS_OFF", "none",
     "none, or a list of dc, streams, srq, rings, atomics, device-memory, odp, cache, extended, "
     "thread-domain, failover, relaxed-ordering, memory-windows and multicast",
     "features to do without", parse_verbs_off},
    {"TUTTI_RDMACM", "0", "0 or 1", "connect through librdmacm, as iWARP always does",
     parse_rdmacm},
    {"TUTTI_RC_PEERS", "16", "0 to 1000",
     "a rank's busy peers, which get rings, and RC where there is DC", parse_rc_peers},
    {"TUTTI_PEER_CACHE", "1024", "4 to 1000000", "idle peers whose state a rank keeps at hand",
     parse_peer_cache},
    {"TUTTI_SERVICE_LEVEL", "0", "0 to 15", "the service level of all RDMA traffic",
     parse_service_level},
    {"TUTTI_TRAFFIC_CLASS", "", "0 to 255",
     "its traffic class, on RoCE DSCP x 4; unset, the one set for the port, or 0",
     parse_traffic_class},
    {"TUTTI_PKEY", "", "a partition key, such as 0x8001",
     "its partition; unset, the first that the port is a full member of", parse_pkey},
    {"TUTTI_ACK_TIMEOUT", "18", "1 to 31",
     "a packet is sent again after 4.096 us x 2 to this power", parse_ack_timeout},
    {"TUTTI_RETRIES", "7", "0 to 7", "how often, before the path is connected again",
     parse_retries},
    {"TUTTI_GPU", "staging", "staging, or a list of ipc and rdma",
     "the ways for GPU memory, besides staging through the host", parse_gpu},
    {"TUTTI_GPU_FROM", "512K", "a size of 1 or more", "smaller blocks of GPU memory are staged",
     parse_gpu_from},
    {"TUTTI_SIMD", "avx512", "portable, avx2 or avx512",
     "the widest reduction kernels to use, if the CPU has them", parse_simd},
};
const size_t tt_setting_count = TT_LENGTH(tt_setting_table);

enum {
    LONGEST_NAME = 128
};

static const char prefix[] = "TUTTI_";

/* Gives the name in an entry such as "TUTTI_TIMEOUT=3", which may lack the prefix. Returns the
 * entry's value, or NULL if it has none. */
static const char *split_entry(const char *entry, char name[LONGEST_NAME])
{
    char typed[LONGEST_NAME - sizeof prefix];
    size_t length = strcspn(entry, "=");
    snprintf(typed, sizeof typed, "%.*s", (int)length, entry);
    const char *trimmed = tt_trim(typed);
    bool has_prefix = strncasecmp(trimmed, prefix, strlen(prefix)) == 0;
    snprintf(name, LONGEST_NAME, "%s%s", has_prefix ? "" : prefix, trimmed);
    return entry[length] ? entry + length + 1 : NULL;
}

static const char *find_value(const char *wanted, const char *const *entries)
{
    const char *found = getenv(wanted);
    for (; entries && *entries; entries++) {
        char name[LONGEST_NAME];
        const char *value = split_entry(*entries, name);
        found = tt_same_name(name, wanted) ? value : found;
    }
    return found;
}

static tutti_status load_one(const struct tt_setting *setting, const char *given,
                             struct tt_settings *settings)
{
    char room[TT_SETTING_MAX];
    if (snprintf(room, sizeof room, "%s", given ? given : "") >= TT_SETTING_MAX)
        return TT_FAIL(TUTTI_ERR_SETTING, "%s is longer than %d bytes", setting->name,
                       TT_SETTING_MAX - 1);
    char *value = tt_unquote(room);
    if (*value == '\0') {
        snprintf(room, sizeof room, "%s", setting->fallback);
        value = room;
    }
    if (*value == '\0' || setting->parse(value, settings))
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_SETTING, "%s is \"%.200s\", but must be %s", setting->name,
                   given ? given : "", setting->expects);
}

static tutti_status check_entry(const char *entry)
{
    char name[LONGEST_NAME];
    if (!split_entry(entry, name))
        return TT_FAIL(TUTTI_ERR_SETTING, "the options have \"%.100s\", which is not NAME=VALUE",
                       entry);
    const char *nearest = tt_settings_nearest(name);
    if (!tt_same_name(name, nearest))
        return TT_FAIL(TUTTI_ERR_SETTING,
                       "the options have %s, which is no setting; did you mean %s?", name, nearest);
    return TUTTI_OK;
}

tutti_status tt_settings_load_with(struct tt_settings *settings, const char *const *entries)
{
    memset(settings, 0, sizeof *settings);
    for (const struct tt_setting *at = tt_setting_table; at < tt_setting_table + tt_setting_count;
         at++)
        TT_TRY(load_one(at, find_value(at->name, entries), settings));
    for (; entries && *entries; entries++)
        TT_TRY(check_entry(*entries));
    return TUTTI_OK;
}

tutti_status tt_settings_load(struct tt_settings *settings)
{
    return tt_settings_load_with(settings, NULL);
}

const char *tt_settings_nearest(const char *name)
{
    const char *nearest = tt_setting_table[0].name;
    for (size_t i = 1; i < tt_setting_count; i++)
        if (tt_edit_distance(name, tt_setting_table[i].name) < tt_edit_distance(name, nearest))
            nearest = tt_setting_table[i].name;
    return nearest;
}

void tt_settings_warn_of_unknown(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncmp(*entry, prefix, strlen(prefix)) != 0)
            continue;
        char name[LONGEST_NAME];
        split_entry(*entry, name);
        const char *nearest = tt_settings_nearest(name);
        if (strcmp(name, nearest) != 0)
            tt_say("ignoring %s, which is no setting; did you mean %s?", name, nearest);
    }
}

uint64_t tt_settings_fingerprint(const struct tt_settings *settings)
{
    /* Loading zeroes the padding, so equal settings have equal bytes. */
    uint64_t hash = tt_hash(TT_HASH_SEED, settings->transports, sizeof settings->transports);
    hash = tt_hash(hash, &settings->transport_count, sizeof settings->transport_count);
    hash = tt_hash(hash, &settings->reproducible, sizeof settings->reproducible);
    hash = tt_hash(hash, &settings->verbs.uses_rdmacm, sizeof settings->verbs.uses_rdmacm);
    hash = tt_hash(hash, &settings->verbs.pkey, sizeof settings->verbs.pkey);
    hash = tt_hash(hash, &settings->left_to_host, sizeof settings->left_to_host);
    hash = tt_hash(hash, &(bool){*settings->trace_file}, sizeof(bool));
    hash = tt_hash(hash, &settings->gpu, sizeof settings->gpu);
    return tt_hash(hash, &settings->forced, sizeof settings->forced);
}

bool tt_nic_filter_allows(const struct tt_nic_filter *filter, const char *device, int port)
{
    for (int i = 0; i < filter->count; i++)
        if (tt_same_name(filter->entries[i].device, device) &&
            (filter->entries[i].port == 0 || filter->entries[i].port == port))
            return !filter->excludes;
    return filter->count == 0 || filter->excludes;
}

bool tt_tcp_settings_allow(const struct tt_tcp_settings *tcp, const char *interface)
{
    for (int i = 0; i < tcp->pattern_count; i++)
        if (fnmatch(tcp->patterns[i], interface, FNM_CASEFOLD) == 0)
            return !tcp->excludes;
    return tcp->pattern_count == 0 || tcp->excludes;
}

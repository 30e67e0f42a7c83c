#include "tools/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "tools/ports.h"
#include "tools/report.h"

struct verdicts {
    bool is_deep;
    int count;
    int widest_mtu;
    int most_ports;
    bool all_have_rdma;
    double usual_speed;
    int fixes;
};

static void look_at_node(const struct tt_settings *settings, struct tt_node_record *node)
{
    struct rlimit files = {0};
    gethostname(node->host, sizeof node->host - 1);
    struct utsname system = {0};
    uname(&system);
    tt_append(node->kernel, sizeof node->kernel, "%s %s", system.release, system.machine);
    getrlimit(RLIMIT_NOFILE, &files);
    node->descriptors = files.rlim_cur;
    tt_look_at_ports(settings, node);
    if (node->port_count == 0)
        node->ports[node->port_count++] = (struct tt_port_record){"tcp", .is_usable = true};
}

TT_PRINTF(3, 4)
static void advise(struct verdicts *verdicts, const struct tt_node_record *node, const char *format,
                   ...)
{
    char advice[TT_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(advice, sizeof advice, format, arguments);
    va_end(arguments);
    tt_check_print("fix: %s: %s\n", node->host, advice);
    verdicts->fixes++;
}

static int usable_ports(const struct tt_node_record *node)
{
    int count = 0;
    for (int i = 0; i < node->port_count; i++)
        count += node->ports[i].is_usable && node->ports[i].mtu > 0;
    return count;
}

static void judge_port(struct verdicts *verdicts, const struct tt_node_record *node,
                       const struct tt_port_record *port)
{
    /* Many nodes have a port that is not meant to be used, so only a node with fewer is suspect. */
    if (!port->is_usable &&
        (usable_ports(node) < verdicts->most_ports || verdicts->most_ports == 0))
        advise(verdicts, node, "%s cannot be used: %s", port->name, port->trouble);
    if (!port->is_usable)
        return;
    if (port->is_short_of_memory)
        advise(verdicts, node, "%s can lock little memory, which is slow; set ulimit -l unlimited",
               port->name);
    if (port->mtu > 0 && port->mtu < verdicts->widest_mtu)
        advise(verdicts, node,
               "%s has an MTU of %d, and others %d; raise it there and on its switch", port->name,
               port->mtu, verdicts->widest_mtu);
    if (verdicts->count > 1 && port->gigabytes_a_second == 0)
        advise(verdicts, node, "%s reaches neither node beside it; check its cable and address: %s",
               port->name, port->trouble);
    else if (port->gigabytes_a_second < verdicts->usual_speed / 4)
        tt_check_print(
            "look: %s: %s has under a quarter of the median speed; check its link's width\n",
            node->host, port->name);
}

static void judge_node(struct verdicts *verdicts, const struct tt_node_record *node, int ranks)
{
    int fixes = verdicts->fixes;
    for (int i = 0; i < node->port_count; i++)
        judge_port(verdicts, node, &node->ports[i]);
    if (fixes == verdicts->fixes && usable_ports(node) < verdicts->most_ports)
        advise(verdicts, node,
               "it has %d RDMA ports, and others %d; check its driver, and TUTTI_NICS",
               usable_ports(node), verdicts->most_ports);
    /* TCP takes a descriptor for each peer, and a probe of a silent rank takes a few. */
    uint64_t needed = 256 + (usable_ports(node) == 0 ? (uint64_t)ranks : 0);
    if (node->descriptors < needed)
        advise(verdicts, node, "a process may open %llu files; set ulimit -n %llu or more",
               (unsigned long long)node->descriptors, (unsigned long long)needed);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_port(const struct tt_node_record *node, const struct tt_port_record *port,
                       bool is_deep)
{
    tt_check_print("%-20s %-14s", node->host, port->name);
    if (port->mtu > 0)
        tt_check_print(" MTU %4d", port->mtu);
    if (port->gigabytes_a_second > 0)
        tt_check_print(" %8.3f GB/s %8.1f us", port->gigabytes_a_second, port->microseconds);
    if (is_deep && port->gigabits > 0)
        tt_check_print("  %3.0f%% of %d Gbit/s, firmware %s",
                       800 * port->gigabytes_a_second / port->gigabits, port->gigabits,
                       *port->firmware ? port->firmware : "unknown");
    if (is_deep)
        tt_check_print(", Linux %s", node->kernel);
    tt_check_print(port->is_usable ? "\n" : " not usable\n");
}

static tutti_status report(struct verdicts *verdicts, const struct tt_node_record *nodes, int ranks)
{
    const struct tt_node_record *end = nodes + verdicts->count;
    double *speeds = calloc((size_t)verdicts->count * TT_CHECKED_PORTS, sizeof *speeds);
    size_t measured = 0;
    if (!speeds)
        return TT_NO_MEMORY("the report");
    verdicts->all_have_rdma = true;
    for (const struct tt_node_record *node = nodes; node < end; node++) {
        verdicts->most_ports = tt_max_int(verdicts->most_ports, usable_ports(node));
        verdicts->all_have_rdma &= usable_ports(node) > 0;
        for (const struct tt_port_record *port = node->ports; port < node->ports + node->port_count;
             port++) {
            print_port(node, port, verdicts->is_deep);
            verdicts->widest_mtu = tt_max_int(verdicts->widest_mtu, port->mtu);
            speeds[measured] = port->gigabytes_a_second;
            measured += port->gigabytes_a_second > 0;
        }
    }
    qsort(speeds, measured, sizeof *speeds, ascending);
    verdicts->usual_speed = speeds[measured / 2];
    free(speeds);
    for (const struct tt_node_record *node = nodes; node < end; node++)
        judge_node(verdicts, node, ranks);
    return TUTTI_OK;
}

static tutti_status lead(const struct tt_settings *settings, tutti_comm *leaders, int ranks,
                         struct verdicts *verdicts)
{
    static struct tt_node_record own;
    look_at_node(settings, &own);
    TT_TRY(tt_measure_ports(leaders, &own));
    verdicts->count = tutti_size(leaders);
    bool is_first = tutti_rank(leaders) == 0;
    struct tt_node_record *nodes = is_first ? calloc((size_t)verdicts->count, sizeof *nodes) : NULL;
    tutti_status status = tutti_gather(&own, nodes, sizeof own, TUTTI_U8, 0, leaders);
    if (status == TUTTI_OK && nodes)
        status = report(verdicts, nodes, ranks);
    free(nodes);
    return status;
}

static tutti_status find_leaders(tutti_comm *world, tutti_comm **leaders)
{
    tutti_comm *node = NULL;
    TT_TRY(tutti_comm_split_node(world, &node));
    return tutti_comm_split(world, tutti_rank(node) == 0 ? 0 : TUTTI_NOBODY, 0, leaders);
}

static tutti_status check_all(const struct tt_settings *settings, tutti_comm *world, bool is_deep)
{
    struct verdicts verdicts = {.is_deep = is_deep};
    tutti_comm *leaders = NULL;
    TT_TRY(find_leaders(world, &leaders));
    if (leaders)
        TT_TRY(lead(settings, leaders, tutti_size(world), &verdicts));
    if (is_deep) {
        TT_TRY(tutti_bcast(&verdicts.all_have_rdma, 1, TUTTI_U8, 0, world));
        TT_TRY(tt_check_paths(world, verdicts.all_have_rdma, &verdicts.fixes));
    }
    if (verdicts.fixes > 0)
        return TT_FAIL(TUTTI_ERR_TRANSPORT, "%d to fix", verdicts.fixes);
    if (tutti_rank(world) == 0)
        tt_check_print(verdicts.count > 1
                           ? "nothing to fix\n"
                           : "nothing to fix here; run it on several nodes to test links\n");
    return TUTTI_OK;
}

/* The report shows the user's settings, so they are kept until the rank is known to write it. */
static tutti_status start(tutti_comm **world, bool is_deep)
{
    char settings[TT_SETTING_MAX] = "";
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "TUTTI_", strlen("TUTTI_")) == 0)
            tt_append(settings, sizeof settings, "setting: %s\n", *variable);
    /* The nodes talk by TCP, since it is RDMA that is in doubt. */
    setenv("TUTTI_TRANSPORTS", "shm,tcp", 1);
    setenv("TUTTI_LATE_AFTER", "600", 1);
    unsetenv("TUTTI_TIMEOUT");
    unsetenv("TUTTI_TRACE");
    unsetenv("TUTTI_REPORT");
    TT_TRY(tutti_init(NULL, world));
    if (!is_deep || tutti_rank(*world) != 0)
        return TUTTI_OK;
    TT_TRY(tt_check_report_open());
    tt_check_print("%s", settings);
    return TUTTI_OK;
}

tutti_status tt_check(const struct tt_settings *settings, bool is_deep)
{
    tutti_comm *world = NULL;
    struct tt_failure outcome;
    tutti_status status = start(&world, is_deep);
    if (!world)
        return status;
    tt_failure_keep(&outcome, status == TUTTI_OK ? check_all(settings, world, is_deep) : status);
    if (status != TUTTI_OK)
        tutti_comm_abort(world, tutti_last_error());
    status = tt_check_report_close();
    if (outcome.status == TUTTI_OK)
        tt_failure_keep(&outcome, status);
    status = tutti_finalize(world);
    return outcome.status == TUTTI_OK ? status : tt_failure_raise(&outcome);
}

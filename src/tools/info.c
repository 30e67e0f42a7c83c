/* tutti-info: shows what the library sees. It links the library's parts, to look inside them. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "algo/algorithm.h"
#include "net/verbs/port.h"
#include "reduce/reduce.h"

static const char usage[] =
    "usage: tutti-info [OPTION]\n"
    "Shows this host's kernels and RDMA ports, and the port Tutti would use.\n"
    "\n"
    "  --config      the TUTTI_* settings, with their values\n"
    "  --algorithms  the algorithms of each collective\n"
    "  --version\n"
    "  --help\n";

static void show_config(void)
{
    for (const struct tt_setting *at = tt_setting_table; at < tt_setting_table + tt_setting_count;
         at++) {
        const char *value = getenv(at->name);
        printf("# %s\n# takes: %s\n# default: %s\n%s=%s\n\n", at->meaning, at->expects,
               *at->fallback ? at->fallback : "unset", at->name, value ? value : at->fallback);
    }
}

static void show_algorithms(void)
{
    for (enum tt_collective collective = 0; collective < TT_COLLECTIVES; collective++) {
        printf("%s:", tt_collective_names[collective]);
        for (enum tt_algorithm_id id = 0; id < TT_ALGORITHMS; id++)
            if (tt_algorithm_find(collective, id))
                printf(" %s", tt_algorithm_names[id]);
        printf("\n");
    }
}

static void show_port(const struct tt_port *port)
{
    printf("port %s:%d: %s\n", port->device, port->number,
           port->unusable ? port->unusable : "usable");
    for (const struct tt_gid *gid = port->gids.gids; gid < port->gids.gids + port->gids.count;
         gid++) {
        static const char *const types[] = {"InfiniBand", "RoCE v1", "RoCE v2"};
        char text[INET6_ADDRSTRLEN];
        printf("  GID %d: %s, %s\n", gid->index, tt_ip_text(&gid->address, text),
               gid->type < TT_LENGTH(types) ? types[gid->type] : "unknown");
    }
}

static void show_host(const struct tt_settings *settings)
{
    static struct tt_port_list list;
    struct tt_port best;
    printf("Tutti %s\nkernels: %s\n", tutti_version(),
           tt_simd_names[tt_simd_available(settings->widest_simd)]);
    tutti_status status = tt_ports_list(&settings->nics, &list);
    for (size_t i = 0; i < list.count; i++)
        show_port(&list.ports[i]);
    if (status == TUTTI_OK && tt_ports_choose(&list, &best) == TUTTI_OK)
        printf("verbs: on %s:%d\n", best.device, best.number);
    else
        printf("verbs: %s\n", tutti_last_error());
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", no_argument, NULL, 'c'},
        {"algorithms", no_argument, NULL, 'a'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int wanted = getopt_long(argc, argv, "h", options, NULL);
    if (wanted == '?' || optind < argc) {
        fputs(usage, stderr);
        return 2;
    }
    struct tt_settings settings;
    tt_settings_warn_of_unknown();
    tutti_status status = tt_settings_load(&settings);
    if (status == TUTTI_OK)
        status = tt_plan_check_forced(&settings.forced);
    if (status != TUTTI_OK)
        fprintf(stderr, "tutti-info: %s\n", tutti_last_error());

    if (wanted == 'h')
        fputs(usage, stdout);
    else if (wanted == 'V')
        printf("%s\n", tutti_version());
    else if (wanted == 'c')
        show_config();
    else if (wanted == 'a')
        show_algorithms();
    else if (status == TUTTI_OK)
        show_host(&settings);
    return status == TUTTI_OK ? 0 : 1;
}

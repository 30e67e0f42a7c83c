/* tutti-info: shows what the library sees. It links the library's parts, to look inside them. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "plan/algorithm.h"
#include "reduce/reduce.h"
#include "tools/devices.h"
#include "tools/explain.h"
#include "tools/ports.h"

static const char usage[] =
    "usage: tutti-info [OPTION...]\n"
    "Shows this host's kernels and RDMA ports, and which Tutti would use, and why.\n"
    "\n"
    "  --check       under mpirun or srun: tests each node's limits and ports, and says what to "
    "fix\n"
    "      --deep    also runs a checked job over every path, and writes a report\n"
    "  --config      the TUTTI_* settings, with their values\n"
    "  --algorithms  the algorithms of each collective\n"
    "  --explain COLLECTIVE\n"
    "                the algorithm that Tutti would choose, its steps, and the alternatives, for:\n"
    "      --bytes SIZE [1M]  --nodes N [2]  --ranks-per-node N [1]  --round-robin\n"
    "      --nodes-per-switch N [unknown]  --transport verbs|tcp [verbs]  --rank N [0]\n"
    "  --topology FILE.xml\n"
    "                each rank's choice of ports on a node that lstopo has saved, for:\n"
    "      --ranks N [1]  --json\n"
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

struct command {
    int wanted; /* the letter of the option that says what to show */
    bool is_deep;
    struct tt_question question;
    struct tt_saved_node node;
};

static const struct option options[] = {
    {"check", no_argument, NULL, 'k'},
    {"deep", no_argument, NULL, 'd'},
    {"config", no_argument, NULL, 'c'},
    {"algorithms", no_argument, NULL, 'a'},
    {"explain", required_argument, NULL, 'e'},
    {"bytes", required_argument, NULL, 'b'},
    {"nodes", required_argument, NULL, 'N'},
    {"ranks-per-node", required_argument, NULL, 'p'},
    {"nodes-per-switch", required_argument, NULL, 's'},
    {"round-robin", no_argument, NULL, 'o'},
    {"transport", required_argument, NULL, 't'},
    {"rank", required_argument, NULL, 'r'},
    {"version", no_argument, NULL, 'V'},
    {"topology", required_argument, NULL, 'T'},
    {"ranks", required_argument, NULL, 'n'},
    {"json", no_argument, NULL, 'j'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

/* Returns what the option takes if `value` is not that, else NULL. */
static const char *apply(struct command *command, int option, const char *value)
{
    struct tt_question *question = &command->question;
    int found = 0;
    switch (option) {
    case 'e':
        found = tt_find_name(value, tt_collective_names, TT_BASIC_COLLECTIVES);
        question->collective = (enum tt_collective)found;
        command->wanted = option;
        return found >= 0 ? NULL : "a collective; --algorithms lists them";
    case 'b':
        return tt_parse_size(value, &question->bytes) && question->bytes <= PTRDIFF_MAX ? NULL
                                                                                        : "a size";
    case 'N':
    case 'p':
        return tt_parse_int(value, 1, INT32_MAX,
                            option == 'N' ? &question->nodes : &question->ranks_per_node)
                   ? NULL
                   : "a number from 1 on";
    case 'r':
        return tt_parse_int(value, 0, INT32_MAX, &question->rank) ? NULL : "a rank";
    case 't':
        found = tt_find_name(value, tt_transport_names, TT_TRANSPORTS);
        question->network = (enum tt_transport_id)found;
        return found > TT_TRANSPORT_SHM ? NULL : "verbs or tcp";
    case 'T':
        command->node.file = value;
        command->wanted = option;
        return NULL;
    case 'n':
        return tt_parse_int(value, 1, TT_MAX_SAVED_RANKS, &command->node.ranks)
                   ? NULL
                   : "a number from 1 to 4096";
    case 's':
        return tt_parse_int(value, 1, INT32_MAX, &question->nodes_per_switch)
                   ? NULL
                   : "a number from 1 on";
    case 'd':
        command->is_deep = true;
        return NULL;
    case 'j':
        command->node.is_json = true;
        return NULL;
    case 'o':
        question->is_round_robin = true;
        return NULL;
    default:
        command->wanted = option;
        return NULL;
    }
}

static bool parse(struct command *command, int argc, char **argv)
{
    *command = (struct command){.question = {.bytes = TT_MIB,
                                             .nodes = 2,
                                             .ranks_per_node = 1,
                                             .network = TT_TRANSPORT_VERBS},
                                .node = {.ranks = 1}};
    for (int option = 0;
         command->wanted != '?' && (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        const char *expected = apply(command, option, optarg);
        if (expected) {
            fprintf(stderr, "tutti-info: \"%s\" is not %s\n", optarg, expected);
            return false;
        }
    }
    if (command->wanted != 'T' && (command->node.is_json || command->node.ranks > 1)) {
        fputs("tutti-info: --ranks and --json go with --topology\n", stderr);
        return false;
    }
    if (command->wanted != 'k' && command->is_deep) {
        fputs("tutti-info: --deep goes with --check\n", stderr);
        return false;
    }
    if (command->wanted == '?' || optind < argc)
        fputs(usage, stderr);
    return command->wanted != '?' && optind == argc;
}

static tutti_status obey(const struct command *command)
{
    if (command->wanted == 'h')
        fputs(usage, stdout);
    else if (command->wanted == 'V')
        printf("%s\n", tutti_version());
    else if (command->wanted == 'c')
        show_config();
    else if (command->wanted == 'a')
        show_algorithms();

    struct tt_settings settings;
    tt_settings_warn_of_unknown();
    TT_TRY(tt_settings_load(&settings));
    TT_TRY(tt_plan_check_forced(&settings.forced));
    if (command->wanted == 'k')
        return tt_check(&settings, command->is_deep);
    if (command->wanted == 'e')
        return tt_explain(&command->question, &settings);
    if (command->wanted == 'T')
        return tt_show_saved_node(&command->node, &settings);
    if (command->wanted == 0) {
        printf("Tutti %s\nkernels: %s\n", tutti_version(),
               tt_simd_names[tt_simd_available(settings.widest_simd)]);
        tt_show_ports(&settings);
    }
    return TUTTI_OK;
}

int main(int argc, char **argv)
{
    struct command command;
    if (!parse(&command, argc, argv))
        return 2;
    if (obey(&command) == TUTTI_OK)
        return 0;
    fprintf(stderr, "tutti-info: %s\n", tutti_last_error());
    return 1;
}

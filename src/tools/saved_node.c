#include <stdio.h>

#include "tools/devices.h"
#include "topo/nics.h"

struct survey {
    hwloc_topology_t topology;
    struct tt_nics nics;
    int cores;
    uint64_t equals[TT_MAX_SAVED_RANKS];
    int network_rank;
    int its_distance;
};

/* The names come from a user's file. */
static void print_json_string(const char *text)
{
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            printf("\\u%04x", *at);
        else
            putchar(*at);
    }
    putchar('"');
}

static void print_json(const struct tt_nics *nics, const struct tt_nic_choice *choice, int rank,
                       int core)
{
    printf("%s\n  {\"rank\": %d, \"core\": %d, \"nics\": [", rank == 0 ? "{\"ranks\": [" : ",",
           rank, core);
    for (int i = 0; i < choice->near; i++) {
        fputs(i > 0 ? ", " : "", stdout);
        print_json_string(nics->nics[choice->indexes[i]].device);
    }
    printf("]}");
}

static void print_reasons(const struct tt_nics *nics, const struct tt_nic_choice *choice, int rank,
                          int core)
{
    printf("rank %d on core %d: %s\n", rank, core, nics->nics[choice->indexes[0]].device);
    for (int i = 0; i < nics->count; i++)
        printf("  %s:%d: %s\n", nics->nics[i].device, nics->nics[i].number,
               tt_nic_reason(nics, choice, i));
}

static tutti_status show_rank(struct survey *survey, const struct tt_saved_node *node, int rails,
                              int rank)
{
    int core = (int)((int64_t)rank * survey->cores / node->ranks);
    int depth = hwloc_get_type_or_below_depth(survey->topology, HWLOC_OBJ_CORE);
    tt_nics_measure(&survey->nics, survey->topology,
                    hwloc_get_obj_by_depth(survey->topology, depth, (unsigned)core)->cpuset);
    struct tt_nic_choice choice;
    TT_TRY(tt_nics_choose(&survey->nics, 0, rails, &choice));
    survey->equals[rank] = choice.equals;
    int turn = 0;
    for (int earlier = 0; earlier < rank; earlier++)
        turn += survey->equals[earlier] == choice.equals;
    TT_TRY(tt_nics_choose(&survey->nics, turn, rails, &choice));

    int distance = survey->nics.nics[choice.indexes[0]].distance;
    if (rank == 0 || distance < survey->its_distance) {
        survey->network_rank = rank;
        survey->its_distance = distance;
    }
    (node->is_json ? print_json : print_reasons)(&survey->nics, &choice, rank, core);
    return TUTTI_OK;
}

tutti_status tt_show_saved_node(const struct tt_saved_node *node,
                                const struct tt_settings *settings)
{
    static struct survey survey;
    TT_TRY(tt_topology_load(node->file, true, &survey.topology));
    tt_nics_of_topology(survey.topology, &settings->nics, &survey.nics);
    survey.cores = (int)hwloc_get_nbobjs_by_depth(
        survey.topology, hwloc_get_type_or_below_depth(survey.topology, HWLOC_OBJ_CORE));
    tutti_status status = TUTTI_OK;
    for (int rank = 0; rank < node->ranks && status == TUTTI_OK; rank++)
        status = show_rank(&survey, node, settings->verbs.rails, rank);
    hwloc_topology_destroy(survey.topology);
    if (status == TUTTI_OK)
        printf(node->is_json ? "\n], \"network_rank\": %d}\n" : "rank %d speaks for the node\n",
               survey.network_rank);
    return status;
}

#include <stdio.h>

#include "net/nic/rail.h"
#include "reduce/reduce.h"
#include "tools/devices.h"

/* Some features are only found by trying them, so it opens the port as a job would. */
static void show_features(const struct tt_settings *settings, const struct tt_ports *list,
                          int index)
{
    struct tt_rail rail = {
        .settings = &settings->verbs, .nic = list->nics.nics[index], .port = list->ports[index]};
    if (tt_rail_open_proven(&rail, false, NULL) != TUTTI_OK) {
        printf("  cannot be opened: %s\n", tutti_last_error());
        return;
    }
    char features[TT_ERROR_MAX] = "";
    tt_rail_list_features(&rail, features, sizeof features);
    printf("  %s, %d Gbit/s, MTU %d%s\n  features:%s\n",
           rail.nic.is_infiniband ? "InfiniBand"
           : rail.port.is_iwarp   ? "iWARP"
                                  : "RoCE",
           rail.nic.gigabits, 128 << rail.address.mtu,
           rail.size.is_small ? ", little lockable memory" : "", features);
    for (enum tt_feature feature = 0; feature < TT_FEATURES; feature++)
        if (rail.failed >> feature & 1)
            printf("  %s fails its loopback test\n", tt_feature_names[feature]);
    tt_rail_close(&rail);
}

static void show_gids(const struct tt_gid_list *list)
{
    static const char *const types[] = {"InfiniBand", "RoCE v1", "RoCE v2"};
    for (const struct tt_gid *gid = list->gids; gid < list->gids + list->count; gid++) {
        char text[INET6_ADDRSTRLEN];
        printf("  GID %d: %s, %s\n", gid->index, tt_ip_text(&gid->address, text),
               gid->type < TT_LENGTH(types) ? types[gid->type] : "unknown");
    }
}

void tt_show_host(const struct tt_settings *settings)
{
    static struct tt_ports list;
    struct tt_nic_choice choice;
    printf("Tutti %s\nkernels: %s\n", tutti_version(),
           tt_simd_names[tt_simd_available(settings->widest_simd)]);
    tutti_status status = tt_ports_list(settings, &list);
    if (status != TUTTI_OK) {
        printf("verbs: %s\n", tutti_last_error());
        return;
    }
    tt_nics_measure_here(&list.nics, NULL, NULL);
    if (tt_nics_choose(&list.nics, 0, settings->verbs.rails, &choice) == TUTTI_OK)
        printf("verbs: on %s:%d\n", list.nics.nics[choice.indexes[0]].device,
               list.nics.nics[choice.indexes[0]].number);
    else
        printf("verbs: %s\n", tutti_last_error());
    for (int i = 0; i < list.nics.count; i++) {
        const struct tt_nic *nic = &list.nics.nics[i];
        printf("port %s:%d: %s\n", nic->device, nic->number, tt_nic_reason(&list.nics, &choice, i));
        if (!nic->unusable)
            show_features(settings, &list, i);
        show_gids(&list.ports[i].gids);
    }
}

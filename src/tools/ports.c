#include "tools/ports.h"

#include <stdio.h>

#include "net/verbs/state.h"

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

void tt_show_ports(const struct tt_settings *settings)
{
    static struct tt_ports list;
    struct tt_nic_choice choice;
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

static void look_at_port(const struct tt_settings *settings, const struct tt_ports *list, int index,
                         struct tt_port_record *port)
{
    struct tt_rail rail = {
        .settings = &settings->verbs, .nic = list->nics.nics[index], .port = list->ports[index]};
    tt_append(port->name, sizeof port->name, "%s:%d", rail.nic.device, rail.nic.number);
    port->is_usable = !rail.nic.unusable && tt_rail_open(&rail, false) == TUTTI_OK;
    if (!port->is_usable) {
        tt_append(port->trouble, sizeof port->trouble, "%s",
                  rail.nic.unusable ? rail.nic.unusable : tutti_last_error());
        return;
    }
    port->mtu = 128 << rail.address.mtu;
    port->gigabits = rail.nic.gigabits;
    tt_append(port->firmware, sizeof port->firmware, "%.63s", rail.limits.orig_attr.fw_ver);
    port->is_short_of_memory = rail.size.is_small;
    tt_rail_close(&rail);
}

void tt_look_at_ports(const struct tt_settings *settings, struct tt_node_record *node)
{
    static struct tt_ports list;
    int count = tt_ports_list(settings, &list) == TUTTI_OK ? list.nics.count : 0;
    for (int i = 0; i < count && node->port_count < TT_CHECKED_PORTS; i++)
        if (tt_nic_filter_allows(&settings->nics, list.nics.nics[i].device,
                                 list.nics.nics[i].number))
            look_at_port(settings, &list, i, &node->ports[node->port_count++]);
}

struct tt_rails_in_use tt_look_at_rails(struct tt_transport *transport)
{
    const struct tt_verbs *verbs = tt_verbs_of(transport);
    struct tt_rails_in_use rails = {.has_dc = tt_rail_has(verbs->rails, TT_FEATURE_DC)};
    tt_rail_list_features(verbs->rails, rails.features, sizeof rails.features);
    for (int i = 0; i < verbs->near_count; i++)
        rails.gigabits += verbs->rails[i].nic.gigabits;
    return rails;
}
